"""The MPIs that are compared: how to install each, compile for it, and run it at its best."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path

KOINE = "koine"
# A second build of Koine, to judge a change by.
BASELINE = "baseline"
TITLES = {"ompi4": "Open MPI 4", "ompi5": "Open MPI 5", "ompi5-ucx": "Open MPI 5, UCX",
          "mpich4": "MPICH 4", "mpich5": "MPICH 5", "intel": "Intel MPI", KOINE: "Koine"}
SOURCES = Path(__file__).resolve().parent
# A group, its program's folder, and the key that only the settings of a tolerant MPI have.
RECOVERY = "recovery"


@dataclass(frozen=True)
class Debian:
    packages: tuple[str, ...]

    def provide(self) -> bool:
        """Installs the packages if need be. False, with a warning, if that cannot be done here."""
        if not shutil.which("apt-get"):
            return warn_left_out(self.packages[0], "apt-get")
        states = subprocess.run(["dpkg-query", "-Wf=${db:Status-Status} ", *self.packages],
                                capture_output=True, text=True).stdout.split()
        if states != ["installed"] * len(self.packages):
            apt = ["sudo"] * (os.geteuid() != 0) + ["apt-get", "-q", "-y"]
            run_aloud([*apt, "update"])
            run_aloud([*apt, "install", "--no-install-recommends", *self.packages])
        return True


@dataclass(frozen=True)
class Conda:
    prefix: Path
    packages: tuple[str, ...]

    def provide(self) -> bool:
        """As Debian.provide. Several processes may ask at once."""
        # The packages' own files appear one by one, so none of them shows that all are there.
        complete = self.prefix / ".complete"
        if complete.exists():
            return True
        if not shutil.which("micromamba"):
            return warn_left_out(self.packages[0], "micromamba")
        self.prefix.parent.mkdir(parents=True, exist_ok=True)
        # One lock for all prefixes, since they share micromamba's cache.
        with open(self.prefix.parent / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                run_aloud(["micromamba", "create", "-q", "-y", "-p", str(self.prefix),
                           "--override-channels", "-c", "conda-forge", *self.packages])
                complete.touch()
        return True


def run_aloud(command: list[str]) -> None:
    print(shlex.join(command), file=sys.stderr)
    subprocess.run(command, check=True, stdout=sys.stderr)


def warn_left_out(package: str, tool: str) -> bool:
    print(f"WARNING: {package} is LEFT OUT of the comparison: installing it needs {tool}, "
          "which is not on PATH", file=sys.stderr)
    return False


@dataclass(frozen=True)
class Entrant:
    name: str
    needs: tuple[Debian | Conda, ...]
    compiler: list[str]
    launcher: list[str]
    # Launcher flags and VARIABLE=value words, for "all" and for each group that needs more.
    settings: dict[str, str]
    environment: dict[str, str] = field(default_factory=dict)
    link_flags: list[str] = field(default_factory=list)

    def compile(self, folder: Path, source: Path = SOURCES) -> Path:
        """Builds a folder's program, with the same compiler and flags for all, if it is stale."""
        # The same name may stand for another installation next time.
        installation = f"{zlib.crc32(str(self.compiler).encode()):08x}"
        program = folder / f"{source.name}-{self.name}-{installation}"
        changed = max(path.stat().st_mtime for path in source.glob("*.[ch]"))
        if not program.exists() or program.stat().st_mtime < changed:
            sources = sorted(map(str, source.glob("*.c")))
            subprocess.run([*self.compiler, "-O2", "-pthread", "-o", str(program), *sources,
                            *self.link_flags],
                           env=os.environ | {"OMPI_CC": "cc", "MPICH_CC": "cc"}, check=True)
        return program

    def launch(self, mode: str, ranks: int) -> tuple[list[str], dict[str, str]]:
        """The command that precedes the program's name, and the variables to add."""
        words = f"{self.settings.get('all', '')} {self.settings.get(mode, '')}".split()
        variables = dict(word.split("=", 1) for word in words if "=" in word)
        flags = [word for word in words if "=" not in word]
        return [*self.launcher, *flags, "-n", str(ranks)], self.environment | variables


