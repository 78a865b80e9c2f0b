"""Several endpoints over each network, and progress there while a rank is outside MPI."""

import os

import pytest

from harness import LOOPBACK, assert_healthy
from mpiexec.jobs import running, wait_for

FABRICS = pytest.mark.parametrize("fabric", ["ucx", "ofi"])


def run(koine, transports, program, *nodes, arguments=(), endpoints=4, env=None):
    """A node is a list of NAME=value words, and has one rank."""
    words = [word for node in nodes
             for word in [":", "-n", 1, "env", *node, koine.program(program), *arguments]]
    result = koine.mpiexec("-launcher", "fork", "-hosts", ",".join("abc"[:len(nodes)]), *words[1:],
                           env={**LOOPBACK, "KOINE_TRANSPORTS": transports,
                                "KOINE_ENDPOINTS": str(endpoints), **(env or {})})
    assert_healthy(result)
    return result.stdout


@pytest.mark.parametrize("endpoints", [1, 4])
def test_each_endpoint_has_its_own_tcp_connections(koine, endpoints):
    connections = run(koine, "tcp", "fabric/endpoints", [], [], [], endpoints=endpoints)
    assert int(connections) == 2 * endpoints


@FABRICS
def test_endpoints_share_a_worker_when_the_nic_gives_no_more(koine, standins, tmp_path, fabric):
    contexts = [1, 2, 9]
    nodes = [[f"STANDIN_CONTEXTS={most}", f"STANDIN_LOG={tmp_path}/{most}"] for most in contexts]
    run(koine, fabric, "fabric/endpoints", *nodes, env=standins)
    assert [(tmp_path / str(most)).read_text().split() for most in contexts] == [
        ["given", "refused"], ["given", "given", "refused"], ["given"] * 4]


@FABRICS
def test_koine_why_is_answered_while_threads_share_a_worker(koine, standins, tmp_path, fabric):
    env = {**LOOPBACK, **standins, "KOINE_TRANSPORTS": fabric, "KOINE_ENDPOINTS": "4",
           "STANDIN_CONTEXTS": "1"}
    release = tmp_path / "release"
    with running(koine.command("mpiexec"), "-n", 3, koine.program("fabric/busy_threads"), release,
                 env=env) as job:
        assert job.stdout.readline() == "busy\n"

        def finds_the_wait():
            result = koine.run(koine.command("koine"), "why", job.pid, timeout=30)
            assert_healthy(result)
            assert "answer" not in result.stdout
            return "waits in MPI_Barrier" in result.stdout

        # Rank 2 counts as running until it has been idle for its spin time.
        wait_for(finds_the_wait)
        for _ in range(10):
            assert finds_the_wait()
        release.touch()
        assert (job.communicate(timeout=30), job.returncode) == (("", ""), 0)


@FABRICS
def test_a_job_on_one_endpoint_makes_one_worker(koine, standins, tmp_path, fabric):
    run(koine, fabric, "fabric/rget", [f"STANDIN_LOG={tmp_path}/log"], [], endpoints=1,
        env=standins)
    assert (tmp_path / "log").read_text() == "given\n"


def test_a_rank_with_one_cpu_makes_one_worker_for_all_its_threads(koine, standins, tmp_path):
    cpu = min(os.sched_getaffinity(0))
    env = {**LOOPBACK, **standins, "KOINE_TRANSPORTS": "ucx", "STANDIN_LOG": f"{tmp_path}/log"}
    assert_healthy(koine.run("taskset", "-c", cpu, koine.command("mpiexec"), "-n", 2,
                             koine.program("fabric/endpoints"), env=env))
    assert (tmp_path / "log").read_text() == "given\n" * 2


def test_frames_and_addresses_that_overtake_one_another(koine, standins):
    run(koine, "ucx", "fabric/endpoints", ["STANDIN_CONTEXTS=2"], [],
        env={**standins, "STANDIN_SHUFFLE": "1"})


def test_each_worker_registers_its_own_buffers(koine, standins):
    run(koine, "ofi", "fabric/endpoints", ["STANDIN_CONTEXTS=2"], [],
        env={**standins, "STANDIN_NICS": "verbs"})


def test_a_node_without_the_fabric_uses_the_same_endpoints(koine):
    run(koine, "ucx,tcp", "fabric/endpoints", ["KOINE_TRANSPORTS=tcp"], [], [])


@pytest.mark.parametrize("endpoints", [1, 9])
@pytest.mark.parametrize("transport", ["tcp", "ucx", "ofi"])
def test_messages_advance_while_a_rank_is_outside_mpi(koine, tmp_path, transport, endpoints):
    run(koine, transport, "fabric/overlap", [], [], arguments=[tmp_path], endpoints=endpoints)


def test_they_advance_with_a_provider_that_has_no_descriptor(koine, tmp_path):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("fabric/overlap"), tmp_path,
                                 env={"KOINE_TRANSPORTS": "ofi", "FI_PROVIDER": "shm",
                                      "KOINE_ENDPOINTS": "4"}))
