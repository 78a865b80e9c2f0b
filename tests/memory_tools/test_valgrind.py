"""Valgrind and heaptrack, with nothing set."""

import re

import pytest

from abi.rivals import DEBIAN, assert_greeted, hello, output, require_plain_build
from harness import assert_healthy
from memory_tools.faults import build, faults, names

# Reading where functions were inlined takes a third of its start.
VALGRIND = ("valgrind", "-q", "--error-exitcode=9", "--read-inline-info=no")
MEMCHECK = (*VALGRIND, "--leak-check=full")
MPICH, OPEN_MPI = DEBIAN


@pytest.fixture(autouse=True)
def plain_build(koine):
    require_plain_build(koine)


def with_rpath(rival, folder):
    return hello(rival, folder, f"-Wl,--disable-new-dtags,-rpath,{rival.lib}")


def test_program_without_mpi(koine):
    assert_healthy(koine.run(koine.command("koine"), "exec", *MEMCHECK, "/bin/true"))


def test_program_of_another_abi_behind_a_script(koine, tmp_path):
    result = koine.mpiexec("-n", 1, "sh", "-c", '"$@"; exit $?', "sh", *MEMCHECK,
                           with_rpath(OPEN_MPI, tmp_path))
    assert_healthy(result)
    assert_greeted(result, 1)


def test_heaptrack(koine, tmp_path):
    result = koine.mpiexec("-n", 1, "heaptrack", with_rpath(MPICH, tmp_path), cwd=tmp_path,
                           env={"DISPLAY": ""}, timeout=30)
    assert result.returncode == 0 and re.search(r"^1: .*Koine", result.stdout, re.M), result.stderr
    assert int(re.search(r"\tallocations:\s*(\d+)", result.stderr)[1]) > 1


ALLOCATOR = """
#include <stddef.h>
void *__libc_malloc(size_t bytes);
static __thread volatile char calls[BYTES];
void *malloc(size_t bytes) { calls[0]++; return __libc_malloc(bytes); }
"""
THREAD = """
#include <pthread.h>
#include <stdlib.h>
static void *lose(void *unused) { return malloc(1); }
int main(void) { pthread_t t; return pthread_create(&t, 0, lose, 0) || pthread_join(t, 0); }
"""


def with_allocator(folder, storage_bytes):
    output("cc", "-shared", "-fPIC", f"-DBYTES={storage_bytes}", "-xc", "-", "-o", "allocator.so",
           input=ALLOCATOR, cwd=folder)
    output("cc", "-pthread", "-xc", "-", "-xnone", folder / "allocator.so", "-o", "program",
           input=THREAD, cwd=folder)
    return folder / "program"


def test_allocator_with_thread_local_storage(koine, tmp_path):
    assert_healthy(koine.run(koine.command("koine"), "exec", with_allocator(tmp_path, 1)))


def test_valgrind_follows_a_process_that_starts_again_for_its_storage(koine, tmp_path):
    result = koine.run(koine.command("koine"), "exec", *MEMCHECK, "--show-leak-kinds=all",
                       with_allocator(tmp_path, 100000))
    assert "1 bytes in 1 blocks" in result.stderr and "Invalid" not in result.stderr


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_correct_program_draws_no_report_and_no_leak(koine, tmp_path, transport):
    unset = {"SEND_UNSET_BYTES": "1"} if transport == "shm" else {}
    assert_healthy(koine.mpiexec("-n", 2, *MEMCHECK, koine.program("memory_tools/buffers"),
                                 cwd=tmp_path, env={**koine.over(transport), **unset}))


def test_mistakes_are_reported_with_their_lines(koine, tmp_path):
    kinds = {"Unaddressable": faults("buffers.c"), "Conditional": faults("values.h")}
    cases = [case for places in kinds.values() for case in places]
    result = koine.mpiexec("-n", 2, *VALGRIND, "--log-file=log.%p",
                           build(koine, tmp_path, "buffers"), *cases, cwd=tmp_path)
    log = "".join(path.read_text() for path in tmp_path.glob("log.*"))
    assert result.returncode == 9
    for kind, places in kinds.items():
        stacks = "".join(re.findall(rf"== {kind}.*\n((?:.*(?:at|by) 0x.*\n)+)", log))
        assert [case for case, place in places.items() if not names(place, stacks)] == [], log
