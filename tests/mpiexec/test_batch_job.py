"""Signals and device variables in a batch job. tests/cluster has them under a real Slurm."""

import os
import signal
import time
from contextlib import suppress

import pytest

from hard.jobs import members_of
from mpiexec.jobs import HOST, count_signals, lines, running, sh, simulated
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


def test_checkpoints_are_not_cut_short(koine):
    slow = sh("""trap 'sleep $((11 * PMI_RANK)); echo saved; exit 3' TERM
                 echo ready; while :; do sleep 0.02; done""")
    program = koine.program("mpiexec/checkpoint")

    def run(case):
        number, command = case
        with running(koine.command("mpiexec"), *command, env=BATCH) as job:
            assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
            job.send_signal(number)
            return job.stdout.read(), job.wait()

    assert at_once(run, [
        (signal.SIGTERM, ("-n", 2, *slow)),
        (signal.SIGUSR1, ("-n", 2, program)),
        (signal.SIGTERM, (*simulated("a,b"), program)),
        (signal.SIGUSR1, (*simulated("a,b"), program)),
    ]) == [("saved\n" * 2, status) for status in (143, 1, 143, 1)]


@pytest.mark.parametrize("flags, then", [(("-timeout", 2), None), ((), signal.SIGINT)])
def test_ranks_that_ignore_sigterm_can_still_be_ended(koine, flags, then):
    script = "trap 'echo no' TERM; echo up; while :; do sleep 0.02; done"
    with running(koine.command("mpiexec"), *flags, "-n", 1, *sh(script), env=BATCH) as job:
        assert job.stdout.readline() == "up\n"
        job.terminate()
        assert job.stdout.readline() == "no\n"
        if then:
            job.send_signal(then)
        assert job.wait() == 143


@pytest.mark.parametrize("system, flags, there", [
    ({}, (), "0 1 2 -"),
    (BATCH, (), "- - - -"),
    (BATCH, ("-x", "CUDA_VISIBLE_DEVICES"), "0 - - -"),
])
def test_devices_of_one_host_stay_there(koine, tmp_path, system, flags, there):
    login = tmp_path / "login"
    login.write_text('#!/bin/sh\nshift; eval exec env -i "$@"\n')
    login.chmod(0o755)
    devices = {"CUDA_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "1", "ZE_AFFINITY_MASK": "2",
               "SLINGSHOT_SVC_IDS": "3"}
    show = sh("echo $PMI_RANK " + " ".join(f"${{{name}--}}" for name in devices))
    result = koine.mpiexec("-launcher-exec", login, "-H", f"{HOST},far", *flags, *show,
                           env=system | devices)
    assert lines(result) == ["0 0 1 2 3", f"1 {there}"]
