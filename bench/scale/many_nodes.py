"""Counts the messages of start-up and of each collective on a test cluster of many nodes.

Needs root, Slurm and sshd. Fails if a count is above what the design allows.
"""

import argparse
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from math import ceil, log2
from pathlib import Path
from statistics import median

TESTS = Path(__file__).resolve().parents[2] / "tests"
RANKS_A_NODE = 2
LONG = 1 << 16

# The most messages between nodes that the design allows one rank, by nodes and ranks.
Bound = Callable[[int, int], int]


def log(members: int) -> int:
    return ceil(log2(members))


def bounds(cases: str, bound: Bound) -> dict[str, Bound]:
    return dict.fromkeys(cases.split(), bound)


# A case is a collective and the 4-byte words in a block.
DESIGN = {
    **bounds("Barrier:2 Bcast:2 Allreduce:2", lambda nodes, ranks: log(nodes)),
    **bounds("Reduce:2 Gather:2 Gatherv:2", lambda nodes, ranks: 1),
    **bounds("Scatter:2", lambda nodes, ranks: log(ranks)),
    **bounds("Alltoall:2 Alltoall:100", lambda nodes, ranks: ceil((nodes - 1) / RANKS_A_NODE)),
    **bounds("Allgather:2 Allgatherv:2", lambda nodes, ranks: 2 * log(nodes)),
    **bounds(f"Scan:2 Exscan:2 Reduce:{LONG}", lambda nodes, ranks: log(ranks) + 1),
    **bounds(f"Reduce_scatter:2 Reduce_scatter_block:{LONG}", lambda nodes, ranks: log(ranks) + 2),
    **bounds(f"Allreduce:{LONG}", lambda nodes, ranks: 2 * log(nodes) + 1),
    **bounds(f"Bcast:{4 * LONG}", lambda nodes, ranks: 3 * log(nodes)),
    **bounds("Scatterv:2 Alltoallv:2 Alltoallw:2 Allgather:8192",
             lambda nodes, ranks: ranks - 1),
}

# Stands in for ssh, and keeps what passes through the login.
TAP = """#!/bin/bash
exec {ssh} "$@" < <(tee {folder}/orders.$HOSTNAME.$$) > >(tee {folder}/reports.$HOSTNAME.$$)
"""
# Who it is, what to start, the end of the exchange and of the job; for one, the end of the input.
ORDERS_TO_AN_AGENT = 5
# The login, the start, MPI_Init, the first and the last rank's arrival; then each rank's end.
REPORTS_OF_AN_AGENT = 5 + RANKS_A_NODE
REQUESTS_FOR_INPUT = 1


def output_of(*argv: object) -> str:
    return subprocess.run(list(map(str, argv)), text=True, check=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE).stdout


def launchers(build: Path, nodes: int) -> dict[str, list[object]]:
    mpiexec, hosts = build / "bin/mpiexec", f"n[1-{nodes}]"
    slurm: list[object] = ["--quiet", "-w", hosts, f"--ntasks-per-node={RANKS_A_NODE}"]
    return {"mpiexec over ssh": [mpiexec, "-H", f"{hosts}:{RANKS_A_NODE}"],
            "mpiexec in salloc": ["salloc", *slurm, mpiexec],
            **{f"srun --mpi={flavour}": ["srun", f"--mpi={flavour}", *slurm]
               for flavour in ("pmix", "pmi2", "none")}}


def print_table(title: str, sizes: list[int], rows: dict[str, list[str]]) -> None:
    print(f"\n{title}")
    for name, cells in {"nodes": list(map(str, sizes)), **rows}.items():
        print(f"{name:28}" + "".join(f"{cell:>18}" for cell in cells), flush=True)


def count_orders(frames: bytes) -> int:
    """A frame has six words, the last of which is the length of its body."""
    count = at = 0
    while at < len(frames):
        at += 24 + struct.unpack_from("<I", frames, at + 20)[0]
        count += 1
    return count


