"""The other MPIs that are installed, and running their programs on Koine."""

import os
import re
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from harness import SOURCE

ARCH = sysconfig.get_config_var("MULTIARCH")
COMPILERS = {"c": ("mpicc", "cc"), "c++": ("mpicxx", "c++"), "fortran": ("mpifort", "gfortran")}
ONE_NODE = ("-n", 2)
TWO_NODES = ("-launcher", "fork", "-hosts", "a,b", "-n", 2, "-x", "KOINE_TCP_INTERFACES=lo")
LAYOUTS = pytest.mark.parametrize("layout", [ONE_NODE, TWO_NODES], ids=["one_node", "two_nodes"])


def output(*argv, **options):
    result = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    if "created by a different version of GNU Fortran" in result.stderr:
        pytest.skip("this gfortran cannot read that MPI's modules")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@dataclass(frozen=True)
class Rival:
    name: str
    abi: str
    include: Path
    lib: Path
    stem: str = "mpi"

    def require(self):
        if not (self.include / "mpi.h").exists():
            pytest.skip(f"{self.name} is not installed with its headers in {self.include}")

    def libraries(self, language):
        stems = {"mpich": {"c": [""], "fortran": ["fort"], "c++": ["cxx"]},
                 "openmpi": {"c": [""], "c++": ["_cxx"],
                             "fortran": ["_usempif08", "_usempi_ignore_tkr", "_mpifh"]}}
        version = 12 if self.abi == "mpich" else 40
        paths = [self.lib / f"lib{self.stem}{end}.so.{version}"
                 for end in stems[self.abi][language]]
        return [path for path in paths if path.exists()]

    def build(self, program, *arguments, language="c"):
        """Compiles with Debian's wrapper. Another installation's may name a missing compiler."""
        self.require()
        wrapper, compiler = COMPILERS[language]
        if self in DEBIAN:
            command = [f"{wrapper}.{self.name}", *arguments]
        else:
            command = [compiler, f"-I{self.include}", *arguments, *self.libraries(language),
                       *self.libraries("c"), f"-Wl,-rpath-link,{self.lib}"]
        output(*command, "-lm", "-pthread", "-o", program, cwd=program.parent)
        return program


DEBIAN = [Rival("mpich", "mpich", Path(f"/usr/include/{ARCH}/mpich"), Path(f"/usr/lib/{ARCH}"),
                "mpich"),
          Rival("openmpi", "openmpi", Path(f"/usr/lib/{ARCH}/openmpi/include"),
                Path(f"/usr/lib/{ARCH}"))]
# Further installations, such as newer releases: their prefixes, with colons between.
PREFIXES = [Path(prefix) for prefix in os.environ.get("TEST_MPI_PREFIXES", "").split(":") if prefix]
RIVALS = DEBIAN + [Rival(prefix.name,
                         "openmpi" if (prefix / "lib/libmpi.so.40").exists() else "mpich",
                         prefix / "include", prefix / "lib") for prefix in PREFIXES]
EACH_RIVAL = pytest.mark.parametrize("rival", RIVALS, ids=lambda rival: rival.name)


def hello(rival, folder, *flags):
    return rival.build(folder / rival.name, SOURCE / "tests/abi/hello.c", f"-I{SOURCE}/tests",
                       *flags)


def assert_greeted(result, ranks):
    lines = result.stdout.splitlines()
    assert len(lines) == ranks and all(line.startswith(f"{ranks}: ") and "Koine" in line
                                       for line in lines), result.stdout + result.stderr


def exports(library):
    """The size of each exported variable, and None for each function."""
    rows = [line.split() for line in output("readelf", "-W", "--dyn-syms", library).splitlines()]
    return {row[7]: int(row[2], 0) if row[3] == "OBJECT" else None
            for row in rows if len(row) == 8 and row[0][0].isdigit() and row[6] != "UND"}


@cache
def sanitizer_flags(koine):
    """A library built with AddressSanitizer needs its run time first in a program that was not."""
    found = re.search(r"=> (\S*libasan\S*)", output("ldd", koine.build / "lib/libmpi_abi.so.1"))
    return ("-x", f"LD_PRELOAD={found[1]}", "-x", "ASAN_OPTIONS=detect_leaks=0") if found else ()


def require_plain_build(koine):
    if sanitizer_flags(koine):
        pytest.skip("a library built with a sanitizer needs programs that are too")


def build_on_koine(koine, abi, product, *arguments):
    """Compiles with Koine's own wrapper and headers."""
    require_plain_build(koine)
    result = koine.run(koine.command("mpicc"), f"-I{SOURCE}/tests", *arguments, "-o", product,
                       env={"KOINE_ABI": abi}, cwd=product.parent)
    assert result.returncode == 0, result.stderr
    return product


def module_command():
    """Debian installs either, never both."""
    for command in (os.environ.get("LMOD_CMD", "/usr/share/lmod/lmod/libexec/lmod"),
                    os.environ.get("MODULES_CMD", ""), "modulecmd"):
        if shutil.which(command):
            return shutil.which(command)
    pytest.skip("NEITHER LMOD NOR ENVIRONMENT MODULES IS INSTALLED")


def loader_log(folder):
    return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "loader")}


def started_libraries(folder):
    """The MPI libraries that the loader has logged there."""
    return {Path(path).resolve() for log in folder.glob("loader.*") for path in
            re.findall(r"calling init: (\S*/lib(?:mpi|open-pal)[^/\s]*)", log.read_text())}


def assert_only_koine_ran(koine, folder):
    started = started_libraries(folder)
    assert started and all(koine.build in path.parents for path in started), started


def run_on_koine(koine, folder, *argv, layout=ONE_NODE, env=None, **options):
    """Runs a job that must succeed, and in which no MPI library but Koine's may start."""
    result = koine.mpiexec(*layout, *sanitizer_flags(koine), *argv, cwd=folder,
                           env={**loader_log(folder), **(env or {})}, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert_only_koine_ran(koine, folder)
    return result
