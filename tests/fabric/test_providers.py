"""Which of libfabric's providers a rank opens, on which NICs, and what it asks of it."""

import os
import re

import pytest

from fabric.jobs import WORKING_NICS, assert_one_warning, explained, needs_locked_memory, routes
from fabric.nics import (CONNECTX5, EFA, IWARP, OMNI_PATH, ROCE, SOFT_ROCE, NumaNodes, Slingshot,
                         write_sysfs)
from harness import LOOPBACK, assert_healthy

pytestmark = needs_locked_memory
NO_UCX = {"KOINE_UCX_LIBRARY": "/missing"}
CPU, ELSEWHERE = min(os.sched_getaffinity(0)), "8000-8001"


def assert_joined(result):
    assert_healthy(result)
    assert routes(result) == ["self ofi", "ofi self"]


@pytest.mark.parametrize("nic, settings", [
    (OMNI_PATH, {"STANDIN_NICS": "opx"}),
    (OMNI_PATH, {"STANDIN_NICS": "psm2 opx", "STANDIN_BROKEN": "psm2"}),
    (OMNI_PATH, {"STANDIN_NICS": "verbs", "FI_PROVIDER": "verbs"}),
    (IWARP, {"STANDIN_NICS": "psm3", "FI_PROVIDER": "psm3"}),
    (CONNECTX5, {"STANDIN_NICS": "verbs", **NO_UCX}),
    (CONNECTX5, {"STANDIN_NICS": "verbs"}),
    (ROCE, {"STANDIN_NICS": "psm3", **NO_UCX}),
    (ROCE, {"STANDIN_NICS": "verbs psm3", "STANDIN_BROKEN": "verbs", **NO_UCX})])
def test_the_first_provider_that_works_is_taken(job, standins, nic, settings):
    assert_joined(job([nic], [nic], env=standins | settings))


def test_when_none_opens_the_first_failure_is_told(job, standins):
    settings = {"STANDIN_NICS": "psm2 opx", "STANDIN_BROKEN": "psm2 opx"}
    result = job([OMNI_PATH], [OMNI_PATH], env=standins | settings)
    assert routes(result) == ["self tcp", "tcp self"]
    assert_one_warning(result, "libfabric cannot start", "on hfi1_0")


def test_libfabric_is_not_loaded_beside_ucx(job, standins):
    result = job([CONNECTX5], [CONNECTX5], env=standins | WORKING_NICS)
    assert result.stdout.endswith("loaded: ucx\n")


@pytest.mark.parametrize("nics, settings, domain", [
    ([SOFT_ROCE, IWARP], {}, "cxgb4_0"),
    ([SOFT_ROCE, ROCE, CONNECTX5], NO_UCX, "mlx5_0"),
    ([SOFT_ROCE, ROCE, CONNECTX5], {"KOINE_TRANSPORTS": "ofi"}, "mlx5_0")])
def test_verbs_opens_the_best_nic_among_its_devices(job, standins, nics, settings, domain):
    result = job(nics, nics, env=standins | WORKING_NICS | settings | {"KOINE_EXPLAIN": "json"})
    assert explained(result, "ofi")["device"].endswith(f" on {domain}")


@pytest.mark.parametrize("variable", ["STANDIN_VNI", "SLINGSHOT_VNIS"])
def test_slingshot_joins_only_ranks_of_one_virtual_network(job, standins, variable):
    result = job(*([Slingshot(), f"{variable}={vni}"] for vni in [7, 8, 7]),
                 env=standins | WORKING_NICS)
    assert routes(result) == ["self tcp ofi", "tcp self tcp", "ofi tcp self"]


@pytest.mark.parametrize("nic, present, absent", [
    (Slingshot(), {"FI_TAGGED"}, set()), (OMNI_PATH, {"FI_TAGGED"}, set()),
    (EFA, set(), {"FI_TAGGED", "FI_LOCAL_COMM"}), (IWARP, set(), {"FI_TAGGED"})])
def test_what_a_domain_is_opened_with(job, standins, tmp_path, nic, present, absent):
    log = tmp_path / "domains"
    assert_joined(job([nic], [nic], env={**standins, **WORKING_NICS, "STANDIN_DOMAINS": str(log)}))
    flags = set(re.findall(r"FI_\w+", log.read_text()))
    assert flags >= present | {"FI_MULTI_RECV", "FI_ATOMIC", "FI_COMPLETION"}
    assert not flags & absent


@pytest.fixture
def rails(koine, standins, tmp_path):
    """The devices of each rank of one node. All are bound to CPU."""
    def run(nics, ranks, **settings):
        env = {**LOOPBACK, **standins, **WORKING_NICS, **settings, "KOINE_TRANSPORTS": "shm,ofi",
               "KOINE_SYSFS": write_sysfs(tmp_path / "sys", *nics)}
        script = f'STANDIN_RAILS={tmp_path}/$PMI_RANK exec taskset -c {CPU} "$0"'
        assert_healthy(koine.mpiexec("-launcher", "fork", "-hosts", f"a:{ranks},b", "-n", ranks + 1,
                                     "sh", "-c", script, koine.program("fabric/routes"), env=env))
        return [" ".join(dict.fromkeys((tmp_path / str(rank)).read_text().split()))
                for rank in range(ranks)]
    return run


def slingshots(*cpus):
    return [Slingshot(name=f"cxi{number}", cpus=str(own)) for number, own in enumerate(cpus)]


@pytest.mark.parametrize("nics, expected", [
    (slingshots(ELSEWHERE, CPU), ["cxi1", "cxi1"]),
    (slingshots(ELSEWHERE, ELSEWHERE, CPU, CPU), ["cxi2", "cxi3", "cxi3", "cxi2"]),
    (slingshots(ELSEWHERE, CPU), ["cxi1 cxi0"]),
    (slingshots("", "", "", ""), ["cxi0 cxi2", "cxi1 cxi3"]),
    ([EFA.but(name=f"efa_{number}", cpus=str(CPU) if number == 20 else ELSEWHERE)
      for number in range(21)],
     [" ".join(f"efa_{number}-rdm" for number in [20, *range(7)])]),
    ([CONNECTX5, CONNECTX5.but(name="mlx5_1", cpus=str(CPU)), ROCE.but(cpus=str(CPU))],
     ["mlx5_1 mlx5_0"]),
    ([OMNI_PATH, OMNI_PATH.but(name="hfi1_1", cpus=str(CPU))], ["hfi1_1"]),
    ([Slingshot(numa_node=4), Slingshot(name="cxi1", numa_node=1),
      NumaNodes(((0, CPU, "10 12 32"), (1, "8000", "12 10 32"), (4, "8001", "32 32 10")))],
     ["cxi1", "cxi1"])],
    ids=["the nearest", "in turn among the nearest", "all for one rank", "shared out", "many",
         "alike only", "one on Omni-Path", "by NUMA distance"])
def test_a_rank_takes_its_share_of_nics_beginning_with_the_nearest(rails, nics, expected):
    assert rails(nics, len(expected)) == expected
