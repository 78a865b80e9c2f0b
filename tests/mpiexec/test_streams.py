"""Standard input, output and error."""

import os
import pty
import random
import re
import select
import signal
import time
from collections import Counter
from hashlib import md5

import pytest

from harness import assert_healthy
from mpiexec.jobs import HOST, assert_refused, lines, running, sh, simulated

BYTES = random.Random(1).randbytes(1 << 20)


@pytest.fixture
def remote(tmp_path):
    """Flags for hosts behind a remote shell that runs here, after a login script that chatters."""
    shell = tmp_path / "shell"
    shell.write_text('#!/bin/sh\nprintf "Welcome\\nto $1"; echo hello >&2; shift; eval "$@"\n')
    shell.chmod(0o755)
    return "-launcher-exec", shell, "-fan-out", 1, "-H", "a,b"


@pytest.mark.parametrize("is_remote", [False, True])
def test_every_byte_goes_to_rank_0_and_comes_back(koine, remote, is_remote):
    result = koine.mpiexec(*remote * is_remote, "-n", 2, "cat", input=BYTES, text=False)
    assert (result.returncode, result.stderr, result.stdout == BYTES) == (0, b"", True)


@pytest.mark.parametrize("rank, expected", [("1", ["0", "1 x"]), ("none", ["0", "1"])])
def test_input_for_another_rank(koine, remote, rank, expected):
    result = koine.mpiexec(*remote, "--stdin", rank, *sh("echo $PMI_RANK $(cat)"), input="x")
    assert lines(result) == expected


@pytest.mark.parametrize("flags, readers", [
    ("--stdin all", "0123"), ("-s ALL", "0123"), ("-s 0,2-3", "023"), ("-s 1,1-2", "12"),
    ("-s 3-9", "3")])
def test_input_for_several_ranks(koine, remote, flags, readers):
    result = koine.mpiexec(*remote, *flags.split(), "-n", 4, *sh("echo $PMI_RANK $(md5sum)"),
                           input=BYTES, text=False)
    assert sorted(result.stdout.decode().splitlines()) == [
        f"{rank} {md5(BYTES * (rank in readers)).hexdigest()} -" for rank in "0123"]


@pytest.mark.parametrize("source, folder", [("cat in |", "."), ("<in", "/dev/null")])
def test_rank_that_reads_late_or_never_holds_no_other_up(koine, remote, tmp_path, source, folder):
    """The shell takes the first line. A file needs no copy in TMPDIR."""
    (tmp_path / "in").write_bytes(b"line\n" + BYTES * 3)
    script = """[ $PMI_RANK = 0 ] && md5sum && exec touch done; [ $PMI_RANK = 3 ] && exec <&-
                until [ -e done ]; do sleep 0.01; done; [ $PMI_RANK != 1 ] || md5sum"""
    result = koine.run("sh", "-c", source + ' sh -c \'read -r _; exec "$@"\' sh "$@"', "sh",
                       koine.command("mpiexec"), *remote, "-s", "all", "-n", 4, *sh(script),
                       cwd=tmp_path, env={"TMPDIR": folder})
    assert lines(result) == [f"{md5(BYTES * 3).hexdigest()}  -"] * 2
    assert {path.name for path in tmp_path.iterdir()} == {"in", "done", "shell"}


def test_input_that_cannot_be_kept_is_a_failure(koine):
    result = koine.mpiexec("-s", "all", "-n", 2, "cat", input="x", env={"TMPDIR": "/dev/null"})
    assert_refused(result, "cannot keep standard input", "/dev/null: Not a directory")


def test_input_that_nobody_reads_holds_nothing_up(koine, remote):
    assert_healthy(koine.run("sh", "-c", '"$@" </dev/zero', "sh", koine.command("mpiexec"), *remote,
                             "true"))


def test_loop_in_a_script_keeps_its_input(koine):
    loop = 'while read -r word; do "$0" -n 2 true; echo $word; done'
    result = koine.run("sh", "-c", loop, koine.command("mpiexec"), input="a\nb\n")
    assert lines(result) == ["a", "b"]


def test_closed_streams_do_no_harm(koine, tmp_path):
    script = '"$0" -n 2 sh -c "cat; echo lost; echo >>log" <&- >&- 2>&-'
    assert_healthy(koine.run("sh", "-c", script, koine.command("mpiexec"), cwd=tmp_path))
    assert (tmp_path / "log").read_text() == "\n\n"


def test_prompt_appears_and_is_answered_on_a_terminal(koine):
    keyboard, terminal = pty.openpty()
    script = 'if [ $PMI_RANK = 0 ]; then printf "name? "; read -r name; echo "hi $name"; cat; fi'
    with running("setsid", "--ctty", koine.command("mpiexec"), "-n", 2, *sh(script), stdin=terminal,
                 start_new_session=False) as job:
        assert job.stdout.read(6) == "name? "
        os.write(keyboard, b"you\n\x04")
        assert (job.stdout.read(), job.wait()) == ("hi you\n", 0)
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("flags", [("-n", 4), simulated("a:2,b:2")])
def test_lines_stay_whole_and_all_arrive(koine, flags):
    """A line is cut only if its writer pauses within it for 0.2 s, as on a loaded machine."""
    script = 'yes $(printf "%05000d" 0 | tr 0 $PMI_RANK) | head -n 100'
    for _ in range(5):
        start = time.monotonic()
        result = koine.mpiexec(*flags, *sh(script))
        assert Counter(result.stdout) == {"\n": 400, **dict.fromkeys("0123", 500_000)}
        if len(set(lines(result))) == 4 or time.monotonic() - start < 0.2:
            break
    assert Counter(lines(result)) == {str(rank) * 5000: 100 for rank in range(4)}


