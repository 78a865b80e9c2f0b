"""Turns several runs that `run.py --json` saved into the tables of docs/performance.md.

A figure is the median of the runs' figures, with their range in brackets.
"""

import json
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path

from entrants import KOINE, TITLES
from groups import LEFT_OUT_OF_MEAN, kind_of
from report import FLOOR, Row, geometric_mean, three_digits

# {size} is the case's number as bytes, and {count} the same as it stands.
DESCRIPTIONS = {
    "pingpong": "ping-pong {size}, one way",
    "exchange": "exchange {size} both ways",
    "stream": "{size} messages, 64 in flight, each",
    "reverse": "4,096 receives matched in reverse, each",
    "strided": "exchange {size} of every other word",
    "broadcast": "broadcast {size}, root rotating",
    "alltoall": "all-to-all {size}",
    "fetch-add": "fetch-and-add, flush",
    "file-write": "collective interleaved write, {size}",
    "isend-compute": "`MPI_Isend` of {size}, then both compute for 400 µs",
    "unchanged-stream": "unchanged buffers of {size}, 16 in flight, each",
    "unchanged-pingpong": "ping-pong of an unchanged {size}, one way",
    "ssend": "`MPI_Ssend` ping-pong {size}, one way",
    "mprobe": "`MPI_Mprobe` from any source, `MPI_Mrecv` of {size}",
    "iprobe": "`MPI_Iprobe` that finds nothing",
    "locked-get": "lock, get {size}, unlock, on the program's memory",
    "busy-gets": "50 such gets of {size}, while the target computes for 1 ms",
    "indexed": "exchange {size} in blocks of 1 to 7 words",
    "struct": "exchange {size} of some fields of structs",
    "subarray": "exchange {size}, the face of a grid",
    "iallreduce": "`MPI_Iallreduce` {size}",
    "alltoallv": "`MPI_Alltoallv` {size}",
    "neighbours": "`MPI_Neighbor_alltoall` {size}",
    "scan": "scan {size}, barrier",
    "comm-split": "`MPI_Comm_split`, free",
    "win-create": "`MPI_Win_create`, free",
    "threads": "{size} messages, 64 in flight a thread, each",
    "waiting": "round trip of 8 B, {count} threads waiting",
    "overlap": "{size}, from `MPI_Isend` until it is received",
    "empty": "{count} ranks",
    "recovery": "{count} ranks",
}

# The rows of one group in one run, by case.
Run = dict[str, Row]


def read_runs(paths: list[Path]) -> dict[str, list[Run]]:
    """For each group's title, the runs that have it."""
    groups: dict[str, list[Run]] = {}
    for path in paths:
        try:
            for group in json.loads(path.read_text())["groups"]:
                groups.setdefault(group["title"], []).append(
                    {case: Row(case, result["rounds"]) for case, result in group["cases"].items()})
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a file that run.py saved ({error!r})") from None
    return groups


def describe(case: str) -> str:
    kind, _, count = case.partition(":")
    size = f"{count[:-1]} {count[-1]}iB" if count[-1:].isalpha() else f"{count} B"
    pattern = DESCRIPTIONS.get(kind, f"{kind} {{size}}" if count else kind)
    return pattern.format(size=size, count=count)


def time_text(microseconds: float) -> str:
    return f"{microseconds:,.0f}" if microseconds >= 1000 else three_digits(microseconds)


def ratio_text(ratio: float) -> str:
    return time_text(ratio) if ratio >= 10 else f"{ratio:.2f}"


def summary(figures: Iterable[float | None], text: Callable[[float], str]) -> str:
    known = [figure for figure in figures if figure is not None]
    if not known:
        return ""
    median, low, high = map(text, (statistics.median(known), min(known), max(known)))
    return median if low == high else f"{median} ({low}–{high})"


def cells_of(rows: list[Row]) -> list[str]:
    """The rival that is named is the best in most runs. Each run's ratio is to its own best."""
    def times(entrant: str) -> str:
        return summary((row.times().get(entrant) for row in rows), time_text)

    rivals = [rival for row in rows if (rival := row.best_rival())]
    rival = statistics.mode(rivals) if rivals else ""
    return [describe(rows[0].case), times(KOINE), times(rival), TITLES.get(rival, rival),
            summary((row.ratio() for row in rows), ratio_text), times(FLOOR)]


def table(title: str, runs: list[Run]) -> str:
    cases = dict.fromkeys(case for run in runs for case in run)
    cells = {case: cells_of([run[case] for run in runs if case in run]) for case in cases}
    counted = [case for case in cases if kind_of(case) not in LEFT_OUT_OF_MEAN]
    others = [case for case in cases if case not in counted]
    lines = [["Case", "Koine", "Best rival", "", "Ratio", "Floor"]]
    lines += [cells[case] for case in counted]
    # A run of only some of the cases has another mean.
    mean = summary((geometric_mean(list(run.values())) for run in runs
                    if all(case in run for case in counted)), ratio_text)
    if mean and len(counted) > 1:
        lines.append([f"**geometric mean{' of those' * bool(others)}**", "", "", "",
                      f"**{mean}**", ""])
    lines += [cells[case] for case in others]
    columns = len(lines[0]) - (not any(row[-1] for row in cells.values()))
    text = [f"| {' | '.join(line[:columns])} |" for line in lines]
    return "\n".join([f"## {title}", "", text[0], "|---" * columns + "|", *text[1:], ""])


def markdown(paths: list[Path]) -> str:
    return "\n".join(table(title, runs) for title, runs in read_runs(paths).items())
