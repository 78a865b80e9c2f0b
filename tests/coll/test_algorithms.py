"""Which algorithms run, as the profile names them, and the setting that turns some off."""

import re

import pytest

from harness import LOOPBACK, assert_healthy

FORMS = ["blocking", "nonblocking", "persistent"]
TWO_NODES = ("-launcher", "fork", "-hosts", "a:2,b:2")


def allreduce_algorithms(koine, *argv):
    result = koine.mpiexec("--profile", *argv, env=koine.over("shm,tcp"))
    assert result.returncode == 0, result
    line = re.search(r"^  allreduce algorithms: (.*)$", result.stderr, re.MULTILINE)[1]
    return {name: int(calls) for name, calls in map(str.split, line.split(", "))}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ranks, words, by_messages, by_segment", [
    (2, 1, "recursive-doubling", "shm-flat"),
    (2, 1000, "recursive-doubling", "shm-pairwise"),
    (3, 200, "recursive-doubling", "shm-pipeline"),
    (4, 50000, "rabenseifner", "shm-rabenseifner"),
])
def test_every_form_moves_to_shared_memory(koine, form, ranks, words, by_messages, by_segment):
    assert allreduce_algorithms(koine, "-n", ranks, koine.program("coll/repeat"), form, 20,
                                words) == {by_messages: 16 * ranks, by_segment: 4 * ranks}


@pytest.mark.parametrize("form", FORMS)
def test_shared_memory_is_the_lower_level_across_nodes(koine, form):
    assert allreduce_algorithms(koine, *TWO_NODES, "-n", 4, koine.program("coll/repeat"), form, 20,
                                1) == {"hierarchical": 80, "recursive-doubling": 40, "binomial": 64,
                                       "shm-flat": 16, "shm-pipeline": 16}


# 140 calls include the second attempt to set up a segment.
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("settings", [("off", "on"), ("on", "off")])
def test_one_rank_turns_shared_memory_off_for_its_node(koine, form, settings):
    first, second = (("-n", 1, "-env", "KOINE_SHM_COLLECTIVES", value,
                      koine.program("coll/repeat"), form, 140, 1) for value in settings)
    assert allreduce_algorithms(koine, *first, ":", *second) == {"recursive-doubling": 280}


@pytest.mark.parametrize("program", ["test_forms", "test_random"])
def test_one_node_has_a_segment_and_the_other_none(koine, program):
    path = koine.program(f"coll/{program}")
    assert_healthy(koine.mpiexec(*TWO_NODES, "-n", 3, path, ":", "-n", 1, "-env",
                                 "KOINE_SHM_COLLECTIVES", "off", path, env=LOOPBACK))


# A rank with a profile takes no fast paths.
@pytest.mark.parametrize("others", [1, 3])
def test_fast_paths_make_the_same_calls_as_the_executor(koine, others):
    path = koine.program("coll/test_random")
    result = koine.mpiexec("-n", others, path, ":", "-n", 1, "-env", "KOINE_PROFILE", "on", path,
                           env=koine.over("shm"))
    assert result.returncode == 0 and "shm-flat" in result.stderr, result


def test_different_nonblocking_calls_on_a_segment_are_a_deadlock(koine):
    result = koine.mpiexec("-n", 2, koine.program("coll/repeat"), "nonblocking", 20, 1, "mismatch",
                           env=koine.over("shm"))
    assert result.returncode != 0 and "deadlock" in result.stderr, result
    assert "check failed" not in result.stderr