def control_messages(build: Path, sizes: list[int]) -> bool:
    rows: dict[str, list[str]] = {}
    as_designed = True
    for nodes in sizes:
        with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:
            folder = Path(name)
            (folder / "ssh").write_text(TAP.format(ssh=shutil.which("ssh"), folder=folder))
            (folder / "ssh").chmod(0o755)
            output_of(*launchers(build, nodes)["mpiexec over ssh"], "-launcher-exec",
                      folder / "ssh", build / "bench/scale/job")
            orders = [path.read_bytes() for path in folder.glob("orders.*")]
            reports = sum(path.read_bytes().count(b"\1K") for path in folder.glob("reports.head.*"))
        most = max(map(count_orders, orders))
        as_designed &= most <= ORDERS_TO_AN_AGENT
        as_designed &= reports <= REPORTS_OF_AN_AGENT * nodes + REQUESTS_FOR_INPUT
        for what, count in {"logins": len(orders), "orders to an agent": most,
                            "their bytes": min(map(len, orders)),
                            "reports to mpiexec": reports}.items():
            rows.setdefault(what, []).append(str(count))
    print_table("Start and end of a job over ssh: mpiexec's own messages", sizes, rows)
    return as_designed


def packets_of(nodes: int, *argv: object) -> list[int]:
    """To and from each node, as the switch counts them."""
    def read() -> list[int]:
        ports = dict(re.findall(r"to-n(\d+):(.*)", Path("/proc/net/dev").read_text()))
        counts = [ports[str(node + 1)].split() for node in range(nodes)]
        return [int(count[1]) + int(count[9]) for count in counts]

    before = read()
    output_of(*argv)
    return [after - earlier for after, earlier in zip(read(), before)]


def packets(build: Path, sizes: list[int]) -> None:
    for what, program in ("true", "true"), ("a job with one allreduce", build / "bench/scale/job"):
        rows: dict[str, list[str]] = {}
        for nodes in sizes:
            for name, launcher in launchers(build, nodes).items():
                counts = packets_of(nodes, *launcher, program)
                rows.setdefault(name, []).append(f"{median(counts):.0f} / {max(counts)}")
        print_table(f"Running {what}: packets of the median / the busiest node", sizes, rows)


def collectives(build: Path, sizes: list[int]) -> bool:
    rows: dict[str, list[str]] = {case: [] for case in DESIGN}
    as_designed = True
    for nodes in sizes:
        over_ssh, under_srun = (
            output_of(*launchers(build, nodes)[name], build / "tests/coll/count_messages", *DESIGN)
            for name in ("mpiexec over ssh", "srun --mpi=pmix"))
        if over_ssh != under_srun:
            print(f"On {nodes} nodes, ssh gives\n{over_ssh}but srun gives\n{under_srun}")
            as_designed = False
        for case, most, total, *_ in map(str.split, over_ssh.splitlines()):
            bound = DESIGN[case](nodes, nodes * RANKS_A_NODE)
            as_designed &= int(most) <= bound
            rows[case].append(f"{most} ({bound}) / {total}")
    print_table("Collectives, over ssh and under srun: messages between nodes of the busiest rank "
                "(by design) / in all", sizes, rows)
    return as_designed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build-dir", type=Path, default="build", help="Koine's build tree")
    parser.add_argument("--nodes", type=int, nargs="+", default=[8, 16, 32, 64],
                        help="(default: %(default)s)")
    parser.add_argument("--on-head", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    build, sizes = options.build_dir.resolve(), options.nodes
    if not 8 <= min(sizes) <= max(sizes) <= 64:
        parser.error("--nodes must be from 8 to 64")
    if not options.on_head:
        return subprocess.call([sys.executable, "-m", "cluster.cluster", "--nodes", str(max(sizes)),
                                sys.executable, str(Path(__file__).resolve()), "--on-head",
                                "--build-dir", str(build), "--nodes", *map(str, sizes)],
                               env=os.environ | {"PYTHONPATH": str(TESTS)})
    as_designed = control_messages(build, sizes)
    packets(build, sizes)
    as_designed &= collectives(build, sizes)
    print("\nThe counts are as designed." if as_designed else "\nA count is ABOVE ITS BOUND.")
    return 0 if as_designed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"scale: {error}")
