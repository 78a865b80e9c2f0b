"""Nonblocking and persistent collectives advance while a rank is outside MPI, and a thread that
waits in a collective is left asleep."""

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


@pytest.mark.parametrize("endpoints", ["1", ""])
def test_threads_in_other_collectives_do_not_wake_a_waiter(koine, endpoints):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("coll/quiet_waiter"),
                                 env=koine.over("shm") | {"KOINE_ENDPOINTS": endpoints}))
