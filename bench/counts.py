"""Counts what a message costs Koine and Open MPI on the kernel's verbs stack.

It boots the guests of tests/verbs, and runs counter/pingpong.c there under the same counter. A cell
has the sender's count and the receiver's, for one message in the steady state.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from entrants import KOINE, SOURCES, TITLES

sys.path.insert(0, str(SOURCES.parent / "tests"))
from verbs.fabrics import FABRICS  # noqa: E402
from verbs.guests import Guests, boot, image_folder  # noqa: E402

# For each size, and each thing counted: the sender's count and the receiver's.
Counts = dict[int, dict[str, tuple[float, float]]]

# Bytes, and round trips. The short ones take in what a library does once in many messages.
ROUNDS = {8: 256, 16 << 10: 64, 1 << 20: 8}
COLUMNS = ["registrations", "copies", "allocations", "driver_calls", "doorbells"]
OPEN_MPI = "ompi4"
OPEN_MPI_FLAGS = {
    "ucx": "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
    "ofi": "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs;ofi_rxm",
}


def koine_job(build: Path, transport: str) -> tuple[list[object], Path]:
    return (["env", f"KOINE_TRANSPORTS={transport}", build / "bin/mpiexec", "-hosts", "v1,v2"],
            build / "bench/counter/pingpong")


def open_mpi_job(build: Path, transport: str, variables: Mapping[str, str],
                 folder: Path) -> tuple[list[object], Path]:
    program = folder / "pingpong-ompi4"
    if not program.exists():
        subprocess.run(["mpicc.openmpi", "-O2", "-D_GNU_SOURCE", "-o", program,
                        SOURCES / "counter/pingpong.c"], check=True)
    # For its default of 256 peers, rxm asks for a longer completion queue than Soft-RoCE has.
    return (["mpiexec.openmpi", "--allow-run-as-root", "--host", "v1,v2", "--mca", "btl", "self",
             "--mca", "osc", "pt2pt", "--mca", "oob_tcp_if_include", "eth0",
             *OPEN_MPI_FLAGS[transport].split(), "-x", "FI_UNIVERSE_SIZE=16",
             *(word for name in variables for word in ("-x", name))], program)


def count(guests: Guests, build: Path, mpi: str, fabric: str, folder: Path,
          rounds: Mapping[int, int] = ROUNDS) -> Counts:
    """The folder is for programs. The guests must share it."""
    transport, variables = FABRICS[fabric]
    launcher, program = (koine_job(build, transport) if mpi == KOINE
                         else open_mpi_job(build, transport, variables, folder))
    result = guests.run(*launcher, "-n", 2,
                        "env", f"LD_PRELOAD={build}/bench/counter/libcounter.so", program,
                        *(f"{size}:{number}" for size, number in rounds.items()),
                        env=variables, timeout=600)
    if result.returncode:
        raise RuntimeError(f"{TITLES[mpi]} failed over {fabric}: {result.stdout}{result.stderr}")
    counts: Counts = {size: {} for size in rounds}
    for size, what, sender, receiver in map(str.split, result.stdout.splitlines()):
        counts[int(size)][what] = float(sender), float(receiver)
    for row in counts.values():
        called, traced = row["called_copies"], row["traced_copies"]
        row["copies"] = max(called[0], traced[0]), max(called[1], traced[1])
    return counts


def print_rows(fabric: str, counts: Mapping[str, Counts], sizes: list[int]) -> None:
    for size in sizes:
        for mpi, rows in counts.items():
            cells = [" + ".join(f"{round(end, 2):g}" for end in rows[size][what])
                     for what in COLUMNS]
            print("|", " | ".join([fabric, str(size), TITLES[mpi], *cells]), "|", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build-dir", type=lambda text: Path(text).resolve(), default="build",
                        help="Koine's build tree")
    parser.add_argument("--fabrics", nargs="+", choices=list(FABRICS), default=list(FABRICS))
    parser.add_argument("--entrants", nargs="+", choices=[KOINE, OPEN_MPI],
                        default=[KOINE, OPEN_MPI])
    parser.add_argument("--sizes", nargs="+", type=int, default=list(ROUNDS), metavar="BYTES")
    parser.add_argument("--guests", type=Path, metavar="FOLDER",
                        help="a running pair that shares the build tree, in place of a new one")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    build = options.build_dir
    rounds = {size: ROUNDS.get(size, 32) for size in options.sizes}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=build)))
        # The build tree's path may be too long for a socket.
        sockets = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        guests = Guests(options.guests) if options.guests else stack.enter_context(
            boot(sockets, image_folder(build), [folder]))
        titles = ["Fabric", "Bytes", "MPI", *(what.replace("_", " ").capitalize()
                                              for what in COLUMNS)]
        print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
        for fabric in options.fabrics:
            print_rows(fabric, {mpi: count(guests, build, mpi, fabric, folder, rounds)
                                for mpi in options.entrants}, options.sizes)


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, subprocess.SubprocessError) as error:
        sys.exit(f"bench: {error}")
