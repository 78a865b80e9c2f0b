"""A proof takes seconds of sleep, so all the jobs run at once and the tests share their results."""

import os
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import assert_healthy, clean_environment

pytestmark = pytest.mark.xdist_group("deadlock")

TWO_NODES = ("-launcher", "fork", "-hosts", "a:3,b:3", "-n", 6)
LOOPBACK = {"KOINE_TCP_INTERFACES": "lo"}
STUCK = {"wrong-tag": TWO_NODES, "wrong-communicator": ("-n", 3), "ring": ("-n", 40),
         "threads-stuck": TWO_NODES, "wrong-tag-alone": ("-n", 1),
         "mismatch": TWO_NODES, "late-mismatch": ("-n", 6)}
HEALTHY = ["thread-may-send", "thread-began-in-init", "last-computes", "last-polls", "last-writes",
           "late-session", "accepts", "connects-late"]


def start(koine, *argv, env=None):
    return subprocess.Popen([str(word) for word in (koine.command("mpiexec"), *argv)], text=True,
                            env={**clean_environment(), **LOOPBACK, **koine.settings,
                                 **(env or {})},
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def run_with_a_stopped_rank(koine, release):
    """The rank is stopped inside a receive whose message then arrives."""
    go = release.with_name("go")
    with start(koine, "-n", 3, koine.program("stuck/stuck"), "last-computes", go,
               env={"KOINE_CONNECT_TIME": "600s"}) as job:
        pids = dict(map(int, job.stdout.readline().split()) for _ in range(3))
        os.kill(pids[1], signal.SIGSTOP)
        go.touch()
        while not release.exists():
            time.sleep(0.1)
        os.kill(pids[1], signal.SIGCONT)
        out, err = job.communicate(timeout=60)
    return subprocess.CompletedProcess(job.args, job.returncode, out, err)


def run_reporting_only(koine):
    with start(koine, "-timeout", 90, "-n", 2, koine.program("stuck/stuck"), "ring",
               env={"KOINE_DEADLOCK": "Report"}) as job:
        lines = [job.stderr.readline() for _ in range(4)]
        time.sleep(1)
        runs_on = job.poll() is None
        job.terminate()
    return lines, runs_on


@pytest.fixture(scope="module")
def jobs(koine, tmp_path_factory):
    release = tmp_path_factory.mktemp("stuck") / "release"
    program = koine.program("stuck/stuck")
    with ThreadPoolExecutor(20) as pool:
        healthy = {scene: pool.submit(koine.mpiexec, *TWO_NODES, program, scene, release,
                                      env=LOOPBACK) for scene in HEALTHY}
        healthy["stopped"] = pool.submit(run_with_a_stopped_rank, koine, release)
        stuck = {scene: pool.submit(koine.mpiexec, *flags, program, scene, env=LOOPBACK)
                 for scene, flags in STUCK.items()}
        stuck["report"] = pool.submit(run_reporting_only, koine)
        if shutil.which("mpiexec.mpich"):
            stuck["hydra"] = pool.submit(koine.run, "mpiexec.mpich", "-n", 2, program, "ring")
        try:
            results = {scene: job.result() for scene, job in stuck.items()}
            # The healthy jobs have now waited for longer than a proof takes.
            time.sleep(3)
        finally:
            release.touch()
        return {**results, **{scene: job.result() for scene, job in healthy.items()}}


def report_of(result):
    """The lines about ranks, without what differs from run to run."""
    assert result.returncode == 1
    first, *lines, advice = result.stderr.splitlines()
    assert "deadlock: every rank waits" in first and "KOINE_DEADLOCK" in advice
    return [re.sub(r" \((pid \d+ on \S+|\d+ s)\)| at \S+:\d+", "", line).strip() for line in lines]


def test_a_wrong_tag_is_named(jobs):
    assert report_of(jobs["wrong-tag"]) == [
        "ranks 0,2-5 wait in MPI_Barrier on MPI_COMM_WORLD, called from wrong_tag",
        "rank 1 waits in MPI_Recv for a message from rank 0 with tag 8 on MPI_COMM_WORLD, "
        "called from await_the_answer",
        "near miss: rank 1 has a message from rank 0 with tag 7 on MPI_COMM_WORLD, "
        "but the receive wants tag 8"]


def test_a_job_of_one_rank(jobs):
    assert report_of(jobs["wrong-tag-alone"])[-1].endswith("the receive wants tag 8")


def test_the_proof_comes_within_30_seconds(jobs):
    """It takes 7, nearly all of them asleep."""
    assert int(re.search(r"\((\d+) s\)", jobs["wrong-tag-alone"].stderr)[1]) <= 30


def test_a_wrong_communicator_is_named(jobs):
    finalizing, _, near_miss = report_of(jobs["wrong-communicator"])
    assert finalizing == "ranks 0,2 wait in MPI_Finalize, called from main"
    assert near_miss.endswith('on the "other" one, but the receive wants another communicator')


@pytest.mark.parametrize("scene", ["mismatch", "late-mismatch"])
def test_different_collectives_are_both_named(jobs, scene):
    assert [line.partition(" on ")[0] for line in report_of(jobs[scene])] == [
        "rank 0 waits in MPI_Allreduce", "ranks 1-5 wait in MPI_Barrier"]


def test_a_ring_folds_into_two_lines(jobs):
    most, last = report_of(jobs["ring"])
    assert most.startswith("ranks 0-38 wait in MPI_Ssend to send a message to the rank 1 above")
    assert last.startswith("rank 39 waits in MPI_Ssend to send a message to rank 0")


def test_threads_that_all_wait(jobs):
    assert report_of(jobs["threads-stuck"]) == [
        "ranks 0-5 wait in MPI_Recv for a message from any rank with any tag on MPI_COMM_WORLD, "
        "called from await_the_answer"]


def test_under_another_launcher(jobs):
    if "hydra" not in jobs:
        pytest.skip("mpiexec.mpich is not installed")
    result = jobs["hydra"]
    assert result.returncode != 0 and "deadlock: every rank waits" in result.stderr, result


def test_a_setting_leaves_the_job_running(jobs):
    lines, runs_on = jobs["report"]
    assert "deadlock" in lines[0] and lines[-1] == "The job is left running.\n" and runs_on


@pytest.mark.parametrize("scene", [*HEALTHY, "stopped"])
def test_what_can_still_go_on_is_no_deadlock(jobs, scene):
    assert_healthy(jobs[scene])


def test_a_wrong_setting_is_refused(koine):
    result = koine.mpiexec("-n", 2, koine.program("stuck/stuck"), "ring",
                           env={"KOINE_DEADLOCK": "perhaps"})
    assert result.returncode != 0 and "must be abort or report" in result.stderr