def test_output_is_drained_before_a_failure_is_named(koine):
    result = koine.mpiexec("-n", 1, *sh("seq 50000; seq 50000 >&2; printf end >&2; exit 3"))
    numbers = "".join(f"{number + 1}\n" for number in range(50000))
    assert result.stdout == numbers
    assert result.stderr == f"{numbers}end\nmpiexec: rank 0 on {HOST} exited with status 3\n"


@pytest.mark.parametrize("flags, out, err", [
    ([], "a\nb\n", "c\n"),
    (["-l"], r"\[1\] a\n\[1\] b\n", r"\[1\] c\n"),
    (["--tag-output"], r"\[1,1\]<stdout>:a\n\[1,1\]<stdout>:b\n", r"\[1,1\]<stderr>:c\n"),
    (["-prepend-pattern", "%h/%r %% %z"], "y/1 % %za\ny/1 % %zb\n", "y/1 % %zc\n"),
    (["--timestamp-output"], r"(\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] [ab]\n){2}", r"\[.*\] c\n"),
    (["--merge-stderr-to-stdout"], "a\nb\nc\n", ""),
    (["--output", "tag,merge"], r"(\[1,1\]<stdout>:[abc]\n){3}", ""),
])
def test_labels(koine, flags, out, err):
    script = "if [ $PMI_RANK = 1 ]; then printf 'a\\nb\\n'; echo c >&2; fi"
    result = koine.mpiexec(*simulated("x,y"), *flags, *sh(script))
    assert re.fullmatch(out, result.stdout) and re.fullmatch(err, result.stderr), result


def test_unfinished_lines_get_a_label_each(koine):
    assert lines(koine.mpiexec("-n", 2, "-l", "printf", "x")) == ["[0] x", "[1] x"]


def test_output_to_files(koine, tmp_path):
    result = koine.mpiexec("-n", 2, "-outfile-pattern", "logs/out.%r", "-errfile-pattern", "err",
                           "--output-filename", "copy", *sh("echo o$PMI_RANK; echo e >&2"),
                           cwd=tmp_path)
    assert lines(result) == []
    assert {str(path.relative_to(tmp_path)): path.read_text()
            for path in tmp_path.rglob("*") if path.is_file()} == {
        "logs/out.0": "o0\n", "logs/out.1": "o1\n", "err": "e\ne\n",
        "copy/1/rank.0/stdout": "o0\n", "copy/1/rank.0/stderr": "e\n",
        "copy/1/rank.1/stdout": "o1\n", "copy/1/rank.1/stderr": "e\n"}


@pytest.mark.parametrize("flags, shown, path", [
    ("--output dir=d:nocopy", "", "d/1/rank.0/stdout"),
    ("--output FILE=100%r", "x\n", "100%r.0"),
    ("--output-filename d:NOCOPY", "", "d/1/rank.0/stdout"),
    ("--output-filename d:nojobid", "x\n", "d/rank.0/stdout"),
    ("--output-filename 12:00:nojobid,nocopy", "", "12:00/rank.0/stdout"),
    ("--output-filename 12:00", "x\n", "12:00/1/rank.0/stdout"),
])
def test_copies_of_the_output(koine, tmp_path, flags, shown, path):
    result = koine.mpiexec("-n", 1, *flags.split(), "echo", "x", cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, shown, "")
    assert (tmp_path / path).read_text() == "x\n"


@pytest.mark.parametrize("script, words", [
    ('"$0" -n 1 echo x >/dev/full', "No space left"),
    ('"$0" -n 1 -outfile /dev/full echo x', "cannot write to /dev/full: No space left"),
    ('"$0" -n 1 -outfile /dev/null/x echo x', "cannot write to /dev/null/x: Not a directory"),
])
def test_lost_output_is_a_failure(koine, script, words):
    assert_refused(koine.run("sh", "-c", script, koine.command("mpiexec")), words)


def test_job_ends_quietly_when_its_reader_does(koine):
    with running(koine.command("mpiexec"), "-n", 2, "yes") as job:
        assert job.stdout.readline() == "y\n"
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == ("", 128 + signal.SIGPIPE)


def test_stalled_reader_holds_the_ranks_back_and_loses_nothing(koine):
    size = 20 << 20
    script = f"head -c {size} /dev/zero >&2; echo done"
    with running(koine.command("mpiexec"), "-n", 1, *sh(script), text=False) as job:
        assert select.select([job.stdout], [], [], 0.5)[0] == []
        assert job.communicate() == (b"done\n", bytes(size))
