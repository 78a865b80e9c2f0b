"""Compares the constants, types, prototypes and exported names of each ABI with its original."""

import re

import pytest

from abi.rivals import EACH_RIVAL, PREFIXES, exports, output
from harness import SOURCE

COLUMNS = {"standard": 1, "mpich": 2, "openmpi": 3}
HANDLES = "Comm Datatype Errhandler File Group Info Message Op Request Session Win".split()
WITH_MPI_1 = "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0"
# They differ among the releases of one ABI, or MPICH keeps them in variables.
NOT_FIXED = {"MPI_VERSION", "MPI_SUBVERSION", "MPI_INTEGER16", "MPI_UNWEIGHTED",
             "MPI_WEIGHTS_EMPTY", "MPI_T_PVAR_ALL_HANDLES"}
# What a header defines that no call takes or gives, or only one that Koine refuses.
NOT_PASSED = re.compile(r".*_T|MPI_COMBINER_.*_INTEGER|MPI_T_.*_INVALID|"
                        r"MPI_CXX_COMPLEX|.*_DEFINED|"
                        r"MPI_ATTR_PREDEFINED_KEY_MAX|MPI_INFO_KEY_.*|MPI_AINT_FMT_.*")
# What a library exports for its own parts alone.
INTERNAL = re.compile(r"MPIR_(?!Dup_fn|F08_).*|MPI_F_(ARGVS?_NULL|ERRCODES_IGNORE)|mpirinit.*|"
                      r"(?i:mpi_.*_f90_*|mpi_conversion_fn_null_f)|__mpi_c_interface.*|"
                      r"__mpi_f08_types_MOD_mpi_(\w+_(c2f|f2c)|status_\w+_assign_\w+)|"
                      r".*___iso_c_binding_.*|.*_Mpix_stream|.*_mpix_stream_null|"
                      r"ompi_mpi_unavailable|pmpi_ineighbor_alltoallv_init_f08_")


def table(abi):
    rows = [line.split() for line in (SOURCE / "api/constants.txt").read_text().splitlines()]
    return {row[0]: row[COLUMNS[abi]].strip("()") for row in rows
            if row and row[0].startswith("MPI") and row[COLUMNS[abi]] != "-"}


def preprocess(text, *flags):
    return output("cc", "-E", "-P", "-xc", WITH_MPI_1, *flags, "-", input=text)


def print_numbers(folder, header, expressions, *flags):
    lines = "".join(f'printf("%lld\\n", (long long)({each}));' for each in expressions)
    source = f"#include <stddef.h>\n#include <stdio.h>\n#include <{header}>\nint main() {{{lines}}}"
    output("cc", "-xc", "-w", *flags, "-", "-o", folder / "numbers", input=source)
    return dict(zip(expressions, map(int, output(folder / "numbers").split())))


def constants_of(header, include):
    """What each upper-case MPI_ name expands to."""
    text = preprocess(f"#include <{header}>", "-dD", f"-I{include}")
    names = set(re.findall(r"#define (MPIX?R?_[A-Z0-9_]+) +\S", text))
    names |= set(re.findall(r"^\s*(MPI_[A-Z0-9_]+)\s*(?:=[^;\n]*|,)?$", text, re.M))
    text = preprocess(f"#include <{header}>\n" + "".join(f'@"{name}" {name}\n' for name in names),
                      f"-I{include}")
    return dict(re.findall(r'^@"(\w+)" (.*)', text, re.M))


def compare_constants(folder, abi, header, include):
    ours, theirs = table(abi), constants_of(header, include)
    assert not [name for name in theirs if name.startswith("MPI_") and name not in ours and
                name not in NOT_FIXED and not NOT_PASSED.fullmatch(name)]
    shared = [name for name in ours if name in theirs and name not in NOT_FIXED and
              "Static_assert" not in theirs[name]]
    assert len(shared) > 250
    symbols = {name: ours[name].split(":")[0] for name in shared if ours[name][0].isalpha()}
    assert not [name for name in symbols if not re.search(rf"\b{symbols[name]}\b", theirs[name])]
    numbers = print_numbers(folder, header, [name for name in shared if name not in symbols],
                            f"-I{include}", WITH_MPI_1)
    assert not [name for name, value in numbers.items() if (value - int(ours[name], 0)) % 2**32]


