"""Koine's headers for MPICH's and Open MPI's ABI, held against the originals and the libraries."""

import re

import pytest

from abi.rivals import DEBIAN, EACH_RIVAL, assert_greeted, build_on_koine, exports, output
from abi.test_interfaces import (HANDLES, NOT_FIXED, NOT_PASSED, WITH_MPI_1, constants_of,
                                 preprocess, print_numbers, prototypes)
from harness import SOURCE

EACH_ABI = pytest.mark.parametrize("abi", ["mpich", "openmpi"])


def own_headers(koine, rival):
    rival.require()
    return koine.build / "include/koine" / rival.abi


def series_flag(rival):
    macros = "OMPI_MAJOR_VERSION" if rival.abi == "openmpi" else "MPICH_NUMVERSION"
    number = preprocess(f"#include <mpi.h>\n{macros}", f"-I{rival.include}").split()[-1]
    return f"-DKOINE_ABI_SERIES={number[0]}"


@EACH_RIVAL
def test_constants(koine, tmp_path, rival):
    folders = own_headers(koine, rival), rival.include
    ours, theirs = (constants_of("mpi.h", folder) for folder in folders)
    names = {name for name in theirs if name.startswith("MPI_") and name not in NOT_FIXED}
    assert not {name for name in names - ours.keys() if not NOT_PASSED.fullmatch(name)}
    shared = [name for name in names & ours.keys() if "Static_assert" not in theirs[name] and
              '"' not in theirs[name]]

    def symbols(values):
        pattern = r"\b(?:ompi_(?:mpi|request|message)|OMPI_C|MPIR_Dup)_\w+"
        return {name: found for name in shared if (found := re.findall(pattern, values[name]))}

    assert symbols(ours) == symbols(theirs)
    numbers = [name for name in shared if name not in symbols(ours)]
    if rival.abi == "openmpi":
        numbers += set(re.findall(r"OMPI_COMM_TYPE_\w+", (rival.include / "mpi.h").read_text()))
    assert len(numbers) > 150
    mine, original = (print_numbers(tmp_path, "mpi.h", numbers, f"-I{folder}", WITH_MPI_1)
                      for folder in folders)
    assert mine == original


@EACH_RIVAL
def test_prototypes(koine, tmp_path, rival):
    ours = prototypes(tmp_path, "mpi.h", f"-I{own_headers(koine, rival)}")
    theirs = prototypes(tmp_path, "mpi.h", f"-I{rival.include}")
    assert len(theirs) > 350
    assert not {name: (ours.get(name), theirs[name]) for name in theirs
                if ours.get(name) != theirs[name]}


@EACH_RIVAL
def test_types_have_the_same_names_in_cxx(koine, tmp_path, rival):
    """Or a C++ library's functions that take them would not be found."""
    declared = set(re.findall(r"\w+", preprocess("#include <mpi.h>", f"-I{rival.include}")))
    names = [*HANDLES, "Status", "Aint", "Count", "Offset", "Fint", "T_enum", "T_cvar_handle",
             "T_pvar_handle", "T_pvar_session", "User_function", "Comm_copy_attr_function"]
    source = "#include <mpi.h>\n" + "".join(
        f"void take_{name}(MPI_{name} *) {{}}\n"
        for name in names if f"MPI_{name}" in declared)
    source += "char status[sizeof(MPI_Status)], alignment[alignof(MPI_Status)];\n" + "".join(
        f"char at_{field}[1 + __builtin_offsetof(MPI_Status, MPI_{field})];\n"
        for field in ("SOURCE", "TAG", "ERROR"))

    def symbols(*flags):
        output("c++", "-xc++", "-shared", "-fPIC", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX",
               *flags, "-", "-o", tmp_path / "types.so", input=source)
        return exports(tmp_path / "types.so")

    ours = symbols(f"-I{own_headers(koine, rival)}", series_flag(rival))
    assert len(ours) > 20 and ours == symbols(f"-I{rival.include}")


@EACH_ABI
def test_library_has_all_that_is_declared(koine, abi):
    text = preprocess("#include <mpi-ext.h>", f"-I{koine.build}/include/koine/{abi}")
    declared = set(re.findall(r"^(?:int|double|MPI_\w+) (P?MPIX?_\w+)\(", text, re.M))
    declared |= set(re.findall(r"\b(?:ompi|OMPI_C|MPIR)_\w+(?=;)", text))
    for line in re.findall(r"^extern (?!struct)(.*);", text, re.M):
        declared |= set(re.findall(r"\bMPI_[A-Z0-9_]+\b", line))
    library, = (koine.build / "lib/koine" / abi).glob("libmpi.so.*")
    assert len(declared) > 1000 and not declared - exports(library).keys()


@EACH_ABI
@pytest.mark.parametrize("language, standard", [("c", "c89"), ("c++", "c++98"), ("c++", "c++20")])
@pytest.mark.parametrize("series", [4, 5])
def test_headers_suit_every_compiler_mode(koine, abi, language, standard, series):
    output("cc", f"-x{language}", f"-std={standard}", "-fsyntax-only", "-Wall", "-Wextra",
           "-pedantic", "-Werror", f"-I{koine.build}/include/koine/{abi}",
           f"-DKOINE_ABI_SERIES={series}", "-", input="#include <mpi-ext.h>")


@pytest.mark.parametrize("abi, others", [
    ("standard", "OPEN_MPI OMPI_MAJOR_VERSION MPICH MPICH_NUMVERSION"),
    ("mpich", "OPEN_MPI OMPI_MAJOR_VERSION 1 40399300"),
    ("mpich5", "OPEN_MPI OMPI_MAJOR_VERSION 1 50099300"),
    ("openmpi", "1 4 MPICH MPICH_NUMVERSION"),
    ("openmpi5", "1 5 MPICH MPICH_NUMVERSION"),
])
def test_version_macros(koine, abi, others):
    version = output(koine.command("mpicc"), "-showme:version").split()[2]
    major, minor, patch = map(int, version.split("."))
    source = (f"#include <mpi.h>\n#if KOINE_NUMVERSION == {major * 10000 + minor * 100 + patch}\n"
              "KOINE_VERSION KOINE_MAJOR_VERSION KOINE_MINOR_VERSION KOINE_PATCH_VERSION "
              "OPEN_MPI OMPI_MAJOR_VERSION MPICH MPICH_NUMVERSION\n#endif")
    result = koine.run(koine.command("mpicc"), "-E", "-P", "-xc", "-", input=source,
                       env={"KOINE_ABI": abi})
    assert result.stdout.splitlines()[-1] == f'"{version}" {major} {minor} {patch} {others}'


@pytest.mark.parametrize("rival", DEBIAN, ids=lambda rival: rival.name)
def test_program_from_these_headers_runs_on_the_original(koine, tmp_path, rival):
    rival.require()
    code = build_on_koine(koine, rival.abi, tmp_path / "hello.o", "-c",
                          SOURCE / "tests/abi/hello.c")
    result = koine.run(rival.build(tmp_path / "hello", code), env={"OMPI_MCA_btl": "self"})
    assert result.returncode == 0 and result.stdout.startswith("1: "), result.stderr
    assert "Koine" not in result.stdout
    program = build_on_koine(koine, rival.abi, tmp_path / "hello", code)
    assert_greeted(koine.mpiexec("-n", 2, program), 2)
