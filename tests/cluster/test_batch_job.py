"""mpiexec in Slurm's jobs: their signals, their GPUs, and work in the background."""

import shlex
import tempfile
from pathlib import Path
from signal import SIGINT, SIGRTMIN, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU

import pytest

from cluster.cluster import Cluster
from harness import assert_healthy
from mpiexec.jobs import count_signals, lines, running, sh, wait_for
from wireup.jobs import assert_one_job


@pytest.fixture(scope="module")
def linuxproc_cluster(running_cluster):
    with Cluster(nodes=2, proctrack="linuxproc") as started:
        yield started


@pytest.fixture(params=["cluster", "linuxproc_cluster"], ids=["pgid", "linuxproc"])
def either_cluster(request):
    cluster = request.getfixturevalue(request.param)
    yield cluster
    cluster.cancel_jobs()


@pytest.fixture
def mpiexec(koine):
    return koine.command("mpiexec")


def new_folder(cluster):
    return Path(tempfile.mkdtemp(dir=cluster.shared))


def submit(cluster, folder, flags, *command):
    """Returns the job's number. Its standard output is `out` in the folder."""
    result = cluster.run("sbatch", "--parsable", "-o", "out", "-e", "err", *flags.split(),
                         input=f"#!/bin/sh\n{shlex.join(map(str, command))}\n", cwd=folder)
    assert_healthy(result)
    return result.stdout.strip()


def await_end(cluster, job):
    wait_for(lambda: not cluster.run("squeue", "-hj", job).stdout)


@pytest.mark.parametrize("nodes", [1, 2])
def test_each_rank_gets_each_signal_once(either_cluster, koine, mpiexec, nodes):
    cluster, folder = either_cluster, new_folder(either_cluster)
    routes = {SIGUSR1: (), SIGUSR2: ("--batch",), SIGRTMIN: ("--full",), SIGXCPU: (),
              SIGINT: (), SIGTERM: ()}
    job = submit(cluster, folder, f"-N{nodes} -n4", "exec", mpiexec,
                 koine.program("mpiexec/signals"), folder, *map(int, routes))

    def send():
        if nodes == 1:
            script = "cat /proc/[0-9]*/comm 2>/dev/null | grep -c koine-listener"
            host = cluster.run("squeue", "-hj", job, "-o", "%N").stdout.strip()
            wait_for(lambda: cluster.run("sh", "-c", script, node=host).stdout == "2\n")
        for number, flags in routes.items():
            assert_healthy(cluster.run("scancel", *flags, "-s", int(number), job))

    count_signals(folder, 4, send)
    await_end(cluster, job)
    assert (folder / "out").read_text() == "1 1 1 1 1 1\n" * 4, (folder / "err").read_text()


def test_ranks_of_a_plain_script_on_one_node_get_each_signal_once(either_cluster, koine, mpiexec):
    cluster, folder = either_cluster, new_folder(either_cluster)
    numbers = [int(SIGUSR1), int(SIGRTMIN), int(SIGTERM)]
    job = submit(cluster, folder, "-N1 -n4", mpiexec, koine.program("mpiexec/signals"), folder,
                 *numbers)
    count_signals(folder, 4, lambda: [cluster.run("scancel", "-s", n, job) for n in numbers])
    await_end(cluster, job)
    assert (folder / "out").read_text() == "1 1 1\n" * 4, (folder / "err").read_text()


SHOW_INHERITANCE = """echo $(umask) $(ulimit -s) $(ulimit -n) $(nice) $(pwd) $(nproc) $(cat <&7) \
    $(readlink /proc/$$/fd/0) $CUDA_VISIBLE_DEVICES $(grep SigIgn /proc/$$/status)"""


@pytest.mark.parametrize("wrapper, has_step", [
    ("", True), ("PATH=$PWD:$PATH", False), ("unshare --mount", False), ("timeout 60", False)])
def test_ranks_on_the_scripts_node_inherit_what_a_child_would(cluster, mpiexec, wrapper, has_step):
    folder = new_folder(cluster)
    (folder / "srun").symlink_to("/bin/false")
    (folder / "seven").write_text("7")
    (folder / "show").write_text(f"{SHOW_INHERITANCE}; grep -c slurmstepd /proc/$(ps -oppid= $PPID"
                                 " | tr -d ' ')/comm; true")
    run = f"CUDA_VISIBLE_DEVICES=3 {wrapper} nice taskset -c 0 %s sh show <seven 7<seven"
    script = ("umask 027; ulimit -Ss 4321; ulimit -Sn 432; trap '' USR2; "
              f"{run % ''}; {run % f'{mpiexec} -n 1'}; true")
    await_end(cluster, submit(cluster, folder, "-N1 --gres=gpu:4", "sh", "-c", script))
    bare, _, rank, steps = (folder / "out").read_text().splitlines()
    assert bare.startswith("0027 4321 432 ") and rank == bare, (folder / "err").read_text()
    assert steps == str(int(has_step))


@pytest.mark.parametrize("hosts", ["-N2 -w n1,n2", "-N1 -w n1"])
def test_checkpoint_outlasts_the_batch_script(cluster, mpiexec, hosts):
    folder = new_folder(cluster)
    rank = sh("""trap 'touch saving.$PMI_RANK; sleep 3; touch saved.$PMI_RANK; exit' TERM
                 touch ready.$PMI_RANK; while :; do sleep 0.02; done""")
    job = submit(cluster, folder, f"-n2 {hosts}", "sh", "-c", '"$@" & echo $!; sleep 1000',
                 "sh", mpiexec, *rank)
    wait_for(lambda: len(list(folder.glob("ready.*"))) == 2)
    cluster.run("scancel", "-s", "TERM", job)
    wait_for(lambda: len(list(folder.glob("saving.*"))) == 2)
    # As proctrack/cgroup does once the script has died of its SIGTERM.
    cluster.run("sh", "-c", f"kill -KILL {(folder / 'out').read_text()}", node="n1")
    wait_for(lambda: not cluster.run("squeue", "-hs", f"--steps={job}.0").stdout)
    assert len(list(folder.glob("saved.*"))) == 2


