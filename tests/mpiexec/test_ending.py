"""Whole jobs, and how they end: failures, signals, time limits, and a launcher that is killed."""

import os
import resource
import signal

import pytest

from crash.reports import without_stacks
from harness import assert_healthy
from mpiexec.jobs import (HOST, assert_refused, lines, running, sh, simulated, state_of, wait_for,
                          with_rising_time_limit)

LOOPBACK = {"KOINE_TCP_INTERFACES": "lo"}
NO_HANDLERS = {"ASAN_OPTIONS": "handle_segv=0:detect_leaks=0"}


@pytest.fixture
def probe(koine):
    return koine.program("mpiexec/probe")


def everyone(size):
    return sorted(f"{rank}/{size} {HOST}" for rank in range(size))


def test_program_alone_is_one_rank(koine, probe):
    assert lines(koine.run(probe)) == everyone(1)


def test_many_ranks_start_with_the_usual_limit_on_files(koine):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4096:
        pytest.skip("THE HARD LIMIT ON OPEN FILES IS UNDER 4096")
    result = koine.run("prlimit", "--nofile=1024:4096", koine.command("mpiexec"), "-n", 1024,
                       *sh("join; barrier; ulimit -n; leave"))
    assert lines(result) == ["1024"] * 1024


def test_late_ranks_get_the_same_descriptors_as_the_first(koine):
    result = koine.run("bash", "-c", 'exec "$@" 3</dev/null 200</dev/null', "-",
                       koine.command("mpiexec"), "-n", 80, *sh("cd /proc/$$/fd; echo *"))
    # The shell's own, for reading the folder, is 5.
    assert lines(result) == ["0 1 2 200 3 4 5"] * 80


def test_running_out_of_files_says_what_to_raise(koine):
    result = koine.run("prlimit", "--nofile=40", koine.command("mpiexec"), "-n", 40, "sleep", 1000)
    assert_refused(result, "ulimit -Hn", status=126)


def test_job_needs_no_network(koine, probe):
    if koine.run("unshare", "-rnu", "true").returncode:
        pytest.skip("NAMESPACES ARE NOT ALLOWED")
    result = koine.run("unshare", "-rnu", "sh", "-c", 'hostname no.such.name; "$@"', "sh",
                       koine.command("mpiexec"), "-n", 2, probe)
    assert lines(result) == ["0/2 no.such.name", "1/2 no.such.name"]


def test_script_may_run_programs_in_turn(koine, probe):
    assert lines(koine.mpiexec("-n", 3, *sh('"$0" && "$0"'), probe)) == sorted(everyone(3) * 2)


def test_rank_may_run_mpiexec(koine, probe):
    result = koine.mpiexec("-n", 2, koine.command("mpiexec"), "-n", 3, probe)
    assert lines(result) == sorted(everyone(3) * 2)


@pytest.mark.parametrize("flags, host", [(("-n", 3), HOST), (simulated("a,b,c"), "b")])
@pytest.mark.parametrize("how, code, status, words", [
    ("exit", 3, 3, "exited with status 3 without calling MPI_Finalize"),
    ("exit", 0, 1, "exited with status 0 without calling MPI_Finalize"),
    ("signal", 9, 137, "was killed by signal 9"),
    ("signal", 11, 139, "was killed by signal 11 (Segmentation fault)"),
])
def test_first_failure_sets_the_status_and_is_named(koine, probe, tmp_path, flags, host, how, code,
                                                    status, words):
    result = koine.mpiexec(*flags, probe, 1, how, code, env=LOOPBACK | NO_HANDLERS, cwd=tmp_path)
    assert_refused(result, f"rank 1 on {host} {words}", status=status)


@pytest.mark.parametrize("flags", [("-n", 3), simulated("a,b,c")])
@pytest.mark.parametrize("code, status", [(7, 7), (0, 0), (256, 1), (-1, 255)])
def test_abort(koine, probe, flags, code, status):
    result = koine.mpiexec(*flags, probe, 1, "abort", code, env=LOOPBACK)
    assert_refused(result, "rank 1 on", f"code {code}", status=status)


