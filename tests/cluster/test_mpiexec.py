"""Koine's mpiexec on the cluster: over ssh, and inside Slurm allocations."""

import random
import re
import shlex
import shutil

import pytest

from cluster.cluster import without_noise
from cluster.hosts import USER
from harness import assert_healthy
from mpiexec.jobs import assert_refused, lines, running, sh, wait_for
from wireup.jobs import assert_one_job, sizes_of

# What comes before mpiexec, and its flags, for one rank on each of n1 and n2.
WAYS = {"ssh": ((), ("-H", "n1,n2")), "slurm": (("salloc", "-Q", "-N2", "-n2", "-w", "n1,n2"), ())}


@pytest.fixture
def mpiexec(koine):
    return koine.command("mpiexec")


@pytest.fixture
def job(koine):
    return koine.program("wireup/job")


@pytest.fixture(params=WAYS)
def on_two_nodes(request, mpiexec):
    before, flags = WAYS[request.param]
    return *before, mpiexec, *flags


@pytest.mark.parametrize("before, flags, hosts", [
    ("", "-H n1:3,head,n2:2", "n1 n1 n1 head n2 n2"),
    ("", "-H n[1-3]:2 -n 5 -map-by node -fan-out 1", "n1 n2 n3 n1 n2"),
    ("env LSB_MCPU_HOSTS='n3 1 n1 2'", "", "n3 n1 n1"),
    ("salloc -Q -N2 -n5 -w n1,n2", "", "n1 n1 n1 n1 n2"),
    ("salloc -Q -N3 --ntasks-per-node=2", "-n 4 -map-by node", "n1 n2 n3 n1"),
    ("salloc -Q -N3 --ntasks-per-node=1 -c2", "-H n3,n2:2", "n3 n2 n2"),
    ("srun -n1 -w n2", "-n 2", "n2 n2"),
])
def test_one_job_is_formed(cluster, mpiexec, job, before, flags, hosts):
    assert_one_job(cluster.run(*shlex.split(before), mpiexec, *flags.split(), job), hosts)


def test_ssh_goes_through_a_tree(cluster, mpiexec):
    result = cluster.run(mpiexec, "-fan-out", 2, "-H", "n[1-3]",
                         *sh("echo $(uname -n) ${SSH_CLIENT%% *}"))
    assert lines(result) == ["n1 10.77.0.1", "n2 10.77.0.1", "n3 10.77.0.3"]


def test_ssh_and_a_batch_job_for_a_user_other_than_root(cluster, public_koine):
    mpiexec, job = public_koine.command("mpiexec"), public_koine.program("wireup/job")
    options = {"user": USER, "env": {"LD_LIBRARY_PATH": f"{public_koine.build}/lib"}}
    assert_one_job(cluster.run(mpiexec, "-H", "n2,n3:2", job, **options), "n2 n3 n3")

    script = f"""#!/bin/sh -e
        {mpiexec} {job}
        {mpiexec} -ppn 1 sh -c 'echo $(id -un) step $SLURM_STEP_ID on $SLURMD_NODENAME' >steps"""
    assert_healthy(cluster.run("sbatch", "-Q", "-N2", "-n5", "-w", "n1,n2", "-o", "report",
                               input=script, **options))
    wait_for(lambda: not cluster.run("squeue", "-h").stdout)
    report = cluster.run("cat", "report")
    report.stdout = without_noise(report.stdout)
    assert_one_job(report, "n1 n1 n1 n1 n2")
    assert lines(cluster.run("cat", "steps")) == [f"{USER} step 1 on n1", f"{USER} step 1 on n2"]


def test_text_and_input_arrive_as_they_are(cluster, on_two_nodes):
    odd = "a b\t'c' \"d\" $(touch x) `e` ;|&*\\ \né\x1b"
    (cluster.shared / odd).mkdir(exist_ok=True)
    data = random.Random(2).randbytes(300_000)
    script = '[ $PMI_RANK = 0 ] || { printf "%s|" "$0" "$1" "$A" "$B" "${PWD##*/}"; cat; }'
    result = cluster.run(*on_two_nodes, "-x", f"A={odd}", "-wdir", odd, "--stdin", 1, *sh(script),
                         odd, "", env={"B": odd}, input=data, text=False)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout == f"{odd}||{odd}|{odd}|{odd}|".encode() + data


def test_koine_may_be_in_a_folder_of_any_name(cluster, mpiexec):
    folder = cluster.shared / "it's $HOME; here"
    folder.mkdir()
    result = cluster.run(shutil.copy(mpiexec, folder), "-H", "n1", "uname", "-n")
    assert lines(result) == ["n1"]


