"""mpiexec --with-ft ulfm over ssh and in a Slurm allocation, while hosts die or fall silent."""

import pytest

from cluster.test_lost_node import unplugged
from fault.jobs import TOLERANT
from fault.test_launcher import joined
from mpiexec.jobs import running, wait_for

SALLOC = "salloc", "--quiet", "--no-kill", "-N3", "--ntasks-per-node=2"
METHODS = {"ssh": ((), ("-hosts", "n1:2,n2:2,n3:2")), "slurm": (SALLOC, ())}


def mpiexec(koine, method):
    before, flags = METHODS[method]
    return *before, koine.command("mpiexec"), *TOLERANT, *flags


def has_job_processes(cluster, node):
    names = cluster.run("sh", "-c", "cat /proc/[0-9]*/comm", node=node).stdout.split()
    return {"koine-agent", "koine-listener", "sleep"} & set(names)


@pytest.mark.parametrize("method", METHODS)
def test_ranks_of_a_dead_agent_are_replaced_elsewhere(cluster, koine, method):
    result = cluster.run(*mpiexec(koine, method), koine.program("fault/respawn"), "replace_host")
    assert result.returncode == 0 and "ranks 4-5 on n3 died" in result.stderr, result
    assert (result.stdout.count("a child is on"), result.stdout.count("on n3")) == (6, 0)


@pytest.mark.parametrize("method", METHODS)
def test_first_host_falls_silent_and_comes_back(cluster, koine, method):
    """The ranks are scripts, so that mpiexec has to find the silence itself."""
    script = "echo ready; [ $PMI_RANK -lt 2 ] && exec sleep 999; outlive 0; barrier; leave"
    with running(*cluster.enter(), *mpiexec(koine, method), *joined(script),
                 env={"KOINE_SILENCE_TIME": "2s"}) as job:
        assert [job.stdout.readline() for _ in range(6)] == ["ready\n"] * 6
        assert has_job_processes(cluster, "n1")
        with unplugged(cluster, "n1"):
            errors = job.communicate()[1]
    assert job.returncode == 0 and "ranks 0-1 on n1 died" in errors, errors
    wait_for(lambda: not has_job_processes(cluster, "n1"))


def test_step_outlives_a_node_that_slurm_marks_down(cluster, koine):
    script = "echo ready; [ $PMI_RANK -ge 4 ] && exec sleep 999; outlive 4; barrier; leave"
    with running(*cluster.enter(), *mpiexec(koine, "slurm"), *joined(script)) as job:
        assert [job.stdout.readline() for _ in range(6)] == ["ready\n"] * 6
        try:
            cluster.run("scontrol", "update", "nodename=n3", "state=down", "reason=test")
            errors = job.communicate()[1]
        finally:
            cluster.run("scontrol", "update", "nodename=n3", "state=resume")
    assert job.returncode == 0 and "ranks 4-5 on n3" in errors, errors
    cluster.wait_until_idle()
