"""Work that ranks leave running in the background."""

import os
import signal
import time
from contextlib import suppress

import pytest

from mpiexec.jobs import (fast_clock, lines, remote_shell, running, sh, state_of, wait_for,
                          with_rising_time_limit)
from wireup.jobs import at_once

BATCH = {"PBS_JOBID": "1"}


def test_detached_work_is_left_to_finish(koine, tmp_path):
    script = "(until [ -e go ]; do sleep 0.02; done; touch done) >/dev/null 2>&1 &"
    assert lines(koine.mpiexec("-n", 1, *sh(script), cwd=tmp_path)) == []
    (tmp_path / "go").touch()
    wait_for((tmp_path / "done").exists)


def gated(command):
    """Background work that holds the rank's output, and runs the command once `go` exists."""
    return f"(until [ -e go ] || [ ! -e $PWD ]; do sleep 0.02; done; {command}) &"


def in_step(folder, before=""):
    """Flags for a rank whose agent a batch system's remote shell starts, in a BATCH job."""
    return *remote_shell(folder, before), "-H", "far"


def test_work_that_holds_the_output_is_waited_for(koine, tmp_path):
    def run(case):
        flags, env = case
        return koine.mpiexec(*flags, "bash", "-c", "exec > >(sleep 3; cat); echo late", env=env)

    for result in at_once(run, [(("-n", 1), {}), (("-n", 1), BATCH), (in_step(tmp_path), {})]):
        assert (result.returncode, result.stdout) == (0, "late\n")


def test_work_that_a_step_would_kill_is_waited_for(koine, tmp_path):
    flags = in_step(tmp_path)

    def run(script):
        return koine.mpiexec(*flags, *sh(script), env=BATCH, cwd=tmp_path).stdout

    assert at_once(run, ["(sleep 3; echo late) &",
                         "(sleep 4; touch done) >/dev/null 2>&1 &"]) == ["late\n", ""]
    assert (tmp_path / "done").exists()


def test_daemon_does_not_hold_up_a_step(koine, tmp_path):
    script = "echo $(setsid sh -c 'sleep 1000 >/dev/null 2>&1 & echo $!')"
    [daemon] = lines(koine.mpiexec(*in_step(tmp_path), *sh(script), env=BATCH))
    assert state_of(daemon) != "Z"
    os.kill(int(daemon), signal.SIGKILL)


def test_wait_is_announced_and_idle_work_has_a_limit(koine, tmp_path):
    flags = in_step(tmp_path, " ".join(map("=".join, fast_clock(tmp_path).items())))
    script = gated("seq 100000 && seq 100000 >&2 && touch done").replace("0.02", "0.5")
    try:
        result = koine.mpiexec(*flags, *sh(script), env=BATCH, cwd=tmp_path, timeout=20)
    finally:
        (tmp_path / "go").touch()
    first, last = result.stderr.splitlines()
    assert result.returncode == 0
    assert first.startswith("mpiexec: waiting for ") and first.endswith("ranks on far left running")
    assert last.startswith("mpiexec: no longer waiting") and last.endswith("idle for 10 minutes")
    wait_for((tmp_path / "done").exists)


def test_busy_work_has_no_limit(koine, tmp_path):
    flags = in_step(tmp_path, " ".join(map("=".join, fast_clock(tmp_path).items())))
    script = "(LD_PRELOAD= timeout --foreground 3 sh -c 'while :; do :; done'; echo late) &"

    def attempt(_):
        assert koine.mpiexec(*flags, *sh(script), env=BATCH).stdout == "late\n"

    with_rising_time_limit(attempt)


def test_time_limit_ends_only_the_wait(koine, tmp_path):
    result = koine.mpiexec("-timeout", 3, *in_step(tmp_path), *sh("sleep 1000 & echo $!"),
                           env=BATCH)
    assert result.returncode == 0 and "no longer waiting for sleep" in result.stderr
    os.kill(int(result.stdout), signal.SIGKILL)


def test_time_limit_that_loses_output_is_a_failure(koine):
    with running(koine.command("mpiexec"), "-timeout", 1, "-n", 1, "seq", 30000) as job:
        assert job.wait() == 110 and "output is dropped" in job.stderr.read()


# It prints its id once the rank is gone.
LEFTOVER = """(while kill -0 $$; do sleep 0.02; done; sleep 0.2
               exec sh -c 'echo $$; exec sleep 99') 2>/dev/null &"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_the_wait_and_the_work(koine, tmp_path, number):
    with running(koine.command("mpiexec"), *in_step(tmp_path), *sh(LEFTOVER), env=BATCH) as job:
        pid = job.stdout.readline()
        job.send_signal(number)
        assert job.wait(15) == 128 + number and state_of(pid) == "Z"


def test_suspension_costs_no_work_and_silence_is_named(koine, tmp_path):
    flags = in_step(tmp_path)

    def suspend(with_mpiexec):
        with running(koine.command("mpiexec"), *flags, *sh(gated("echo done") + " echo $PPID"),
                     env=BATCH, cwd=tmp_path) as job:
            pids = [job.pid] * with_mpiexec + [int(job.stdout.readline())]
            assert "waiting" in job.stderr.readline()
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            time.sleep(11)
            for pid in pids:
                os.kill(pid, signal.SIGCONT)
                time.sleep(0.2)
            (tmp_path / "go").touch()
            return job.stdout.read(), job.wait()

    def fall_silent(_):
        script = "trap 'kill -STOP $PPID; exit' TERM; barrier; [ $PMI_RANK = 0 ] && exit 3"
        with running(koine.command("mpiexec"), "-n", 2,
                     *sh(f"echo $PPID; {script}; while :; do sleep 0.02; done")) as job:
            agent = int(job.stdout.readline())
            status = job.wait()
            with suppress(ProcessLookupError):
                os.kill(agent, signal.SIGCONT)
            return "hosts that do not answer" in job.stderr.read(), status

    assert at_once(lambda case: case[0](case[1]),
                   [(suspend, True), (suspend, False), (fall_silent, None)]
                   ) == [("done\n", 0), ("done\n", 0), (True, 3)]


@pytest.mark.parametrize("steps, env", [("", {}), ("join; leave;", {}), ("join; leave;", BATCH)])
def test_failed_job_leaves_nothing(koine, steps, env):
    script = f"{steps} trap '' TERM; sleep 100 >/dev/null 2>&1 & echo $!; exit 3"
    result = koine.mpiexec("-n", 1, *sh(script), env=env, timeout=20)
    assert result.returncode == 3 and state_of(result.stdout) == "Z"
