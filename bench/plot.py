"""Draws what `run.py --json FILE` saved: time against size for a sweep, and against ranks for the
group `cores`. Needs python3-matplotlib."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from matplotlib import pyplot, ticker  # type: ignore[import]

from entrants import KOINE, TITLES
from groups import EVERY_CORE
from sweep import size_of
from tables import describe

# Koine comes last, so that it is drawn on top. The colours suit colour-blind readers.
COLOURS = {"ompi4": "#56b4e9", "ompi5": "#0072b2", "ompi5-ucx": "#009e73", "mpich4": "#e69f00",
           "mpich5": "#cc79a7", "intel": "#555555", KOINE: "#d50000"}
SIZE_TICKS = {0: "0", 32: "32 B", 2**10: "1 KiB", 2**15: "32 KiB", 2**20: "1 MiB", 2**26: "64 MiB"}

PANELS_IN_A_ROW = 3

# What run.py saved about each size, or each count of ranks.
Sweep = dict[int, dict[str, Any]]


def read_sweeps(paths: list[Path]) -> tuple[dict[str, Sweep], bool]:
    """By title, so that a sweep which was run in pieces is whole again; and whether by ranks."""
    by_size: dict[str, Sweep] = {}
    by_ranks: dict[str, Sweep] = {}
    for path in paths:
        for group in json.loads(path.read_text())["groups"]:
            for case, result in group["cases"].items():
                if group["swept"]:
                    by_size.setdefault(group["title"], {})[size_of(case)] = result
                elif group["name"] == EVERY_CORE:
                    by_ranks.setdefault(describe(case), {})[group["ranks"]] = result
    if bool(by_size) == bool(by_ranks):
        raise ValueError(f"those files must hold either sweeps or the group {EVERY_CORE}")
    return ({title: dict(sorted(cases.items())) for title, cases in (by_size or by_ranks).items()},
            bool(by_ranks))


def lower_quartile(times: list[float]) -> float:
    """A median would show the host's slow spells, and the least time one lucky placement."""
    return sorted(times)[len(times) // 4]


def draw(times_axes: Any, ratio_axes: Any, title: str, cases: Sweep, by_ranks: bool) -> None:
    marker = "o" if by_ranks else ""
    for name, colour in COLOURS.items():
        points = [(size, lower_quartile(result["rounds"][name])) for size, result in cases.items()
                  if result["rounds"].get(name)]
        if points:
            times_axes.plot(*zip(*points), label=TITLES[name], color=colour, marker=marker,
                            linewidth=2.2 if name == KOINE else 1.1)
    times_axes.set(title=title, yscale="log")
    times_axes.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    times_axes.tick_params(labelbottom=False)
    ratio_axes.axhline(1, color="black", linewidth=0.8)
    ratio_axes.plot(list(cases), [result["ratio"] for result in cases.values()],
                    color=COLOURS[KOINE], marker=marker)
    ratio_axes.sharex(times_axes)
    if by_ranks:
        ratio_axes.set_xscale("log", base=2)
        ratio_axes.set_xticks(list(cases), list(map(str, cases)))
        ratio_axes.set(xlabel="ranks")
    else:
        ratio_axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
        ratio_axes.set_xticks(list(SIZE_TICKS), list(SIZE_TICKS.values()))
        ratio_axes.set(xlabel="message size", xlim=(min(cases), max(cases)))
    for axes in times_axes, ratio_axes:
        axes.grid(alpha=0.3)


def plot(sweeps: dict[str, Sweep], by_ranks: bool, picture: Path) -> None:
    # Text stays text, and the same times give the same file.
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": KOINE})
    columns = min(len(sweeps), PANELS_IN_A_ROW)
    rows = -(-len(sweeps) // columns)
    figure, axes = pyplot.subplots(
        2 * rows, columns, figsize=(5 * columns, 5.2 * rows), height_ratios=(3, 1) * rows,
        sharey=False if by_ranks else "row", squeeze=False, layout="constrained")
    figure.get_layout_engine().set(wspace=0.06)
    for times, ratios, (title, cases) in zip(axes[::2].flat, axes[1::2].flat, sweeps.items()):
        draw(times, ratios, title, cases, by_ranks)
    for times, ratios in zip(axes[::2, 0], axes[1::2, 0]):
        times.set_ylabel("microseconds, lower quartile")
        ratios.set_ylabel("best rival / Koine,\nmedian round")
    axes[0, 0].legend(frameon=False)
    figure.savefig(picture, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("saved", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--output", type=Path, required=True, help="such as sweep.svg or sweep.png")
    options = parser.parse_args()
    plot(*read_sweeps(options.saved), options.output)


if __name__ == "__main__":
    try:
        main()
    except (KeyError, TypeError) as error:
        sys.exit(f"plot: not a file that run.py saved ({error!r})")
    except (OSError, ValueError) as error:
        sys.exit(f"plot: {error}")
