"""MPI_IN_PLACE and its kin, however the compiler spells external names."""

import re

import pytest

from abi.rivals import DEBIAN, output, run_on_koine, sanitizer_flags
from harness import SOURCE

PROGRAM = SOURCE / "tests/fortran/sentinels.F90"
C_PART = SOURCE / "tests/fortran/mixed/statuses.c"
FLAGS = ["-fallow-argument-mismatch", "-w"]
SPELLINGS = ["-fsecond-underscore", "-fno-underscoring", "-ff2c", "upper"]
EACH_DEBIAN = pytest.mark.parametrize("rival", DEBIAN, ids=lambda rival: rival.name)


def compiled(wrapper, folder, spelling, *flags):
    """gfortran has no flag for upper case, so that spelling is made by renaming."""
    own = [] if spelling == "upper" else [spelling]
    output(wrapper, *FLAGS, *own, *flags, "-c", PROGRAM, "-o", "program.o", cwd=folder)
    if spelling == "upper":
        names = re.findall(r" (mpi\w+)_$", output("nm", "program.o", cwd=folder), re.MULTILINE)
        output("objcopy", *(f"--redefine-sym={name}_={name.upper()}" for name in names),
               "program.o", cwd=folder)
    return "program.o"


def link(koine, folder, *arguments):
    return koine.run(koine.command("mpifort"), "-Wl,--allow-shlib-undefined", *arguments, "-o",
                     "program", cwd=folder)


@pytest.mark.parametrize("interface", ["INCLUDE", "MODULE"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_with_koine(koine, tmp_path, spelling, interface):
    part = compiled(koine.command("mpifort"), tmp_path, spelling, f"-D{interface}", "-DWITH_C")
    assert link(koine, tmp_path, part, C_PART, "-s").returncode == 0
    run_on_koine(koine, tmp_path, tmp_path / "program")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_mpi_f08_does_not_link(koine, tmp_path, spelling):
    result = link(koine, tmp_path, compiled(koine.command("mpifort"), tmp_path, spelling, "-DF08"))
    assert result.returncode != 0 and "undefined reference" in result.stderr


def test_library_that_hides_its_symbols(koine, tmp_path):
    (tmp_path / "exports").write_text("{ global: use_sentinels_; local: *; };")
    (tmp_path / "main.f90").write_text(
        "call MPI_Init(i)\ncall use_sentinels()\ncall MPI_Finalize(i)\nend\n")
    output(koine.command("mpifort"), *FLAGS, "-DLIBRARY", "-fPIC", "-shared", PROGRAM,
           "-Wl,--version-script=exports", "-o", tmp_path / "libpart.so", cwd=tmp_path)
    assert link(koine, tmp_path, "main.f90", tmp_path / "libpart.so").returncode == 0
    run_on_koine(koine, tmp_path, tmp_path / "program")


def built_for(rival, folder, spelling, *flags):
    rival.require()
    part = compiled(f"mpifort.{rival.name}", folder, spelling, "-DWITH_C")
    return rival.build(folder / "program", part, C_PART, *flags, language="fortran")


@EACH_DEBIAN
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_built_for_another_mpi(koine, tmp_path, spelling, rival):
    run_on_koine(koine, tmp_path, built_for(rival, tmp_path, spelling))


@EACH_DEBIAN
def test_stripped_program_runs_only_if_it_exports_them(koine, tmp_path, rival):
    program = built_for(rival, tmp_path, "-fno-underscoring", "-s")
    result = koine.mpiexec("-n", 1, *sanitizer_flags(koine), program)
    assert result.returncode != 0 and "link it with -rdynamic" in result.stderr
    program = built_for(rival, tmp_path, "-fno-underscoring", "-s", "-rdynamic")
    run_on_koine(koine, tmp_path, program)
