"""Turns the times of every round into ratios, and those into a table or JSON."""

import math
import statistics
from dataclasses import dataclass, field

from entrants import BASELINE, KOINE
from groups import LEFT_OUT_OF_MEAN, kind_of

UNSUPPORTED = "unsupported"
FLOOR = "floor"
# Well beyond what a busy host does to a time.
HOPELESS = 20
# Microseconds by which one round may be held up, however short its case.
LONGEST_DISTURBANCE = 10_000


def parse_results(output: str) -> dict[str, float | None]:
    """The microseconds of each case in the benchmark's output; None if it is unsupported."""
    lines = (line.split() for line in output.splitlines())
    return {words[1]: None if words[2] == UNSUPPORTED else float(words[2])
            for words in lines if len(words) == 3 and words[0] == "result"}


def times_as_long(these: list[float], those: list[float]) -> float:
    """Compares round by round, since the host's speed changes far less within one."""
    return statistics.median(this / that for this, that in zip(these, those))


@dataclass
class Row:
    """One case. An entrant that does not support it has an empty list; one that failed, none."""

    case: str
    rounds: dict[str, list[float]] = field(default_factory=dict)
    # The rivals that were not given a turn.
    skipped: set[str] = field(default_factory=set)

    def add(self, entrant: str, microseconds: float | None) -> None:
        self.rounds.setdefault(entrant, []).extend([] if microseconds is None else [microseconds])

    def times(self) -> dict[str, float]:
        return {name: statistics.median(rounds) for name, rounds in self.rounds.items() if rounds}

    def over_koine(self, entrant: str | None) -> float | None:
        """How many times as fast as that entrant Koine is."""
        theirs, ours = self.rounds.get(entrant or ""), self.rounds.get(KOINE)
        return times_as_long(theirs, ours) if theirs and ours else None

    def best_rival(self) -> str | None:
        rivals = {name: self.over_koine(name) or time for name, time in self.times().items()
                  if name not in (KOINE, BASELINE, FLOOR)}
        return min(rivals, key=rivals.__getitem__) if rivals else None

    def ratio(self) -> float | None:
        return self.over_koine(self.best_rival())

    def is_hopeless(self, entrant: str) -> bool:
        """Whether a rival is so far behind another that more rounds would only waste time."""
        times, rival = self.times(), self.best_rival()
        if entrant in (KOINE, BASELINE) or entrant not in times or rival is None:
            return False
        best = min(self.rounds[entrant])
        is_sure = len(self.rounds[entrant]) > 1 or best > LONGEST_DISTURBANCE
        return is_sure and best > HOPELESS * times[rival]

    def cell(self, entrant: str) -> str:
        if entrant not in self.rounds:
            return "" if entrant == FLOOR else "skipped" if entrant in self.skipped else "failed"
        return three_digits(self.times()[entrant]) if self.rounds[entrant] else UNSUPPORTED


def geometric_mean(rows: list[Row]) -> float | None:
    """None unless every case that counts has a ratio: a mean of the survivors would flatter."""
    ratios = [row.ratio() for row in rows if kind_of(row.case) not in LEFT_OUT_OF_MEAN]
    known = [ratio for ratio in ratios if ratio is not None]
    return statistics.geometric_mean(known) if known and known == ratios else None


def three_digits(value: float) -> str:
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def ratio_text(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}"


def table(title: str, entrants: list[str], rows: list[Row], unit: str = "microseconds") -> str:
    columns = entrants + [FLOOR] * any(FLOOR in row.rounds for row in rows)
    cells = [[unit, *columns, "best rival", "ratio"]]
    cells += [[row.case, *map(row.cell, columns), row.best_rival() or "-", ratio_text(row.ratio())]
              for row in rows]
    cells += [["geometric mean", *[""] * (len(columns) + 1), ratio_text(geometric_mean(rows))]]
    if BASELINE in entrants:
        gains = [row.over_koine(BASELINE) for row in rows]
        known = [gain for gain in gains if gain is not None]
        gains.append(statistics.geometric_mean(known) if known == gains else None)
        for line, text in zip(cells, ["gain", *map(ratio_text, gains)]):
            line.append(text)
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = ["  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
             for line in cells]
    return "\n".join([title, *lines, ""])


def as_json(rows: list[Row]) -> dict[str, object]:
    cases = {row.case: {"microseconds": row.times(), "rounds": row.rounds,
                        "best_rival": row.best_rival(), "ratio": row.ratio()} for row in rows}
    return {"cases": cases, "geometric_mean": geometric_mean(rows)}
