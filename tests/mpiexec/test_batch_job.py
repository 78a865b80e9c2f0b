"""Signals and device variables in a batch job. tests/cluster has them under a real Slurm."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from hard.jobs import members_of
from mpiexec.jobs import (HOST, count_signals, fast_clock, lines, remote_shell, running, sh,
                          simulated, wait_for)
from wireup.jobs import at_once

BATCH = {"PBS_JOBID": "1", "KOINE_TCP_INTERFACES": "lo"}


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_signal_to_every_process_reaches_each_rank_once(koine, tmp_path, number):
    def send():
        for pid in members_of(job.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
            # Two that are pending at once would count as one.
            time.sleep(0.005)

    with running(koine.command("mpiexec"), "-n", 2, koine.program("mpiexec/signals"), tmp_path,
                 int(number), env=BATCH) as job:
        count_signals(tmp_path, 2, send)
        assert job.communicate()[0] == "1\n1\n"


def test_signal_that_is_sent_again_arrives_again(koine):
    script = "trap 'echo got' USR2; echo up; while :; do sleep 0.02; done"
    with running(koine.command("mpiexec"), "-n", 1, *sh(script), env=BATCH) as job:
        assert job.stdout.readline() == "up\n"
        for _ in range(3):
            job.send_signal(signal.SIGUSR2)
            assert job.stdout.readline() == "got\n"


def said(job):
    return (line for line in job.stderr if line.startswith("mpiexec: "))


def test_signal_to_mpiexec_and_to_its_step_counts_once(koine, tmp_path):
    srun = tmp_path / "srun"
    srun.write_text('#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\n'
                    f'echo $$ >{tmp_path}/step; exec "$@"\n')
    srun.chmod(0o755)
    env = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": HOST, "SLURM_TASKS_PER_NODE": "2",
           "PATH": f"{tmp_path}:{os.environ['PATH']}"}

    def send():
        wait_for((tmp_path / "step").exists)
        step = int(wait_for((tmp_path / "step").read_text))
        wait_for(lambda: Path(f"/proc/{step}/comm").read_text() == "koine-listener\n")
        job.send_signal(signal.SIGRTMIN)
        os.kill(step, signal.SIGRTMIN)

    with running(koine.command("mpiexec"), koine.program("mpiexec/signals"), tmp_path,
                 int(signal.SIGRTMIN), env=env) as job:
        count_signals(tmp_path, 2, send)
        assert job.communicate()[0] == "1\n1\n"


@pytest.mark.parametrize("how, code, words",
                         [("abort", 7, "error code 7"), ("signal", 9, "signal 9")])
def test_abort_or_crash_ends_the_checkpoints(koine, how, code, words):
    command = "-n", 3, koine.program("mpiexec/checkpoint"), how, code
    with running(koine.command("mpiexec"), "-stdin", 1, *command, env=BATCH) as job:
        assert [job.stdout.readline() for _ in range(3)] == ["ready\n"] * 3
        job.send_signal(signal.SIGUSR1)
        notice = job.stderr.readline()
        assert "rank 0" in notice and "left to finish" in notice
        out, err = job.communicate("go\n", 15)
        assert (job.returncode, out) == (1, "saved\n") and words in err and "rank 1" in err


def test_checkpoints_have_no_limit_but_waiting_for_a_rank_that_has_gone_has(koine, tmp_path):
    """For mpiexec, the 4 s that the last rank takes are an hour."""
    command = "-n", 3, "env", "LD_PRELOAD=", koine.program("mpiexec/checkpoint"), "barrier"
    with running(koine.command("mpiexec"), *command,
                 env={**BATCH, **fast_clock(tmp_path), "KOINE_TRANSPORTS": "shm"}) as job:
        assert [job.stdout.readline() for _ in range(3)] == ["ready\n"] * 3
        job.send_signal(signal.SIGUSR1)
        out, err = job.communicate()
    assert (job.returncode, out) == (1, "saved\n" * 2) and "have waited in MPI" in err


def test_checkpoints_get_their_time_and_interrupts_do_not(koine):
    slow = sh("""trap 'sleep $((11 * PMI_RANK)); echo saved; exit 3' TERM
                 echo ready; while :; do sleep 0.02; done""")
    stubborn = sh("""trap '' INT HUP; echo ready; sleep 25 & [ $PMI_RANK = 0 ] || wait
                     [ $PMI_RANK = 0 ] || echo survived""")
    program = koine.program("mpiexec/checkpoint")

    def run(case):
        number, command, *other_system = case
        env = dict.fromkeys(other_system, "1") or BATCH
        with running(koine.command("mpiexec"), *command, env=env) as job:
            assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
            job.send_signal(number)
            return job.stdout.read().replace("ready\n", ""), job.wait()

    assert at_once(run, [
        (signal.SIGTERM, ("-n", 2, *slow)),
        (signal.SIGTERM, ("-n", 2, *slow), "KUBERNETES_SERVICE_HOST"),
        (signal.SIGTERM, ("-n", 2, *slow), "_CONDOR_SCRATCH_DIR"),
        (signal.SIGUSR1, ("-n", 2, program)),
        (signal.SIGTERM, (*simulated("a,b"), program)),
        (signal.SIGUSR1, (*simulated("a,b"), program)),
        (signal.SIGUSR1, (*simulated("a,b,c"), program, "barrier")),
        (signal.SIGINT, ("-n", 2, *stubborn)),
        (signal.SIGHUP, ("-n", 2, *stubborn)),
    ]) == [("saved\n" * 2, status)
           for status in (143, 143, 143, 1, 143, 1, 1)] + [("", 130), ("", 129)]


@pytest.mark.parametrize("flags, then", [(("-timeout", 2), None), ((), signal.SIGINT)])
def test_ranks_that_ignore_sigterm_can_still_be_ended(koine, flags, then):
    script = "trap 'echo no' TERM; echo up; while :; do sleep 0.02; done"
    with running(koine.command("mpiexec"), *flags, "-n", 1, *sh(script), env=BATCH) as job:
        assert job.stdout.readline() == "up\n"
        job.terminate()
        assert job.stdout.readline() == "no\n"
        if then:
            assert f"`kill -INT {job.pid}`" in next(said(job))
            job.send_signal(then)
        assert job.wait() == 143


@pytest.mark.parametrize("system, flags, there", [
    ({}, (), "0 1 2 -"),
    (BATCH, (), "- - - -"),
    (BATCH, ("-x", "CUDA_VISIBLE_DEVICES"), "0 - - -"),
])
def test_devices_of_one_host_stay_there(koine, tmp_path, system, flags, there):
    devices = {"CUDA_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "1", "ZE_AFFINITY_MASK": "2",
               "SLINGSHOT_SVC_IDS": "3"}
    show = sh("echo $PMI_RANK " + " ".join(f"${{{name}--}}" for name in devices))
    result = koine.mpiexec(*remote_shell(tmp_path), "-H", f"{HOST},far", *flags, *show,
                           env=system | devices)
    assert lines(result) == ["0 0 1 2 3", f"1 {there}"]


@pytest.mark.parametrize("flags, is_told", [((), True), (("-x", "CUDA_VISIBLE_DEVICES"), False)])
def test_explain_names_devices_that_stay_here(koine, tmp_path, flags, is_told):
    result = koine.mpiexec("-explain", *remote_shell(tmp_path), "-H", "far", *flags, "true",
                           env=BATCH | {"CUDA_VISIBLE_DEVICES": "1"})
    assert result.returncode == 0
    assert ("CUDA_VISIBLE_DEVICES=1 is not sent" in result.stderr) == is_told
