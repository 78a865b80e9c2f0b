"""Reading the memory of another rank of the node, and the buffers that two copies need."""

import os
from pathlib import Path

import pytest

from harness import assert_healthy
from machines import Machine

YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
needs_cma = pytest.mark.skipif(
    "Seccomp:\t0" not in Path("/proc/self/status").read_text()
    or YAMA.exists() and int(YAMA.read_text()) > (0 if os.geteuid() else 2),
    reason="this machine may forbid reading another process's memory")


@needs_cma
@pytest.mark.parametrize("program", ["p2p/stopped_sender", "rma/stopped_target"])
def test_the_memory_of_a_stopped_rank_is_read(koine, program):
    assert_healthy(koine.mpiexec("-n", 2, koine.program(program), timeout=30))


@pytest.mark.parametrize("address_space", ["unlimited", 8 << 30])
def test_allocated_memory_is_read_in_place(koine, address_space):
    assert_healthy(koine.mpiexec("-n", 2, "prlimit", f"--as={address_space}",
                                 koine.program("hard/forbid"), "process_vm_readv", "--",
                                 koine.program("p2p/stopped_sender"), "allocated", timeout=30))


@pytest.mark.parametrize("program", ["rma/test_random_operations", "rma/test_epochs"])
def test_gets_travel_as_messages_where_the_kernel_refuses(koine, program):
    assert_healthy(koine.mpiexec("-n", 3, koine.program("hard/forbid"), "process_vm_readv", "--",
                                 koine.program(program)))


@needs_cma
@pytest.mark.parametrize("mode, least, most", [("fast", 30, 110), ("slow", 0, 25),
                                               ("failing", 0, 110)])
def test_the_faster_way_is_taken(koine, tmp_path, mode, least, most):
    result = koine.mpiexec("-n", 2, koine.program("p2p/single_copies"), mode, cwd=tmp_path,
                           env=Machine(1, 2, 2, 2).describe(tmp_path) | koine.over("shm"))
    assert_healthy(result)
    *reads, reduce_in_place, alltoall_in_place = map(int, result.stdout.split())
    blocking_sends = reads.pop(1)
    assert blocking_sends <= most
    assert sum(reads) > 10 and all(least <= count <= most for count in reads), reads
    assert reduce_in_place == alltoall_in_place == 0


@pytest.mark.parametrize("mode, setting", [("fast", "off"), ("changing", "on")])
def test_two_copies_are_kept(koine, tmp_path, mode, setting):
    result = koine.mpiexec("-n", 2, koine.program("p2p/single_copies"), mode, cwd=tmp_path,
                           env=Machine(1, 2, 2, 2).describe(tmp_path) | koine.over("shm")
                           | {"KOINE_SINGLE_COPY": setting})
    assert_healthy(result)
    assert set(result.stdout.split()) == {"0"}


def test_the_choice_follows_lasting_changes_only(koine):
    assert_healthy(koine.run(koine.program("p2p/copy_choice")))


def test_idle_links_give_up_their_buffers(koine):
    assert_healthy(koine.mpiexec("-n", 110, koine.program("p2p/changing_peers"),
                                 env=koine.over("shm")))
