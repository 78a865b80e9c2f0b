"""The Fortran programs of this folder, compiled by Koine's wrapper and by the other MPIs'."""

import pytest

from abi.rivals import EACH_RIVAL, output, run_on_koine, sanitizer_flags
from harness import SOURCE

HERE = SOURCE / "tests/fortran"
PROGRAMS = {"include_file": ["include_file.f"], "module_mpi": ["module_mpi.f90"],
            "module_f08": ["module_f08.F90"], "mixed": ["mixed/main.f90", "mixed/tool.f90"]}
EACH_PROGRAM = pytest.mark.parametrize("name", PROGRAMS)
# mpif.h declares no interfaces.
FLAGS = ["-O1", "-fallow-argument-mismatch", "-w"]


def sources(name, folder, *c_compiler):
    files = [HERE / file for file in PROGRAMS[name]]
    if name == "mixed":
        output(*c_compiler, "-c", HERE / "mixed/part.c", cwd=folder)
        files.append("part.o")
    return files


def run(koine, program):
    result = run_on_koine(koine, program.parent, program, layout=("-n", 3))
    assert result.stderr == ""


def copies_are_seen(koine):
    return int(output(koine.command("mpifort"), "-dumpversion").split(".")[0]) >= 12


def build(koine, program, *arguments):
    output(koine.command("mpifort"), *FLAGS, "-Wl,--allow-shlib-undefined", *arguments, "-o",
           program, cwd=program.parent)
    return program


@EACH_PROGRAM
def test_with_koine(koine, tmp_path, name):
    run(koine, build(koine, tmp_path / name, "-DMPI_4",
                     *["-DCOPIES_ARE_SEEN"] * copies_are_seen(koine),
                     *sources(name, tmp_path, koine.command("mpicc"))))


def test_buffers_that_would_lose_data_are_refused(koine, tmp_path):
    program = build(koine, tmp_path / "refused", HERE / "refused.f90")
    reasons = dict.fromkeys(["Win_create", "Win_attach"], "an array section with gaps")
    if copies_are_seen(koine):
        reasons |= dict.fromkeys(["Irecv", "Send_init", "Get_address", "Get"], "a temporary copy")
    for call, reason in reasons.items():
        result = koine.mpiexec("-n", 1, *sanitizer_flags(koine), program, f"MPI_{call}")
        assert result.returncode != 0 and "accepted" not in result.stdout
        assert f"MPI_{call}: the buffer is {reason}" in result.stderr


@EACH_RIVAL
@EACH_PROGRAM
def test_built_for_another_mpi(koine, tmp_path, name, rival):
    rival.require()
    run(koine, rival.build(tmp_path / name, *FLAGS, *["-DMPI_4"] * (rival.abi == "mpich"),
                           *sources(name, tmp_path, "cc", f"-I{rival.include}"),
                           language="fortran"))


def test_modules_catch_a_wrong_argument(koine, tmp_path):
    (tmp_path / "wrong.f90").write_text("use mpi_f08\ncall MPI_Barrier(MPI_INTEGER)\nend\n")
    result = koine.run(koine.command("mpif90"), "-c", "wrong.f90", cwd=tmp_path)
    assert result.returncode != 0 and "mpi_barrier" in result.stderr


def test_libraries_need_no_fortran_run_time(koine):
    libraries = list(koine.build.glob("lib/**/libmpi*.so.*"))
    assert any("fort" in library.name for library in libraries)
    assert "gfortran" not in output("readelf", "-d", *libraries)


def test_cmake_finds_all_three_interfaces(koine, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(Probe Fortran)
        find_package(MPI REQUIRED)
        foreach(interface F77_HEADER F90_MODULE F08_MODULE)
            message(STATUS "${interface}=${MPI_Fortran_HAVE_${interface}}")
        endforeach()
        message(STATUS "${MPI_Fortran_VERSION} ${MPI_Fortran_LIBRARIES}")""")
    text = output("cmake", "-B", "build", f"-DMPI_HOME={koine.build}", cwd=tmp_path)
    assert text.count("=TRUE") == 3 and f"-- 5.0 {koine.build}/lib/" in text
    assert f"{koine.build}/lib/libmpifort_abi.so" in text
