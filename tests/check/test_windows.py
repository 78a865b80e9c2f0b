"""The checker's findings in one-sided communication. windows.c has each fault and its twin."""

import re

import pytest

from check.cases import RANKS, run_checked
from harness import SOURCE, assert_healthy

KINDS = ["malloc", "alloc_mem", "half_and_half", "allocate", "shared", "dynamic"]
ONE_NODE, THREE_NODES = (), ("-launcher", "fork", "-hosts", "a,b,c")
# Every flavour of window, and every route.
WINDOWS = [("malloc", ONE_NODE), ("allocate", ONE_NODE), ("shared", ONE_NODE),
           ("dynamic", ONE_NODE), ("allocate", THREE_NODES)]
each_window = pytest.mark.parametrize(
    "kind, layout", WINDOWS, ids=[f"{kind}{'-apart' * bool(layout)}" for kind, layout in WINDOWS])

# For each case: the finding's kind, its calls without their prefix, and a part of its text.
FAULTS = {
    "put_types": ("type", "Put", "3 MPI_INT from origin_addr into 4 MPI_FLOAT at the target"),
    "get_types": ("type", "Get", "2 MPI_UNSIGNED from the target into 2 MPI_INT"),
    "puts_of_two_origins": ("conflict", "Put Put", "(bytes 12 to 15|addresses .*) of rank 2's"),
    "interleaved_puts": ("conflict", "Put Put", "bytes 56 to 59|addresses"),
    "put_and_get_after_start": ("conflict", "Put Get", "bytes 20 to 23|addresses"),
    "put_and_accumulate": ("conflict", "Put Accumulate", "neither is complete"),
    "accumulated_types": ("conflict", "Accumulate Accumulate", "as MPI_FLOAT"),
    "accumulated_elements": ("conflict", "Accumulate Accumulate", "overlap in part"),
    "accumulated_operations": ("conflict", "Accumulate Fetch_and_op", "MPI_PROD.*accumulate_ops"),
    "same_op_hint": ("conflict", "Fetch_and_op Fetch_and_op", "MPI_NO_OP.*accumulate_ops"),
    "get_after_local_flush": ("conflict", "Put Get", "neither is complete"),
    "get_after_fetch": ("conflict", "Accumulate Get", "bytes 4 to 7|addresses"),
    "put_after_rget": ("conflict", "Rget Put", "neither is complete"),
    "barrier_without_flush": ("conflict", "Put Get", "neither is complete"),
    "message_without_flush": ("conflict", "Put Put", "neither is complete"),
    "store_over_put": ("conflict", "Put Win_fence", "do not hold what MPI_Put wrote"),
    "put_into_receive": ("conflict", "Put Irecv", "buf of an unfinished MPI_Irecv"),
    "get_of_result": ("conflict", "Get Get", "origin_addr of an unfinished MPI_Get"),
    "changed_origin": ("in-use", "Put Win_unlock", "was changed"),
    "changed_result": ("in-use", "Get Win_fence", "was changed"),
    "changed_before_wait": ("in-use", "Raccumulate Wait", "was changed"),
    "shared_result": ("in-use", "Get Get", "overlaps"),
    "no_precede": ("epoch", "Get Win_fence", "MPI_MODE_NOPRECEDE"),
    "no_succeed": ("epoch", "Win_fence Get", "MPI_MODE_NOSUCCEED"),
    "unlike_fences": ("epoch", "Win_fence Win_fence", "rank 1 gives .* MPI_MODE_NOSUCCEED"),
    "no_put_at_fence": ("epoch", "Win_fence Put", "MPI_MODE_NOPUT"),
    "no_put_at_post": ("epoch", "Win_post Fetch_and_op", "MPI_MODE_NOPUT"),
    "no_store_at_fence": ("epoch", "Win_fence Win_fence", "MPI_MODE_NOSTORE.* byte 32 of"),
    "no_store_at_post": ("epoch", "Win_wait Win_post", "MPI_MODE_NOSTORE.* byte 0 of"),
    "unlike_no_check": ("epoch", "Win_post Win_start", "MPI_Win_post asserts MPI_MODE_NOCHECK"),
    "no_check_at_lock": ("epoch", "Win_lock Win_lock", "MPI_MODE_NOCHECK"),
    "locked_and_posted": ("epoch", "Win_post Win_lock", "locked and exposed"),
    "locked_between_fences": ("epoch", "Win_lock Get", "MPI_Win_fence exposes"),
    "request_after_fence": ("epoch", "Win_fence Rget", "only valid in a passive target epoch"),
    "no_last_fence": ("epoch", "Put Win_free", "no MPI_Win_fence has completed MPI_Put"),
}


