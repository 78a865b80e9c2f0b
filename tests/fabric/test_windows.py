"""Locks and accumulations by a NIC's atomics, which a stand-in counts, delays and reorders."""

import subprocess
from pathlib import Path

import pytest

from fabric.jobs import MISSING, WORKING_NICS, assert_one_warning, needs_locked_memory
from fabric.nics import CONNECTX5, OMNI_PATH, Slingshot, write_sysfs
from fault.jobs import assert_survived
from harness import LOOPBACK, assert_healthy

pytestmark = needs_locked_memory

TWO_NODES = [(2, [CONNECTX5]), (2, [CONNECTX5])]
THREE_RANKS = [(2, [CONNECTX5]), (1, [CONNECTX5])]


@pytest.fixture(scope="session")
def counting(standins, tmp_path_factory):
    library = tmp_path_factory.mktemp("atomics") / "standin.so"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library,
                    Path(__file__).parent / "standins/atomics.c", "-Wl,--no-as-needed",
                    standins["KOINE_UCX_LIBRARY"]], check=True)
    return standins | {"KOINE_UCX_LIBRARY": str(library)}


@pytest.fixture
def run(koine, counting, tmp_path):
    def start(program, *arguments, nodes=TWO_NODES, **settings):
        """A node is its number of ranks, and its NICs."""
        words = []
        for number, (ranks, nics) in enumerate(nodes):
            words += [":", "-n", ranks, "env",
                      f"KOINE_SYSFS={write_sysfs(tmp_path / str(number), *nics)}",
                      koine.program(program), *arguments]
        hosts = ",".join(f"n{number}:{ranks}" for number, (ranks, _) in enumerate(nodes))
        settings = {**LOOPBACK, "UCX_NET_DEVICES": "", "KOINE_TRANSPORTS": "",
                    "STANDIN_SHUFFLE": "1", **WORKING_NICS, **counting, **settings}
        return koine.mpiexec("-launcher", "fork", "-hosts", hosts, *words[1:], cwd=tmp_path,
                             env={name: value for name, value in settings.items() if value})
    return start


@pytest.mark.parametrize("case", ["count", "order", "requests", "race", "threads", "pollers",
                                  "overlap", "drain", "choice", "narrow"])
def test_accumulations(run, case):
    assert_healthy(run("fabric/nic_atomics", case))


@pytest.mark.parametrize("case", ["exclusion", "loads", "unopposed", "waiting", "behind"])
def test_locks(run, case):
    assert_healthy(run("fabric/nic_locks", case))


@pytest.mark.parametrize("case", ["dead_holder", "departed_survivor"])
def test_dead_holders_of_lock_words_and_grants(run, case):
    assert assert_survived(run("fault/windows", case, KOINE_FAULT_TOLERANCE="on"), 4).victims


def test_puts_are_the_fabric_s_own_once_the_key_has_come(run):
    assert_healthy(run("fabric/counted_puts", nodes=[(1, [CONNECTX5])] * 3))


def test_so_are_puts_to_a_spawned_job(run):
    assert_healthy(run("fabric/counted_puts", "spawn", nodes=[(2, [])],
                       KOINE_TRANSPORTS="shm,ucx,tcp", UCX_NET_DEVICES="lo"))


@pytest.mark.parametrize("contexts", ["", "1"], ids=["own-workers", "shared-worker"])
def test_threads_on_several_endpoints(run, contexts):
    assert_healthy(run("fabric/nic_atomics", "threads", KOINE_ENDPOINTS="4",
                       STANDIN_CONTEXTS=contexts))


@pytest.mark.parametrize("program", ["test_atomics", "test_epochs", "test_random_operations",
                                     "test_threads", "test_windows", "threaded_windows", "overlap"])
def test_program(run, program):
    assert_healthy(run(f"rma/{program}", nodes=THREE_RANKS))


@pytest.mark.parametrize("program", ["nic_atomics", "nic_locks"])
def test_an_origin_that_reaches_the_target_by_another_network(run, program):
    slow = CONNECTX5.but(rate="56 Gb/sec (4X FDR)")
    assert_healthy(run(f"fabric/{program}", nodes=[(1, [slow, OMNI_PATH]), (1, [slow])] * 2))


def test_atomics_are_not_used_unless_every_rank_s_nic_has_reached_another_node(run):
    slow = CONNECTX5.but(rate="56 Gb/sec (4X FDR)")
    assert_healthy(run("fabric/nic_atomics", "none", nodes=[(2, [slow, OMNI_PATH])] * 2))


@pytest.mark.parametrize("program", ["nic_atomics", "nic_locks"])
def test_libfabric(run, program):
    assert_healthy(run(f"fabric/{program}", nodes=[(2, [Slingshot()]), (1, [Slingshot()])]))


def test_nics_that_carry_nothing_between_nodes_are_not_used_within_one(run):
    result = run("fabric/nic_atomics", "count", "none", STANDIN_DEAF="1",
                 KOINE_OFI_LIBRARY=MISSING["KOINE_OFI_LIBRARY"])
    assert result.returncode == 0, result.stderr
    assert_one_warning(result, "carries nothing")


def test_a_rank_that_has_only_tcp(run):
    assert_healthy(run("fabric/nic_atomics", "count", "order", nodes=[*THREE_RANKS, (1, [])]))


def test_atomics_in_software_are_not_used_unasked(run):
    assert_healthy(run("fabric/nic_atomics", "none", nodes=[(2, []), (1, [])],
                       KOINE_TRANSPORTS="shm,ucx", UCX_NET_DEVICES="lo"))


@pytest.mark.parametrize("fault", ["lost", "refused", "wrong"])
def test_atomics_that_fail_their_test_are_not_used(run, fault):
    result = run("fabric/nic_atomics", "count", "none", STANDIN_ATOMICS=fault)
    assert result.returncode == 0, result.stderr
    assert_one_warning(result, "the atomics of UCX failed a test")


def test_a_cycle_of_locks_is_a_proved_deadlock(run):
    result = run("fabric/nic_locks", "cycle")
    assert result.returncode == 1
    assert "deadlock: every rank waits" in result.stderr and "MPI_Win_lock" in result.stderr


def test_every_holder_of_a_grant_is_asked_for_it(run):
    assert_healthy(run("fabric/nic_atomics", "pairs", nodes=[(7, [CONNECTX5])] * 2))


def test_a_deadlock_is_proved_after_atomics_have_failed_their_test(run):
    result = run("fabric/nic_atomics", "stuck", STANDIN_ATOMICS="refused")
    assert result.returncode == 1 and "deadlock: every rank waits" in result.stderr
