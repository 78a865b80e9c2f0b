"""Nonblocking and persistent collectives advance while a rank is outside MPI."""

import pytest

from harness import assert_healthy


@pytest.mark.parametrize("transports, layout, endpoints", [
    ("shm", ("-n", 2), ""),
    ("shm", ("-n", 3), "4"),
    ("tcp", ("-n", 3), ""),
    ("shm,tcp", ("-launcher", "fork", "-hosts", "a:2,b:2", "-n", 4), ""),
])
def test_the_progress_thread_does_a_ranks_part(koine, tmp_path, transports, layout, endpoints):
    assert_healthy(koine.mpiexec(*layout, koine.program("coll/background"), tmp_path / "arrivals",
                                 env=koine.over(transports) | {"KOINE_ENDPOINTS": endpoints}))
