"""The test cluster itself."""

import pytest

from cluster.cluster import Cluster


def test_cluster_that_fails_to_start_leaves_nothing(cluster):
    class Unlucky(Cluster):
        def _start_node(self, name):
            super()._start_node(name)
            if name == "n1":
                raise OSError("no luck")

    unlucky = Unlucky()
    with pytest.raises(OSError, match="no luck"), unlucky:
        pass
    assert not unlucky.folder.exists()
    assert [init.returncode for init in unlucky.inits.values()] == [0, 0]
