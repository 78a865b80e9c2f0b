"""Every survivor learns of every death, and of no other. tests/cluster has the lost nodes."""

import pytest

from fault.jobs import TOLERANT, assert_survived

NODES = "shm,tcp"


@pytest.mark.parametrize("layout, ranks, per_node, victims", [
    ("shm", 4, 4, "0"),
    ("shm", 6, 6, "0-2,4-5"),
    (NODES, 2, 1, "0"),
    (NODES, 6, 2, "0-1,4"),
    (NODES, 7, 1, "0-5"),
    (NODES, 9, 2, "1-7"),
])
def test_deaths(survive, layout, ranks, per_node, victims):
    survive("detector", "dies", victims, ranks=ranks, layout=layout, per_node=per_node)


@pytest.mark.parametrize("case", ["execs", "leaves_a_child", "dies_after_starting_thread"])
@pytest.mark.parametrize("layout", ["shm", NODES])
def test_ways_to_die(survive, case, layout):
    survive("detector", case, "1", ranks=3, layout=layout, per_node=1)


@pytest.mark.parametrize("layout, ranks, per_node, victims, stopped", [
    ("shm", 4, 4, "2", "0-1"),
    (NODES, 5, 1, "2", "0-1"),
    (NODES, 4, 3, "1", "0,2"),
])
def test_stopped_ranks_hide_no_death_and_are_not_declared(survive, layout, ranks, per_node,
                                                          victims, stopped):
    survive("detector", "dies_beside_stopped_ranks", victims, stopped, ranks=ranks, layout=layout,
            per_node=per_node)


def test_ranks_in_their_own_pid_namespaces(koine):
    unshare = ["unshare", "--pid", "--fork", "sh", "-c", '"$@"; exit $?', "sh"]
    if koine.run(*unshare, "true").returncode:
        pytest.skip("namespaces are not allowed")
    result = koine.mpiexec(*TOLERANT, "-n", 3, *unshare, koine.program("fault/detector"), "dies", 1)
    assert assert_survived(result, 3).victims == {1}


@pytest.mark.parametrize("layout", ["shm", NODES])
def test_a_finalized_job_has_not_failed_and_a_dead_one_has(survive, layout):
    survive("detector", "sees_child_finalize", ranks=3, layout=layout, flags=["--oversubscribe"])


def test_children_learn_that_the_first_job_has_died(tolerant):
    lines = tolerant("detector", "leaves_children", ranks=3, layout=NODES).stdout.splitlines()
    assert {"survivor +0", "survivor +1"} <= set(lines)
