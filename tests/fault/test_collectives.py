"""Collectives and constructors, with ranks that die and communicators that are revoked."""

import pytest

from coll.test_machines import described


@pytest.mark.parametrize("case, ranks, layout", [
    ("never_entered", 2, "shm"), ("never_entered", 5, "shm"), ("never_entered", 6, "shm,tcp"),
    ("did_its_part", 3, "shm"), ("after_revoke", 4, "shm"), ("after_revoke", 4, "shm,tcp"),
    ("after_death", 4, "shm"), ("after_death", 4, "shm,tcp"),
    ("users_operation", 4, "shm"), ("users_operation", 6, "shm,tcp"),
    ("many_revocations", 3, "shm"), ("segments_of_victim", 4, "shm")])
def test_collectives(survive, case, ranks, layout):
    survive("collectives", case, ranks=ranks, layout=layout)


def test_a_buffer_that_changes_after_a_failed_call_is_not_taken(survive, tmp_path):
    env = described(tmp_path, "a CPU each")
    if survive("collectives", "changed_after_failure", ranks=2, env=env).lines != ["interrupted"]:
        pytest.skip("NO RANK HAS READ ANOTHER'S MEMORY")


@pytest.mark.parametrize("machine, ranks, layout, per_node, options", [
    ("a CPU each", 3, "shm", 0, (8, 1, "threads")),
    ("oversubscribed", 6, "shm", 0, (8, 4)),
    ("small caches", 13, "shm", 0, (6, 3)),
    ("a CPU each", 4, "tcp", 0, (4, 2)),
    ("a CPU each", 8, "shm,tcp", 3, (6, 3))])
def test_random_collectives(survive, tmp_path, machine, ranks, layout, per_node, options):
    outcome = survive("random_collectives", ranks, *options, ranks=ranks, layout=layout,
                      per_node=per_node or ranks, env=described(tmp_path, machine))
    assert len(outcome.victims) == options[1]
    assert any(line != "checked 0" for line in outcome.lines)


def test_random_collectives_on_device_memory(survive, koine):
    env = {"LD_LIBRARY_PATH": str(koine.cuda_standin), "TEST_MEMORY": "any", "TEST_SCALE": "3"}
    assert len(survive("random_collectives", 1, 4, 2, env=env).victims) == 2


@pytest.mark.parametrize("case, number, ranks, layout", [
    ("never_entered", 0, 5, "shm"), ("never_entered", 3, 5, "shm"),
    ("never_entered", 1, 4, "shm,tcp"), ("revoked", 0, 4, "shm"), ("revoked", 3, 4, "shm"),
    ("leader_is_interrupted", 0, 4, "shm"), ("among_survivors", 0, 5, "shm"),
    ("duplicate_outlives_parent", 0, 5, "shm"),
    ("at_random", 1, 7, "shm"), ("at_random", 2, 6, "shm,tcp")])
def test_constructors(survive, case, number, ranks, layout):
    survive("constructors", case, number, ranks=ranks, layout=layout)
