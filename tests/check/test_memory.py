"""The checker holds buffers against their variables and blocks. The programs are in memory/."""

import re
import shutil
from functools import cache

import pytest

from harness import SOURCE, assert_healthy

PROGRAMS = SOURCE / "tests/check/memory"
WRAPPERS = {".c": ("mpicc", "KOINE_CC"), ".cpp": ("mpicxx", "KOINE_CXX"),
            ".f90": ("mpifort", "KOINE_FC")}

# For each case, the kind of its finding and a pattern for the text. @name is the marked line.
OF_VARIABLES = {
    "local_array": ("size", r"\(151 of MPI_INT\) reaches 4 bytes past the end of 'cells' "
                            r"\(array of int, 800 bytes, declared at @local_array\)"),
    "callers_array": ("size", "8 bytes past the end of 'cells' .*@callers_array"),
    "many_arguments": ("size", "recvbuf .* 8 bytes past the end of 'into' .*@many_arguments"),
    "unnamed_local": ("size", "past the end of .*the stack frame of unnamed_local"),
    "shared_places": ("type", "MPI_UNSIGNED_SHORT in place of the short( int)? in 'later'"),
    "static_array": ("size", "4 bytes past the end of 'grid' .*@static_array"),
    "static_type": ("type", "MPI_DOUBLE in place of the long( int)? in 'total' .*@static_type"),
    "scalar_type": ("type", "MPI_FLOAT in place of the int in 'count' .*@scalar_type"),
    "displacement": ("type", "on part of the double member mass in 'particles' .*@displacement"),
    "struct_on_heap": ("type", "member mass behind 'particles' .*@struct_on_heap"),
    "returned_frame": ("in-use", "lay in the stack frame of post, which returned before MPI_Wait"),
}
UNOPTIMISED = {
    "variable_length": ("size", "4 bytes past the end of 'cells' .*48 bytes.*@variable_length"),
    "pointer_itself": ("type", r"the double \* in 'values' .*@pointer_itself.* leave out the &"),
}
OF_ANY_COMPILER = {
    "column": ("size", "16 bytes past the end of 'grid'"),
    "backward": ("size", "40 bytes before the start of 'grid'"),
    "several_variables": ("size", "8 bytes past the end of 'third' .*@several_variables"),
    "any_type": ("type", "MPI_LONG in place of the double member value in 'pair'"),
    "short_block": ("size", "1 byte past the end of a block of 5 bytes .* at @short_block"),
    "inner_pointer": ("size", "1 byte past the end of a block of 50221174 .* at @inner_pointer"),
    "resized_block": ("size", "a block of 400 bytes that was allocated at @resized_block"),
    "freed_block": ("size", "lies in a block of 16 bytes that was freed at @freed"),
    "unmapped": ("size", "ends at 0x[0-9a-f]+, where the process has no memory"),
    "mpi_block": ("size", "4 bytes past the end of a block of 40 bytes .* at @mpi_block"),
    "freed_mpi_block": ("size", "lies in a block of 40 bytes that was freed at @freed_mpi_block"),
    "allocated_window": ("size", "4 bytes past the end of a block of 40 .* at @allocated_window"),
    "short_to_pack": ("size", "outbuf of MPI_Pack .* 2 bytes past the end .* at @packed"),
    "short_to_unpack": ("size", "inbuf of MPI_Unpack .* 2 bytes past the end .* at @packed"),
    "freed_in_use": ("in-use", "buf of MPI_Isend was freed at @freed before MPI_Wait"),
    "short_window": ("size", "base of MPI_Win_create .* past the end of 'cells' .*@short_window"),
    "freed_window": ("in-use", "base of MPI_Win_create was freed at @freed before MPI_Win_free"),
    "moved_attachment": ("in-use", "was freed at @moved_attachment before MPI_Win_detach"),
    "freed_origin": ("in-use", "origin_addr of MPI_Put was freed at @freed before MPI_Win_unlock"),
    "short_send_buffer": ("size", "1 byte past the end of 'room' .*@short_send_buffer"),
    "threads": ("type", "MPI_FLOAT in place of the int in 'cells' .*@threads"),
}
OF_CXX = {
    "short_vector": ("size", "8 bytes past the end of a block of 80 bytes"),
    "deleted": ("size", "lies in a block of 16 bytes that was freed"),
    "member_type": ("type", r"MPI_INT in place of .* member place.* in 'body' .*@member_type"),
    "reused_storage": ("type", "MPI_FLOAT in place of the int in 'later'"),
}
OF_FORTRAN = {
    "local_type": ("type", "MPI_REAL in place of the integer.* in 'counts' .*@local_type"),
    "module_array": ("size", "8 bytes past the end of 'field' .*@module_array"),
    "common_block": ("size", "4 bytes past the end of 'state_'"),
    "equivalences": ("size", "400 bytes past the end of 'reals'"),
    "short_allocatable": ("size", "4 bytes past the end of a block of 48 .* at @short_allocatable"),
    "allocatable_type": ("type", "MPI_REAL in place of the real.* in 'values' .*@allocatable_type"),
}


@pytest.fixture(scope="module")
def build(koine, tmp_path_factory):
    @cache
    def build(source, compiler, *flags):
        wrapper, variable = WRAPPERS[source.suffix]
        folder = tmp_path_factory.mktemp("memory")
        assert_healthy(koine.run(koine.command(wrapper), "-w", source, *flags, "-o", "program",
                                 env={variable: compiler}, cwd=folder))
        return folder / "program"
    return build


