"""Which transport each pair of ranks gets, and what the user is told."""

import os
import subprocess

import pytest

from fabric.jobs import MISSING, WORKING_NICS, assert_one_warning, needs_locked_memory, routes
from fabric.nics import (CONNECTX3, CONNECTX5, EFA, IWARP, OMNI_PATH, OTHER_SUBNET, PORT_DOWN, ROCE,
                         ROCE_WITHOUT_ADDRESS, SOFT_ROCE, Slingshot, write_sysfs)
from harness import assert_healthy


def test_one_node_looks_at_no_nic_and_loads_no_library(koine, tmp_path):
    sysfs, trace = write_sysfs(tmp_path / "sys", CONNECTX5, OMNI_PATH), tmp_path / "trace"
    result = koine.mpiexec("-n", 2, "strace", "-ff", "-e", "trace=%file", "-o", trace,
                           koine.program("fabric/routes"),
                           env={"KOINE_SYSFS": sysfs, "ASAN_OPTIONS": "detect_leaks=0"})
    assert_healthy(result)
    assert result.stdout == "self shm \nshm self \nloaded:\n"
    calls = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    assert "libmpi_abi" in calls
    assert sysfs not in calls.replace(f"{sysfs}/devices/system/", "")


@pytest.mark.parametrize("nics", [[], [SOFT_ROCE], [ROCE_WITHOUT_ADDRESS],
                                  [ROCE.but(states=("1: DOWN",))]])
def test_nodes_without_fast_nics_use_tcp_whatever_is_left_over(job, nics):
    stale = {"UCX_TLS": "rc,dc", "UCX_NET_DEVICES": "mlx4_0:1", "FI_PROVIDER": "psm2",
             "OMPI_MCA_mtl": "psm2", "OMPI_MCA_pml": "cm"}
    result = job(nics, nics, env=stale | MISSING)
    assert_healthy(result)
    assert result.stdout == "self tcp \ntcp self \nloaded:\n"


@needs_locked_memory
def test_each_pair_gets_the_best_that_both_have(job, standins):
    on_both = [CONNECTX5, OMNI_PATH, ROCE, "UCX_NET_DEVICES=mlx5_0:1,mlx5_2:1"]
    result = job([CONNECTX3, CONNECTX5], [CONNECTX3, OMNI_PATH], on_both, [],
                 [OTHER_SUBNET], [ROCE], env=standins | WORKING_NICS)
    assert_healthy(result)
    assert routes(result) == ["self ucx ucx tcp tcp tcp",
                              "ucx self ofi tcp tcp tcp",
                              "ucx ofi self tcp tcp ucx",
                              "tcp tcp tcp self tcp tcp",
                              "tcp tcp tcp tcp self tcp",
                              "tcp tcp ucx tcp tcp self"]


@needs_locked_memory
def test_libfabric_joins_only_nics_of_one_network(job, standins):
    result = job([EFA], [EFA], [Slingshot()], [Slingshot()], env=standins | WORKING_NICS)
    assert_healthy(result)
    assert routes(result) == ["self ofi tcp tcp", "ofi self tcp tcp",
                              "tcp tcp self ofi", "tcp tcp ofi self"]


@needs_locked_memory
def test_a_port_that_ucx_is_kept_from_is_not_offered(job, standins):
    result = job([CONNECTX5, ROCE, "UCX_NET_DEVICES=mlx5_0:1"], [ROCE], [CONNECTX5],
                 env=standins | WORKING_NICS)
    assert routes(result) == ["self tcp ucx", "tcp self tcp", "ucx tcp self"]


@needs_locked_memory
def test_ucx_joins_only_nodes_with_one_of_its_transports_in_common(job, standins):
    result = job([CONNECTX5], [CONNECTX5], [CONNECTX3], [CONNECTX3],
                 env=standins | WORKING_NICS | {"UCX_TLS": "dc"})
    assert routes(result) == ["self ucx tcp tcp", "ucx self tcp tcp",
                              "tcp tcp self ucx", "tcp tcp ucx self"]
    assert_one_warning(result, "ignoring UCX_TLS=dc", "this node and 1 more")


