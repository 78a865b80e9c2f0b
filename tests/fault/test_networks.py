"""TCP, UCX and libfabric go on after a peer has died in the midst of their work."""

import sys

import pytest

from fault.jobs import SEVERAL_NODES
from harness import SOURCE

sys.path.insert(0, str(SOURCE / "bench"))
from entrants import open_mpi_5, rivals_folder  # noqa: E402

NETWORKS = ["tcp", "ucx", "ofi"]
# Seeds whose victims die within 5 ms, as they make their first contacts, and within 150 ms.
EARLY, LATE = 4, 9


@pytest.mark.parametrize("layout, seed", [*((layout, LATE) for layout in NETWORKS),
                                          *((layout, EARLY) for layout in SEVERAL_NODES)])
def test_messages_are_right_or_fail_with_their_peer(survive, layout, seed):
    assert len(survive("network", "traffic", seed, layout=layout).survivors) == 2


@pytest.mark.parametrize("layout", NETWORKS)
def test_a_stopped_peer_holds_up_nobody_and_its_death_frees_all_buffers(survive, layout):
    assert survive("network", "stopped", 0, ranks=3, layout=layout).survivors == {0, 1}


@pytest.mark.parametrize("layout", ["tcp", "ucx"])
def test_each_endpoint_goes_on(survive, layout):
    assert len(survive("network", "threads", EARLY, layout=layout).survivors) == 2


@pytest.mark.parametrize("layout", ["tcp", "ucx"])
def test_peers_die_during_finalize(survive, layout):
    assert len(survive("network", "finalizing", 3, layout=layout).survivors) >= 2


@pytest.mark.parametrize("layout", ["shm,tcp", "shm,ucx,tcp"])
def test_a_parent_and_a_child_die(survive, layout):
    outcome = survive("network", "spawned", 7, ranks=2, layout=layout, per_node=1)
    assert outcome.survivors == {0}


@pytest.mark.parametrize("layout", ["ucx", "ofi"])
def test_a_newer_library(survive, koine, layout):
    package = open_mpi_5(rivals_folder(koine.build))
    if not package.provide():
        pytest.skip("NEWER LIBRARIES ARE NOT TESTED: that needs micromamba")
    libraries = {"KOINE_UCX_LIBRARY": f"{package.prefix}/lib/libucp.so.0",
                 "KOINE_OFI_LIBRARY": f"{package.prefix}/lib/libfabric.so.1"}
    outcome = survive("network", "stopped", 0, ranks=3, layout=layout, env=libraries)
    assert outcome.survivors == {0, 1}


@pytest.mark.parametrize("layout, ipc", [("shm", "on"), ("shm", "off"), ("tcp", "off")])
def test_messages_in_device_memory(survive, koine, layout, ipc):
    settings = {"LD_LIBRARY_PATH": str(koine.cuda_standin), "KOINE_GPU_IPC": ipc}
    assert survive("device_memory", 1, ranks=3, layout=layout, env=settings).survivors == {0, 1}
