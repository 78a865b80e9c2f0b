"""gdb finds the ranks through MPIR, and attaches to ranks that are held for it."""

import os
import re
import signal
from contextlib import contextmanager

import pytest

from harness import assert_healthy
from mpiexec.jobs import HOST, fast_clock, remote_shell, running, simulated, state_of, wait_for

GDB = "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", \
    "set debug-file-directory"
SYMBOLS = {"MPIR_proctable", "MPIR_proctable_size", "MPIR_being_debugged", "MPIR_debug_state",
           "MPIR_debug_abort_string", "MPIR_Breakpoint", "MPIR_i_am_starter",
           "MPIR_partial_attach_ok"}
# Unlike `exec`, this leaves a shell between mpiexec and the program.
SCRIPT = "sh", "-c", '"$0" "$@"; exit $?'


@pytest.fixture
def held(koine):
    return koine.program("mpiexec/held")


def commands(*lines):
    return [word for line in lines for word in ("-ex", line)]


def show_table(size):
    return commands('printf "state %d size %d\\n", MPIR_debug_state, MPIR_proctable_size', *(
        f'printf "entry %s %s %d\\n", MPIR_proctable[{rank}].host_name, '
        f"MPIR_proctable[{rank}].executable_name, MPIR_proctable[{rank}].pid"
        for rank in range(size)))


def table_in(text):
    return [(host, os.path.realpath(file), int(pid))
            for host, file, pid in re.findall(r"^entry (\S+) (\S+) (\d+)$", text, re.M)]


def pids_in(text):
    """What the ranks themselves have printed, by rank."""
    return [int(pid) for _, pid in sorted(re.findall(r"^(\d) is (\d+)$", text, re.M))]


def test_symbols_outlast_strip(koine, tmp_path):
    assert_healthy(koine.run("strip", "-o", tmp_path / "mpiexec", koine.command("mpiexec")))
    assert set(re.findall(r"MPIR_\w+", koine.run("nm", "-D", tmp_path / "mpiexec").stdout)) \
        == SYMBOLS


def test_launch_under_a_debugger(koine, held, tmp_path):
    """While mpiexec is at its breakpoint, a second gdb finds rank 2 still in MPI_Init."""
    second = (f'eval "shell gdb -nx -batch --readnever -p %d -ex \'echo attached\\\\n\' '
              f'-ex \'set var *(int *)&mark = 42\'; ls {tmp_path}", MPIR_proctable[2].pid')
    result = koine.run(
        *GDB, *commands("starti", "set MPIR_being_debugged = 1", "break MPIR_Breakpoint",
                        "continue"), *show_table(3), *commands(second, "continue"),
        "--args", koine.command("mpiexec"), *remote_shell(tmp_path), "-hosts", "a:1,b:2",
        "-n", 2, held, ":", "-n", 1, *SCRIPT, held, cwd=tmp_path)
    before, _, after = result.stdout.partition("attached\n")
    assert "state 1 size 3" in before and "exited normally" in after, result
    assert "initialized" not in result.stdout and len(list(tmp_path.glob("initialized.*"))) == 3
    assert table_in(before) == [(host, str(held), pid) for host, pid in zip("abb", pids_in(after))]
    assert len(pids_in(after)) == 3 and "2 has the mark 42" in after


def test_abort_is_shown_to_the_debugger(koine):
    result = koine.run(
        *GDB, *commands("starti", "set MPIR_being_debugged = 1", "break MPIR_Breakpoint",
                        "continue", "continue",
                        'printf "state %d: %s\\n", MPIR_debug_state, MPIR_debug_abort_string',
                        "continue"),
        "--args", koine.command("mpiexec"), "-n", 2, koine.program("mpiexec/probe"), 1, "abort", 7)
    assert f"state 2: rank 1 on {HOST} aborted the job: MPI_Abort" in result.stdout, result
    assert "exited with code 07" in result.stdout


def test_attaching_to_a_running_job(koine, held, tmp_path):
    with running(koine.command("mpiexec"), *simulated("a:1,b:2"), "-n", 1, held, "stay", ":",
                 "-n", 1, "env", held, "stay", ":", "-n", 1, *SCRIPT, held, "stay",
                 cwd=tmp_path) as job:
        pids = pids_in("".join(job.stdout.readline() for _ in range(3)))
        shown = koine.run(*GDB, "-p", job.pid, *show_table(3)).stdout
        assert "state 1 size 3" in shown
        assert table_in(shown) == [(HOST, str(held), pid) for pid in pids]
        job.stdin.close()
        assert job.wait() == 0


@contextmanager
def stopped(koine, folder, *argv, **options):
    """A job of two ranks, and the processes that mpiexec has listed."""
    with running(koine.command("mpiexec"), *simulated("a,b"), *argv, cwd=folder, **options) as job:
        said = [job.stderr.readline() for _ in range(3)]
        assert f"`kill -USR1 {job.pid}` on {HOST}" in said[2], said
        yield job, [int(re.fullmatch(rf"mpiexec: rank {rank} on {HOST} is process (\d+)\n",
                                     said[rank])[1]) for rank in range(2)]


@pytest.mark.parametrize("flags, wrapper, function", [
    (["--stop-in-init"], SCRIPT, "after_init"),
    (["--runtime-options", "stop-on-exec"], (), "main"),
])
def test_user_attaches_and_releases(koine, held, tmp_path, flags, wrapper, function):
    with stopped(koine, tmp_path, *flags, *wrapper, held) as (job, pids):
        assert not list(tmp_path.glob("initialized.*"))
        assert len(list(tmp_path.glob("started.*"))) == (0 if function == "main" else 2)
        shown = koine.run(*GDB, "-p", pids[1], *commands(
            "handle SIGSTOP SIGCONT nostop nopass", f"break {function}",
            f"shell kill -USR1 {job.pid}", "continue", "set var *(int *)&mark = 42", "detach"))
        assert re.search(rf"Breakpoint 1, .*{function} \(", shown.stdout), shown
        output, errors = job.communicate()
    assert (job.returncode, errors, pids_in(output)) == (0, "", pids)
    assert "1 has the mark 42" in output


@pytest.mark.parametrize("flag", ["--stop-in-init", "--stop-on-exec"])
def test_held_job_can_be_ended(koine, held, tmp_path, flag):
    with stopped(koine, tmp_path, flag, held) as (job, pids):
        job.send_signal(signal.SIGTERM)
        assert job.wait() == 128 + signal.SIGTERM
    wait_for(lambda: all(state_of(pid) == "Z" for pid in pids))
    assert not list(tmp_path.glob("initialized.*"))


def test_ranks_that_never_call_init_are_listed_too(koine, tmp_path):
    with stopped(koine, tmp_path, "--stop-in-init", "sleep", 1000,
                 env=fast_clock(tmp_path)) as (job, pids):
        assert [os.path.basename(os.readlink(f"/proc/{pid}/exe")) for pid in pids] == ["sleep"] * 2
