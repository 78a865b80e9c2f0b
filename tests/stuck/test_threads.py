"""Calls from a second thread: they work where they can, and are named where they hang."""

import json
import re
from itertools import takewhile

import pytest

from check.cases import run_checked
from harness import assert_healthy
from mpiexec.jobs import running
from stuck.reports import line_of, why, without_details

SINGLE, FUNNELED, SERIALIZED, MULTIPLE = range(4)
WAITS, JOINS_IN, IN_TURN, COMPLETES, INIT, FINALIZE = (
    line_of("threads.c", text) for text in
    ("waits */", "joins in", "in turn", "completes */", "MPI_Init_thread", "ends */"))


def command(koine, scene, level):
    return "-n", 2, koine.program("stuck/threads"), scene, level


@pytest.mark.parametrize("scene", ["in-turn", "at-once"])
def test_what_works_goes_unremarked(koine, scene):
    assert_healthy(koine.mpiexec(*command(koine, scene, SINGLE)))


def test_the_report_names_both_threads_calls(koine):
    with running(koine.command("mpiexec"), *command(koine, "at-once-then-stuck", FUNNELED),
                 env={"KOINE_DEADLOCK": "report", "KOINE_CHECK": "on",
                      "KOINE_CHECK_IGNORE": "thread"}) as job:
        report = "".join(takewhile("The job is left running.\n".__ne__, job.stderr))
        state = json.loads(why(koine, "--json", job.pid).stdout)["states"][0]
    assert without_details(report).splitlines()[1:4] == [
        "  ranks 0-1 had two threads in MPI at once, which MPI_THREAD_FUNNELED does not allow:",
        f"    MPI_Recv, called from receive at threads.c:{WAITS}",
        f"    MPI_Ssend, called from send_to_receiver at threads.c:{JOINS_IN}"]
    other = state["other_thread"]
    assert (state["state"], state["thread_level"]) == ("two threads", "MPI_THREAD_FUNNELED")
    assert [(side["call"], side["line"]) for side in (other, state)] == [
        ("MPI_Recv", WAITS), ("MPI_Ssend", JOINS_IN)]


def test_finalizing_beside_a_waiting_thread_draws_one_warning(koine):
    result = koine.mpiexec(*command(koine, "left-waiting", MULTIPLE))
    assert result.returncode == 0
    assert re.sub(r"^koine: .*?: ", "", without_details(result.stderr)) == (
        f"MPI_Finalize, called from main at threads.c:{FINALIZE}, ends MPI while another thread "
        f"waits in MPI_Recv, called from receive at threads.c:{WAITS}; that call may never "
        "return\n")


def test_a_second_thread_that_finalizes_gets_an_error(koine):
    result = koine.mpiexec(*command(koine, "both-finalize", MULTIPLE))
    assert result.returncode != 0 and "another thread has called MPI_Finalize" in result.stderr


@pytest.mark.parametrize("scene, forbidding, allowing, lines", [
    ("in-turn", SINGLE, SERIALIZED, {IN_TURN, INIT}),
    ("completes", FUNNELED, SERIALIZED, {COMPLETES, INIT}),
    ("at-once", SERIALIZED, MULTIPLE, {WAITS, JOINS_IN}),
])
def test_the_checker_holds_a_program_to_its_level(koine, tmp_path, scene, forbidding, allowing,
                                                  lines):
    result, findings = run_checked(koine, tmp_path, *command(koine, scene, forbidding))
    assert result.returncode != 0
    assert [(finding["kind"], {side["line"] for side in finding["sides"]})
            for finding in findings] == [("thread", lines)]
    assert_healthy(run_checked(koine, tmp_path, *command(koine, scene, allowing))[0])


def test_the_checker_lets_any_thread_ask(koine, tmp_path):
    assert_healthy(run_checked(koine, tmp_path, *command(koine, "asks", FUNNELED))[0])


def test_the_checker_finds_a_thread_left_waiting(koine, tmp_path):
    result, findings = run_checked(koine, tmp_path, *command(koine, "left-waiting", MULTIPLE))
    assert result.returncode != 0
    assert [{side["line"] for side in finding["sides"]} for finding in findings
            if finding["kind"] == "thread"] == [{WAITS, FINALIZE}]