def test_abort_without_a_word_is_named(koine):
    result = koine.mpiexec("-n", 1, *sh("ask 'cmd=abort exitcode=5'"))
    assert_refused(result, f"rank 0 on {HOST} aborted the job with code 5", status=5)


@pytest.mark.parametrize("how, redirection, words", [
    ("abort", "2>/dev/null", "MPI_Abort was called with error code 7"),
    ("abort", "2>&1 | cat >&2", "MPI_Abort was called with error code 7"),
    ("error", "2>/dev/null", "MPI_Send: "),
    ("deadlock", "2>/dev/null", "deadlock: every rank waits"),
])
def test_fatal_message_is_shown_once(koine, probe, how, redirection, words):
    result = koine.mpiexec("-n", 2, *sh(f'"$0" 1 {how} 7 {redirection}'), probe)
    assert result.returncode != 0 and result.stderr.count(words) == 1, result
    assert without_stacks(result).startswith("mpiexec: rank ") or "null" not in redirection
    assert ("MPI_Recv" in result.stderr) == (how == "deadlock")


def test_fatal_message_that_goes_to_a_file_is_shown_too(koine, probe, tmp_path):
    result = koine.mpiexec("-errfile", tmp_path / "errors", "-n", 2, probe, 1, "abort", 7)
    assert_refused(result, f"rank 1 on {HOST}", "MPI_Abort was called", status=7)


def test_failure_is_named_though_nobody_reads_the_output(koine):
    with running(koine.command("mpiexec"), "-timeout", 1, "-n", 1, "yes") as job:
        assert job.wait() == 110 and "time limit" in job.stderr.read()


@pytest.mark.parametrize("fan_out", [1, 2])
def test_login_that_hangs_is_named_and_then_given_up(koine, tmp_path, fan_out):
    login = tmp_path / "login"
    login.write_text('#!/bin/sh\n[ $1 = b ] && echo mounting >&2 && exec sleep 1000\n'
                     'shift; eval exec "$@"\n')
    login.chmod(0o755)

    def attempt(factor):
        result = koine.mpiexec("-launcher-exec", login, "-fan-out", fan_out, "-H", "a,b", "true",
                               env={"KOINE_CONNECT_TIME": f"{500 * factor}ms",
                                    "KOINE_START_TIME": f"{1500 * factor}ms"}, timeout=40)
        note, failure = (result.stderr.splitlines() + ["", ""])[:2]
        assert result.returncode == 1 and "still waiting to start ranks on b" in note
        assert "cannot start ranks on b" in failure and failure.endswith("mounting")

    with_rising_time_limit(attempt)


@pytest.mark.parametrize("rank", [0, 1])
def test_rank_that_never_joins_does_not_hang_the_others(koine, probe, rank):
    result = koine.mpiexec("-n", 2, *sh(f'[ $PMI_RANK = {rank} ] || exec "$0"'), probe)
    assert_refused(result, f"rank {rank} on {HOST}", "without calling MPI_Init")


def test_rank_that_skips_the_second_program_does_not_hang_the_others(koine, probe):
    result = koine.mpiexec("-n", 2, *sh('"$0"; [ $PMI_RANK = 1 ] || "$0"'), probe)
    assert_refused(result, f"rank 1 on {HOST} exited with status 0, while other ranks wait")


@pytest.mark.parametrize("then", ["true", '"$0"'])
def test_wrapper_script_cannot_hide_a_failure(koine, probe, then):
    result = koine.mpiexec("-n", 2, *sh(f'"$0" 1 exit 3; {then}'), probe)
    assert_refused(result, f"rank 1 on {HOST}", "MPI_Finalize")


# Rank 1 goes on only when rank 0 is gone.
SURVIVOR = """join; ask "cmd=put key=pid$PMI_RANK value=$$" >/dev/null; barrier; {}
              [ $PMI_RANK = 0 ] && exit 3; first=$(value pid0)
              while [ -e /proc/${{first##*=}} ]; do sleep 0.01; done
              sleep 0.1; echo survived; leave"""


