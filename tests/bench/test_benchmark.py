"""The benchmark runs on Koine, and notices wrong data. No time is judged here."""

import json
import sys

import pytest

from groups import rank_counts
from harness import SOURCE, assert_healthy


def drive(koine, tmp_path, *arguments):
    """The driver's output, and the groups that it saved."""
    saved = tmp_path / "times.json"
    result = koine.run(sys.executable, "-B", SOURCE / "bench/run.py", "--build-dir", koine.build,
                       "--entrants", "koine", "--rounds", 1, "--seconds", 0.001, "--json", saved,
                       *arguments, env={"KOINE_TCP_INTERFACES": "lo"})
    assert_healthy(result)
    return result.stdout, json.loads(saved.read_text())["groups"]


def test_driver_runs_every_case_and_sweeps(koine, tmp_path):
    """One test, since two at once would compile the same program."""
    groups = {group["name"]: group["cases"] for group in drive(koine, tmp_path)[1]}
    assert list(groups) == ["shm", "tcp", "patterns-shm", "patterns-tcp", "oversubscribed",
                            "threads", "waiting", "overlap-shm", "overlap-tcp", "startup",
                            "recovery"]
    assert all(case["rounds"]["koine"] for cases in groups.values() for case in cases.values())
    assert set(groups["tcp"]["pingpong:8"]["microseconds"]) == {"koine", "floor"}
    tables = koine.run(sys.executable, "-B", SOURCE / "bench/run.py", "--tables",
                       tmp_path / "times.json")
    assert_healthy(tables)
    assert tables.stdout.count("## ") == len(groups) and "32 threads waiting" in tables.stdout

    output, sweeps = drive(koine, tmp_path, "--sweep", "reduce", "allgather", "--ranks", 3,
                           "--sizes", "1K", "2K")
    assert [list(group["cases"]) for group in sweeps] == [
        ["reduce:1K", "reduce:1448", "reduce:2K"],
        ["allgather:1K", "allgather:1449", "allgather:2K"]]
    assert "3 ranks on 2 cores: allgather" in output and "cliff" in output.lower()

    by_ranks = drive(koine, tmp_path, "--groups", "cores", "--ranks", 2, 3)[1]
    assert [group["ranks"] for group in by_ranks] == [2, 3]
    assert all(case["rounds"]["koine"] for group in by_ranks for case in group["cases"].values())


@pytest.mark.parametrize("cores, counts", [(2, [2]), (7, [2, 3, 4, 6, 7]),
                                           (56, [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 56])])
def test_ranks_rise_to_all_cores(cores, counts):
    assert rank_counts(cores) == counts


@pytest.mark.parametrize("case", ["pingpong:8", "pingpong:4099", "waiting:4", "overlap:524289",
                                  "unchanged-pingpong:4099", "isend-compute:4099", "ssend:8"])
def test_wrong_data_fails_the_run(koine, case):
    result = koine.mpiexec("-n", 2, koine.build / "bench/corrupted", "--threads", 0.001, case)
    assert result.returncode != 0 and result.stdout == ""
    assert f"{case}: wrong data" in result.stderr


def test_counted_calls_run(koine):
    result = koine.mpiexec("-n", 2, koine.build / "bench/bench", 1e-6, "calls:8")
    assert_healthy(result)
    assert result.stdout.startswith("result calls:8 ")
