"""Compares ping-pong through UCX and libfabric with the MPIs that are built on the same library.

All use the library's tcp on loopback. Their jobs stay alive and take short turns on the same two
cores, so that a host whose speed drifts treats them alike. A ratio is the median, over the rounds,
of a rival's time divided by Koine's: above 1, Koine is faster.
"""

import argparse
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from entrants import KOINE, OMPI, OMPI_UCX, all_entrants, open_mpi_5, rivals_folder
from groups import Group
from jobs import Runner, keep_to_two_cores
from report import three_digits

RANKS = 2
PROVIDERS = "UCX_TLS=tcp,self UCX_NET_DEVICES=lo FI_PROVIDER=tcp FI_TCP_IFACE=lo"
MPICH = "-bind-to core MPIR_CVAR_NOLOCAL=1"
OMPI_OVER_UCX = f"{OMPI_UCX['all']} --bind-to core"
# Open MPI 5 does not start on libfabric 2's tcp without the layer that 1.17 always puts on top.
OMPI_OVER_OFI = (f"{OMPI} --bind-to core --mca pml cm --mca mtl ofi --mca btl self"
                 " --mca opal_common_ofi_provider_include tcp;ofi_rxm FI_PROVIDER=tcp;ofi_rxm")


def contests(rivals: Path) -> dict[str, dict[str, str]]:
    """For each library, each entrant's settings. Koine keeps TCP open, as it does by itself."""
    newer = open_mpi_5(rivals).prefix / "lib"
    return {
        "debian-ucx": {KOINE: "KOINE_TRANSPORTS=ucx,tcp", "mpich4": MPICH, "ompi4": OMPI_OVER_UCX},
        "conda-ucx": {KOINE: f"KOINE_TRANSPORTS=ucx,tcp KOINE_UCX_LIBRARY={newer}/libucp.so.0",
                      "mpich5": f"{MPICH} MPIR_CVAR_CH4_NETMOD=ucx", "ompi5": OMPI_OVER_UCX},
        "debian-ofi": {KOINE: "KOINE_TRANSPORTS=ofi,tcp", "ompi4": OMPI_OVER_OFI},
        "conda-ofi": {KOINE: f"KOINE_TRANSPORTS=ofi,tcp KOINE_OFI_LIBRARY={newer}/libfabric.so.1",
                      "mpich5": f"{MPICH} MPIR_CVAR_CH4_NETMOD=ofi", "ompi5": OMPI_OVER_OFI},
    }


def print_case(title: str, times: dict[str, list[float]]) -> None:
    print(title)
    for name, rounds in times.items():
        line = f"  {name:8}{three_digits(statistics.median(rounds)):>7} us"
        if name != KOINE:
            low, ratio, high = statistics.quantiles(
                [theirs / ours for theirs, ours in zip(rounds, times[KOINE])], method="inclusive")
            line += f"  ratio {ratio:.2f}, quartiles {low:.2f} and {high:.2f}"
        print(line, flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    libraries = list(contests(Path()))
    parser.add_argument("--build-dir", type=lambda text: Path(text).resolve(), default="build",
                        help="Koine's build tree")
    parser.add_argument("--libraries", nargs="+", choices=libraries, default=libraries)
    parser.add_argument("--cases", nargs="+", default=["pingpong:8", "pingpong:1M"],
                        metavar="KIND:BYTES")
    parser.add_argument("--launches", type=int, default=8,
                        help="a job can be lucky for its whole life (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=15,
                        help="for each launch (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.012,
                        help="for one case in one round (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 2 or options.launches < 1 or not options.seconds > 0:
        parser.error("--rounds must be at least 2, and --launches and --seconds positive")
    return options


def benchmark(options: argparse.Namespace) -> None:
    rivals = rivals_folder(options.build_dir)
    mpis = {mpi.name: mpi for mpi in all_entrants(options.build_dir, rivals)}
    (options.build_dir / "bench").mkdir(parents=True, exist_ok=True)
    keep_to_two_cores()
    for library in options.libraries:
        entrants = [replace(mpis[name], settings={"fabric": f"{PROVIDERS} {words}"})
                    for name, words in contests(rivals)[library].items()]
        if not all(need.provide() for entrant in entrants for need in entrant.needs):
            raise ValueError(f"the rivals on {library} cannot be installed")
        runner = Runner({entrant.name: entrant.compile(options.build_dir / "bench")
                         for entrant in entrants}, options.seconds)
        group = Group("fabric", library, RANKS, tuple(options.cases))
        launches = [runner.compare(group, entrants, options.rounds)
                    for _ in range(options.launches)]
        if runner.failures:
            raise ValueError(f"jobs failed: {', '.join(runner.failures)}")
        for rows in zip(*launches):
            print_case(f"{library} {rows[0].case}",
                       {name: [time for row in rows for time in row.rounds[name]]
                        for name in rows[0].rounds})


if __name__ == "__main__":
    try:
        benchmark(parse_arguments())
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        sys.exit(f"bench: {error}")