@needs_locked_memory
@pytest.mark.parametrize("one, other, is_taken", [
    ([CONNECTX5], [CONNECTX5], "yes"), ([CONNECTX5], [CONNECTX3], "no"),
    ([CONNECTX5], [CONNECTX5, ROCE], "yes"),
    ([CONNECTX5], [CONNECTX5, CONNECTX5.but(name="mlx5_1")], "yes"),
    ([CONNECTX5], [CONNECTX5, OTHER_SUBNET.but(name="mlx5_1")], "no"),
    ([ROCE], [ROCE, ROCE.but(name="mlx5_1")], "no")])
def test_the_hint_for_atomics_needs_one_kind_and_subnet(job, standins, one, other, is_taken):
    assert_healthy(job(one, other, env=standins | WORKING_NICS,
                       program=("fabric/remote", is_taken)))


@needs_locked_memory
@pytest.mark.parametrize("nics, route, phrase", [
    ([CONNECTX3, PORT_DOWN], "ucx", "InfiniBand port 1 of mlx5_0 is DOWN"),
    ([IWARP, PORT_DOWN], "ofi", "InfiniBand port 1 of mlx5_0 is DOWN"),
    ([ROCE, OMNI_PATH.but(states=("1: DOWN",))], "ucx", "Omni-Path port 1 of hfi1_0 is DOWN")])
def test_a_faster_nic_that_is_down_draws_one_warning(job, standins, nics, route, phrase):
    result = job(nics, nics, env=standins | WORKING_NICS)
    assert routes(result) == [f"self {route}", f"{route} self"]
    assert_one_warning(result, "this node and 1 more", phrase, "cable")


@needs_locked_memory
@pytest.mark.parametrize("nics", [
    [CONNECTX5.but(rate="56 Gb/sec (4X FDR)"), PORT_DOWN.but(name="mlx5_1")],
    [CONNECTX5, CONNECTX3.but(states=("1: DOWN",)), OMNI_PATH.but(states=("1: DOWN",))]])
def test_a_spare_or_a_slower_nic_may_be_down(job, standins, nics):
    assert_healthy(job(nics, nics, env=standins | WORKING_NICS))


@needs_locked_memory
def test_a_faulty_node_alone_falls_back(job, standins):
    faulty = [CONNECTX5, "KOINE_UCX_LIBRARY=/missing"]
    result = job([CONNECTX5], faulty, [CONNECTX5], ranks=2, env=standins | WORKING_NICS)
    assert routes(result)[::2] == ["self shm tcp tcp ucx ucx", "tcp tcp self shm tcp tcp",
                                   "ucx ucx tcp tcp self shm"]
    assert_one_warning(result, "rank 2 ", "on this node, because UCX cannot be loaded")


@pytest.mark.parametrize("nic, phrases", [
    (CONNECTX5, ["UCX cannot be loaded: /missing/libucp.so.0", "KOINE_UCX_LIBRARY"]),
    (IWARP, ["libfabric cannot be loaded: /missing/fabric.so", "KOINE_OFI_LIBRARY"]),
    (PORT_DOWN, ["InfiniBand port 1 of mlx5_0 is DOWN", "cable"]),
    (OMNI_PATH.but(states=("2: INIT",)), ["Omni-Path port 1 of hfi1_0 is INIT", "subnet manager"]),
    (Slingshot(carrier=0), ["Slingshot port 1 of cxi0 is DOWN"]),
])
def test_an_unusable_nic_draws_one_warning(job, nic, phrases):
    result = job([], [nic], [nic], [nic], ranks=2, env=MISSING)
    assert routes(result)[2] == "tcp tcp self shm tcp tcp tcp tcp"
    assert_one_warning(result, "this node and 2 more", *phrases)


@needs_locked_memory
@pytest.mark.parametrize("nic, phrase", [
    (CONNECTX5.but(name="mlx5_99"), "UCX cannot open mlx5_99:1 (InfiniBand)"),
    (Slingshot(), "no working provider for cxi0 (tried cxi)")])
def test_the_real_library_does_not_find_the_nic(job, nic, phrase):
    result = job([nic], [nic])
    assert routes(result) == ["self tcp", "tcp self"]
    assert_one_warning(result, phrase)


