"""A rank that crashes or fails prints its stack, and ends as it would have without that."""

import os
import platform
import re
import shutil
from pathlib import Path
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV

import pytest

from crash.reports import SEGV, SEGV_FRAMES, frames, only_stack, stacks_of
from harness import assert_healthy
from mpiexec.jobs import HOST, simulated
from wireup.jobs import at_once

OFF = {"KOINE_CRASH_REPORT": "off"}
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="Arm gives no such signal")


@pytest.mark.parametrize("case, number, detail", [
    ("segv", SIGSEGV, "used the address 0x10, where nothing is mapped"),
    ("bus", SIGBUS, "its mapped file has no data"),
    pytest.param("divide", SIGFPE, "divided an integer by zero", marks=on_x86),
    pytest.param("trap", SIGILL, "", marks=on_x86),
    ("assertion", SIGABRT, ""),
    ("heap", SIGABRT, ""),
    ("jump", SIGSEGV, "jumped to the address 0x0"),
    ("overflow", SIGSEGV, "overflowed its stack"),
    ("inside", SIGSEGV, "used the address 0x10"),
])
def test_crash(koine, crash, case, number, detail):
    result = koine.run(crash, case)
    stack = only_stack(result)
    assert result.returncode == -number
    assert stack.title.startswith(f"rank 0 crashed with signal {number} (")
    assert detail in stack.lines[0]
    assert stack.frames[-2:] == frames(case, "main")


@pytest.mark.parametrize("case, number, expected", [
    ("thread", SIGSEGV, SEGV_FRAMES[:3]),
    ("finalized", SIGSEGV, SEGV_FRAMES),
    ("restores", SIGSEGV, SEGV_FRAMES),
    ("chain_returns", SIGSEGV, SEGV_FRAMES),
    ("no_descriptors", SIGSEGV, SEGV_FRAMES),
    ("smash", SIGSEGV, frames("smash")),
    ("ping", SIGSEGV, frames("main")),
    ("sent", SIGBUS, frames("main")),
])
def test_crash_in_a_hard_place(koine, crash, case, number, expected):
    result = koine.run(crash, case)
    stack = only_stack(result)
    assert result.returncode == -number
    assert set(expected) <= set(stack.frames) and len(stack.lines) < 16


def test_crash_of_the_progress_thread(koine, crash):
    result = koine.mpiexec("-n", 2, crash, "progress_thread")
    assert result.returncode == 128 + SIGSEGV
    assert any("progress_thread.c" in frame for frame in only_stack(result).frames)


def test_program_that_was_built_again(koine, crash, tmp_path):
    copy = shutil.copy(crash, tmp_path)
    assert set(SEGV_FRAMES) <= set(only_stack(koine.run(copy, "replaced")).frames)


def test_one_rank_of_several(koine, crash):
    result = koine.mpiexec("-n", 3, crash, "segv", 1)
    stack = only_stack(result)
    assert (result.returncode, stack.title) == (128 + SIGSEGV, f"rank 1 {SEGV}")
    assert stack.frames == SEGV_FRAMES
    assert result.stderr.endswith(f"1 on {HOST} was killed by signal 11 (Segmentation fault)\n")


@pytest.mark.parametrize("case, title, status", [
    ("error", "failed in MPI_Send", 4),
    ("give_up", "called MPI_Abort", 7),
])
def test_call_that_ends_the_job(koine, crash, case, title, status):
    result = koine.mpiexec("-n", 2, crash, case, 1)
    stack = only_stack(result)
    assert (result.returncode, stack.title) == (status, f"rank 1 {title}")
    assert stack.frames == frames(case, "main")
    assert result.stderr.startswith(f"koine: rank 1 on {HOST}: MPI_")


def test_abort_from_a_handler_above_a_damaged_stack(koine, crash):
    result = koine.run(crash, "handler_aborts")
    assert result.returncode == 7
    assert set(frames("abort_job", "smash")) <= set(only_stack(result).frames)


