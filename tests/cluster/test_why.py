"""koine why, where the ranks are not on the machine that asks, and deadlocks on the cluster."""

import json
import shutil
from contextlib import contextmanager

import pytest

from cluster.cluster import without_noise
from cluster.hosts import USER
from harness import assert_healthy
from mpiexec.jobs import assert_refused, running, wait_for
from wireup.jobs import at_once


@contextmanager
def waiting_job(cluster, koine, *launcher):
    """Three ranks that wait for the last. Gives the launcher's process id on `head`, and each
    rank's on its node."""
    release = cluster.shared / "release"
    release.unlink(missing_ok=True)
    with running(*cluster.enter(), "sh", "-c", 'echo $$; exec "$@"', "sh", *launcher,
                 koine.program("stuck/stuck"), "last-computes", release) as job:
        pid = job.stdout.readline().strip()
        yield pid, dict(map(int, job.stdout.readline().split()) for _ in range(3))
        release.touch()
        out, errors = job.communicate()
        assert (out, without_noise(errors), job.returncode) == ("", "", 0)


def assert_reported(result, host):
    """The other ranks may not have reached their receives yet."""
    assert_healthy(result)
    report = json.loads(result.stdout)
    [last] = [line for line in report["states"] if line["ranks"][-1][1] == 2]
    assert (report["ranks"], last["state"]) == (3, "outside MPI"), report
    assert last["ranks"] != [[2, 2]] or last["host"] == host, report


def assert_has_stacks(result):
    main, *_ = json.loads(result.stdout)["main_threads"]
    assert main["function"] == "main", result


@pytest.fixture
def why(cluster, public_koine):
    def ask(*words, **options):
        return cluster.run(public_koine.command("koine"), "why", "--json", *words, **options)
    return ask


def test_mpiexec_with_no_rank_on_its_host(cluster, koine, why):
    with waiting_job(cluster, koine, koine.command("mpiexec"), "-H", "n1,n2:2") as (pid, _):
        result = why("--stacks", pid)
        assert_reported(result, "n2")
        assert_has_stacks(result)
        assert_refused(why(pid, user=USER), f"process {pid} belongs to root")
        assert_refused(why(user=USER, node="n2"), "you have no job on this machine")


def test_slurm_job_id(cluster, koine, why):
    # The step leaves out the allocation's first node.
    with waiting_job(cluster, koine, "salloc", "-Q", "-N3", "-n9", "srun", "-N2", "-n3", "-m",
                     "cyclic", "-w", "n2,n3"):
        job = cluster.run("squeue", "-ho", "%i").stdout.strip()
        result = why("--stacks", "--job", job)
        assert_reported(result, "n2")
        assert_has_stacks(result)
        assert_refused(why("--job", job, user=USER), f"the Slurm job {job} belongs to root")


@pytest.mark.parametrize("allocation, flavour", [((), "pmix"),
                                                 (("salloc", "-Q", "-N3", "-n9"), "none")])
def test_process_id_of_srun_and_of_its_ranks(cluster, koine, why, allocation, flavour):
    """With salloc, the id is that of a process above srun."""
    with waiting_job(cluster, koine, *allocation, "srun", f"--mpi={flavour}", "-N2", "-n3", "-m",
                     "cyclic", "-w", "n2,n3") as (launcher, ranks):
        for result in at_once(lambda case: why(case[0], node=case[1]),
                              [(launcher, "head"), (ranks[1], "n3"), (ranks[2], "n2")]):
            assert_reported(result, "n2")
        assert_refused(why(launcher, user=USER), f"process {launcher} belongs to root")


@pytest.mark.parametrize("nodes, last_host, asker", [("n1", "n1", "head"), ("n1,n2", "n2", "n1")])
def test_mpiexec_in_a_batch_job(cluster, koine, why, nodes, last_host, asker):
    """On one node there is no step, and on two the first has both mpiexec and ranks."""
    log, release = cluster.shared / f"log-{asker}", cluster.shared / f"release-{asker}"
    script = f"""#!/bin/sh
        {koine.command("mpiexec")} {koine.program("stuck/stuck")} last-computes {release}"""
    job = cluster.run("sbatch", "--parsable", "-n3", "-w", nodes, "-o", log, input=script).stdout
    wait_for(lambda: log.exists() and log.read_text().count("\n") == 3)
    assert_reported(why(job.strip()) if asker == "head" else why(node=asker), last_host)
    release.touch()
    cluster.wait_until_idle()


def test_deadlock_ends_the_job_under_other_launchers(cluster, koine):
    launchers = [f"srun --quiet --overcommit --mpi={flavour} -N2 -n3"
                 for flavour in ("pmix", "pmi2", "none")]
    if shutil.which("mpirun.openmpi"):
        launchers.append("mpirun.openmpi --allow-run-as-root --bind-to none -H n1:2,n2:1")
    for result in at_once(lambda words: cluster.run(*words.split(), koine.program("stuck/stuck"),
                                                    "wrong-tag"), launchers):
        assert result.returncode != 0 and result.stderr.count("deadlock: every") == 1, result
        assert "but the receive wants tag 8" in result.stderr, result
