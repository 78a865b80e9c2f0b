"""Spawning and connecting across nodes, under each launcher."""

import shutil

import pytest

from harness import assert_healthy
from wireup.jobs import at_once

SRUN = ["srun", "--quiet"]
OTHERS = {"mpiexec.mpich": [], "mpirun.openmpi": ["--allow-run-as-root", "--bind-to", "none"]}


@pytest.fixture
def spawner(koine):
    return koine.program("dynamic/spawner")


def hosts_of_children(result):
    assert_healthy(result)
    return sorted(result.stdout.split()[::2])


@pytest.mark.parametrize("flavour", ["pmix", "pmi2", "none"])
def test_three_generations_under_srun(cluster, koine, flavour):
    assert_healthy(cluster.run(*SRUN, f"--mpi={flavour}", "-N3", "-n3",
                               koine.program("dynamic/family")))


def test_three_generations_under_mpiexec_over_ssh(cluster, koine):
    assert_healthy(cluster.run(koine.command("mpiexec"), "-hosts", "n1:1,n2:2,n3:2", "-n", 2,
                               koine.program("dynamic/family")))


@pytest.mark.parametrize("name", OTHERS)
def test_three_generations_under_another_mpis_launcher(cluster, koine, name):
    if not shutil.which(name):
        pytest.skip(f"{name} IS NOT INSTALLED")
    assert_healthy(cluster.run(name, *OTHERS[name], "-host", "n1,n2", "-n", 2,
                               koine.program("dynamic/family")))


@pytest.mark.parametrize("parents, hosts", [([], ["n1", "n2", "n2"]),
                                            ([*SRUN, "-N1", "-n2"], ["n2", "n2", "n3"])])
def test_children_take_the_free_slots_of_an_allocation(cluster, spawner, parents, hosts):
    result = cluster.run("salloc", "--quiet", "-N3", "--ntasks-per-node=2", *parents,
                         spawner, 3, spawner)
    assert hosts_of_children(result) == hosts


def test_children_share_an_allocation_that_is_full(cluster, spawner):
    result = cluster.run(*SRUN, "-N2", "--ntasks-per-node=4", spawner, 5, spawner)
    assert hosts_of_children(result) == ["n1"] * 4 + ["n2"]


@pytest.mark.parametrize("arguments, why", [((1, "true", "host", "n3"), "n3 is not a host"),
                                            ((10000, "true"), "no room for 10000 more ranks")])
def test_a_spawn_beyond_the_allocation_fails(cluster, spawner, arguments, why):
    result = cluster.run(*SRUN, "-w", "n1,n2", "-n2", spawner, *arguments)
    assert_healthy(result)
    assert result.stdout.count(why) == 2


def test_two_slurm_jobs_connect_by_name(cluster, koine):
    server, client = at_once(
        lambda words: cluster.run(*SRUN, *words[:-1], koine.program("dynamic/service"), words[-1],
                                  env={"KOINE_NAME_SCOPE": "user"}),
        [["-w", "n1,n2", "-n2", "serve"], ["-w", "n3", "-n3", "call"]])
    assert (server.stdout, client.stdout) == ("met 3\n", "met 2\n"), server.stderr + client.stderr


def test_names_belong_to_an_allocation(cluster, koine):
    """One step publishes. Another looks, and so does a job outside the allocation."""
    script = """mkfifo hold ready
        srun --quiet -N1 -n1 -wn1 "$0" publish <hold >ready & exec 3>hold; head -1 ready
        srun --quiet -N1 -n1 -wn2 "$0" look
        env -i HOME="$HOME" PATH="$PATH" srun --quiet -wn3 "$0" look
        exec 3>&-; wait; rm hold ready"""
    result = cluster.run("salloc", "--quiet", "-wn1,n2", "-n4", "sh", "-c", script,
                         koine.program("dynamic/names"))
    port, inside, outside = result.stdout.splitlines()
    assert inside == port and "KOINE_NAME_SCOPE=user" in outside
