"""One installation with several compilers, kinds and ABIs. TEST_FORTRAN_COMPILERS adds compilers,
with colons between."""

import os
import re
import shutil

import pytest

from abi.rivals import DEBIAN, output, run_on_koine, sanitizer_flags
from fortran.compilers import FLANG, HERE
from harness import SOURCE

MORE = [name for name in os.environ.get("TEST_FORTRAN_COMPILERS", "").split(":") if name]
WIDE = "-fdefault-integer-8"
INTERFACES = ["include_file.f", "module_mpi.f90", "module_f08.F90"]


def lenient(compiler):
    """mpif.h declares no interfaces, which matters from gfortran 10 on."""
    return ["-std=legacy", "-w"] if "gfortran" in compiler else []


def run_all(builder, compiler, names, *flags):
    for name in names:
        builder.run(*flags, *lenient(compiler) * name.endswith(".f"), HERE / name)


@pytest.mark.parametrize("compiler", ["gfortran-11", FLANG, *MORE])
def test_all_interfaces(builder, compiler):
    run_all(builder.using(compiler), compiler, [*INTERFACES, "sections.F90"], "-DMPI_4")


def test_sections_and_integers_with_the_builds_compiler(builder):
    run_all(builder, "gfortran", ["sections.F90", "integers.F90"])
    assert builder.mpifort("-showme:incdirs").strip() == f"{builder.koine.build}/include"


def test_gfortran_is_known_whatever_links_the_program(builder):
    """CMake leaves out link flags, and a program in several languages is linked by mpicxx."""
    builder.using("gfortran-11").mpifort("-c", HERE / "sections.F90")
    builder.run("sections.o")


def test_modules_of_one_gfortran_under_another(builder):
    """As when only FC names it to CMake."""
    builder.using("gfortran-11")
    (builder.folder / "main.f90").write_text("""use mpi_f08
        integer :: given(4) = [1, 2, 3, 4], got(4)
        integer, allocatable, save :: square(:, :)
        square = reshape(given, [2, 2])
        call MPI_Init()
        call MPI_Allgather(square, 4, MPI_INTEGER, got, 4, MPI_INTEGER, MPI_COMM_SELF)
        if (any(got /= given)) stop 1
        call MPI_Finalize()
        end""")
    output("gfortran-11", f"-I{builder.koine.build}/include", "-c", "main.f90", cwd=builder.folder)
    builder.run("main.o")


@pytest.mark.parametrize("compiler", ["gfortran-11", "gfortran-12", FLANG])
def test_pointer_to_a_part_is_right_or_warned_of(builder, compiler):
    program = builder.using(compiler).build(HERE / "pointer.f90")
    result = run_on_koine(builder.koine, builder.folder, program, layout=("-n", 1))
    if compiler == "gfortran-11":
        assert "only gfortran 12 describes one reliably" in result.stderr
    else:
        assert (result.stdout.split(), result.stderr) == (["1", "3"], "")


def test_compiler_whose_descriptors_are_unknown(builder):
    """It is given the sources that ifx and nvfortran get."""
    builder = builder.using(f"{FLANG} -U__flang__")
    run_all(builder, FLANG, INTERFACES[1:])
    (builder.folder / "ask.f90").write_text("use mpi_f08\nprint *, MPI_SUBARRAYS_SUPPORTED\nend\n")
    assert output(builder.build("ask.f90")).split() == ["F"]


def test_truth_and_lengths_of_another_compiler(builder):
    builder.run(HERE / "mixed/truth.c")


@pytest.mark.parametrize("compiler", ["gfortran", FLANG, *MORE])
def test_8_byte_integers(builder, compiler):
    run_all(builder.using(compiler), compiler, [*INTERFACES, "integers.F90"], "-DMPI_4", WIDE)


def ending(builder, program, *arguments):
    result = builder.koine.mpiexec("-n", 1, *sanitizer_flags(builder.koine), program, *arguments)
    assert result.returncode != 0
    return result.stderr


def test_8_byte_integers_are_linked_without_the_flag_and_never_truncated(builder):
    builder.mpifort(WIDE, "-c", HERE / "integers.F90")
    builder.run("integers.o", "-lmpifort")
    assert f"MPI_Send: tag holds {2**63 - 1}, but must fit" in ending(builder, builder.folder /
                                                                      "program", "scalar")
    assert "MPI_Group_incl: ranks holds -92233" in ending(builder, builder.folder / "program", "a")


def test_8_byte_integers_come_before_every_name_of_the_fortran_library(builder):
    links = (builder.koine.build / "lib/koine/link/standard").iterdir()
    flags = [f"-l{link.stem[3:]}" for link in links if "mpifort" in link.resolve().name]
    assert "-lfmpich" in flags
    for flag in flags:
        words = builder.mpifort("-show", WIDE, flag).split()
        assert words.index("-lmpifort_abi_i8") < words.index(flag)


def test_integers_of_the_wrong_size_are_refused(builder):
    folder, include = builder.folder, f"-I{builder.koine.build}/include"
    (folder / "main.f90").write_text("include 'mpif.h'\ncall MPI_Init(i)\nend\n")
    (folder / "part.f90").write_text("subroutine part\nuse mpi\ncall MPI_Finalize(i)\nend\n")
    output("gfortran", WIDE, include, "-c", "main.f90", cwd=folder)
    assert "but with the mpif.h for 4-byte ones" in ending(builder, builder.build("main.o"))
    builder.mpifort(WIDE, "-c", "main.f90")
    builder.mpifort("-c", "part.f90")
    assert "is also built for 8-byte ones" in ending(builder, builder.build("main.o", "part.o"))
    output("ar", "rc", "libmain.a", "main.o", cwd=folder)
    assert builder.attempt("-L.", "-lmain", "-o", "program").returncode == 0
    assert "but linked for 4-byte ones" in ending(builder, folder / "program")