def test_too_little_locked_memory(job):
    without_the_right = ["setpriv", "--bounding-set", "-ipc_lock"] * (os.geteuid() == 0)
    result = job([CONNECTX5], [CONNECTX5], wrapper=["prlimit", "-l65536", *without_the_right])
    assert routes(result) == ["self tcp", "tcp self"]
    assert_one_warning(result, "locked memory is 64 KiB", "ulimit -l")


def test_the_right_to_lock_memory_does_not_count_in_a_user_namespace(job):
    if subprocess.run(["unshare", "-r", "true"]).returncode:
        pytest.skip("needs user namespaces")
    result = job([CONNECTX5], [CONNECTX5], wrapper=["prlimit", "-l65536", "unshare", "-r"])
    assert routes(result) == ["self tcp", "tcp self"]
    assert_one_warning(result, "locked memory is 64 KiB")


@needs_locked_memory
@pytest.mark.parametrize("nic, route", [
    (ROCE.but(gids=(*CONNECTX5.gids * 40, ROCE.gids[-1])), "ucx"),
    (Slingshot(has_interface=False), "ofi")], ids=["a late GID", "an interface out of sight"])
def test_a_nic_that_is_easily_missed(job, standins, nic, route):
    result = job([nic], [nic], env=standins | WORKING_NICS)
    assert_healthy(result)
    assert routes(result) == [f"self {route}", f"{route} self"]


@needs_locked_memory
@pytest.mark.parametrize("nic, setting, route, phrase", [
    (CONNECTX5, "UCX_TLS=tcp", "tcp", "UCX_TLS=tcp keeps UCX from mlx5_0:1"),
    (CONNECTX5, "UCX_TLS=^ib", "tcp", "UCX_TLS=^ib keeps UCX from mlx5_0:1"),
    (CONNECTX5, "UCX_NET_DEVICES=lo", "tcp", "UCX_NET_DEVICES=lo keeps UCX from mlx5_0:1"),
    (CONNECTX5, "UCX_NET_DEVICES=mlx5_7:1", "ucx", "ignoring UCX_NET_DEVICES=mlx5_7:1"),
    (CONNECTX5, "UCX_TLS=ugni", "ucx", "ignoring UCX_TLS=ugni"),
    (EFA, "FI_PROVIDER=tcp", "tcp", "FI_PROVIDER=tcp keeps libfabric from rdmap0s6"),
    (EFA, "FI_PROVIDER=gni", "ofi", "ignoring FI_PROVIDER=gni"),
])
def test_a_setting_is_obeyed_unless_it_is_stale(job, standins, nic, setting, route, phrase):
    result = job([nic, setting], [nic, setting], env=standins | WORKING_NICS)
    assert routes(result) == [f"self {route}", f"{route} self"]
    assert_one_warning(result, phrase, "unset")


@pytest.mark.parametrize("transport, stale", [
    ("ucx", {"UCX_TLS": "ugni", "UCX_NET_DEVICES": "lo"}), ("ofi", {"FI_PROVIDER": "gni"})])
def test_a_demanded_transport_survives_a_stale_setting(job, transport, stale):
    result = job([], [], env={"KOINE_TRANSPORTS": transport, **stale})
    assert routes(result) == [f"self {transport}", f"{transport} self"]
    assert_one_warning(result, "ignoring", "gni")


@pytest.mark.parametrize("transport, settings, phrase", [
    ("ucx", MISSING, "UCX cannot be loaded"),
    ("ofi", {"KOINE_OFI_LIBRARY": "libm.so.6"}, "libm.so.6 is too old, or another library")])
def test_a_demanded_transport_that_cannot_be_had_is_an_error(job, transport, settings, phrase):
    result = job([], [], env={"KOINE_TRANSPORTS": f"shm,{transport},tcp", **settings})
    assert result.returncode == 1 and not result.stdout
    assert f"KOINE_TRANSPORTS asks for {transport}, but" in result.stderr
    assert phrase in result.stderr


def test_the_first_library_of_a_list_that_loads_is_used(job):
    result = job([], [], env={"KOINE_TRANSPORTS": "UCX ", "UCX_NET_DEVICES": "lo",
                              "KOINE_UCX_LIBRARY": "/missing::libm.so.6:libucp.so.0\r"})
    assert_healthy(result)
    assert result.stdout == "self ucx \nucx self \nloaded: ucx\n"
