"""What a message costs in the steady state. bench/counts.py prints the whole table."""

import sys

import pytest

from harness import SOURCE
from verbs.jobs import EVERY_FABRIC, quick

sys.path.insert(0, str(SOURCE / "bench"))
from counts import KOINE, OPEN_MPI, ROUNDS, count  # noqa: E402

COSTS = ["registrations", "copies", "allocations", "driver_calls"]
# A progress thread that looks in once a second adds a fraction.
SLACK = 0.25
# For each size, the most copies by sender and receiver. Soft-RoCE's own copy of a very short
# message into the work queue is among them.
COPIES = {"rc": {8: (1, 1), 16 << 10: (1, 1), 1 << 20: (0, 0)},
          "ud": {8: (2, 1), 16 << 10: (1, 1), 1 << 20: (1, 1)},
          "verbs": {8: (2, 1), 16 << 10: (1, 1), 1 << 20: (0, 0)}}


@pytest.fixture(scope="module")
def counts_of(koine, guests, tmp_path_factory):
    folder, known = tmp_path_factory.mktemp("programs"), {}

    def once(mpi, fabric):
        if (mpi, fabric) not in known:
            known[mpi, fabric] = count(guests, koine.build, mpi, fabric, folder)
        return known[mpi, fabric]
    return once


@pytest.mark.parametrize("fabric", ["rc", "verbs"])
def test_a_buffer_sent_a_thousand_times_is_registered_once(koine, guests, tmp_path, fabric):
    size = 256 << 10
    counts = count(guests, koine.build, KOINE, fabric, tmp_path, {size: 500})[size]
    assert counts["buffer_registrations"][0] == 1 and counts["registrations"] == (0, 0)


@pytest.mark.parametrize("size", ROUNDS)
@pytest.mark.parametrize("fabric", [quick("rc"), "ud", quick("verbs")])
def test_koines_counts(counts_of, fabric, size):
    counts = counts_of(KOINE, fabric)[size]
    assert sum(counts["doorbells"]) >= 1, "the counter sees nothing"
    assert counts["registrations"] == (0, 0) and counts["buffer_registrations"][0] <= 1
    for copies, most in zip(counts["copies"], COPIES[fabric][size]):
        assert copies < most + 0.05
    assert sum(counts["allocations"]) < SLACK and sum(counts["driver_calls"]) < SLACK


@pytest.mark.parametrize("size", ROUNDS)
@EVERY_FABRIC
def test_no_more_than_open_mpi(counts_of, fabric, size):
    ours, theirs = counts_of(KOINE, fabric)[size], counts_of(OPEN_MPI, fabric)[size]
    assert {cost: (ours[cost], theirs[cost]) for cost in COSTS
            if sum(ours[cost]) > sum(theirs[cost]) + SLACK} == {}