def dialect_flags(koine, abi):
    folders = [SOURCE / "src", koine.build / "include", koine.build / "generated",
               koine.build / "generated" / abi]
    return ["-DKOINE_NO_PROTOTYPES", *(f"-I{folder}" for folder in folders)]


def prototypes(folder, header, *flags):
    """Each function's types, as far as they decide how it is called."""
    output("cc", "-xc", "-fsyntax-only", "-aux-info", folder / "prototypes", WITH_MPI_1, *flags,
           "-", input=f"#include <{header}>")
    text = (folder / "prototypes").read_text()
    for old, new in ((r"\bconst ", ""), (r"\bKN_Partition_count", "long"), (r"\bKN_", "MPI_"),
                     (r"MPI_(Aint|Count|Offset)\b", "long"), ("MPI_Fint", "int"),
                     ("MPIO_Request", "MPI_Request"), (r"\w+_function\w* \(?\*\)?", "function"),
                     (r" \(\*\)\[3\]", " *"), ("/\\* \\?\\?\\? \\*/", "void")):
        text = re.sub(old, new, text)
    return {name: (result, parameters.strip()) for result, name, parameters in
            re.findall(r"extern (\w+) (MPI_\w+) \((.*)\);", text)}


def test_standard_library_exports_the_whole_header_and_little_else(koine, tmp_path):
    names = set(prototypes(tmp_path, "mpi.h", f"-I{koine.build}/include"))
    assert len(names) == 664
    names |= set(re.findall(r"\bMPIX_\w+(?=\()", (koine.build / "include/mpi-ext.h").read_text()))
    exported = set(exports(koine.build / "lib/libmpi_abi.so.1"))
    assert {name for name in exported if not name.startswith(("KOINE_", "__odr_asan"))} == \
        names | {f"P{name}" for name in names}


@pytest.mark.parametrize("language, standard", [("c", "c89"), ("c++", "c++98"), ("c++", "c++20")])
def test_headers_suit_every_compiler_mode(koine, language, standard):
    output("cc", f"-x{language}", f"-std={standard}", "-fsyntax-only", "-Wall", "-Wextra",
           "-pedantic", "-Werror", f"-I{koine.build}/include", "-", input="#include <mpi-ext.h>")


def test_standard_header_agrees_with_another(koine, tmp_path):
    headers = [prefix / name for prefix in PREFIXES for name in ("include/mpi_abi.h", "mpi.h")
               if (prefix / name).exists()]
    if not headers:
        pytest.skip("TEST_MPI_PREFIXES names no MPI with a header for the standard ABI")
    ours = prototypes(tmp_path, "mpi.h", f"-I{koine.build}/include")
    for header in headers:
        compare_constants(tmp_path, "standard", header.name, header.parent)
        theirs = prototypes(tmp_path, header.name, f"-I{header.parent}")
        # MPICH 5.0 predates the erratum that gave these an int count.
        assert {name for name in theirs if theirs[name] != ours.get(name)} <= \
            {"MPI_Psend_init", "MPI_Precv_init"}
        compare_layouts(koine, tmp_path, "standard", header.name, header.parent)


def compare_layouts(koine, folder, abi, header, include):
    text = preprocess(f"#include <{header}>", f"-I{include}")
    facts = [f"sizeof(@{name})" for name in (*HANDLES, "Status") if f"MPI_{name}" in text]
    facts += [f"offsetof(@Status, MPI_{field})" for field in ("SOURCE", "TAG", "ERROR")]
    facts += [f"sizeof(MPI_{name})" for name in ("Aint", "Count", "Offset")]
    theirs = print_numbers(folder, header, [f.replace("@", "MPI_") for f in facts], f"-I{include}")
    ours = print_numbers(folder, "abi/dialect.h", [f.replace("@", "KN_") for f in facts],
                         *dialect_flags(koine, abi))
    assert dict(zip(facts, ours.values())) == dict(zip(facts, theirs.values()))