@pytest.mark.parametrize("flags, step, status", [((), "[ $PMI_RANK = 0 ] && leave", 3),
                                                 (("--enable-recovery",), "", 0)])
def test_failure_that_lets_the_others_finish(koine, flags, step, status):
    result = koine.mpiexec(*flags, "-n", 2, *sh(SURVIVOR.format(step)))
    assert_refused(result, "rank 0", status=status)
    assert result.stdout == "survived\n"


def test_rank_that_ignores_the_request_to_end_is_killed(koine):
    script = "trap '' TERM; barrier; [ $PMI_RANK = 0 ] && exit 3; sleep 1000"
    assert_refused(koine.mpiexec("-n", 2, *sh(script)), "rank 0", status=3)


def test_time_limit(koine):
    result = koine.mpiexec("--timeout", 1, "-n", 2, "sleep", 1000, env={"MPIEXEC_TIMEOUT": "1000"})
    assert_refused(result, "time limit of 1 s", status=110)
    assert_healthy(koine.mpiexec("-n", 1, "true", env={"MPIEXEC_TIMEOUT": "1000"}))


def waiting_ranks(koine, script):
    """Two ranks that print their process ids after the script, and then wait."""
    return running(koine.command("mpiexec"), *simulated("a,b"),
                   *sh(f"{script}\n echo $$; while :; do sleep 0.02; done 2>/dev/null"))


def read_two(job):
    return [job.stdout.readline().strip() for _ in range(2)]


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_signal_to_end_is_passed_on(koine, name):
    number = signal.Signals["SIG" + name]
    with waiting_ranks(koine, f"trap 'echo saved; exit' {name}") as job:
        read_two(job)
        job.send_signal(number)
        out, err = job.communicate()
        assert (job.returncode, out) == (128 + number, "saved\n" * 2)
        assert err.count("\n") == 1 and f"got signal {number}" in err


def test_second_interrupt_kills(koine):
    with waiting_ranks(koine, "trap 'echo no' INT") as job:
        pids = read_two(job)
        job.send_signal(signal.SIGINT)
        assert read_two(job) == ["no", "no"]
        job.send_signal(signal.SIGINT)
        assert job.wait() == 130 and all(state_of(pid) == "Z" for pid in pids)


@pytest.mark.parametrize("name", ["USR1", "USR2", "ALRM", "XCPU", "RTMIN"])
def test_other_signal_is_passed_on_and_ends_nothing(koine, name):
    with waiting_ranks(koine, f"trap 'echo got; exit 0' {name}") as job:
        read_two(job)
        job.send_signal(signal.Signals["SIG" + name])
        assert (job.communicate(), job.returncode) == (("got\n" * 2, ""), 0)


def test_job_is_suspended_and_resumed(koine):
    with running(koine.command("mpiexec"), "-n", 2, *sh("echo $$; exec sleep 1000")) as job:
        pids = [*read_two(job), job.pid]
        job.send_signal(signal.SIGTSTP)
        wait_for(lambda: all(state_of(pid) == "T" for pid in pids))
        job.send_signal(signal.SIGCONT)
        wait_for(lambda: all(state_of(pid) == "S" for pid in pids))


@pytest.mark.parametrize("victim", ["mpiexec", "its process group", "agent"])
def test_nothing_outlives_a_killed_launcher(koine, victim):
    script = """trap '' TERM HUP; setsid sleep 1000 & far=$!
                sleep 1000 & echo $PPID $$ $! $far; wait"""
    if victim == "agent":
        script = script.replace("setsid", "")
    with running(koine.command("mpiexec"), "-n", 2, *sh(script)) as job:
        pids = " ".join(read_two(job)).split()
        os.kill({"mpiexec": job.pid, "agent": int(pids[0])}.get(victim, -job.pid), signal.SIGKILL)
        wait_for(lambda: all(state_of(pid) == "Z" for pid in pids))
        assert ("lost the ranks on" in job.stderr.read()) == (victim == "agent")
