"""Dynamic processes while ranks and hosts die."""

import pytest

from fault.jobs import CRASH, TOLERANT
from harness import LOOPBACK
from mpiexec.jobs import running


def hosts_of_replacements(outcome):
    return sorted(line.removeprefix("rank ").replace(" is now on", "") for line in outcome.lines)


def test_replacements_take_the_slots_of_the_dead_until_the_first_job_is_gone(survive):
    outcome = survive("respawn", "replace_in_turn", 6, layout="shm,tcp")
    assert hosts_of_replacements(outcome) == ["0 n0", "0 n0", "1 n0", "1 n0", "2 n1", "3 n1"]
    assert not outcome.survivors and outcome.stderr.count("spawned rank 0 on n0 was killed") == 2


def test_replacement_on_a_named_host(survive):
    outcome = survive("respawn", "replace_in_turn", 2, "n1", layout="shm,tcp")
    assert hosts_of_replacements(outcome) == ["0 n1", "1 n1"]


def test_no_child_goes_to_a_lost_host(survive):
    outcome = survive("respawn", "replace_host", layout="shm,tcp")
    assert outcome.lines == ["a child is on n0"] * 4
    assert "ranks 2-3 on n1 died with the host or its agent" in outcome.stderr


def test_child_that_dies_before_init_fails_only_the_spawn(survive):
    assert survive("respawn", "child_dies_early", ranks=2).survivors == {0, 1}


@pytest.mark.parametrize("victim", [0, 1])
def test_children_exit_when_a_parent_dies_during_the_spawn(survive, victim):
    outcome = survive("respawn", "parent_dies_meanwhile", victim, ranks=3)
    assert outcome.victims == {victim}
    assert "spawned ranks 0-1" in outcome.stderr and "the spawn of this job" in outcome.stderr


@pytest.mark.parametrize("seed", [1, 2])
def test_all_parents_have_one_outcome(survive, seed):
    survive("respawn", "deaths_at_random", seed, ranks=3, layout="shm,tcp")


@pytest.mark.parametrize("arguments", [(), ("only finalize",)])
def test_leaving_a_dead_child(survive, arguments):
    assert survive("respawn", "disconnect_from_dead", *arguments, ranks=2).survivors == {0, 1}


def test_ports_and_names_of_the_dead(survive):
    assert survive("respawn", "ports").survivors == {0, 2}


def test_server_outlives_a_client_that_has_no_tolerance(koine):
    program = koine.program("fault/respawn")
    with running(koine.command("mpiexec"), *TOLERANT, "-n", 2, program, "serve_plain_clients",
                 env=LOOPBACK) as server:
        client = "-n", 3, program, "plain_client", server.stdout.readline().strip()
        assert koine.mpiexec(*client, env=LOOPBACK).returncode == 0
        assert koine.mpiexec(*client, "die", env=LOOPBACK).returncode == 137
        output, errors = server.communicate(timeout=60)
    assert (sorted(output.splitlines()), errors) == (["survivor 0", "survivor 1"], "")


def test_children_of_a_lone_process_inherit_tolerance(koine):
    result = koine.run(koine.program("fault/respawn"), "disconnect_from_dead",
                       env={"KOINE_FAULT_TOLERANCE": "on", **LOOPBACK})
    assert result.returncode == 0 and not CRASH.search(result.stderr), result
    assert sorted(result.stdout.splitlines()) == ["survivor +0", "survivor 0", "victim +1"]
