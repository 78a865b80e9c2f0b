"""Counts the cache lines that collectives move on machines that are only described.

The real code runs, built with -DKOINE_SANITIZE=thread, and tracer/ follows its accesses to shared
memory. Each figure is of one call, and has its lower bound and the baseline's count beside it.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import report
import sweep
from machines import Machine

MACHINES = {"2x64": Machine(2, 64, 64, 8), "2x56": Machine(2, 56, 56, 56),
            "4x12": Machine(4, 12, 12, 12)}
CASES = ["barrier:0", "allreduce:8", "bcast:8", "reduce:8", "bcast:256K", "allreduce:256K",
         "reduce:256K", "gather:4K", "scatter:4K", "allgather:4K", "alltoall:256"]
LINE = 64


@dataclass(frozen=True)
class Counts:
    """As in tracer/tracer.h, for all ranks together."""

    by_distance: tuple[float, ...]
    data_crossings: float
    chain: float
    most_readers: float

    @property
    def transfers(self) -> float:
        return sum(self.by_distance)


def parse_case(case: str) -> tuple[str, int]:
    kind, _, size = case.partition(":")
    return kind, sweep.parse_size(size or "0")


def data_lines(machine: Machine, case: str) -> float:
    """The lines of the data: of the vector, or of all blocks."""
    kind, size = parse_case(case)
    blocks = {"gather": machine.cpus, "scatter": machine.cpus, "allgather": machine.cpus,
              "alltoall": machine.cpus**2}.get(kind, 1)
    return blocks * size / LINE


def lower_bound(machine: Machine, case: str) -> Counts:
    """Each rank must read what it lacks, a socket must get it, and a transfer can at best double
    the ranks that know something. To combine and then spread takes twice the transfers of either.
    """
    kind, size = parse_case(case)
    ranks, sockets, lines = machine.cpus, machine.sockets, max(size / LINE, 1)
    passes = {"barrier": 2, "allreduce": 2, "allgather": ranks, "alltoall": ranks}.get(kind, 1)
    crossings = {"barrier": 0, "allreduce": 2 * (sockets - 1), "bcast": sockets - 1,
                 "reduce": sockets - 1, "allgather": sockets - 1}.get(kind, 1 - 1 / sockets)
    return Counts((passes * (ranks - 1) * lines,), crossings * data_lines(machine, case),
                  math.ceil(math.log2(ranks)), 1)


def keep_to_one_cpu() -> None:
    """A rank on another would read a line between two stores to it, which tracing draws apart."""
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cpus[os.getpid() % len(cpus)]])


def count(build: Path, library: Path, machine: Machine, cases: list[str],
          described: Machine | None = None) -> dict[str, Counts]:
    """`build` has the launcher and the tracer, and `library` is a tree built for ThreadSanitizer.
    Koine is told of the machine, unless another is `described`."""
    tracer = build / "bench/tracer"
    if not (library / "lib/libmpi_abi.so").exists():
        raise ValueError(f"{library} has no lib/libmpi_abi.so; `make bench-transfers` builds one")
    sizes = (machine.cache_cores, machine.numa_cores, machine.cores)
    locations = [",".join(str(machine.domain(cpu, cores)) for cores in sizes)
                 for cpu in range(machine.cpus)]
    with tempfile.TemporaryDirectory() as folder:
        # GCC 12 changed the number.
        for name in ("libtsan.so.0", "libtsan.so.2"):
            Path(folder, name).symlink_to(tracer / "libtracer.so")
        output = subprocess.run(
            [str(build / "bin/mpiexec"), "--bind-to", "none", "-n", str(machine.cpus), "env",
             f"LD_LIBRARY_PATH={folder}:{library}/lib", str(tracer / "collectives"), *locations,
             *("{}:{}".format(*parse_case(case)) for case in cases)],
            env=os.environ | (described or machine).describe(Path(folder))
            | {"KOINE_SPIN_TIME": "100us"},
            preexec_fn=keep_to_one_cpu, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [list(map(float, line.split()[2:])) for line in output.splitlines()]
    counts = {case: Counts(tuple(row[:-3]), *row[-3:]) for case, row in zip(cases, rows)}
    if not all(found.transfers for found in counts.values()):
        raise ValueError(f"no access was seen: {library} needs -DKOINE_SANITIZE=thread")
    return counts


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 or value == int(value) else report.three_digits(value)


def table(machine: Machine, runs: list[dict[str, Counts]]) -> str:
    """Markdown. A cell has the first run's count, and in brackets the bound and the others'."""
    lines = ["| Case | Transfers a rank | % within a cache, NUMA node, socket; between sockets "
             "| Longest chain | Crossings of a data line | Readers of one line |",
             "|---" * 6 + "|"]
    for case, own in runs[0].items():
        counts = [own, lower_bound(machine, case), *(run[case] for run in runs[1:])]

        def cell(values: list[float]) -> str:
            return f"{figure(values[0])} ({'; '.join(map(figure, values[1:]))})"

        is_short = parse_case(case)[1] < LINE
        lines.append("| " + " | ".join([
            case.replace(":0", ""), cell([each.transfers / machine.cpus for each in counts]),
            ", ".join(f"{100 * part / own.transfers:.0f}" for part in own.by_distance),
            cell([each.chain for each in counts]) if is_short else "",
            "" if is_short else cell([each.data_crossings / data_lines(machine, case)
                                      for each in counts]),
            cell([each.most_readers for each in counts])]) + " |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build-dir", type=Path, default="build/threads",
                        help="Koine's build for ThreadSanitizer (default: %(default)s)")
    parser.add_argument("--baseline", type=Path, metavar="BUILD_DIR",
                        help="another such build, as of the last release")
    parser.add_argument("--machines", nargs="+", choices=MACHINES, default=list(MACHINES))
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="KIND:BYTES",
                        help="(default: %(default)s)")
    options = parser.parse_args()
    build = options.build_dir.resolve()
    libraries = [build] + ([options.baseline.resolve()] if options.baseline else [])
    print(f"In brackets: the lower bound{'; the baseline' if options.baseline else ''}")
    for name in options.machines:
        machine = MACHINES[name]
        runs = [count(build, library, machine, options.cases) for library in libraries]
        print(f"\n{machine.sockets} x {machine.cores} cores, {machine.cache_cores} to a cache\n\n"
              f"{table(machine, runs)}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"transfers: {error}")