@EACH_RIVAL
def test_constants_and_layouts(koine, tmp_path, rival):
    rival.require()
    compare_constants(tmp_path, rival.abi, "mpi.h", rival.include)
    compare_layouts(koine, tmp_path, rival.abi, "mpi.h", rival.include)


@EACH_RIVAL
def test_prototypes(koine, tmp_path, rival):
    rival.require()
    theirs = prototypes(tmp_path, "mpi.h", f"-I{rival.include}")
    ours = prototypes(tmp_path, "entry_api.h", *dialect_flags(koine, rival.abi))
    shared = theirs.keys() & ours.keys()
    assert len(shared) > 350
    assert not {name: (ours[name], theirs[name]) for name in shared if ours[name] != theirs[name]}


@EACH_RIVAL
def test_fortran_constants(tmp_path, rival):
    rival.require()
    text = "".join(path.read_text() for path in rival.include.glob("mpi*f*.h"))
    declared = set(re.findall(r"PARAMETER *\( *(MPI_\w+) *=", text.upper()))
    ours = {name: int(value.split(":")[-1], 0) for name, value in table(rival.abi).items()
            if name in declared - NOT_FIXED and not name.startswith("MPI_MAX_")}
    assert len(ours) > 200
    source = "include 'mpif.h'\n" + "".join(f"print *, {name}\n" for name in ours) + "end\n"
    output("gfortran", "-xf95", "-ffree-form", "-w", f"-I{rival.include}", "-", "-o",
           tmp_path / "numbers", input=source)
    for name, value in zip(ours, map(int, output(tmp_path / "numbers").split()), strict=True):
        is_mpich_keyval = ours[name] >> 24 in (0x64, 0x66)
        assert (value - ours[name]) % 2**32 == is_mpich_keyval, name


@EACH_RIVAL
def test_exported_names(koine, rival):
    """Everything that the original offers to programs exists, and each variable has its size."""
    rival.require()
    declared = set(re.findall(r"\w+", preprocess("#include <mpi.h>", f"-I{rival.include}")))
    ours = {}
    for library in (koine.build / "lib/koine" / rival.abi).glob("*.so.*"):
        ours |= exports(library)
    for library in rival.libraries("c") + rival.libraries("fortran"):
        assert (koine.build / "lib/koine" / rival.abi / library.name).exists()
        offered = {name: size for name, size in exports(library).items()
                   if (re.match(r"(?i)p?mpix?r?_|__mpi_|ompi_f08_", name) or name in declared) and
                   not INTERNAL.fullmatch(name)}
        assert not sorted(offered.keys() - ours.keys()), library
        # Open MPI's libraries disagree among themselves on the size of two common blocks.
        assert not {name for name, size in offered.items()
                    if ours[name] != size and not name.startswith("mpi_fortran_status")}, library


def test_mpich_library_is_not_taken_for_open_mpi(koine):
    names = exports(koine.build / "lib/koine/mpich/libmpi.so.12")
    assert "MPI_Send" in names and not [name for name in names if name.startswith("ompi_")]


@EACH_RIVAL
def test_cxx_names(koine, rival):
    """The variables, the tables of virtual functions, and the functions that are not inline."""
    if not rival.libraries("c++"):
        pytest.skip(f"{rival.name} has no C++ library")
    library, = rival.libraries("c++")
    ours = exports(koine.build / "lib/koine" / rival.abi / library.name)
    strong = {line.split()[2] for line in output("nm", "-D", library).splitlines() if " T " in line}
    offered = {name: size for name, size in exports(library).items()
               if re.match("_Z(N|NK|TVN)3MPI", name) and (size or name in strong) and
               not re.search("version_string|MPIR_(Grequest|Call_[^w])", name)}
    assert len(offered) > 80
    assert not {name for name, size in offered.items() if ours.get(name, -1) != size}
