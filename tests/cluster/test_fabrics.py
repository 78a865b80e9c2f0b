"""The fabrics between nodes that share no memory, over the libraries' own TCP."""

import pytest

from harness import assert_healthy
from wireup.jobs import assert_stopped, at_once


@pytest.mark.parametrize("fabric, flavour", [("ucx", "pmix"), ("ofi", "pmi2"), ("ucx", "none")])
def test_a_fabric_joins_the_nodes(cluster, koine, fabric, flavour):
    def srun(program, *arguments):
        result = cluster.run("srun", "--quiet", "--overcommit", f"--mpi={flavour}", "-N2", "-n3",
                             "env", f"KOINE_TRANSPORTS=shm,{fabric}", koine.program(program),
                             *arguments)
        assert_healthy(result)
        return result.stdout

    assert srun("fabric/routes").startswith(f"self shm {fabric} \n")
    srun("fabric/remote", "yes")


def test_a_rank_that_dies_before_it_is_watched_ends_the_step(cluster, koine):
    """Its port refuses the watcher, just as a firewall might."""
    def run(fabric):
        return cluster.run("srun", "--quiet", "--overcommit", "--mpi=none", "-N2", "-n2", "env",
                           f"KOINE_TRANSPORTS=shm,{fabric},tcp", "KOINE_SILENCE_TIME=1s",
                           koine.program("wireup/job"), "end", 1, "exit")

    for result in at_once(run, ["ucx", "ofi"]):
        assert_stopped(result, "rank 1", "cannot be reached")
