"""One-sided behaviour that needs a job of its own."""

import os

import pytest

from harness import assert_healthy

MIB = 1 << 20


def over(koine, transport):
    # AddressSanitizer would otherwise keep freed memory.
    return koine.over(transport) | {"ASAN_OPTIONS": "quarantine_size_mb=1"}


@pytest.mark.parametrize("memory", ["allocate", "shared", "alloc_mem", "malloc"])
def test_passive_target_gives_no_help(koine, memory):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("rma/absent_target"), memory))


def test_a_forked_child_has_its_own_copy_of_allocated_memory(koine):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("rma/memory"), "forks"))


@pytest.mark.skipif(os.geteuid() != 0, reason="DESCRIBING A FULL NODE NEEDS ROOT")
def test_a_fork_does_not_take_the_last_of_the_memory(koine, tmp_path):
    (tmp_path / "meminfo").write_text("MemTotal: 4000000 kB\nMemAvailable: 20000 kB\n")
    result = koine.run("unshare", "--mount", "sh", "-c",
                       'mount --bind meminfo /proc/meminfo && exec "$@"', "sh",
                       koine.command("mpiexec"), "-n", 2, koine.program("rma/memory"),
                       "fork-without-room", env=koine.over("shm"), cwd=tmp_path)
    assert result.returncode == 0 and result.stderr.count("no memory to copy") == 2, result.stderr


def test_freed_blocks_go_back_to_the_node(koine):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("rma/memory"), "blocks",
                                 env=koine.over("shm")))


def test_freed_windows_make_room_under_a_limit_on_file_size(koine):
    assert_healthy(koine.mpiexec("-n", 3, "prlimit", f"--fsize={1024 * MIB}",
                                 koine.program("rma/memory"), "churn"))


def test_long_accumulation_loses_no_atomic_update(koine):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("rma/racing_updates")))


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_long_accumulations_by_messages(koine, transport):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("rma/long_updates"),
                                 env=over(koine, transport)))


@pytest.mark.parametrize("transport, call, count, words", [
    ("shm", "accumulate", 5_000_000, 1),
    ("shm", "fetch", 2_000_000, 1),
    ("tcp", "accumulate", 200, MIB // 4),
    ("tcp", "fetch", 50_000, 1000),
])
def test_flood_takes_bounded_memory(koine, transport, call, count, words):
    result = koine.mpiexec("-n", 2, koine.program("rma/flood"), call, count, words,
                           env=over(koine, transport))
    assert_healthy(result)
    assert int(result.stdout) < 64


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 7680 * MIB,
                    reason="A WINDOW OF 7 GiB NEEDS A MACHINE WITH MORE MEMORY")
@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_sizes_past_2_gib(koine, transport):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("rma/large"), env=over(koine, transport)))


@pytest.mark.parametrize("endpoints", [{}, {"KOINE_ENDPOINTS": "4"}], ids=["one", "four"])
@pytest.mark.parametrize("layout", [(), ("-launcher", "fork", "-hosts", "a:2,b:1")],
                         ids=["one-node", "two-nodes"])
def test_operations_advance_outside_mpi(koine, tmp_path, layout, endpoints):
    assert_healthy(koine.mpiexec(*layout, "-n", 3, koine.program("rma/overlap"), cwd=tmp_path,
                                 env=koine.over("") | endpoints))


@pytest.mark.parametrize("hosts, endpoints", [("a:2,b:2", "1"), ("a:2,b:2", "4"), ("a,b,c,d", "1")])
def test_cached_locks_are_recalled_for_any_writer(koine, tmp_path, hosts, endpoints):
    assert_healthy(koine.mpiexec("-launcher", "fork", "-hosts", hosts, "-n", 4,
                                 koine.program("rma/cached_locks"), cwd=tmp_path,
                                 env=koine.over("") | {"KOINE_ENDPOINTS": endpoints}))


@pytest.mark.parametrize("ranks, transport", [(1, "shm"), (3, "shm"), (2, "tcp")])
def test_threads_on_their_own_windows_and_on_one(koine, ranks, transport):
    assert_healthy(koine.mpiexec("-n", ranks, koine.program("rma/threaded_windows"),
                                 env=koine.over(transport)))
