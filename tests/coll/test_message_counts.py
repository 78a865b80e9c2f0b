"""The traffic of each collective between many nodes grows as docs/collectives.md says."""

from collections import namedtuple
from functools import cache
from math import ceil, log2

import pytest

from harness import assert_healthy

pytestmark = pytest.mark.xdist_group("message counts")

# Between nodes: the most messages of one rank, all messages, and the most bytes of one rank.
# Then all the messages within nodes.
Traffic = namedtuple("Traffic", "most total most_bytes local")

LONG = 1 << 16
SHORT_KINDS = ["Barrier", "Bcast", "Gather", "Gatherv", "Scatter", "Scatterv", "Allgather",
               "Allgatherv", "Alltoall", "Alltoallv", "Alltoallw", "Reduce", "Allreduce",
               "Reduce_scatter_block", "Reduce_scatter", "Scan", "Exscan"]
CASES = [*(f"{kind}:2" for kind in SHORT_KINDS), f"Bcast:{4 * LONG}", f"Reduce:{LONG}",
         f"Allreduce:{LONG}", f"Reduce_scatter_block:{LONG}", "Allgather:8192", "Alltoall:300"]

# Nodes, and ranks on each.
LAYOUTS = [(8, 1), (32, 1), (4, 4), (16, 4), (6, 3)]
each_layout = pytest.mark.parametrize("nodes, each", LAYOUTS)


@pytest.fixture(scope="module")
def traffic(koine):
    @cache
    def measure(nodes, each):
        hosts = ",".join(f"n{node}:{each}" for node in range(nodes))
        result = koine.mpiexec("-launcher", "fork", "-hosts", hosts, "-n", nodes * each,
                               koine.program("coll/count_messages"), *CASES,
                               env=koine.over("shm,tcp"))
        assert_healthy(result)
        rows = map(str.split, result.stdout.splitlines())
        return {case: Traffic(*map(int, counts)) for case, *counts in rows}
    return measure


def steps(members):
    return ceil(log2(members))


@each_layout
def test_one_rank_speaks_for_its_node(traffic, nodes, each):
    counts = traffic(nodes, each)
    assert counts["Barrier:2"][:2] == (steps(nodes), nodes * steps(nodes))
    assert counts["Bcast:2"][:2] == (steps(nodes), nodes - 1)
    for case in "Allgather:2", "Allgatherv:2":
        assert nodes <= counts[case].total <= nodes * (steps(nodes) + 1)
        assert counts[case].most <= 2 * steps(nodes)
    for case in "Barrier:2", "Bcast:2", "Allgather:2", "Allgatherv:2":
        assert counts[case].local == 0


@pytest.mark.parametrize("nodes, each", LAYOUTS[:4])
def test_reductions_combine_within_a_node_first(traffic, nodes, each):
    counts = traffic(nodes, each)
    assert counts["Reduce:2"][:2] == (1, nodes - 1)
    assert counts["Allreduce:2"][:2] == (steps(nodes), nodes * steps(nodes))
    long = counts[f"Allreduce:{LONG}"]
    assert long.most == 2 * steps(nodes)
    assert long.most_bytes == 2 * 4 * LONG // each * (nodes - 1) // nodes
    assert counts["Reduce:2"].local == counts["Allreduce:2"].local == long.local == 0


@pytest.mark.parametrize("nodes, each", [(6, 3), (3, 7), (2, 11)])
def test_a_node_of_any_size_sends_what_one_leader_would(traffic, nodes, each):
    counts = traffic(nodes, each)
    assert counts["Reduce:2"].total <= 2 * (nodes - 1)
    assert counts["Allreduce:2"].total <= nodes * (steps(nodes) + 2)
    assert counts["Reduce:2"].local == counts["Allreduce:2"].local == 0


@pytest.mark.parametrize("nodes, each", LAYOUTS[2:])
def test_a_node_pools_its_short_blocks(traffic, nodes, each):
    counts = traffic(nodes, each)["Alltoall:2"]
    assert (counts.total, counts.local) == (nodes * (nodes - 1), 0)
    assert counts.most == ceil(nodes / each)


@each_layout
def test_short_data_takes_logarithmic_steps(traffic, nodes, each):
    counts, ranks = traffic(nodes, each), nodes * each
    for kind in "Gather", "Scatter", "Reduce":
        assert counts[f"{kind}:2"].total <= ranks - 1
    assert counts["Gather:2"].most == 1
    for kind in "Scatter", "Allreduce", "Reduce_scatter_block", "Reduce_scatter", "Scan", "Exscan":
        assert 1 <= counts[f"{kind}:2"].most <= steps(ranks) + 1, kind
    assert counts["Alltoall:2"].most <= max(steps(ranks), 7)


@each_layout
def test_uneven_and_long_blocks_travel_once(traffic, nodes, each):
    counts, ranks = traffic(nodes, each), nodes * each
    remote = ranks - each
    assert counts["Alltoall:300"][:3] == (remote, ranks * remote, 1200 * remote)
    for kind in "Alltoallv", "Alltoallw", "Scatterv":
        assert 1 <= counts[f"{kind}:2"].most <= remote
    assert counts["Gatherv:2"].most == 1
    assert counts["Allgather:8192"][1:3] == (nodes * (ranks - 1), 4 * 8192 * (ranks - 1))


@each_layout
def test_long_vectors_cost_a_rank_the_same_for_any_number_of_ranks(traffic, nodes, each):
    counts = traffic(nodes, each)
    assert counts[f"Bcast:{4 * LONG}"].most_bytes <= 2 * 16 * LONG
    for kind in "Reduce", "Allreduce", "Reduce_scatter_block":
        assert 0 < counts[f"{kind}:{LONG}"].most_bytes <= 3 * 4 * LONG, kind