def run(koine, tmp_path, *argv, program="windows", layout=ONE_NODE):
    # AddressSanitizer would otherwise keep freed memory.
    return run_checked(koine, tmp_path, *layout, "-n", RANKS, koine.program(f"check/{program}"),
                       *argv, env=koine.over("") | {"ASAN_OPTIONS": "quarantine_size_mb=1"})


def assert_is(finding, kind, calls, text):
    sides = finding["sides"]
    assert finding["kind"] == kind and re.search(text, finding["text"]), finding
    assert sorted(side["call"] for side in sides) == sorted(f"MPI_{call}" for call in calls.split())
    for side in sides:
        lines = (SOURCE / "tests" / side["file"].rpartition("tests/")[2]).read_text().splitlines()
        assert side["call"] in lines[side["line"] - 1], finding


def case_of(finding):
    return finding["sides"][0]["function"]


@each_window
def test_correct_twins_draw_nothing(koine, tmp_path, kind, layout):
    assert_healthy(run(koine, tmp_path, "correct", KINDS.index(kind), layout=layout)[0])


@each_window
def test_each_fault_is_named(koine, tmp_path, kind, layout):
    result, findings = run(koine, tmp_path, "faulty", KINDS.index(kind), layout=layout)
    assert result.returncode == 1 and "check failed" not in result.stderr, result.stderr
    unseen = {"message_without_flush"} if layout else set()
    if kind in ("shared", "dynamic"):
        unseen |= {"no_store_at_fence", "no_store_at_post"}
    assert set(map(case_of, findings)) == FAULTS.keys() - unseen
    for finding in findings:
        assert_is(finding, *FAULTS[case_of(finding)])


def test_start_asserts_a_post_that_comes_later(koine, tmp_path):
    # Nothing shows the target that an origin is in MPI_Win_start, so it pauses for long enough.
    for milliseconds in 50, 500, 10_000:
        _, findings = run(koine, tmp_path, "faulty", 0, milliseconds)
        if findings:
            break
    assert len(findings) == 1
    assert_is(findings[0], "epoch", "Win_post Win_start", "MPI_Win_start was called before")


def test_epochs_that_are_open_at_the_end(koine, tmp_path):
    _, findings = run(koine, tmp_path, "unfinished", program="window_jobs")
    epochs = {finding["sides"][0]["call"]: finding for finding in findings
              if finding["kind"] != "leak"}
    assert epochs.keys() == {"MPI_Put", "MPI_Win_lock", "MPI_Win_post"}
    for call, finding in epochs.items():
        assert_is(finding, "epoch", f"{call[4:]} Finalize", "before MPI_Finalize")


def test_a_put_through_an_overlapping_window_is_no_store(koine, tmp_path):
    assert_healthy(run(koine, tmp_path, "overlapping", program="window_jobs")[0])


def test_puts_that_differ_only_in_their_datatype_are_no_stores(koine, tmp_path):
    # Without malloc.so, freed memory is used again at once.
    assert_healthy(run_checked(koine, tmp_path, "-n", RANKS, "env", "-u", "LD_PRELOAD",
                               koine.program("check/window_jobs"), "new_types")[0])


def test_a_window_at_null_must_reach_some_memory(koine, tmp_path):
    assert_healthy(run(koine, tmp_path, "bottom", program="window_jobs")[0])
    _, findings = run(koine, tmp_path, "null", program="window_jobs")
    assert_is(findings[0], "size", "Win_create", "no memory")


def test_long_epochs_take_bounded_memory(koine, tmp_path):
    result, _ = run(koine, tmp_path, "long", program="window_jobs")
    assert_healthy(result)
    assert int(result.stdout) < 80
