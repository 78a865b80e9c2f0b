"""Work that ranks leave running in the background."""

import os
import signal

import pytest

from mpiexec.jobs import lines, running, sh, state_of, wait_for
from wireup.jobs import at_once

BATCH = {"PBS_JOBID": "1"}


def test_detached_work_is_left_to_finish(koine, tmp_path):
    script = "(until [ -e go ]; do sleep 0.02; done; touch done) >/dev/null 2>&1 &"
    assert lines(koine.mpiexec("-n", 1, *sh(script), cwd=tmp_path)) == []
    (tmp_path / "go").touch()
    wait_for((tmp_path / "done").exists)


def test_work_that_would_be_harmed_is_waited_for(koine, tmp_path):
    def run(case):
        script, env = case
        return lines(koine.mpiexec("-n", 1, *sh(script), env=env, cwd=tmp_path))

    assert at_once(run, [("(sleep 3; echo late) &", {}),
                         ("(sleep 3; touch done) >/dev/null 2>&1 &", BATCH)]) == [["late"], []]
    assert (tmp_path / "done").exists()


def test_daemon_does_not_hold_up_a_batch_job(koine):
    script = "echo $(setsid sh -c 'sleep 1000 >/dev/null 2>&1 & echo $!')"
    [daemon] = lines(koine.mpiexec("-n", 1, *sh(script), env=BATCH))
    assert state_of(daemon) != "Z"
    os.kill(int(daemon), signal.SIGKILL)


def test_only_idle_work_is_given_up(koine):
    busy = "(for i in $(seq 17); do head -c 100000 /dev/zero >/dev/null; sleep 2; done; echo end) &"
    idle, busy = at_once(lambda script: koine.mpiexec("-n", 1, *sh(script), env=BATCH),
                         ["sleep 1000 & echo $!", busy])
    os.kill(int(idle.stdout), signal.SIGKILL)
    assert (idle.returncode, busy.returncode, busy.stdout) == (0, 0, "end\n")
    assert f"no longer waiting for sleep (process {int(idle.stdout)})" in idle.stderr
    assert busy.stderr.startswith("mpiexec: waiting for ") and busy.stderr.count("\n") == 1


@pytest.mark.parametrize("env", [{}, BATCH])
def test_interrupt_ends_the_wait_and_the_work(koine, env):
    script = "(while kill -0 $$; do sleep 0.02; done; sleep 0.2; exec sh -c 'echo $$; sleep 99') &"
    with running(koine.command("mpiexec"), "-n", 1, *sh(script), env=env) as job:
        pid = job.stdout.readline()
        job.send_signal(signal.SIGINT)
        assert job.wait() == 130 and state_of(pid) == "Z"


def test_failed_job_leaves_nothing(koine):
    script = "trap '' TERM; sleep 1000 >/dev/null 2>&1 & echo $!; exit 3"
    result = koine.mpiexec("-n", 1, *sh(script))
    assert result.returncode == 3 and state_of(result.stdout) == "Z"
