"""mpiexec --profile and --timeline, on a program whose calls are known."""

import json
import re
from collections import Counter

import pytest

from mpiexec.jobs import HOST, simulated

LOOPBACK = {"KOINE_TCP_INTERFACES": "lo"}


@pytest.fixture
def program(koine):
    return koine.program("tool/profiled")


def table_of(result):
    """For each function: calls, mean, share of the run, share waiting, most, and whose that is."""
    assert (result.returncode, result.stdout) == (0, ""), result
    rows = [line.replace("%", "").split() for line in result.stderr.splitlines()]
    return {row[0]: [float(word) for word in row[1:]] for row in rows if row[0].startswith("MPI_")}


@pytest.mark.parametrize("layout, transport, words", [
    (("-n", 7), "shm", []),
    (simulated("a:4,b:3"), "tcp", ["threads"]),
])
def test_profile_and_timeline(koine, program, tmp_path, layout, transport, words):
    path = tmp_path / 'a "time" line.json'
    path.write_text("older and longer " * 100000)
    result = koine.mpiexec("--timeline", path, *layout, program, *words,
                           env=koine.over("shm,tcp"))
    table = table_of(result)
    calls = {name: row[0] for name, row in table.items()}
    assert calls.items() >= {"MPI_Init_thread": 7, "MPI_Send": 10, "MPI_Recv": 10, "MPI_Test": 5000,
                             "MPI_Comm_delete_attr": 7, "MPI_Barrier": 7, "MPI_Finalize": 7}.items()
    _, mean, _, waiting, most, rank = table["MPI_Barrier"]
    assert 0.5 < mean < most and 50 < waiting <= 100 and rank != 6
    assert result.stderr.startswith("koine: profile of 7 ranks")
    assert float(re.search(rf"most: rank 6 on {HOST} \((\S+) s\)", result.stderr)[1]) >= 1.2
    assert 10000 <= int(re.search(rf"sent over {transport}: (\d+) bytes", result.stderr)[1]) < 11000

    events = json.loads(path.read_text())["traceEvents"]
    assert {event["pid"]: event["args"]["name"] for event in events if event["ph"] == "M"} == {
        rank + 1: f"rank {rank} on {HOST}" for rank in range(7)}
    spans = [event for event in events if event["ph"] == "X"]
    assert sum((Counter({span["name"]: span["args"]["calls"]}) for span in spans),
               Counter()) == calls
    assert min(span["ts"] for span in spans) == 0
    assert {span["tid"] for span in spans if span["name"] == "MPI_Send"} == {1 + len(words)}
    barriers = [span for span in spans if span["name"] == "MPI_Barrier"]
    assert max(span["ts"] for span in barriers) <= min(
        span["ts"] + span["dur"] for span in barriers) + 10000


def test_setting_profiles_a_program_with_no_launcher(koine, program):
    result = koine.run(program, env={"KOINE_PROFILE": "on"})
    assert table_of(result)["MPI_Barrier"][0] == 1 and "profile of 1 rank " in result.stderr


def test_only_some_ranks_are_profiled(koine, program):
    result = koine.mpiexec("-n", 1, program, ":", "-n", 2, "-env", "KOINE_PROFILE", "on", program)
    assert table_of(result)["MPI_Barrier"][0] == 2


def test_timeline_that_cannot_be_written(koine, program, tmp_path):
    result = koine.mpiexec("--profile", "--timeline", tmp_path / "no/such", "-n", 2, program)
    assert result.returncode == 1 and "no/such: No such file or directory" in result.stderr
    result = koine.mpiexec("--timeline", "/dev/full", "-n", 2, program)
    assert table_of(result) and "incomplete: No space left on device" in result.stderr


def test_calls_of_threads_on_several_endpoints_are_all_counted(koine):
    result = koine.mpiexec("--profile", "-n", 2, koine.program("coll/test_threads"),
                           env=koine.over("shm"))
    table = table_of(result)
    assert (table["MPI_Allreduce"][0], table["MPI_Iallreduce"][0]) == (2 * 3 * 20, 2 * 3 * 40)
