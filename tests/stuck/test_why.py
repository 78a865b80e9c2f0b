"""koine why, and the report at a time limit. Asking takes a second or more of sleep, so all the
scenes are played at once and the tests share their results."""

import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import assert_healthy
from mpiexec.jobs import (assert_refused, running, simulated, state_of, wait_for,
                          with_rising_time_limit)
from stuck.reports import line_of, why, without_details

pytestmark = pytest.mark.xdist_group("why")

LOOPBACK = {"KOINE_TCP_INTERFACES": "lo"}
RECEIVE = line_of("stuck.c", "MPI_Recv(&word, 1, MPI_INT, source")
STATES = ["rank 3 is outside MPI",
          "ranks 0-2 wait in MPI_Recv for a message from rank 3 with tag 0 on MPI_COMM_WORLD, "
          f"called from await_the_answer at stuck.c:{RECEIVE}"]


def plain(report):
    """The lines, without what differs from run to run."""
    return [line.strip() for line in without_details(report).splitlines()]


@contextmanager
def waiting_job(koine, release, *flags):
    """Four ranks that wait for the last. Gives the process ids of mpiexec and of each rank, and
    checks afterwards that the job still ends well."""
    with running(koine.command("mpiexec"), *flags, "-n", 4, koine.program("stuck/stuck"),
                 "last-computes", release, env=LOOPBACK) as job:
        pids = dict(map(int, job.stdout.readline().split()) for _ in range(4))
        # A rank records its wait, at the latest, when its first sleep of 20 ms is over.
        for _ in range(2):
            time.sleep(0.05)
            wait_for(lambda: all(state_of(pid) == "S" for pid in pids.values()))
        yield job.pid, pids
        release.touch()
        assert (job.communicate(), job.returncode) == (("", ""), 0)


def ask_in_every_way(koine, release):
    with waiting_job(koine, release, *simulated("a:2,b:2")) as (launcher, ranks):
        with ThreadPoolExecutor(3) as pool:
            questions = [(launcher,), (ranks[3],), ("--json", launcher)]
            return ranks, *pool.map(lambda words: why(koine, *words), questions)


def ask_with_stopped_ranks(stopped):
    def ask(koine, release):
        with waiting_job(koine, release) as (launcher, ranks):
            for rank in stopped:
                os.kill(ranks[rank], signal.SIGSTOP)
            wait_for(lambda: all(state_of(ranks[rank]) == "T" for rank in stopped))
            result = why(koine, launcher)
            for rank in stopped:
                os.kill(ranks[rank], signal.SIGCONT)
            return result
    return ask


def ask_above_two_jobs(koine, release):
    with running(koine.command("mpiexec"), "-n", 2, koine.command("mpiexec"), "-n", 1,
                 koine.program("stuck/stuck"), "all-compute", release) as job:
        return [job.stdout.readline().split()[1] for _ in range(2)], why(koine, job.pid)


def reach_the_time_limit(koine, release, *flags):
    def attempt(seconds):
        result = koine.mpiexec("--timeout", seconds, *flags, *simulated("a:2,b:2"),
                               koine.program("stuck/stuck"), "last-computes", release, env=LOOPBACK)
        assert STATES[1] in plain(result.stderr), result
        return result
    return with_rising_time_limit(attempt)


@pytest.fixture(scope="module")
def scenes(koine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("why")
    plays = {"ways": ask_in_every_way, "one stopped": ask_with_stopped_ranks([1]),
             "all stopped": ask_with_stopped_ranks(range(4)), "two": ask_above_two_jobs,
             "limit": reach_the_time_limit,
             "limit with stacks": lambda *both: reach_the_time_limit(*both, "--get-stack-traces")}
    with ThreadPoolExecutor(len(plays)) as pool:
        return {name: pool.submit(play, koine, folder / name) for name, play in plays.items()}


def test_launcher_and_rank_give_the_same_report(scenes):
    _, *texts, _ = scenes["ways"].result()
    for result in texts:
        assert_healthy(result)
        assert plain(result.stdout) == ["A job of 4 ranks on 2 nodes:", *STATES]


def test_json(scenes):
    ranks, _, _, result = scenes["ways"].result()
    assert_healthy(result)
    report = json.loads(result.stdout)
    outside, waiting = report["states"]
    assert (report["ranks"], outside["state"], outside["pid"]) == (4, "outside MPI", ranks[3])
    assert (waiting["ranks"], waiting["call"], waiting["peer"]) == ([[0, 2]], "MPI_Recv", 3)
    assert (waiting["caller"], os.path.basename(waiting["file"]), waiting["line"]) == (
        "await_the_answer", "stuck.c", RECEIVE)


def test_stopped_rank_is_named(scenes):
    result = scenes["one stopped"].result()
    assert_healthy(result)
    assert "rank 1 did not answer" in result.stdout


def test_stopped_job_is_said_to_be(scenes):
    assert_refused(scenes["all stopped"].result(), "are stopped")


def test_several_jobs_are_listed(scenes):
    pids, result = scenes["two"].result()
    assert result.returncode == 1 and "2 jobs are running" in result.stderr
    assert set(re.findall(r"koine why (\d+)", result.stderr)) == set(pids)


def test_time_limit_prints_the_report(scenes):
    result = scenes["limit"].result()
    *report, last = plain(result.stderr)
    assert report == ["mpiexec: time is up. A job of 4 ranks on 2 nodes:", *STATES]
    assert result.returncode == 110 and "ended at its time limit" in last


def test_stacks_at_the_time_limit(scenes):
    result = scenes["limit with stacks"].result()
    assert result.returncode == 110
    assert re.search(r"\nMain threads.*\n(  .*\n)* +MPI_Recv\n", result.stderr), result


@pytest.mark.parametrize("words, message", [
    (["4194305"], "no process or Slurm job 4194305"),
    (["--job", "4194305"], "no Slurm job 4194305"),
    (["--job"], "needs a Slurm job id"),
    (["mine"], '"mine" is not a process id'),
    (["1", "2"], 'does not take "2"'),
    (["--jason"], 'does not take "--jason"'),
])
def test_wrong_question(koine, words, message):
    # With no PATH, the machine's own Slurm is not asked.
    result = koine.run(koine.command("koine"), "why", *words, env={"PATH": os.devnull})
    assert_refused(result, message)


def test_process_that_is_no_rank(koine):
    with running("cat") as process:
        result = koine.run(koine.command("koine"), "why", process.pid, env={"PATH": os.devnull})
    assert_refused(result, f"neither process {process.pid} nor one below it is a rank")
