"""The reports and the checker, in jobs that lose ranks. Under the checker a deadlock is proved in a
second."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from fault.jobs import TOLERANT
from harness import clean_environment
from stuck.reports import why, without_details

STUCK = """  ranks 0,3 have failed
  rank 1 waits in MPI_Recv for a message from rank 2 with tag 7 on MPI_COMM_WORLD
  rank 2 waits in MPI_Wait on MPI_COMM_WORLD
  ranks 4-{last} wait in MPIX_Comm_shrink on MPI_COMM_WORLD
"""


def without_places(report):
    return re.sub(", called from .*", "", without_details(report))


@contextmanager
def waiting_job(koine, case, ranks, waiters, env):
    """Gives the job and the process ids of that many ranks, once they have said that they wait."""
    argv = koine.command("mpiexec"), *TOLERANT, "-n", ranks, koine.program("fault/tools"), case
    with subprocess.Popen(list(map(str, argv)), env={**clean_environment(), **env}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        try:
            pids = (int(line.split()[1]) for line in job.stdout if line.startswith("waiting"))
            yield job, [next(pids) for _ in range(waiters)]
        finally:
            job.terminate()


def test_why_names_the_dead(koine):
    """With 34 ranks a question passes through others, and one of those is dead."""
    with waiting_job(koine, "forgets_to_revoke", 34, 32, {"KOINE_DEADLOCK": "report"}) as (job, _):
        report = "running"
        while "running" in report or "outside" in report:
            report = why(koine, job.pid).stdout
        assert without_places(report) == "A job of 34 ranks on 1 node:\n" + STUCK.format(last=33)
        answer = json.loads(why(koine, "--json", "--stacks", job.pid).stdout)
    assert answer["states"][0] == {"state": "failed", "ranks": [[0, 0], [3, 3]]}
    assert answer["main_threads"][0]["ranks"] == [[1, 2], [4, 33]] and not answer["other_threads"]


@pytest.mark.parametrize("layout", ["shm", "shm,tcp", "shm,ucx"])
def test_deadlock_among_survivors(tolerant, layout):
    result = tolerant("tools", "forgets_to_revoke", ranks=6, layout=layout, flags=["--check"])
    heading = "deadlock: every survivor waits, and no message is on its way\n"
    assert result.returncode == 128 + signal.SIGKILL
    assert heading + STUCK.format(last=5) in without_places(result.stderr), result.stderr


def test_no_deadlock_while_a_rank_may_be_dead(koine):
    with waiting_job(koine, "waits_for_a_death", 3, 1, {"KOINE_CHECK": "on"}) as (job, (pid,)):
        os.kill(pid, signal.SIGSTOP)
        time.sleep(2)
        os.kill(pid, signal.SIGKILL)
        out, err = job.communicate(timeout=60)
    assert job.returncode == 0 and "survivor 0" in out and "deadlock" not in err, out + err


def test_each_crash_is_reported_and_survived(tolerant):
    result = tolerant("tools", "crashes_twice")
    assert result.returncode == 0 and result.stdout.count("survivor") == 2, result.stderr
    crashed = re.findall(r"koine: ranks? (\S+) crashed with signal 11 .*\n.*\n  #0 ", result.stderr)
    assert crashed in (["0-1"], ["0", "1"]), result.stderr


def test_checker_accepts_a_recovery(survive):
    assert "check (" not in survive("tools", "recovers", flags=["--check"]).stderr


@pytest.mark.parametrize("case", ["dead_holder", "departed_survivor"])
def test_checker_waits_for_nobody_on_a_failed_window(survive, case):
    assert "check (" not in survive("windows", case, flags=["--check"]).stderr


def test_checker_goes_on_after_a_failure(tolerant):
    result = tolerant("tools", "has_faults_of_its_own", ranks=3, flags=["--check"])
    assert result.returncode == 1 and result.stdout.count("survivor") == 2, result.stderr
    assert set(re.findall(r"check \((\w+)\)", result.stderr)) == {"buffering", "type"}


def test_profile_is_of_the_survivors(survive, tmp_path):
    report = survive("tools", "lose_first_and_fourth", ranks=6,
                     env={"KOINE_TIMELINE": "timeline.json"}).stderr
    assert "profile of 4 ranks" in report and "left out: ranks 0,3, which failed\n" in report
    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    assert {event["pid"] - 1 for event in events} == {1, 2, 4, 5}
