"""TCP, UCX and libfabric go on after a peer has died in the midst of their work."""

import pytest

from fabric.jobs import WORKING_NICS, needs_locked_memory, newer_libraries
from fabric.nics import CONNECTX5, EFA, write_sysfs
from fault.jobs import SEVERAL_NODES, TOLERANT, assert_survived, placement
from mpiexec.jobs import running
from tcp.network import PATH, PREAMBLE, PRIVATE

NETWORKS = ["tcp", "ucx", "ofi"]
# The microseconds within which victims die: as they make their first contacts, or mostly after.
EARLY, LATE = 5000, 150000
# For so many, survivors that wait must use little of a processor.
IDLE = 200000
TWO_RAILS = [EFA, EFA.but(name="rdmap0s7")]
ON_NICS = {"KOINE_FAULT_TOLERANCE": "on", "KOINE_ENDPOINTS": "1", **WORKING_NICS}


@pytest.mark.parametrize("layout, lifetime", [*((layout, LATE) for layout in NETWORKS),
                                              *((layout, EARLY) for layout in SEVERAL_NODES)])
def test_messages_are_right_or_fail_with_their_peer(survive, layout, lifetime):
    assert len(survive("network", "traffic", 1, lifetime, layout=layout).survivors) == 2


@needs_locked_memory
def test_a_provider_that_reads_the_program_s_memory(survive, standins, tmp_path):
    settings = {**standins, **WORKING_NICS, "KOINE_SYSFS": write_sysfs(tmp_path / "sys", EFA)}
    outcome = survive("network", "traffic", 1, LATE, layout="ofi", env=settings)
    assert len(outcome.survivors) == 2


@needs_locked_memory
def test_a_peer_dies_with_reads_on_several_rails(job, standins, tmp_path):
    log = tmp_path / "operations"
    result = job(*[TWO_RAILS] * 3, program=("fault/network", "stopped_later", 0, IDLE),
                 env={**ON_NICS, **standins, "STANDIN_OPERATIONS": str(log)})
    assert assert_survived(result, 3).survivors == {0, 1}
    assert f"read 1 {4 << 20}\n" in log.read_text()


@pytest.mark.parametrize("layout", NETWORKS)
def test_a_stopped_peer_holds_up_nobody_and_its_death_frees_all_buffers(survive, layout):
    assert survive("network", "stopped", 0, IDLE, ranks=3, layout=layout).survivors == {0, 1}


def test_a_stopped_rank_with_a_full_queue_of_connections_is_waited_for(koine, namespaces, tmp_path):
    flags, settings = placement("tcp", 5)
    result = koine.run(*PRIVATE, PREAMBLE + 'echo 1 >/proc/sys/net/core/somaxconn; "$@"', "-",
                       koine.command("mpiexec"), *TOLERANT, *flags, koine.program("fault/network"),
                       "queueing", 0, 600000, cwd=tmp_path,
                       env={**settings, "PATH": PATH, "KOINE_CONNECT_TIME": "200ms"})
    assert len(assert_survived(result, 5).survivors) == 5


@pytest.mark.parametrize("layout", ["tcp", "ucx"])
def test_each_endpoint_goes_on(survive, layout):
    assert len(survive("network", "threads", 2, EARLY, layout=layout).survivors) == 2


@pytest.mark.parametrize("layout", ["tcp", "ucx"])
def test_peers_die_during_finalize(survive, layout):
    assert len(survive("network", "finalizing", 3, 1000, layout=layout).survivors) >= 2


@pytest.mark.parametrize("layout", ["shm,tcp", "shm,ucx,tcp"])
def test_a_parent_and_a_child_die(survive, layout):
    outcome = survive("network", "spawned", 3, LATE, ranks=2, layout=layout, per_node=1)
    assert outcome.survivors == {0}


@pytest.mark.parametrize("flags, route", [(TOLERANT, "ucx"), ((), "tcp")])
def test_two_jobs_use_a_fabric_only_if_they_have_the_same_tolerance(koine, flags, route):
    program, settings = koine.program("fault/two_jobs"), koine.over("shm,ucx,tcp")
    with running(koine.command("mpiexec"), *TOLERANT, "-n", 1, program, env=settings) as server:
        port = server.stdout.readline().strip()
        assert koine.mpiexec(*flags, "-n", 1, program, port, env=settings).returncode == 137
        assert server.communicate(timeout=60) == (f"{route}\nsurvivor 0\n", "")


@pytest.mark.parametrize("layout", ["ucx", "ofi"])
def test_a_newer_library(survive, koine, layout):
    libraries = newer_libraries(koine)
    outcome = survive("network", "stopped", 0, IDLE, ranks=3, layout=layout, env=libraries)
    assert outcome.survivors == {0, 1}


@pytest.mark.parametrize("layout, ipc", [("shm", "on"), ("shm", "off"), ("tcp", "off")])
def test_messages_in_device_memory(survive, koine, layout, ipc):
    settings = {"LD_LIBRARY_PATH": str(koine.cuda_standin), "KOINE_GPU_IPC": ipc}
    assert survive("device_memory", 1, ranks=3, layout=layout, env=settings).survivors == {0, 1}


@needs_locked_memory
@pytest.mark.parametrize("nics", [[CONNECTX5], TWO_RAILS], ids=["ucx", "ofi"])
def test_device_memory_that_a_nic_reads(job, koine, gpu_standins, nics):
    result = job(*[nics] * 3, program=("fault/device_memory", 1), env={
        **ON_NICS, **gpu_standins, "LD_LIBRARY_PATH": str(koine.cuda_standin),
        "STANDIN_GPU": "works", "KOINE_GPU_RDMA": "on", "KOINE_EXPLAIN": "on"})
    assert assert_survived(result, 3).survivors == {0, 1} and ": RDMA" in result.stderr
