"""Wrappers that close the PMI socket of Koine's mpiexec, or put something else at its number."""

import shlex
import sys

import pytest

from harness import LOOPBACK
from mpiexec.jobs import HOST, assert_refused, running, sh, simulated
from wireup.jobs import assert_stopped, sizes_of


def python(code):
    return sys.executable, "-ISc", "import os, socket, subprocess, sys; " + code


WRAPPERS = {
    "saves its output": sh('exec 3>&1; exec "$0" "$@"'),
    "closes": sh('"$0" "$@" 3>&-'),
    "subprocess": python("sys.exit(subprocess.call(sys.argv[1:], start_new_session=True))"),
    "another socket": python("a, b = socket.socketpair(); os.dup2(a.fileno(), 3); "
                             "b.set_inheritable(True); os.execv(sys.argv[1], sys.argv[1:])"),
}


@pytest.fixture
def job(koine):
    return koine.program("wireup/job")


@pytest.mark.parametrize("flags", [("-n", 3), simulated("a:2,b")])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_ranks_still_form_one_job(koine, job, flags, wrapper):
    assert sizes_of(koine.mpiexec(*flags, *WRAPPERS[wrapper], job, env=LOOPBACK)) == [3] * 3


def test_programs_in_turn_may_come_either_way(koine, job):
    script = '"$0" 3>&- && "$0" && "$0" 3>&- && "$0" 3>&1'
    assert sizes_of(koine.mpiexec("-n", 2, *sh(script), job)) == [2] * 8


@pytest.mark.parametrize("prefix", ["", "env -u _KOINE_ANCESTOR"])
def test_program_run_by_such_a_rank_is_alone(koine, job, prefix):
    result = koine.mpiexec("-n", 2, *WRAPPERS["subprocess"], job, "run", f"{prefix} '{job}'")
    assert sizes_of(result) == [1, 2, 2]


def test_emptied_environment_does_not_hide_the_job(koine, job):
    assert sizes_of(koine.mpiexec("-n", 3, "env", "-i", job)) == [3] * 3
    script = 'env -i "$0" && env -i "$0" 3>&-'
    assert sizes_of(koine.mpiexec("-n", 2, *sh(script), job)) == [2] * 4


def test_program_with_an_emptied_environment_may_still_be_alone(koine, job):
    assert sizes_of(koine.mpiexec("-n", 2, job, "run", f"env -i '{job}'")) == [1, 2, 2]
    assert sizes_of(koine.mpiexec("-n", 2, "env", "-i", "KOINE_WIREUP=alone", job)) == [1, 1]
    assert sizes_of(koine.mpiexec("-n", 2, "env", "-i", job,
                                  env={"KOINE_WIREUP": "alone"})) == [1, 1]


def test_mpiexec_run_by_a_wrapper_starts_a_job(koine, job):
    inner = koine.command("mpiexec"), "-n", 3, *WRAPPERS["closes"], job
    assert sizes_of(koine.mpiexec("-n", 2, *WRAPPERS["subprocess"], *inner)) == [3] * 6


@pytest.mark.parametrize("how, status, words", [("abort", 7, "MPI_Abort"), ("exit", 1, "Finalize")])
def test_failure_of_such_a_rank_ends_the_job(koine, how, status, words):
    result = koine.mpiexec("-n", 2, *sh('"$0" "$@" 3>&-; true'), koine.program("mpiexec/probe"), 1,
                           how, 7)
    assert_refused(result, f"rank 1 on {HOST}", words, status=status)


def test_second_process_cannot_take_a_rank(koine, job):
    result = koine.mpiexec("-n", 2, *sh('join; [ $PMI_RANK = 0 ] && exec "$0" 3>&-; barrier'), job)
    assert_stopped(result, "another_process_is_that_rank")


def test_copy_of_a_ranks_environment_does_not_admit_an_outsider(koine, job):
    script = "[ $PMI_RANK = 1 ] || env | grep -E '^(PMI_|_KOINE)' | xargs; exec sleep 1000"
    with running(koine.command("mpiexec"), "-n", 2, *sh(script)) as other:
        result = koine.run("env", *shlex.split(other.stdout.readline()), job)
    assert_stopped(result, "no_running_rank_started_this_process")
