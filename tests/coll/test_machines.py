"""Collectives choose their paths by whether ranks outnumber CPUs, and by which share a cache, a
NUMA node or a socket. All choices run here, on described machines, whatever this one has."""

import mmap
import re
import shutil

import pytest

from harness import LOOPBACK, assert_healthy
from machines import Machine

MACHINES = {"a CPU each": Machine(1, 260, 260, 260),
            "small caches": Machine(2, 12, 6, 3, cache_kib=128),
            "cyclic": Machine(3, 12, 6, 2, cyclic=True),
            "2 x 64": Machine(2, 64, 64, 8),
            "2 x 130": Machine(2, 130, 65, 12),
            "two NUMA nodes": Machine(2, 1, 1, 1),
            "oversubscribed": Machine(1, 1, 1, 1)}
RING_BYTES = max(8 << 10, mmap.PAGESIZE)
needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="STRACE IS NOT INSTALLED")


def described(folder, machine):
    """Ranks that believe in a CPU each would spin on the few that there are."""
    return MACHINES[machine].describe(folder) | LOOPBACK | {"KOINE_SPIN_TIME": "0"}


@pytest.mark.parametrize("machine, lead", [("a CPU each", 32), ("oversubscribed", 128)])
@pytest.mark.parametrize("ranks", [2, 5])
def test_the_description_decides(koine, tmp_path, machine, lead, ranks):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program("coll/run_ahead"), lead,
                                 env=described(tmp_path, machine) | koine.over("shm")))


# The paths change above 2, 8, 16 and 256 ranks. With 13, one rank is alone on its socket.
@pytest.mark.parametrize("machine, ranks, batches", [
    *((machine, ranks, batches) for machine in ("a CPU each", "oversubscribed")
      for ranks, batches in [(2, 600), (3, 600), (6, 400), (8, 300), (9, 300), (17, 200)]),
    ("small caches", 13, 300), ("2 x 64", 67, 40),
    ("small caches", 24, 200), ("cyclic", 33, 150),
    ("2 x 64", 127, 30), ("2 x 130", 260, 12), ("oversubscribed", 65, 60)])
def test_random_collectives(koine, tmp_path, machine, ranks, batches):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program("coll/test_random"), 1000 + ranks,
                                 batches, env=described(tmp_path, machine), timeout=400))


@pytest.mark.parametrize("machine, ranks", [("a CPU each", 3), ("a CPU each", 8), ("cyclic", 33),
                                            ("2 x 64", 127), ("oversubscribed", 3),
                                            ("oversubscribed", 33)])
def test_users_operations(koine, tmp_path, machine, ranks):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program("coll/test_whole_vectors"),
                                 env=described(tmp_path, machine), timeout=400))


@pytest.mark.parametrize("program", ["test_forms", "test_random", "test_situations",
                                     "test_whole_vectors"])
@pytest.mark.parametrize("machine, hosts, ranks", [("small caches", "a:2", 2),
                                                   ("small caches", "a:7", 7),
                                                   ("small caches", "a:17", 17),
                                                   ("small caches", "a:13,b:11", 24),
                                                   ("a CPU each", "a:4,b:4", 8),
                                                   ("a CPU each", "a:8,b:4,c:8", 20),
                                                   ("a CPU each", "a:7,b:5", 12)])
def test_other_shapes(koine, tmp_path, program, machine, hosts, ranks):
    assert_healthy(koine.mpiexec("-launcher", "fork", "-hosts", hosts, "-n", ranks,
                                 koine.program(f"coll/{program}"),
                                 env=described(tmp_path, machine)))


@pytest.mark.parametrize("program", ["disagree", "divide_differently"])
@pytest.mark.parametrize("machine, ranks", [("a CPU each", 3), ("a CPU each", 5),
                                            ("oversubscribed", 3), ("oversubscribed", 5),
                                            ("small caches", 15), ("cyclic", 10)])
def test_ranks_that_disagree_stay_in_step(koine, tmp_path, program, machine, ranks):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program(f"coll/{program}"),
                                 env=described(tmp_path, machine) | koine.over("shm")))


@pytest.mark.parametrize("machine, ranks", [("a CPU each", 2), ("a CPU each", 4),
                                            ("small caches", 16), ("oversubscribed", 12)])
def test_busy_communicators_share_a_budget(koine, tmp_path, machine, ranks):
    result = koine.mpiexec("-n", ranks, koine.program("coll/many_busy"), 40,
                           env=described(tmp_path, machine) | koine.over("shm"))
    assert_healthy(result)
    for line in result.stdout.splitlines():
        touched_kib, mapped_kib = map(int, line.split())
        assert 0 < touched_kib <= 8 << 10
        assert 0 < mapped_kib <= 128 << 10


def placements(koine, folder, machine, ranks, *argv, **settings):
    """For each rank, the other NUMA nodes that it preferred, with the bytes then reserved."""
    assert_healthy(koine.mpiexec("-n", ranks, "sh", "-c", 'exec strace -o "$0/$PMI_RANK" "$@"',
                                 folder, "-e", "trace=set_mempolicy,fallocate", *argv,
                                 env=described(folder, machine) | koine.over("shm") | settings))
    placement = re.compile(r"MPOL_PREFERRED, \[(\w+).*(?:\nfallocate\(.*, (\d+)\))?")
    return [[(int(mask, 16).bit_length() - 1, int(size or 0))
             for mask, size in placement.findall((folder / str(rank)).read_text())]
            for rank in range(ranks)]


@needs_strace
def test_a_ring_and_its_buffers_are_placed_near_their_reader(koine, tmp_path):
    placed = placements(koine, tmp_path, "two NUMA nodes", 2, koine.program("coll/address_space"),
                        100000, KOINE_SHM_COLLECTIVES="off")
    for rank in range(2):
        assert {node for node, _ in placed[rank]} == {1 - rank}
        assert max(size for _, size in placed[rank]) > RING_BYTES
    assert RING_BYTES in {size for _, size in placed[0] + placed[1]}


@needs_strace
def test_a_buffer_is_placed_near_its_readers(koine, tmp_path):
    """Ranks 0, 6 and 12 lead NUMA nodes 0, 1 and 2. Rank 7 is read only within its own."""
    placed = placements(koine, tmp_path, "small caches", 13, koine.program("coll/address_space"),
                        100)

    def preferred(rank):
        return {node for node, size in placed[rank] if size != RING_BYTES}

    assert (preferred(0), preferred(7), preferred(12)) == ({1, 2}, set(), {0})