@pytest.fixture
def with_resolver(koine, crash, tmp_path):
    """Runs a job on a copy of the library, beside which `koine` is that shell script."""
    def run(script, *argv, launcher=None):
        for folder in "bin", "lib":
            (tmp_path / folder).mkdir(exist_ok=True)
        shutil.copy(koine.build / "lib/libmpi_abi.so.1", tmp_path / "lib")
        if script:
            resolver = tmp_path / "bin/koine"
            resolver.write_text(f'#!/bin/bash\n{script}\nexec {koine.command("koine")} "$@"\n')
            resolver.chmod(0o755)
        return koine.run(launcher or koine.command("mpiexec"), *argv, cwd=tmp_path,
                         env={"LD_LIBRARY_PATH": str(tmp_path / "lib"), "KOINE_REDIRECT": "off"})
    return run


# The ranks of crash.c leave a file each before they fail. This waits for four, however busy the
# machine is.
ALL_FAIL = """until [ -e failing.0 -a -e failing.1 -a -e failing.2 -a -e failing.3 ]; do
                  sleep 0.01
              done; sleep 0.3"""


@pytest.mark.parametrize("case, title", [("segv", SEGV), ("error", "failed in MPI_Send")])
def test_hosts_that_agree_print_once(with_resolver, crash, case, title):
    result = with_resolver(ALL_FAIL, *simulated("a:2,b:1,c:1"), crash, case, "together")
    assert only_stack(result).title == f"ranks 0-3 {title}"


@pytest.mark.parametrize("launcher", [None, "mpiexec.mpich"])
def test_ranks_that_differ(with_resolver, crash, launcher):
    result = with_resolver(ALL_FAIL, "-n", 4, crash, "mixed", "together", launcher=launcher)
    assert sorted(stack.title for stack in stacks_of(result)) == [
        f"ranks 0,2 {SEGV}", "ranks 1,3 crashed with signal 7 (Bus error)"]


@pytest.mark.parametrize("case, status, seconds", [("crash_overtaken", 128 + SIGSEGV, 2.5),
                                                   ("abort_overtaken", 7, 0.3)])
def test_later_failure_takes_neither_status_nor_stack(with_resolver, crash, case, status, seconds):
    """2.5 s is more than ranks have otherwise between SIGTERM and SIGKILL."""
    result = with_resolver(f": >resolving; sleep {seconds}", "-n", 2, crash, case)
    assert result.returncode == status
    assert only_stack(result).frames[-1:] == frames("main")


def test_abort_keeps_its_status_though_another_thread_exits(with_resolver, crash):
    assert with_resolver("sleep 1", "-n", 1, crash, "thread_aborts").returncode == 7


def test_rank_that_is_killed_while_it_reports_does_not_prolong_the_job(with_resolver, crash):
    result = with_resolver("kill -KILL $PPID; exit", "-n", 2, crash, "stubborn")
    assert (result.returncode, result.stdout) == (128 + SIGKILL, "")


@pytest.mark.parametrize("script", [None, "kill -KILL $$"])
def test_without_a_resolver(with_resolver, crash, script):
    result = with_resolver(script, "-n", 1, crash, "segv")
    assert result.returncode == 128 + SIGSEGV
    assert [re.sub(r"\+0x\w+$", "", frame) for frame in only_stack(result).frames] == [
        "update_halo in crash", "segv in crash", "main in crash"]


def test_without_elfutils(koine, crash, tmp_path):
    (tmp_path / "libdw.so.1").touch()
    stack = only_stack(koine.run(crash, "segv", env={"LD_LIBRARY_PATH": str(tmp_path)}))
    assert stack.frames[0].startswith("update_halo in crash+0x")


def test_stripped_program_gives_addresses_for_addr2line(koine, crash, tmp_path):
    stripped = tmp_path / "two\rlines"
    assert_healthy(koine.run("strip", "-o", stripped, crash))
    path, address = only_stack(koine.run(stripped, "segv")).lines[2].split("+")
    assert path == f"#1 {tmp_path}/two?lines"
    assert koine.run("addr2line", "-fe", crash, address).stdout.startswith("segv\n")


