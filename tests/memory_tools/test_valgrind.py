"""Valgrind and heaptrack, with nothing set."""

import re
import shutil

import pytest

from abi.rivals import DEBIAN, assert_greeted, hello, output, require_plain_build
from harness import assert_healthy
from memory_tools.faults import build, faults, names, over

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


UNDER_LOADERS_LOCK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
void *__libc_malloc(size_t bytes);
void *__libc_realloc(void *memory, size_t bytes);
static __thread volatile int depth __attribute__((tls_model("initial-exec")));
void *malloc(size_t bytes) { if (depth) abort(); return __libc_malloc(bytes); }
void *realloc(void *memory, size_t n) { if (depth) abort(); return __libc_realloc(memory, n); }
int dl_iterate_phdr(void *callback, void *state)
{
    int (*iterate)(void *, void *) = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    depth++;
    int result = iterate(callback, state);
    depth--;
    return result;
}
"""


def test_nothing_is_allocated_under_the_loaders_lock(koine, tmp_path):
    """heaptrack's threads would take the two locks in both orders, and at times hang."""
    output("cc", "-shared", "-fPIC", "-xc", "-", "-o", "guard.so", input=UNDER_LOADERS_LOCK,
           cwd=tmp_path)
    preload = f"LD_PRELOAD={tmp_path}/guard.so:{koine.cuda_standin}/libcuda.so.1"
    assert_healthy(koine.mpiexec("-n", 2, "-x", preload, with_rpath(MPICH, tmp_path)))


PLUGINS = """
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv)
{
    for (int round = 0; round < 2; round++)
        for (int i = 1; i < argc; i++) {
            void *plugin = dlopen(argv[i], RTLD_NOW);
            ++*(int *)dlsym(plugin, "calls");
            if (!round)
                dlclose(plugin);
        }
    puts("all loaded");
}
"""


def test_heaptrack_with_more_plugins_than_the_table_of_their_storage_holds(koine, tmp_path):
    output("cc", "-shared", "-fPIC", "-xc", "-", "-o", "plugin.so", input="__thread int calls;",
           cwd=tmp_path)
    output("cc", "-xc", "-", "-ldl", "-o", "program", input=PLUGINS, cwd=tmp_path)
    plugins = [shutil.copy(tmp_path / "plugin.so", tmp_path / f"{i}.so") for i in range(40)]
    result = koine.mpiexec("-n", 1, "heaptrack", "./program", *plugins, cwd=tmp_path,
                           env={"DISPLAY": ""}, timeout=30)
    assert result.returncode == 0 and "all loaded" in result.stdout, result.stderr


ALLOCATOR = """
#include <stddef.h>
void *__libc_malloc(size_t bytes);
static __thread volatile char calls[BYTES] __attribute__((aligned(ALIGNMENT)));
int count(void) { return calls[0]; }
void *malloc(size_t bytes) { COUNT; return __libc_malloc(bytes); }
"""
THREAD = """
#include <pthread.h>
#include <stdlib.h>
static void *lose(void *unused) { return malloc(1); }
int main(void) { pthread_t t; return pthread_create(&t, 0, lose, 0) || pthread_join(t, 0); }
"""


def with_allocator(folder, storage_bytes, alignment=1, count="calls[0]++"):
    output("cc", "-shared", "-fPIC", f"-DBYTES={storage_bytes}", f"-DALIGNMENT={alignment}",
           f"-DCOUNT={count}", "-xc", "-", "-o", "allocator.so", input=ALLOCATOR, cwd=folder)
    output("cc", "-pthread", "-xc", "-", "-xnone", folder / "allocator.so", "-o", "program",
           input=THREAD, cwd=folder)
    return folder / "program"


def test_allocator_with_thread_local_storage(koine, tmp_path):
    assert_healthy(koine.run(koine.command("koine"), "exec", with_allocator(tmp_path, 1)))


def test_allocator_whose_storage_cannot_be_static_still_loads(koine, tmp_path):
    program = with_allocator(tmp_path, 1, alignment=4096, count="")
    assert_healthy(koine.run(koine.command("koine"), "exec", program))
    # Through the loader, a process cannot start again.
    program = with_allocator(tmp_path, 100000, count="")
    loader = re.search(r"interpreter: (.*)]", output("readelf", "-l", program))[1]
    assert_healthy(koine.run(koine.command("koine"), "exec", loader, program))


def test_other_preloaded_libraries_cause_no_search_of_the_loader(koine, tmp_path):
    with_allocator(tmp_path, 1)
    result = koine.run(koine.command("koine"), "exec", "strace", "-e", "trace=openat", "-E",
                       f"LD_PRELOAD={tmp_path}/allocator.so", "/bin/true")
    assert "redirect.so" in result.stderr and "/proc/self/mem" not in result.stderr, result.stderr


def test_valgrind_follows_a_process_that_starts_again_for_its_storage(koine, tmp_path):
    result = koine.run(koine.command("koine"), "exec", *MEMCHECK, "--show-leak-kinds=all",
                       with_allocator(tmp_path, 100000))
    assert "1 bytes in 1 blocks" in result.stderr and "Invalid" not in result.stderr


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_correct_program_draws_no_report_and_no_leak(koine, tmp_path, transport):
    assert_healthy(koine.mpiexec("-n", 2, *MEMCHECK, koine.program("memory_tools/buffers"),
                                 cwd=tmp_path, env=over(koine, transport)))


def test_one_rank_alone_under_valgrind(koine, tmp_path):
    program = koine.program("memory_tools/buffers")
    assert_healthy(koine.mpiexec("-n", 1, *MEMCHECK, program, ":", "-n", 1, program, cwd=tmp_path,
                                 env=over(koine, "shm")))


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