def test_which_variables_are_forwarded(cluster, mpiexec):
    show = sh("echo $PMI_RANK $A $B $DISPLAY")
    result = cluster.run(mpiexec, "-H", "n1", "-n", 1, *show, ":", "-n", 1, "-envlist", "B", *show,
                         ":", "-n", 1, "-envnone", "-x", "DISPLAY", *show,
                         env={"A": "a", "B": "b", "DISPLAY": "d"})
    assert lines(result) == ["0 a b", "1 b", "2 d"]


@pytest.mark.parametrize("line, words", [
    ("n9", ["cannot start ranks on n9", "Could not resolve hostname"]),
    ("nobody@n2", ["cannot start ranks on n2", "Permission denied"]),
    ("n2 port=23", ["cannot start ranks on n2", "Connection refused"]),
])
def test_failed_login_is_named(cluster, mpiexec, line, words):
    (cluster.shared / "hosts").write_text(f"n1\n{line}\n")
    assert_refused(cluster.run(mpiexec, "-f", "hosts", "sleep", 1000), *words)


def test_what_only_the_first_host_has_is_named(cluster, mpiexec):
    def from_private_folder(script):
        return cluster.run("sh", "-c", f'cd /dev/shm; cp "$0" /bin/true .; {script}', mpiexec)

    assert_refused(from_private_folder('"$0" -H head,n2 ./true'),
                   "rank 1 on n2 cannot find the program ./true", status=127)
    assert_refused(from_private_folder("./mpiexec -H n2 true"),
                   "cannot start ranks on n2", "/dev/shm/mpiexec: not found")
    result = from_private_folder('mkdir -p own; cd own; "$0" -H n2 pwd')
    assert result.stdout == f"{cluster.home('root')}\n"
    assert "n2 has no directory /dev/shm/own" in result.stderr


def test_failed_rank_ends_the_job_and_is_named(cluster, on_two_nodes, koine):
    assert_refused(cluster.run(*on_two_nodes, koine.program("mpiexec/probe"), 1, "signal", 9),
                   "rank 1 on n2 was killed by signal 9", status=137)


def test_lost_agent_ends_the_job(cluster, on_two_nodes):
    script = "barrier; [ $PMI_RANK = 1 ] && kill -9 $PPID; exec sleep 1000"
    result = cluster.run(*on_two_nodes, *sh(script))
    assert result.returncode != 0 and result.stderr.count("\n") == 1, result
    assert re.search("lost the ranks on (n2|.* n2: task 1: Killed)", result.stderr)


def is_running(cluster, name):
    script = f"cat /proc/[0-9]*/comm 2>/dev/null | grep -qx {name}"
    return [cluster.run("sh", "-c", script, node=node).returncode == 0 for node in ("n1", "n2")]


def test_signals_reach_the_ranks_and_none_outlives_a_killed_mpiexec(cluster, on_two_nodes, mpiexec):
    shutil.copy("/bin/sleep", cluster.shared / "sleep-long")
    # A shell prints the process id that mpiexec will have on its node.
    command = list(on_two_nodes)
    command[command.index(mpiexec):0] = ["sh", "-c", 'echo $$; exec "$@"', "sh"]
    script = "trap 'echo got' USR1; (trap '' USR1 HUP TERM; echo up; ./sleep-long 99) & wait; wait"
    with running(*cluster.enter(), *command, *sh(script)) as job:
        pid = job.stdout.readline().strip()
        assert [job.stdout.readline() for _ in range(2)] == ["up\n"] * 2
        cluster.run("sh", "-c", f"kill -USR1 {pid}")
        assert [job.stdout.readline() for _ in range(2)] == ["got\n"] * 2
        wait_for(lambda: all(is_running(cluster, "sleep-long")))
        cluster.run("sh", "-c", f"kill -KILL {pid}")
        wait_for(lambda: not any(is_running(cluster, "sleep-long")))


def test_children_are_spawned_on_a_host_that_had_no_ranks(cluster, on_two_nodes):
    request = "mcmd=spawn\nnprocs=1\nexecname=uname\narg1=-n\nendcmd"
    result = cluster.run(*on_two_nodes, "-n", 1, *sh('ask "$0"'), request)
    assert lines(result) == ["cmd=spawn_result rc=0 msg=success", "n2"]


def test_srun_mpiexec_gives_the_two_right_commands(cluster, mpiexec):
    result = cluster.run("srun", "-N2", "-n4", mpiexec, "echo", "ran")
    assert (result.returncode, result.stdout) == (1, "")
    [message] = [line for line in result.stderr.splitlines() if not line.startswith("srun:")]
    assert "`srun echo`" in message and "`mpiexec echo`" in message


def test_srun_mpiexec_on_purpose(cluster, mpiexec, job):
    result = cluster.run("srun", "-N2", "-n2", "-w", "n1,n2", "--mpi=pmi2", mpiexec,
                         "--allow-under-srun", "-n", 3, job)
    assert sizes_of(result) == [3] * 6
