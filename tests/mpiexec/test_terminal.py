"""What a rank has for its standard output, and how soon its lines come."""

import os
import pty
import shutil
import signal
import sys
import termios
import tty
from contextlib import contextmanager

import pytest

from harness import assert_healthy
from mpiexec.jobs import lines, remote_shell, running, sh

KIND = "if [ -t 1 ]; then stty size <&1; elif [ -p /dev/stdout ]; then echo pipe; fi"


@contextmanager
def on_terminal(size, *argv, **options):
    """Yields the job, and the terminal's other end."""
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    termios.tcsetwinsize(terminal, size)
    with open(screen) as screen, open(terminal, "w"), \
            running(*argv, stdout=terminal, **options) as job:
        yield job, screen


@pytest.mark.parametrize("flags, kind", [
    ("", "pipe"), ("--buffered-output", "pipe"), ("--terminal-output", "24 80")])
def test_kind_where_output_goes_to_no_terminal(koine, tmp_path, flags, kind):
    result = koine.mpiexec(*remote_shell(tmp_path), "-H", "a,localhost", *flags.split(), *sh(KIND))
    assert lines(result) == [kind] * 2


@pytest.mark.parametrize("size, flags, kind", [
    ((50, 132), "", "50 132"), ((0, 0), "", "24 80"), ((50, 132), "--buffered-output", "pipe"),
    ((50, 132), "--output-filename copy", "pipe"), ((50, 132), "-outfile /dev/stdout", "pipe"),
    ((50, 132), "-errfile errors", "50 132"),
])
def test_kind_on_a_terminal(koine, tmp_path, size, flags, kind):
    with on_terminal(size, koine.command("mpiexec"), *remote_shell(tmp_path), "-H", "a",
                     *flags.split(), *sh(KIND), cwd=tmp_path) as (job, screen):
        assert (job.wait(), screen.readline()) == (0, kind + "\n")


def test_ranks_follow_the_size_of_the_terminal(koine):
    script = "trap 'stty size <&1; exit' WINCH; echo ready; while :; do sleep 0.01; done"
    with on_terminal((50, 132), koine.command("mpiexec"), "-n", 1, *sh(script)) as (job, screen):
        assert screen.readline() == "ready\n"
        termios.tcsetwinsize(screen, (40, 100))
        os.kill(job.pid, signal.SIGWINCH)
        assert (job.wait(), screen.readline()) == (0, "40 100\n")


def first_line(koine, *argv):
    with running(koine.command("mpiexec"), *argv) as job:
        return job.stdout.readline()


def test_line_from_c_comes_without_a_flush(koine):
    assert first_line(koine, "-n", 2, koine.program("mpiexec/probe"), 1, "hang", 0) == "hanging\n"


def test_lines_survive_where_mpi_is_loaded_after_the_first(koine):
    script = ("import ctypes as c, os; puts = c.CDLL(None).puts; puts(b'before');"
              f"c.CDLL('{koine.build}/lib/libmpi_abi.so.1'); puts(b'after'); os._exit(0)")
    result = koine.mpiexec("-n", 1, "-x", "PYTHONUNBUFFERED=", sys.executable, "-c", script)
    assert result.stdout == "before\nafter\n"


def test_line_from_python_comes_without_a_flush(koine, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    assert first_line(koine, "-n", 1, sys.executable, "-c", "print('a', 1); input()") == "a 1\n"


@pytest.mark.skipif(not shutil.which("gfortran"), reason="GFORTRAN IS NOT INSTALLED")
def test_line_from_gfortran_comes_without_a_flush(koine, tmp_path):
    assert_healthy(koine.run("gfortran", "-ffree-form", "-xf95", "-", cwd=tmp_path,
                             input="print '(a)', 'line'\ncall sleep(1000)\nend\n"))
    assert first_line(koine, "-n", 1, tmp_path / "a.out") == "line\n"


FLANG_PROGRAM = """
interface
    subroutine start(argc, argv) bind(c, name="MPI_Init")
        integer(8), value :: argc, argv
    end subroutine
    subroutine give_up(comm, code) bind(c, name="MPI_Abort")
        integer(8), value :: comm, code
    end subroutine
end interface
call start(0_8, 0_8)
print '(a)', 'line'
if (command_argument_count() == 0) call sleep(1000)
if (command_argument_count() == 2) print *, checked()
call give_up(int(z'101', 8), 3_8)
contains
integer function checked()
    call give_up(int(z'101', 8), 4_8)
end function
end
"""


@pytest.mark.skipif(not shutil.which("flang-new-19"), reason="FLANG IS NOT INSTALLED")
def test_line_from_flang_comes_without_a_flush(koine, tmp_path):
    (tmp_path / "line.f90").write_text(FLANG_PROGRAM)
    library, program = koine.build / "lib", tmp_path / "a.out"
    assert_healthy(koine.run("flang-new-19", "-Wl,-s", "line.f90", f"-L{library}", "-lmpi_abi",
                             f"-Wl,-rpath,{library}", cwd=tmp_path))
    assert first_line(koine, "-n", 1, program) == "line\n"
    assert first_line(koine, "-n", 1, "env", "A=1", program) == "line\n"
    assert first_line(koine, "-n", 1, "-x", f"PATH={tmp_path}:/usr/bin", "env", "a.out") == "line\n"
    result = koine.mpiexec("-n", 1, *sh(f"{program} abort"))
    assert (result.returncode, result.stdout) == (3, "line\n")
    result = koine.mpiexec("-n", 1, program, "abort", "inside print")
    assert (result.returncode, result.stdout) == (4, "line\n")


@pytest.mark.parametrize("flags, script, shown", [
    ("", '"$0" $1', "unflushed\n"), ("--buffered-output", '"$0" $1', ""),
    ("", 'env -i "$0" $1', "unflushed\n"),
    ("", '"$0" $1 >file; cat file', ""), ("", '"$0" $1 | cat', ""),
])
def test_only_the_rank_s_own_pipe_is_line_buffered(koine, tmp_path, flags, script, shown):
    result = koine.mpiexec(*flags.split(), "-n", 1, *sh(script), koine.program("mpiexec/probe"),
                           "0 print 0", cwd=tmp_path)
    assert result.stdout == shown


@pytest.mark.parametrize("flags, value", [
    ("", "1"), ("-x PYTHONUNBUFFERED=", ""), ("--buffered-output", "unset"),
    ("--terminal-output", "unset"), ("--mca ess_base_stream_buffering 2", "unset")])
def test_python_is_asked_only_where_needed(koine, monkeypatch, flags, value):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    result = koine.mpiexec(*flags.split(), "-n", 1, *sh("echo ${PYTHONUNBUFFERED-unset}"))
    assert lines(result) == [value]