@pytest.mark.parametrize("kinds, flags, sizes", [
    ("follow", "-fdefault-real-8", "4 4 8 8 8"),
    ("fixed", f"-fdefault-real-8 {WIDE}", "4 4 8 8 8")])
def test_sizes_of_default_kinds(builder, kinds, flags, sizes):
    printed = builder.using("gfortran", KOINE_FORTRAN_KINDS=kinds).run(*flags.split(),
                                                                       HERE / "reals.F90")
    assert set(map(str.strip, printed.splitlines())) == {sizes}


@pytest.mark.parametrize("flags, env, message", [
    ("-integer-size 16", {}, "-integer-size 16 means 2-byte integers"),
    ("-i8", {"KOINE_ABI": "mpich"}, "-i8 means 8-byte integers, but those of KOINE_ABI=mpich"),
    ("", {"KOINE_FORTRAN_KINDS": "wide"}, "it must be follow or fixed")])
def test_kinds_that_cannot_work_are_refused(builder, flags, env, message):
    result = builder.using("gfortran", **env).attempt(*flags.split(), "-c", "absent.f90")
    assert result.returncode == 1 and message in result.stderr


LIBRARY = """
subroutine gather(comm, type, total, status)
    use mpi
    integer :: comm, type, total, status(MPI_STATUS_SIZE), e
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, type, MPI_SUM, comm, e)
    call MPI_Probe(MPI_PROC_NULL, 0, comm, status, e)
end"""
CALLER = """
use mpi
integer :: total = 2, status(MPI_STATUS_SIZE), e
call MPI_Init(e)
call gather(MPI_COMM_WORLD, MPI_INTEGER, total, status)
if (total /= 6 .or. status(MPI_SOURCE) /= MPI_PROC_NULL) stop 1
call MPI_Finalize(e)
end"""


@pytest.mark.parametrize("rival, compiler", [(DEBIAN[0], FLANG), (DEBIAN[1], "gfortran")],
                         ids=["mpich", "openmpi"])
def test_building_for_another_abi(builder, rival, compiler):
    builder = builder.using(compiler, KOINE_ABI=rival.abi)
    run_all(builder, compiler, INTERFACES, *["-DMPI_4"] * (rival.abi == "mpich"))
    (builder.folder / "library.f90").write_text(LIBRARY)
    (builder.folder / "caller.f90").write_text(CALLER)
    builder.run("caller.f90", rival.build(builder.folder / "libsite.so", "library.f90", "-shared",
                                          "-fPIC", language="fortran"))


@pytest.mark.parametrize("rival", DEBIAN, ids=lambda rival: rival.name)
def test_constants_are_those_of_the_other_mpif_h(koine, tmp_path, rival):
    rival.require()
    text = (koine.build / f"include/koine/{rival.abi}/mpif.h").read_text()
    ours = dict(re.findall(r"(MPI_\w+) = (-?\d+)", text))
    theirs = "".join(path.read_text() for path in rival.include.glob("mpi*f*.h")).upper()
    # The versions differ, and Debian's MPICH lacks that type.
    names = sorted(ours.keys() & set(re.findall(r"PARAMETER *\( *(MPI_\w+) *=", theirs)) -
                   {"MPI_VERSION", "MPI_SUBVERSION", "MPI_INTEGER16"})
    assert len(names) > 200
    source = "include 'mpif.h'\n" + "".join(f"print *, {name}\n" for name in names) + "end\n"
    output("gfortran", "-xf95", "-ffree-form", "-w", f"-I{rival.include}", "-", "-o",
           tmp_path / "numbers", input=source)
    assert dict(zip(names, output(tmp_path / "numbers").split())) == {n: ours[n] for n in names}


PROJECTS = {
    "cmake": ("CMakeLists.txt", """cmake_minimum_required(VERSION 3.16)
        project(Hello Fortran)
        find_package(MPI REQUIRED)
        add_executable(hello hello.f90)
        target_link_libraries(hello MPI::MPI_Fortran)""", "cmake -G Ninja . && ninja"),
    "meson": ("meson.build", """project('hello', 'fortran')
        executable('hello', 'hello.f90',
                   dependencies: dependency('mpi', language: 'fortran', method: 'config-tool'))""",
              "meson setup out && ninja -C out && cp out/hello ."),
    "pkg-config": ("unused", "", "export PKG_CONFIG_PATH=$(mpifort -showme:pkg-config) && "
                   "$FC hello.f90 $(pkg-config --cflags --libs koine-fort) -o hello"),
}


@pytest.mark.parametrize("tool, compiler", [("cmake", FLANG), ("meson", f"gfortran {WIDE}"),
                                            ("pkg-config", FLANG)])
def test_build_systems(builder, tool, compiler):
    builder = builder.using(compiler)
    koine, folder = builder.koine, builder.folder
    if sanitizer_flags(koine) or not shutil.which(tool):
        pytest.skip(f"{tool} is not installed, or the library has a sanitizer")
    name, text, script = PROJECTS[tool]
    (folder / name).write_text(text)
    shutil.copy(SOURCE / "tests/wrappers/project/hello.f90", folder)
    built = koine.run("sh", "-c", script, cwd=folder, env={
        **builder.env, "FC": compiler, "PATH": f"{koine.build}/bin:{os.environ['PATH']}"})
    assert built.returncode == 0, built.stdout + built.stderr
    assert run_on_koine(koine, folder, folder / "hello").stdout == "2 Koine\n" * 2