def check(koine, *argv, **options):
    return koine.mpiexec("--check", "-n", 1, *argv, **options)


def assert_found(result, source, kind, pattern):
    def place(mark):
        lines = source.read_text().splitlines()
        [number] = [i for i, line in enumerate(lines, 1)
                    if line.endswith((f"/* {mark[1]} */", f"! {mark[1]}"))]
        return rf"\S*{source.name}:{number}\b"

    [finding] = re.findall(r"check \(.*", result.stderr)
    assert re.search(rf"check \({kind}\): .*" + re.sub(r"@(\w+)", place, pattern), finding)
    assert result.returncode != 0
    assert ("cannot go on" in result.stderr) == (kind == "size")


@pytest.mark.parametrize("name, compiler, level, cases", [
    ("buffers.c", "gcc", "-O0", {**OF_VARIABLES, **UNOPTIMISED, **OF_ANY_COMPILER}),
    ("buffers.c", "gcc", "-O2", OF_VARIABLES),
    ("buffers.c", "clang", "-O0", {**OF_VARIABLES, **UNOPTIMISED}),
    ("buffers.c", "clang", "-O2", OF_VARIABLES),
    ("buffers.cpp", "g++", "-O0", OF_CXX),
    ("buffers.cpp", "g++", "-O2", {}),
    ("buffers.f90", "gfortran", "-O0 -std=legacy", OF_FORTRAN),
    ("buffers.f90", "gfortran", "-O2 -std=legacy -fno-inline", {}),
], ids=lambda value: value if isinstance(value, str) else "")
def test_faults_are_found_and_their_twins_pass(koine, build, name, compiler, level, cases):
    program = build(PROGRAMS / name, compiler, "-g", *level.split())
    assert_healthy(check(koine, program))
    for case, expected in cases.items():
        print(case)
        assert_found(check(koine, program, case), PROGRAMS / name, *expected)


@pytest.fixture
def program(build):
    return build(PROGRAMS / "buffers.c", "gcc", "-g", "-O0")


def test_without_source_a_local_is_only_held_to_its_frame(koine, build, tmp_path):
    source = tmp_path / "buffers.c"
    shutil.copy(PROGRAMS / source.name, source)
    program = build(source, "gcc", "-g", "-O0")
    source.unlink()
    assert_healthy(check(koine, program, "scalar_type"))
    assert_found(check(koine, program, "unnamed_local"), source, *OF_VARIABLES["unnamed_local"])


def test_without_debug_information_symbols_give_sizes(koine, build):
    program = build(PROGRAMS / "buffers.c", "gcc", "-O0")
    assert_healthy(check(koine, program))
    assert "past the end of 'grid' (static, 400 bytes)" in check(koine, program, "column").stderr


def test_without_the_module_the_rest_is_checked(koine, program):
    env = {"KOINE_CHECK": "1"}
    assert_healthy(koine.run(program, env=env))
    assert_healthy(koine.run(program, "short_block", env=env))
    assert_found(koine.run(program, "mpi_block", env=env), PROGRAMS / "buffers.c",
                 *OF_ANY_COMPILER["mpi_block"])


def test_koine_exec_preloads_the_module(koine, program):
    result = koine.run(koine.command("koine"), "exec", program, "short_block",
                       env={"KOINE_CHECK": "1"})
    assert_found(result, PROGRAMS / "buffers.c", *OF_ANY_COMPILER["short_block"])


def test_module_is_preloaded_only_for_checking_and_comes_last(koine):
    show = "-n", 1, "sh", "-c", "echo $LD_PRELOAD"
    assert koine.mpiexec(*show).stdout == "\n"
    assert koine.mpiexec(*show, env={"KOINE_CHECK": "1", "LD_PRELOAD": "libm.so.6"}
                         ).stdout == f"libm.so.6:{koine.build}/lib/koine/malloc.so\n"


@pytest.mark.parametrize("order", ["libjemalloc.so.2", "{module}:libjemalloc.so.2"])
def test_another_allocator_tells_nothing(koine, program, order):
    preload = order.format(module=koine.build / "lib/koine/malloc.so")
    for case in [], ["short_block"]:
        assert_healthy(check(koine, "-x", f"LD_PRELOAD={preload}", program, *case))


def test_address_sanitizer_runs_behind_the_module(koine, build):
    program = build(PROGRAMS / "buffers.c", "gcc", "-g", "-O0", "-fsanitize=address")
    assert_healthy(check(koine, program, env={"LSAN_OPTIONS": "print_suppressions=0"}))


def test_library_that_bypasses_the_module(koine, build):
    source = PROGRAMS / "deep_bound.c"
    library = build(source, "gcc", "-shared", "-fPIC", "-DLIBRARY")
    assert_healthy(check(koine, build(source, "gcc", "-ldl"), library))


def test_blocks_that_are_freed_past_the_module(koine, build):
    assert_healthy(check(koine, build(PROGRAMS / "freed_directly.c", "gcc", "-ldl")))


def test_library_without_debug_information_may_reuse_a_work_array(koine, build):
    source = PROGRAMS / "workspace.c"
    library = build(source, "gcc", "-shared", "-fPIC", "-DLIBRARY")
    assert_healthy(check(koine, build(source, "gcc", "-g", library)))


def test_valgrind_sees_no_use_of_unset_variables(koine, build):
    program = build(PROGRAMS / "later_array.c", "gcc", "-g")
    assert_healthy(check(koine, "valgrind", "-q", "--error-exitcode=9", program))