# Naming the transports spares a second of probing, and ROMIO writes many times faster than OMPIO.
OMPI = "--allow-run-as-root --oversubscribe --mca io ^ompio"
OMPI_OVERSUBSCRIBED = "--bind-to none --mca mpi_yield_when_idle 1"
# Without this, collectives between ranks of one node would bypass the sockets.
OMPI_TCP = "--bind-to core --mca coll basic,tuned,libnbc"
OMPI_OB1 = {
    "all": f"{OMPI} --mca pml ob1",
    "shm": "--bind-to core --mca btl vader,self",
    "tcp": f"{OMPI_TCP} --mca btl tcp,self --mca btl_tcp_if_include lo",
    "oversubscribed": f"{OMPI_OVERSUBSCRIBED} --mca btl vader,self",
    "threads": "--bind-to core --mca mpi_yield_when_idle 1 --mca btl vader,self",
}
# Debian's settings leave out the only component that has windows over TCP.
OMPI_4 = OMPI_OB1 | {"tcp": f"{OMPI_OB1['tcp']} --mca osc pt2pt"}
OMPI_5 = OMPI_OB1 | {RECOVERY: f"--with-ft ulfm {OMPI_OB1['oversubscribed']}"}
OMPI_UCX = {
    "all": f"{OMPI} --mca pml ucx --mca osc ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
           " --mca btl self",
    "shm": "--bind-to core UCX_TLS=self,sm",
    "tcp": f"{OMPI_TCP} UCX_TLS=tcp,self UCX_NET_DEVICES=lo",
    "oversubscribed": f"{OMPI_OVERSUBSCRIBED} UCX_TLS=self,sm",
    "threads": "--bind-to core UCX_TLS=self,sm",
}
MPICH = {
    "shm": "-bind-to core UCX_TLS=self,sm",
    "tcp": "-bind-to core MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self UCX_NET_DEVICES=lo",
    "oversubscribed": "UCX_TLS=self,sm",
    "threads": "-bind-to core UCX_TLS=self,sm",
}
INTEL = {
    "all": "-launcher fork -hosts 127.0.0.1",
    "shm": "I_MPI_FABRICS=shm",
    "tcp": "I_MPI_FABRICS=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo I_MPI_COLL_INTRANODE=pt2pt",
    "oversubscribed": "I_MPI_FABRICS=shm I_MPI_THREAD_YIELD=2 I_MPI_SPIN_COUNT=1",
    "threads": "I_MPI_FABRICS=shm",
}


def rivals_folder(build: Path) -> Path:
    """Where conda-forge's packages are kept, for the benchmark and the tests alike."""
    return Path(os.environ.get("RIVALS_DIR") or build / "rivals").resolve()


def open_mpi_5(rivals: Path) -> Conda:
    return Conda(rivals / "ompi5", ("openmpi=5", "ucx"))


def mpich_5(rivals: Path) -> Conda:
    return Conda(rivals / "mpich5", ("mpich=5",))


def tools(prefix: Path) -> tuple[list[str], list[str]]:
    return [f"{prefix}/bin/mpicc"], [f"{prefix}/bin/mpiexec"]


def koine(name: str, build: Path, **settings: str) -> Entrant:
    return Entrant(name, (), *tools(build), {"tcp": "KOINE_TRANSPORTS=tcp", **settings})


def all_entrants(build: Path, rivals: Path, tolerant: bool = False) -> list[Entrant]:
    """`tolerant` gives Koine fault tolerance in every group."""
    ompi, mpich = open_mpi_5(rivals), mpich_5(rivals)
    intel = Conda(rivals / "impi", ("impi_rt",))
    intel_lib = f"{intel.prefix}/lib"
    return [
        koine(KOINE, build, recovery="--with-ft ulfm", all="KOINE_FAULT_TOLERANCE=on" * tolerant),
        Entrant("ompi4", (Debian(("openmpi-bin", "libopenmpi-dev")),),
                ["mpicc.openmpi"], ["mpiexec.openmpi"], OMPI_4),
        Entrant("ompi5", (ompi,), *tools(ompi.prefix), OMPI_5),
        Entrant("ompi5-ucx", (ompi,), *tools(ompi.prefix), OMPI_UCX),
        Entrant("mpich4", (Debian(("mpich", "libmpich-dev")),),
                ["mpicc.mpich"], ["mpiexec.mpich"], MPICH),
        Entrant("mpich5", (mpich,), *tools(mpich.prefix), MPICH,
                link_flags=[f"-Wl,-rpath,{mpich.prefix}/lib"]),
        # Intel's package has neither a wrapper nor headers, but it has MPICH's ABI.
        Entrant("intel", (intel, mpich), ["cc", f"-I{mpich.prefix}/include"],
                tools(intel.prefix)[1], INTEL,
                {"I_MPI_ROOT": str(intel.prefix), "FI_PROVIDER_PATH": intel_lib,
                 "LD_LIBRARY_PATH": intel_lib},
                [f"-L{intel_lib}", "-lmpi"]),
    ]
