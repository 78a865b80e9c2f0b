"""Compares Koine, at its defaults, with other MPIs at their best settings.

The entrants take short turns at each case, round after round, on the same two cores; or in the
group `cores`, on more and more of all that there are. A time is that of the median round. A ratio
is the median, over the rounds, of the best rival's time divided by Koine's: above 1, Koine is
faster. The geometric mean leaves out fetch-and-add and the file case. The floor is the same work
done with no MPI.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import report
import sweep
import tables
from entrants import BASELINE, KOINE, RECOVERY, SOURCES, all_entrants, koine, rivals_folder
from groups import EVERY_CORE, GROUPS, Group, rank_counts, select, with_ranks
from jobs import Runner, keep_to_two_cores, usable_cores


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    groups = [group.name for group in GROUPS]
    entrants = [entrant.name for entrant in all_entrants(Path(), Path())]
    parser.add_argument("--build-dir", type=Path, default="build", help="Koine's build tree")
    parser.add_argument("--baseline", type=Path, metavar="BUILD_DIR",
                        help="a second build of Koine; the column `gain` compares the two")
    parser.add_argument("--tolerant", action="store_true",
                        help="run Koine, but not the baseline, with fault tolerance")
    parser.add_argument("--rivals-dir", type=Path,
                        help="where conda-forge's MPIs are or will be "
                        "(default: $RIVALS_DIR, or BUILD_DIR/rivals)")
    parser.add_argument("--groups", nargs="+", choices=groups,
                        help="(default: all but cores; oversubscribed with --ranks; else shm with "
                        "--sweep)")
    parser.add_argument("--entrants", nargs="+", choices=entrants, default=entrants)
    parser.add_argument("--ranks", nargs="+", type=int, default=[], metavar="COUNT",
                        help="for the oversubscribed group, in place of 8; or for cores")
    cases = parser.add_mutually_exclusive_group()
    cases.add_argument("--cases", nargs="+", default=[], metavar="KIND[:BYTES]",
                       help="such as barrier, pingpong (its usual sizes) or pingpong:3000")
    cases.add_argument("--sweep", nargs="+", default=[], choices=sweep.KINDS, metavar="KIND",
                       help="time every size, and report Koine's cliffs: %(choices)s")
    parser.add_argument("--sizes", nargs=2, default=["0", "64M"], metavar=("FROM", "TO"),
                        help="of a sweep (default: 0 64M)")
    parser.add_argument("--steps", type=int, default=2,
                        help="sizes of a sweep in each doubling (default: %(default)s)")
    parser.add_argument("--rounds", type=int,
                        help="(default: 25; 15 for patterns and recovery; 9 for waiting, overlap "
                        "and cores; 5 for empty jobs and in a sweep)")
    parser.add_argument("--seconds", type=float,
                        help="for one case in one round (default: 0.02; 0.003 in a sweep)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every round's time")
    parser.add_argument("--tables", nargs="+", type=Path, metavar="FILE",
                        help="time nothing, but print saved runs as Markdown: each figure is "
                        "their median, with their range")
    parser.add_argument("--prepare", action="store_true",
                        help="install and compile, but time nothing")
    options = parser.parse_args()
    defaults = {"groups": (["oversubscribed"] if options.ranks
                           else ["shm"] if options.sweep
                           else [name for name in groups if name != EVERY_CORE]),
                "seconds": 0.003 if options.sweep else 0.02}
    vars(options).update({name: value for name, value in defaults.items()
                          if getattr(options, name) is None})
    if not options.seconds > 0 or (options.rounds is not None and options.rounds < 1):
        parser.error("--rounds and --seconds must be positive")
    if not 1 <= options.steps <= 64:
        parser.error("--steps must be from 1 to 64")
    if EVERY_CORE in options.groups:
        if len(options.groups) > 1 or min(options.ranks, default=2) < 2:
            parser.error(f"the group {EVERY_CORE} runs by itself, on at least 2 ranks")
    elif options.ranks and (min(options.ranks) < 3 or "oversubscribed" not in options.groups):
        parser.error("--ranks is for the oversubscribed group, which needs at least 3")
    return options


def chosen_groups(options: argparse.Namespace) -> list[Group]:
    ranks = options.ranks or (rank_counts(len(usable_cores())) if EVERY_CORE in options.groups
                              else [])
    groups = [sized for group in select(options.groups, options.cases)
              for sized in with_ranks(group, ranks)]
    smallest, largest = map(sweep.parse_size, options.sizes)
    return [sweep.sweep(group, kind, smallest, largest, options.steps)
            for group in groups for kind in options.sweep] or groups


def benchmark(options: argparse.Namespace) -> None:
    groups = chosen_groups(options)
    build = options.build_dir.resolve()
    rivals = (options.rivals_dir or rivals_folder(build)).resolve()
    chosen = [koine(BASELINE, options.baseline.resolve())] if options.baseline else []
    chosen += [entrant
               for entrant in all_entrants(build, rivals, options.tolerant)
               if entrant.name in options.entrants]
    entrants = [entrant for entrant in chosen if all(need.provide() for need in entrant.needs)]
    names = [entrant.name for entrant in entrants]
    left_out = [entrant.name for entrant in chosen if entrant not in entrants]
    if not entrants:
        raise ValueError("none of the entrants could be installed")
    (build / "bench").mkdir(parents=True, exist_ok=True)
    programs = {entrant.name: entrant.compile(build / "bench") for entrant in entrants}
    recovery_programs = {entrant.name: entrant.compile(build / "bench", SOURCES / RECOVERY)
                         for entrant in entrants if RECOVERY in entrant.settings}
    if options.prepare:
        return

    if EVERY_CORE not in options.groups:
        keep_to_two_cores()
    results: list[dict[str, object]] = []
    runner = Runner(programs, options.seconds, recovery_programs)
    for group in groups:
        rows = runner.compare(group, entrants, options.rounds or group.rounds)
        print(report.table(group.title, names, rows))
        if group.swept and KOINE in names:
            print(sweep.describe_cliffs(rows))
        sys.stdout.flush()
        results.append({"name": group.name, "title": group.title, "swept": group.swept,
                        "ranks": group.ranks, **report.as_json(rows)})
    if options.json:
        options.json.write_text(json.dumps({"groups": results, "left_out": left_out,
                                            "failed": runner.failures}))
    if left_out:
        print(f"WARNING: these ratios leave out {', '.join(left_out)}")
    if runner.failures:
        raise ValueError(f"jobs failed: {', '.join(dict.fromkeys(runner.failures))}")


if __name__ == "__main__":
    try:
        arguments = parse_arguments()
        if arguments.tables:
            print(tables.markdown(arguments.tables), end="")
        else:
            benchmark(arguments)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
