"""The cache lines that collectives move, as bench/transfers.py counts them. `make test-threads`
runs this, since it needs that build."""

import pytest

import transfers
from machines import Machine

SMALL = [Machine(2, 8, 8, 4), Machine(2, 16, 8, 4), Machine(3, 6, 6, 6),
         Machine(2, 12, 12, 3, cyclic=True)]
LONG = ["bcast:64K", "allreduce:64K", "allgather:4K", "gather:4K", "scatter:4K", "alltoall:1K"]


@pytest.fixture
def count(request):
    build = request.config.getoption("--build-dir").resolve()
    return lambda *arguments: transfers.count(build, build, *arguments)


def crossings(machine, counts, case):
    return counts[case].data_crossings / transfers.data_lines(machine, case)


@pytest.mark.parametrize("machine", [*SMALL, transfers.MACHINES["2x64"]], ids=repr)
def test_short_collectives_stay_in_their_groups(count, machine):
    for case, counts in count(machine, ["barrier", "allreduce:8", "bcast:8"]).items():
        bound = transfers.lower_bound(machine, case)
        assert bound.transfers <= counts.transfers <= 6 * machine.cpus, case
        assert bound.chain <= counts.chain <= 40, case
        # A line is written and read each way; two, where a socket's ranks cannot combine first.
        lines = 2 if machine.cyclic and case == "allreduce:8" else 1
        # A rank that loses its CPU between two stores adds a few.
        assert 0 < counts.by_distance[-1] <= 4.5 * lines * (machine.sockets - 1), case
        assert counts.most_readers < 8, case


@pytest.mark.parametrize("machine", SMALL, ids=repr)
def test_long_data_crosses_between_sockets_as_seldom_as_it_can(count, machine):
    counts = count(machine, LONG)
    for case in LONG:
        bound = transfers.lower_bound(machine, case)
        assert bound.transfers <= counts[case].transfers, case
        assert bound.data_crossings <= counts[case].data_crossings, case
        # The order of a reduction lets a socket combine first only if its ranks are a subtree.
        if case != "allreduce:64K" or (machine.sockets == 2 and not machine.cyclic):
            assert counts[case].data_crossings <= 1.05 * bound.data_crossings, case


def test_on_128_ranks_a_line_crosses_once_or_twice(count):
    machine = transfers.MACHINES["2x64"]
    counts = count(machine, ["bcast:256K", "allreduce:256K"])
    assert crossings(machine, counts, "bcast:256K") == pytest.approx(1, abs=0.01)
    assert crossings(machine, counts, "allreduce:256K") == pytest.approx(2, abs=0.01)


def test_a_nearly_empty_socket_does_not_keep_the_other_from_relaying(count):
    class PartlyFilled(Machine):
        cpus = 18

    machine = PartlyFilled(2, 16, 16, 8)
    # Each of the two reads the blocks of the sixteen, who get each of theirs once.
    assert crossings(machine, count(machine, ["allgather:4K"]), "allgather:4K") == pytest.approx(
        (2 * 16 + 2) / 18, rel=0.02)


def test_the_counts_show_a_library_that_is_blind_to_sockets(count):
    machine = Machine(2, 4, 4, 4)
    counts = count(machine, ["bcast:64K", "barrier"], Machine(1, 8, 8, 8))
    assert crossings(machine, counts, "bcast:64K") == pytest.approx(4, rel=0.01)
    # Each rank writes a line that all hold, and reads those of the other seven.
    assert counts["barrier"].by_distance == pytest.approx((8 * 3, 0, 0, 8 * (1 + 4)), rel=0.1)
