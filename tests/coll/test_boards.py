"""The collectives that run through shared memory, alone and as the lower tier across nodes."""

import pytest

from harness import assert_healthy

LOOPBACK = {"KOINE_TCP_INTERFACES": "lo"}


# Whole nodes as cells; two cells on a node; and a number of cells that is no power of two.
@pytest.mark.parametrize("hosts, ranks", [("a:4,b:4", 8), ("a:4,b:2", 6), ("a:8,b:4,c:8", 20)])
def test_nodes_of_several_shapes(koine, hosts, ranks):
    assert_healthy(koine.mpiexec("-launcher", "fork", "-hosts", hosts, "-n", ranks,
                                 koine.program("coll/test_random"), env=LOOPBACK))


@pytest.mark.parametrize("ranks", [2, 3, 5])
def test_ranks_that_disagree_stay_in_step(koine, ranks):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program("coll/disagree"),
                                 env=koine.over("shm")))


def test_messages_serve_where_a_board_would_pass_the_file_size_limit(koine):
    result = koine.mpiexec("-n", 4, "prlimit", f"--fsize={2 << 20}",
                           koine.program("coll/late_board"), env=koine.over("shm"))
    assert_healthy(result)


def test_only_a_bounded_number_of_busy_communicators_take_shared_memory(koine):
    result = koine.mpiexec("-n", 2, koine.program("coll/many_boards"), env=koine.over("shm"))
    assert_healthy(result)
    at_first, rarely_used, often_used, freed = map(int, result.stdout.split())
    assert rarely_used == at_first
    assert 32 < often_used - at_first < 100
    assert freed - at_first < 10
