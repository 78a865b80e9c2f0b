"""The collectives that run through shared memory, alone and as the lower level across nodes."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from harness import assert_healthy

LOOPBACK = {"KOINE_TCP_INTERFACES": "lo"}


# Whole nodes as aligned groups; two on a node; and a number of them that is no power of two.
@pytest.mark.parametrize("hosts, ranks", [("a:4,b:4", 8), ("a:4,b:2", 6), ("a:8,b:4,c:8", 20)])
def test_nodes_of_several_shapes(koine, hosts, ranks):
    assert_healthy(koine.mpiexec("-launcher", "fork", "-hosts", hosts, "-n", ranks,
                                 koine.program("coll/test_random"), env=LOOPBACK))


def test_nonblocking_collectives_overlap_between_nodes(koine):
    assert_healthy(koine.mpiexec("-launcher", "fork", "-hosts", "a:2,b:2", "-n", 4,
                                 koine.program("coll/overlap_across_nodes"),
                                 env=koine.over("shm,tcp")))


def test_two_ranks_that_disagree_stay_in_step(koine):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("coll/disagree"), env=koine.over("shm")))


def test_an_empty_call_does_not_shift_the_data_of_later_ones(koine):
    def run(case):
        return koine.mpiexec("-n", 2, koine.program("coll/one_gives_nothing"), *case,
                             env=koine.over("shm"))

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(run, product(["bcast", "allreduce"], [0, 20])):
            assert "check failed" not in result.stderr
            assert result.returncode == 0 or "deadlock" in result.stderr


def test_requests_outlive_millions_of_others(koine):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("coll/long_lived_requests")))


@pytest.mark.parametrize("words, limit, most_mib", [(1, "unlimited", 16), (100, "unlimited", 16),
                                                    (100_000, 1 << 30, 128)])
def test_busy_communicators_leave_the_address_space_to_the_program(koine, words, limit, most_mib):
    result = koine.mpiexec("-n", 24, "prlimit", f"--as={limit}",
                           koine.program("coll/address_space"), words, env=koine.over("shm"))
    assert_healthy(result)
    assert int(result.stdout) <= most_mib


def test_messages_serve_where_a_segment_would_pass_the_file_size_limit(koine):
    result = koine.mpiexec("-n", 4, "prlimit", f"--fsize={2 << 20}",
                           koine.program("coll/late_segment"), env=koine.over("shm"))
    assert_healthy(result)


def test_only_a_bounded_number_of_busy_communicators_take_shared_memory(koine):
    result = koine.mpiexec("-n", 2, koine.program("coll/many_segments"), env=koine.over("shm"))
    assert_healthy(result)
    at_first, rarely_used, often_used, freed = map(int, result.stdout.split())
    assert rarely_used == at_first
    assert 32 < often_used - at_first < 100
    assert freed - at_first < 10