@pytest.mark.parametrize("before, flags", [("", "-H n1,n2"), ("salloc -Q -N2 -n2", "")])
def test_background_work_is_finished(cluster, mpiexec, before, flags):
    folder = new_folder(cluster)
    script = """work() { sleep $1; echo late && touch $PMI_RANK; }
                if [ $PMI_RANK = 0 ]; then work 4 >/dev/null 2>&1 & else work 3.5 & fi"""
    result = cluster.run(*before.split(), mpiexec, *flags.split(), *sh(script), cwd=folder)
    # Only what Slurm would kill is waited for.
    assert result.returncode == 0
    assert (result.stdout == "late\n" and (folder / "0").exists()) or not before
    wait_for(lambda: len(list(folder.iterdir())) == 2)


@pytest.mark.parametrize("how", ["exec", "command"])
def test_background_work_outlasts_a_script_that_ends_with_mpiexec(cluster, mpiexec, how):
    folder = new_folder(cluster)
    job = submit(cluster, folder, "-n1", how, mpiexec,
                 *sh("(sleep 3; echo late >result) >/dev/null 2>&1 &"))
    await_end(cluster, job)
    assert (folder / "result").read_text() == "late\n"


SHOW_GPUS = sh("echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES $SLINGSHOT_VNIS"
               " $SLURM_GPUS_PER_SOCKET")


@pytest.mark.parametrize("request_, flags, seen", [
    ("-n4 --gpus=8", "-ppn 1", ["n1 0,1,2,3", "n2 0,1,2,3"]),
    ("-n4 --gpus=8", "-H n2", ["n2 0,1,2,3"]),
    ("-n8 --ntasks-per-gpu=1", "-ppn 1", ["n1 0,1,2,3", "n2 0,1,2,3"]),
    ("-n2 --gpus=8 --cpus-per-gpu=1", "-ppn 1", ["n1 0,1,2,3", "n2 0,1,2,3"]),
    ("--ntasks-per-node=2 --gpus-per-task=1", "", ["n1 0,1"] * 2 + ["n2 0,1"] * 2),
    ("-n5 --gpus-per-task=1", "-ppn 1", ["n1 0,1,2,3", "n2 0"]),
    ("-n2 --gres=gpu:3", "", ["n1 0,1,2", "n2 0,1,2"]),
    ("-n2 --gpus=8 srun -u --input=none sh -c '[ $SLURM_PROCID = 1 ] || exec \"$@\"' sh",
     "--allow-under-srun -H n1,n2 -launcher srun", ["n1 0,1,2,3", "n2 0,1,2,3"]),
])
def test_ranks_see_all_gpus_that_the_job_has_on_their_node(cluster, mpiexec, request_, flags, seen):
    result = cluster.run("salloc", "-Q", "-N2", "-w", "n1,n2", *shlex.split(request_), mpiexec,
                         *flags.split(), *SHOW_GPUS)
    assert lines(result) == seen


def test_first_nodes_devices_are_not_copied(cluster, mpiexec):
    folder = new_folder(cluster)
    with running(*cluster.enter(), "srun", "-w", "n1", "--gres=gpu:2", *sh("echo; cat")) as other:
        other.stdout.readline()
        job = submit(cluster, folder, "-N2 -n2 -w n1,n2 --gpus-per-task=1", "env",
                     "HIP_VISIBLE_DEVICES=2", "SLINGSHOT_VNIS=7", mpiexec, *SHOW_GPUS)
        await_end(cluster, job)
        other.communicate()
    assert sorted((folder / "out").read_text().splitlines()) == ["n1 2", "n2 0"]


COMPONENTS = "-w n1 -n2 --mem=900 --gres=gpu:1 : -w n2,n3 -N2 --ntasks-per-node=2 --gpus-per-task=1"


def test_all_components_of_a_heterogeneous_job_are_used(cluster, koine, mpiexec):
    salloc = "salloc", "-Q", *COMPONENTS.split(), mpiexec
    assert_one_job(cluster.run(*salloc, koine.program("wireup/job")), "n1 n1 n2 n2 n3 n3")
    assert lines(cluster.run(*salloc, "-H", "n3,n1,n2", *SHOW_GPUS)) == ["n1 0", "n2 0,1", "n3 0,1"]


def test_heterogeneous_batch_job_with_less_memory_in_a_later_component(cluster, mpiexec):
    folder = new_folder(cluster)
    (folder / "job").write_text(
        f"#!/bin/sh\nSLURM_MEM_PER_CPU=450 {mpiexec} -ppn 1 {shlex.join(SHOW_GPUS)}\n")
    result = cluster.run("sbatch", "--parsable", "-o", "out", *COMPONENTS.split(),
                         "--mem=100", "job", cwd=folder)
    assert_healthy(result)
    wait_for(lambda: not cluster.run("squeue", "-h").stdout)
    assert sorted((folder / "out").read_text().splitlines()) == ["n1 0", "n2 0,1", "n3 0,1"]
