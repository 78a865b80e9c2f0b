"""Collectives choose their paths by whether ranks outnumber CPUs. Both choices run here, on
described machines, whatever this one has."""

import pytest

from harness import LOOPBACK, assert_healthy

# CPUs, and KiB of second-level cache.
MACHINES = {"a CPU each": (256, 1024), "small caches": (256, 128), "oversubscribed": (1, 1024)}


def described(folder, machine):
    cpus, cache = MACHINES[machine]
    root = folder / "devices/system/cpu"
    (root / "cpu0/cache/index2").mkdir(parents=True)
    (root / "online").write_text(f"0-{cpus - 1}\n")
    (root / "cpu0/cache/index2/size").write_text(f"{cache}K\n")
    return {"KOINE_SYSFS": str(folder), **LOOPBACK}


@pytest.mark.parametrize("machine, lead", [("a CPU each", 32), ("oversubscribed", 128)])
@pytest.mark.parametrize("ranks", [2, 5])
def test_the_description_decides(koine, tmp_path, machine, lead, ranks):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program("coll/run_ahead"), lead,
                                 env=described(tmp_path, machine) | koine.over("shm")))


# The paths change above 8, 16 and 32 ranks, and the buffers' sizes above 32, 64 and 128.
@pytest.mark.parametrize("machine", ["a CPU each", "oversubscribed"])
@pytest.mark.parametrize("ranks, batches", [(2, 600), (3, 600), (4, 500), (6, 400), (8, 300),
                                            (9, 300), (16, 200), (17, 200), (32, 120), (33, 120),
                                            (65, 80), (130, 80)])
def test_random_collectives(koine, tmp_path, machine, ranks, batches):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program("coll/test_random"), 1000 + ranks,
                                 batches, env=described(tmp_path, machine), timeout=400))


@pytest.mark.parametrize("machine", ["a CPU each", "oversubscribed"])
@pytest.mark.parametrize("ranks", [3, 8, 33, 130])
def test_users_operations(koine, tmp_path, machine, ranks):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program("coll/test_whole_vectors"),
                                 env=described(tmp_path, machine), timeout=400))


@pytest.mark.parametrize("program", ["test_forms", "test_random", "test_situations",
                                     "test_whole_vectors"])
@pytest.mark.parametrize("machine, hosts, ranks", [("small caches", "a:2", 2),
                                                   ("small caches", "a:7", 7),
                                                   ("a CPU each", "a:4,b:4", 8),
                                                   ("a CPU each", "a:8,b:4,c:8", 20),
                                                   ("a CPU each", "a:7,b:5", 12)])
def test_other_shapes(koine, tmp_path, program, machine, hosts, ranks):
    assert_healthy(koine.mpiexec("-launcher", "fork", "-hosts", hosts, "-n", ranks,
                                 koine.program(f"coll/{program}"),
                                 env=described(tmp_path, machine)))


@pytest.mark.parametrize("program", ["disagree", "divide_differently"])
@pytest.mark.parametrize("machine", ["a CPU each", "oversubscribed"])
@pytest.mark.parametrize("ranks", [3, 5])
def test_ranks_that_disagree_stay_in_step(koine, tmp_path, program, machine, ranks):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program(f"coll/{program}"),
                                 env=described(tmp_path, machine) | koine.over("shm")))
