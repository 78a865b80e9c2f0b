"""The benchmark driver's arithmetic and parsing."""

import json
from types import SimpleNamespace

import pytest

import groups
import instructions
import jobs
import report
import sweep
import tables


def row(case, **rounds):
    return report.Row(case, rounds)


def test_results_are_found_among_other_output():
    output = "UCX WARN slow\r\n\nresult pingpong:8 0.0875\r\nresult fetch-add unsupported\n"
    assert report.parse_results(output) == {"pingpong:8": 0.0875, "fetch-add": None}


def test_ratio_compares_round_by_round_and_ignores_the_floor():
    times = row("barrier", koine=[1, 4, 4], ompi4=[5, 20, 1], intel=[3, 12, 9], mpich4=[],
                floor=[1, 1, 1])
    assert (times.best_rival(), times.ratio()) == ("intel", 3)


def test_mean_is_geometric_and_leaves_out_windows_and_files():
    rows = [row("barrier", koine=[1], intel=[8]), row("pingpong:8", koine=[2], intel=[1]),
            row("fetch-add", koine=[1], intel=[100]), row("file-write:1M", koine=[], intel=[1])]
    assert report.geometric_mean(rows) == pytest.approx(2)
    assert report.geometric_mean([*rows, row("stream:8", intel=[1])]) is None


def test_only_a_rival_far_behind_another_rival_is_dropped():
    times = row("barrier", koine=[1000] * 2, ompi4=[10] * 2, intel=[100] * 2, mpich4=[16000] * 2,
                mpich5=[4000], ompi5=[16000])
    assert [name for name in times.rounds if times.is_hopeless(name)] == ["mpich4", "ompi5"]
    assert not row("barrier", koine=[1] * 2, mpich4=[16000] * 2).is_hopeless("mpich4")


def test_a_rival_that_is_hopeless_beside_few_threads_is_not_tried_beside_many():
    def job(microseconds):
        return SimpleNamespace(take_turn=lambda case, seconds: {case: microseconds})

    [group] = groups.select(["waiting"], [])
    few, many = rows = [row(case) for case in group.cases]
    jobs.Runner({}, 0.02).play_round(
        group, {"koine": job(1e6), "intel": job(1e6), "ompi5": job(20)}, rows)
    assert (few.cell("intel"), many.cell("intel")) == ("1000000", "skipped")
    assert set(many.rounds) == {"koine", "ompi5"}


def test_table_tells_unsupported_from_failed():
    rows = [row("barrier", koine=[0.012345], intel=[12345.6]), row("fetch-add", koine=[])]
    assert [line.split() for line in report.table("T", ["koine", "intel"], rows).splitlines()] == [
        ["T"],
        ["microseconds", "koine", "intel", "best", "rival", "ratio"],
        ["barrier", "0.0123", "12346", "intel", "1000048.60"],
        ["fetch-add", "unsupported", "failed", "-", "-"],
        ["geometric", "mean", "1000048.60"],
    ]


def test_saved_runs_become_one_table_of_medians_and_ranges(tmp_path):
    paths = [tmp_path / f"{number}.json" for number in range(3)]
    for path, time, other in zip(paths, (1, 4, 2), (9, 4, 9)):
        rows = [row("fetch-add", koine=[], intel=[1]),
                row("allreduce:1M", koine=[time], intel=[8], ompi4=[other], baseline=[0.1]),
                row("waiting:4", koine=[1000], mpich4=[16000], floor=[0.5])]
        path.write_text(json.dumps({"groups": [{"title": "T", **report.as_json(rows)}]}))
    assert tables.markdown(paths).splitlines() == [
        "## T", "", "| Case | Koine | Best rival |  | Ratio | Floor |", "|---" * 6 + "|",
        "| allreduce 1 MiB | 2.00 (1.00–4.00) | 8.00 | Intel MPI | 4.00 (1.00–8.00) |  |",
        "| round trip of 8 B, 4 threads waiting | 1,000 | 16,000 | MPICH 4 | 16.0 | 0.500 |",
        "| **geometric mean of those** |  |  |  | **8.00 (4.00–11.3)** |  |",
        "| fetch-and-add, flush |  | 1.00 | Intel MPI |  |  |"]
    paths[1].write_text("[]")
    with pytest.raises(ValueError, match="1.json is not a file that run.py saved"):
        tables.markdown(paths)


def test_cases_are_chosen_by_kind_or_by_any_size():
    chosen = groups.select(["shm", "oversubscribed", "startup"], ["allreduce", "pingpong:3000"])
    assert {group.name: group.cases for group in chosen} == {
        "shm": ("allreduce:8", "allreduce:1M", "pingpong:3000"),
        "oversubscribed": ("allreduce:8", "allreduce:1M"),
    }
    with pytest.raises(ValueError, match="no case 'pingpong:8' in oversubscribed"):
        groups.select(["oversubscribed"], ["pingpong:8"])


def test_baseline_is_no_rival():
    times = row("barrier", koine=[2, 8, 8], baseline=[1, 16, 16], intel=[6, 24, 24])
    assert (times.best_rival(), times.ratio(), times.over_koine("baseline")) == ("intel", 3, 2)


def test_sweep_has_odd_sizes_and_whole_doubles():
    shm = groups.GROUPS[0]
    cases = sweep.sweep(shm, "pingpong", 0, sweep.LARGEST, 2).cases
    assert cases[:7] + cases[-2:] == tuple(
        f"pingpong:{size}" for size in (0, 1, 2, 3, 4, 5, 8, 47453133, "64M"))
    assert sweep.sweep(shm, "reduce", 1, 40, 2).cases == tuple(
        f"reduce:{size}" for size in (8, 16, 24, 32, 40))
    with pytest.raises(ValueError, match="'65M' is not a size up to 64M"):
        sweep.parse_size("65M")


def test_cliffs_are_humps_and_jumps():
    assert sweep.cliffs({0: [1], 1: [1.1], 1024: [1], 2048: [2.2], 4096: [4]}) == []
    assert sweep.cliffs({1024: [1, 1, 1, 1, 1], 2048: [2, 8, 8, 8, 2]}) == []
    rows = [row("pingpong:1K", koine=[1], intel=[2]), row("pingpong:2K", koine=[3], intel=[3]),
            row("pingpong:4K", koine=[2])]
    assert sweep.describe_cliffs(rows).splitlines() == [
        "CLIFF: the time of pingpong:2K over that of pingpong:1K: koine 3.00, intel 1.50",
        "CLIFF: the time of pingpong:2K over that of pingpong:4K: koine 1.50"]


def test_instructions_are_averaged_over_every_caller_and_rank():
    profile = ("fn=rally\n0 7\ncfn=counted_send\ncalls=10 0 \n0 1000\n"
               "cfn=sem_post\ncalls=10 0 \n0 90\n"
               "fn=rallies\ncfn=counted_send\ncalls=30 +4 \n* 5000\n")
    assert instructions.per_call(profile) == {"send": 150}