def test_separate_debug_file(koine, crash, tmp_path, namespaces):
    stripped = tmp_path / "stripped"
    build_id = re.search(r"Build ID: (\w+)", koine.run("readelf", "-n", crash).stdout)[1]
    folder = tmp_path / "lib/debug/.build-id" / build_id[:2]
    folder.mkdir(parents=True)
    assert_healthy(koine.run("strip", "-o", stripped, crash))
    assert_healthy(koine.run("objcopy", "--only-keep-debug", crash,
                             folder / f"{build_id[2:]}.debug"))
    if not Path("/usr/lib/debug").is_dir():
        pytest.skip("there is no /usr/lib/debug to mount on")
    result = koine.run("unshare", "--mount", "sh", "-c",
                       'mount --bind "$0/lib/debug" /usr/lib/debug && exec "$1" segv',
                       tmp_path, stripped)
    assert only_stack(result).frames == SEGV_FRAMES


@pytest.mark.parametrize("case, status", [
    ("earlier", 42), ("chain_exits", 42), ("chain_sent", -SIGSEGV),
    ("chain_jumps", 0), ("chain_repairs", 0), ("child", 0),
])
def test_programs_own_handling_is_untouched(koine, crash, case, status):
    for env in {}, OFF:
        result = koine.run(crash, case, env=env)
        assert (result.returncode, result.stderr) == (status, "")


def test_valgrind_reports_alone(koine, crash):
    result = koine.run("valgrind", "--tool=none", crash, "segv")
    assert (result.returncode, stacks_of(result)) == (-SIGSEGV, [])
    assert "Access not within mapped region at address 0x10" in result.stderr


def test_setting(koine, crash):
    assert koine.run(crash, "handlers").stdout.split() == [
        str(number.value) for number in sorted([SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT])]
    assert koine.run(crash, "handlers", env=OFF).stdout == ""
    assert koine.run(crash, "error", env=OFF).stderr.count("\n") == 1


def test_abort_with_0_is_no_failure(koine, crash):
    result = koine.run(crash, "succeed")
    assert (result.returncode, stacks_of(result)) == (0, [])


def test_step_that_hangs_is_given_up(koine, crash):
    results = at_once(lambda case: koine.run(crash, case), ["crash_locked", "abort_locked"])
    assert [(result.returncode, only_stack(result).title) for result in results] == [
        (-SIGSEGV, f"rank 0 {SEGV}"), (7, "rank 0 called MPI_Abort")]


def test_standard_error_that_nobody_reads(koine, crash, tmp_path):
    os.mkfifo(tmp_path / "full")
    fifo = os.open(tmp_path / "full", os.O_RDWR | os.O_NONBLOCK)
    os.write(fifo, bytes(1 << 24))
    result = koine.run("sh", "-c", 'exec "$0" segv 2>full', crash, cwd=tmp_path)
    os.close(fifo)
    assert result.returncode == -SIGSEGV


@pytest.mark.parametrize("case", ["segv", "jump", "assertion"])
def test_core_file_is_as_without_the_report(koine, crash, tmp_path, case):
    if Path("/proc/sys/kernel/core_pattern").read_text() != "core\n":
        pytest.skip("core files go elsewhere")

    def core(setting):
        folder = tmp_path / setting.ljust(3, "_")
        folder.mkdir()
        result = koine.run("prlimit", "--core=unlimited", "setarch", "-R", crash, case, cwd=folder,
                           env={"KOINE_CRASH_REPORT": setting})
        assert bool(stacks_of(result)) == (setting == "yes")
        shown = koine.run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                          "-iex", "set debug-file-directory", crash, *folder.glob("core*"),
                          "-ex", "echo ===\\n", "-ex", "info registers pc sp", "-ex", "backtrace",
                          "-ex", "print $_siginfo.si_signo", "-ex", "print $_siginfo.si_code",
                          "-ex", "print $_siginfo.si_code > 0 ? "
                                 "$_siginfo._sifields._sigfault.si_addr : 0")
        return shown.stdout.partition("===")[2]

    with_report = core("yes")
    assert "main" in with_report and "$3" in with_report
    assert with_report == core("off")
