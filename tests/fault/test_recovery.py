"""Revoking, agreeing and shrinking."""

import pytest

from fault.jobs import assert_survived

WITHOUT_DEATHS = ["revoke_ends_operations", "revoke_before_creation_ends", "several_at_once"]
BOTH = pytest.mark.parametrize("layout", ["shm", "shm,tcp"])


@BOTH
@pytest.mark.parametrize("case", [*WITHOUT_DEATHS, "agree_reports_failures", "intercommunicator",
                                  "abort_of_half"])
def test_case(survive, case, layout):
    survive("recovery", case, layout=layout)


@pytest.mark.parametrize("case", [*WITHOUT_DEATHS, "unreceived_messages_are_freed"])
def test_the_calls_work_in_any_job(koine, case):
    assert_survived(koine.mpiexec("-n", 4, koine.program("fault/recovery"), case), 4)


@pytest.mark.parametrize("layout", ["shm", "ucx", "ofi"])
def test_a_matched_probe_holds_up_no_revoked_send(survive, layout):
    survive("recovery", "revoke_after_matched_probe", ranks=2, layout=layout)


def test_revocation_reaches_a_communicators_later_contexts(survive):
    survive("recovery", "revoke_reaches_later_contexts", ranks=1)


def test_revocation_passes_the_dead_and_those_that_have_freed(survive):
    assert survive("recovery", "revoke_finds_a_way", ranks=8).victims == {1, 4}


def test_a_rank_that_lacks_the_communicator_lets_a_send_end(survive):
    survive("recovery", "revoke_of_what_one_lacks", ranks=2)


@pytest.mark.parametrize("case, ranks",
                         [("deaths_during_recovery", 11), ("deaths_with_threads", 4)])
@BOTH
def test_survivors_see_the_same_history(survive, case, ranks, layout):
    outcome = survive("recovery", case, ranks, ranks=ranks, layout=layout, per_node=3)
    assert len(outcome.lines) == 2 and len(set(outcome.lines)) == 1


@BOTH
@pytest.mark.parametrize("seed", range(2))
def test_finalize_outlives_deaths(survive, seed, layout):
    assert 10 in survive("recovery", "deaths_during_finalize", seed, ranks=11, layout=layout,
                         per_node=4).survivors


def test_an_abort_of_all_survivors_ends_the_job(tolerant):
    result = tolerant("recovery", "abort_of_all_survivors")
    assert result.returncode == 7 and "MPI_Abort was called with error code 7" in result.stderr
