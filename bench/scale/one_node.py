"""Many ranks, and many messages, on this machine, which must otherwise be idle.

Prints each figure beside its target, and fails if one is missed. docs/scaling.md has the method.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

SIZES = (100, 1000, 1024)
# How much more counts as flat, or as no growth.
FLAT = 1.25
MIB = 1 << 20
FLOOD_BYTES = 2 << 30
SETTLING_SECONDS = 0.3
TURNS_PER_ROUND = 4
MEMORY_LOOKS = 5

# A description, its figure, and the most that the figure may be.
Check = tuple[str, float, float]


def output_of(*argv: object, env: dict[str, str] | None = None) -> str:
    return subprocess.run(list(map(str, argv)), env=os.environ | (env or {}), text=True, check=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout


def job(build: Path, ranks: int) -> list[object]:
    return [build / "bin/mpiexec", "-n", ranks, build / "bench/scale/job"]


def empty(build: Path, count: int) -> list[object]:
    return [build / "bench/scale/empty", count]


def seconds_of(argv: list[object]) -> float:
    start = time.perf_counter()
    output_of(*argv)
    return time.perf_counter() - start


def start(build: Path, rounds: int) -> Iterator[Check]:
    turns = [{size: (seconds_of(job(build, size)), seconds_of(empty(build, size)))
              for size in SIZES} for _ in range(rounds)]
    for size in SIZES:
        ours, floor = (median(turn[size][side] for turn in turns) for side in (0, 1))
        print(f"{size} ranks: {ours:.3f} s, {ours / size * 1e3:.2f} ms a rank; "
              f"empty processes: {floor:.3f} s, {floor / size * 1e3:.2f} ms each")
    # Turn by turn, since the host's speed changes less within one.
    yield ("1,024 ranks over as many empty processes, in time",
           median(turn[1024][0] / turn[1024][1] for turn in turns), 3)
    yield ("time a rank, 1,000 over 100",
           median((turn[1000][0] / 1000) / (turn[100][0] / 100) for turn in turns), FLAT)


def spare_bytes() -> int:
    """Memory that is free, waits on a CPU's own list of free pages, or only caches a file."""
    time.sleep(SETTLING_SECONDS)
    kib = {name: int(value) for name, value in
           re.findall(r"^(\w+): +(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE)}
    pages = sum(map(int, re.findall(r"count: +(\d+)", Path("/proc/zoneinfo").read_text())))
    return (1024 * (kib["MemFree"] + kib["Buffers"] + kib["Cached"] - kib["Shmem"])
            + pages * os.sysconf("SC_PAGESIZE"))


def bytes_of(argv: list[object]) -> int:
    """What the machine loses, in the kernel and shared memory too, while the command holds."""
    before = spare_bytes()
    with subprocess.Popen([*map(str, argv), "hold"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        taken = before - spare_bytes()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return taken


def memory(build: Path, rounds: int) -> Iterator[Check]:
    """One look can be out by more than a small job takes, since the rest of the machine counts."""
    ours, floor = {}, {}
    for size in SIZES:
        ours[size], floor[size] = (median(bytes_of(argv) for _ in range(MEMORY_LOOKS)) / size / MIB
                                   for argv in (job(build, size), empty(build, size)))
        print(f"{size} ranks: {ours[size]:.3f} MiB a rank; empty processes: {floor[size]:.3f} each")
    yield "MiB a rank beyond an empty process, of 1,024", ours[1024] - floor[1024], 1
    yield "memory a rank, 1,000 over 100", ours[1000] / ours[100], FLAT


def take_turn(process: subprocess.Popen[str]) -> float:
    assert process.stdout
    print(file=process.stdin, flush=True)
    line = process.stdout.readline()
    if not line:
        raise subprocess.CalledProcessError(process.wait(), process.args)
    return float(line)


def pair(build: Path, rounds: int) -> Iterator[Check]:
    """The jobs take short turns, since a virtual machine's cores move within seconds, and that
    changes every latency threefold."""
    sizes = 2, 100, 1000
    with ExitStack() as stack:
        jobs = [stack.enter_context(subprocess.Popen(
            [*map(str, job(build, size)), "pair"], text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE)) for size in sizes]
        # The first turn waits for them to start.
        turns = [list(map(take_turn, jobs)) for _ in range(1 + rounds * TURNS_PER_ROUND)][1:]
    print("; ".join(f"{size} ranks: {median(times):.3f} us"
                    for size, times in zip(sizes, zip(*turns))))
    for name, base in ("alone", 0), ("among 100", 1):
        yield (f"a pair's latency, among 1,000 over {name}",
               median(turn[2] / turn[base] for turn in turns), FLAT)


def flood(build: Path, rounds: int) -> Iterator[Check]:
    for transport in "shm", "tcp":
        for call, size in ("send", 1024), ("isend", 1024), ("isend", 256):
            grown = output_of(build / "bin/mpiexec", "-n", 2, build / "tests/p2p/flood", call,
                              FLOOD_BYTES // size, size,
                              env={"KOINE_TRANSPORTS": transport, "KOINE_TCP_INTERFACES": "lo"})
            yield f"receiver's MiB, 2 GiB by {call} of {size} bytes, {transport}", int(grown), 256


PARTS: dict[str, Callable[[Path, int], Iterator[Check]]] = {
    part.__name__: part for part in (start, memory, pair, flood)}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build-dir", type=Path, default="build", help="Koine's build tree")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=15, help="of timings (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    all_met = True
    for name in options.parts:
        for what, figure, most in PARTS[name](options.build_dir.resolve(), options.rounds):
            # A negative figure is a failed measurement.
            met = 0 <= figure <= most
            print(f"{'ok' if met else 'MISSED':6} {what}: {figure:.3g} (at most {most})",
                  flush=True)
            all_met &= met
    return all_met


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"scale: {error}")
