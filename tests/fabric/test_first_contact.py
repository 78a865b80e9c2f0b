"""A path that carries nothing gives way to the next, and other jobs reach a fabric too."""

import pytest

from fabric.jobs import (MISSING, WORKING_NICS, assert_one_warning, needs_locked_memory,
                         newer_libraries, routes)
from fabric.nics import CONNECTX5, OMNI_PATH, write_sysfs
from harness import LOOPBACK, assert_healthy
from tcp.network import Network

DEAF = "STANDIN_DEAF=1"
NO_LIBFABRIC = {"KOINE_OFI_LIBRARY": MISSING["KOINE_OFI_LIBRARY"]}
FABRICS = pytest.mark.parametrize("fabric", ["ucx", "ofi"])


@needs_locked_memory
@pytest.mark.parametrize("one, other", [([DEAF], [DEAF]), ([DEAF], []), ([], [DEAF])])
@pytest.mark.parametrize("settings, route", [({}, "ofi"), (NO_LIBFABRIC, "tcp")])
def test_both_ends_move_to_the_next_path(job, standins, one, other, settings, route):
    result = job([CONNECTX5, *one], [CONNECTX5, *other], env=standins | WORKING_NICS | settings)
    assert routes(result) == [f"self {route}", f"{route} self"]
    assert_one_warning(result, "ucx on mlx5_0:1 carries nothing between rank")


@needs_locked_memory
def test_only_the_pairs_of_a_dead_nic_move_and_one_warning_tells_of_all(job, standins):
    result = job([CONNECTX5], [CONNECTX5], [CONNECTX5, DEAF], ranks=2,
                 env=standins | WORKING_NICS | NO_LIBFABRIC)
    assert routes(result)[::2] == ["self shm ucx ucx tcp tcp", "ucx ucx self shm tcp tcp",
                                   "tcp tcp tcp tcp self shm"]
    assert_one_warning(result, "carries nothing")


@needs_locked_memory
@pytest.mark.parametrize("settings", [{}, NO_LIBFABRIC])
@pytest.mark.parametrize("program", ["fabric/endpoints", "p2p/test_random_traffic",
                                     "rma/test_random_operations"])
def test_programs_get_right_data_past_a_dead_nic(job, standins, settings, program):
    result = job([CONNECTX5], [CONNECTX5], [CONNECTX5, DEAF], program=[program],
                 env=standins | WORKING_NICS | settings | {"KOINE_ENDPOINTS": "4"})
    assert result.returncode == 0, result.stdout + result.stderr
    assert_one_warning(result, "carries nothing")


@pytest.mark.parametrize("transports, are_newer", [("ucx,tcp", False), ("ofi,tcp", False),
                                                   ("ucx,ofi,tcp", False), ("ucx,tcp", True)])
def test_real_libraries_that_have_no_route(koine, namespaces, transports, are_newer):
    network = Network(koine)
    network.cable("eth0", a="10.0.0.1/24", b="10.0.0.2/24")
    network.cable("eth1", a="10.0.1.1/24", b="10.0.1.2/24")
    network.drop("a", "eth0", "10.0.0.2")
    result = network.run(koine.program("fabric/routes"), env={
        "KOINE_TRANSPORTS": transports, "KOINE_TCP_INTERFACES": "eth1", "UCX_TLS": "tcp",
        "UCX_NET_DEVICES": "eth0", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eth0",
        **(newer_libraries(koine) if are_newer else {})})
    assert routes(result) == ["self tcp", "tcp self"]
    assert_one_warning(result, f"{transports[:3]} on tcp", "carries nothing")


@FABRICS
def test_a_stopped_rank_is_no_dead_path(koine, tmp_path, fabric):
    result = koine.mpiexec("-n", 2, koine.program("fabric/stopped"), "first", cwd=tmp_path, env={
        **LOOPBACK, "KOINE_TRANSPORTS": f"{fabric},tcp", "KOINE_CONNECT_TIME": "20s"})
    assert_healthy(result)
    assert result.stdout == f"{fabric}\n"


@FABRICS
@pytest.mark.parametrize("end", ["finalizes", "dies"])
def test_a_spawned_job_uses_the_fabric_and_ends_alone(koine, fabric, end):
    result = koine.mpiexec("-n", 1, koine.program("fabric/spawned"), end,
                           env={**LOOPBACK, "KOINE_TRANSPORTS": f"shm,{fabric},tcp"})
    assert result.stdout == f"{fabric}\n", result.stderr
    assert "koine:" not in result.stderr
    if end == "finalizes":
        assert_healthy(result)


@needs_locked_memory
@pytest.mark.parametrize("host, route", [("this", "tcp"), ("another", "ucx")])
def test_a_job_on_one_node_opens_its_nic_for_a_child_on_another(koine, namespaces, standins,
                                                                tmp_path, host, route):
    spawned, child = koine.program("fabric/spawned"), tmp_path / "child"
    child.write_text(f"#!/bin/sh\nexec unshare --uts sh -c 'hostname {host}; exec \"$@\"' - "
                     f'"{spawned}" "$@"\n')
    child.chmod(0o755)
    # The program spawns what its argv[0] names.
    result = koine.run(
        "unshare", "--uts", "bash", "-c", 'hostname this; exec -a "$0" "$1" finalizes', child,
        spawned, env={**standins, **WORKING_NICS, "KOINE_TCP_INTERFACES": "lo",
                      "KOINE_SYSFS": write_sysfs(tmp_path / "sys", CONNECTX5)})
    assert_healthy(result)
    assert result.stdout == f"{route}\n"


@needs_locked_memory
def test_a_spawned_job_has_its_parents_key_to_omni_path(koine, standins, tmp_path):
    log = tmp_path / "variables"
    result = koine.mpiexec("-n", 1, koine.program("fabric/spawned"), "finalizes", env={
        **LOOPBACK, **standins, **WORKING_NICS, "KOINE_TRANSPORTS": "shm,ofi,tcp",
        "KOINE_SYSFS": write_sysfs(tmp_path / "sys", OMNI_PATH), "STANDIN_VARIABLES": str(log)})
    assert_healthy(result)
    assert result.stdout == "ofi\n"
    assert len({line for line in log.read_text().split() if "FI_PSM2_UUID" in line}) == 1


@needs_locked_memory
def test_ranks_with_different_keys_to_omni_path_use_tcp(job, standins):
    result = job([OMNI_PATH, "FI_PSM2_UUID=1"], [OMNI_PATH], env=standins | WORKING_NICS)
    assert_healthy(result)
    assert routes(result) == ["self tcp", "tcp self"]


@needs_locked_memory
def test_psm3_is_not_tried_on_a_dead_path(job, standins):
    """It would abort."""
    result = job([CONNECTX5, DEAF], [CONNECTX5], env=standins | {"STANDIN_NICS": "mlx5_0:1 psm3"})
    assert routes(result) == ["self tcp", "tcp self"]
