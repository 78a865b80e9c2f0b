"""koine why --stacks. One job is asked several times, and the tests share the answers."""

import json
import re
import time

import pytest

from harness import LOOPBACK, assert_healthy
from mpiexec.jobs import running, simulated
from stuck.reports import line_of, paths_of, why, without_details

pytestmark = pytest.mark.xdist_group("stacks")


@pytest.fixture(scope="module")
def asked(koine, tmp_path_factory):
    calm, release = (tmp_path_factory.mktemp("stacks") / name for name in ("calm", "release"))
    with running(koine.command("mpiexec"), *simulated("a:3,b:4"), koine.program("stuck/places"),
                 calm, release, env=LOOPBACK) as job:
        assert [job.stdout.readline() for _ in range(7)] == ["ready\n"] * 7
        time.sleep(0.2)
        as_json = why(koine, "--stacks", "--json", job.pid)
        calm.touch()
        text = why(koine, "--stacks", job.pid)
        release.touch()
        ending = job.communicate(), job.returncode
    assert_healthy(text)
    assert_healthy(as_json)
    return without_details(text.stdout), json.loads(as_json.stdout), ending


def at(function, text):
    return f"{function} at places.c:{line_of('places.c', text)}"


def path_of(report, rank):
    path, = paths_of(report["main_threads"], rank)
    return path


def test_ranks_at_one_place_share_a_branch(asked):
    assert f"""Main threads, outermost call first:
  ranks 0,2-3:
    {at("main", "everyone")}
    {at("meet", "MPI_Barrier")}
    MPI_Barrier
  rank 1:
""" in asked[0]
    assert asked[0].startswith("A job of 7 ranks on 2 nodes:\n")


def test_blocked_thread_whose_frame_pointer_is_unknown(asked):
    *own, read = path_of(asked[1], 1)
    assert own == [at("main", "    block_in_read();"), at("block_in_read", "the main thread's"),
                   at("read_pipe", "CHECK(read(")]
    assert "read" in read


def test_rank_that_computes(asked):
    main, compute = path_of(asked[1], 4)
    assert main == at("main", "unhindered") and compute.startswith("compute at places.c:")


def test_rank_that_computes_and_has_its_own_use_for_the_signal(asked):
    assert path_of(asked[1], 6) == ["(unknown frames)"]


def test_rank_that_polls(asked):
    assert path_of(asked[1], 5)[1].startswith("poll_mpi at places.c:")


def test_other_threads_are_counted_and_koines_own_left_out(asked):
    roots = {(node["function"], node["threads"], str(node["ranks"]))
             for node in asked[1]["other_threads"] if node["depth"] == 0}
    assert ("read_pipe", 2, "[[1, 1]]") in roots
    assert {function for function, _, _ in roots} == {"read_pipe", "watch"}
    assert sum(threads for function, threads, _ in roots if function == "watch") == 4
    assert re.search(r"\nOther threads:\n(.*\n)*  rank 1, 2 threads:\n    read_pipe", asked[0])


def test_no_sleep_is_interrupted_and_no_handler_is_left_or_called(asked):
    assert asked[2] == (("", ""), 0)
