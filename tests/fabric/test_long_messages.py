"""How long messages and puts move, on the libraries' software providers."""

from collections import Counter

import pytest

from fabric.jobs import WORKING_NICS, needs_locked_memory
from fabric.nics import EFA, Slingshot
from harness import LOOPBACK, assert_healthy

TWO_RAILS = [EFA, EFA.but(name="rdmap0s7")]


@pytest.fixture
def operations(job, standins, tmp_path):
    """Runs a program on two such nodes, and returns the bytes moved, by kind and rail."""
    def run(nics, program, **settings):
        log = tmp_path / "operations"
        assert_healthy(job(nics, nics, program=[program], env={
            **standins, **WORKING_NICS, **settings, "STANDIN_OPERATIONS": str(log),
            "KOINE_ENDPOINTS": "1"}))
        moved = Counter()
        for kind, rail, length in map(str.split, log.read_text().splitlines()):
            moved[kind, int(rail)] += int(length)
        return moved
    return run


@needs_locked_memory
@pytest.mark.parametrize("program", ["fabric/rget", "p2p/test_random_traffic"])
def test_a_provider_that_matches_tags_moves_them_itself(operations, program):
    moved = operations([Slingshot()], program)
    assert list(moved) == [("tagged", 0)] and moved["tagged", 0] > 1 << 20


@needs_locked_memory
def test_unmatched_tagged_messages_leave_room_to_send(operations):
    moved = operations([Slingshot()], "fabric/rget", FI_OFI_RXM_TX_SIZE="32",
                       FI_OFI_RXM_SAR_LIMIT="16384")
    assert moved.keys() == {("tagged", 0), ("read", 0)}


@needs_locked_memory
@pytest.mark.parametrize("program", ["fabric/rget", "p2p/test_random_traffic"])
def test_reads_take_all_rails(operations, program):
    moved = operations(TWO_RAILS, program)
    assert moved.keys() == {("read", 0), ("read", 1)}


@needs_locked_memory
def test_a_dead_rail_is_left_out(operations):
    assert list(operations(TWO_RAILS, "fabric/rget", STANDIN_DEAD_RAIL="1")) == [("read", 0)]


def run_stopped(koine, folder, case, ranks, **settings):
    result = koine.mpiexec("-n", ranks, koine.program("fabric/stopped"), case, cwd=folder,
                           env={**LOOPBACK, **settings})
    assert_healthy(result)
    assert result.stdout == settings["KOINE_TRANSPORTS"] + "\n"


def test_any_length_and_number_are_read_without_their_sender(koine, tmp_path):
    """UCX reads between the processes of a node as a NIC does."""
    run_stopped(koine, tmp_path, "sender", 2, KOINE_TRANSPORTS="ucx", UCX_TLS="self,sm")


def test_ranks_that_do_not_poll_stall_no_others(koine, tmp_path):
    run_stopped(koine, tmp_path, "receivers", 8, KOINE_TRANSPORTS="ucx", UCX_TLS="self,sm")


def test_a_flush_awaits_a_write_that_completes_early(koine, standins, tmp_path):
    run_stopped(koine, tmp_path, "target", 2, KOINE_TRANSPORTS="ofi", **standins,
                STANDIN_NICS="verbs", STANDIN_OPERATIONS=str(tmp_path / "operations"))
    assert "read 0 1\n" in (tmp_path / "operations").read_text()
