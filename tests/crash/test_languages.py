"""The stacks of C++, Fortran and Python programs, and of those for other ABIs."""

from signal import SIGABRT, SIGSEGV

import pytest

from crash.reports import SEGV, only_stack, stacks_of
from harness import assert_healthy

CXX = """#include <mpi.h>
namespace grid {
struct Halo {
    volatile int *volatile cells = nullptr;
    __attribute__((always_inline)) void fill(int value) { *cells = value; }
};
__attribute__((noinline)) int step(int n) {
    auto update = [&]() __attribute__((noinline)) { Halo().fill(n); };
    update();
    return n;
}
}
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    return grid::step(argc) + MPI_Finalize();
}
"""

FORTRAN = """module grid
    use mpi_f08
contains
    subroutine exchange(cell)
        integer, pointer :: cell
        if (command_argument_count() > 0) call MPI_Send(1, 1, MPI_INTEGER, 0, -5, MPI_COMM_WORLD)
        cell = 1
    end subroutine
end module
program heat
    use grid
    call MPI_Init()
    call step()
contains
    subroutine step()
        integer, pointer :: cell => null()
        call exchange(cell)
    end subroutine
end program
"""

PYTHON = """import ctypes, faulthandler, sys
if sys.argv[1] == "before": faulthandler.enable()
from mpi4py import MPI
if sys.argv[1] == "after": faulthandler.enable()
def update_halo():
    if sys.argv[1] == "abort": MPI.COMM_WORLD.Abort(7)
    ctypes.c_int.from_address(16).value = 1
update_halo()
"""


@pytest.fixture
def build(koine, tmp_path):
    def run(wrapper, name, source, *flags, env=None):
        (tmp_path / name).write_text(source)
        assert_healthy(koine.run(koine.command(wrapper), "-g", *flags, name, "-o", "program",
                                 cwd=tmp_path, env=env))
        return tmp_path / "program"
    return run


@pytest.mark.parametrize("abi, compiler", [("mpich", "g++"), ("openmpi", "clang++")])
def test_cxx(koine, build, abi, compiler):
    program = build("mpicxx", "grid.cc", CXX, "-O1", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX",
                    env={"KOINE_ABI": abi, "KOINE_CXX": compiler})
    fill, update, step, main = only_stack(koine.mpiexec("-n", 1, program)).frames
    assert fill == "grid::Halo::fill(int) at grid.cc:5"
    assert update.startswith("grid::step(int)::") and update.endswith(" at grid.cc:8")
    assert (step, main) == ("grid::step(int) at grid.cc:9", "main at grid.cc:15")


def test_fortran(koine, build):
    callers = ["step at heat.f90:17", "heat at heat.f90:13"]
    program = build("mpifort", "heat.f90", FORTRAN)
    assert only_stack(koine.run(program, "error")).frames[:3] == [
        "grid::exchange at heat.f90:6", *callers]
    # gfortran has handlers of its own, unless it is told not to.
    result = koine.run(program)
    assert (result.returncode, stacks_of(result)) == (-SIGSEGV, [])
    assert "Backtrace for this error" in result.stderr
    program = build("mpifort", "heat.f90", FORTRAN, "-fno-backtrace")
    assert only_stack(koine.run(program)).frames[:3] == ["grid::exchange at heat.f90:7", *callers]


@pytest.mark.parametrize("case, status, line", [
    ("plain", 128 + SIGSEGV, 7), ("abort", 7, 6), ("after", 128 + SIGSEGV, 7),
    ("before", 128 + SIGSEGV, None),
])
def test_python(koine, tmp_path, case, status, line):
    (tmp_path / "heat.py").write_text(PYTHON)
    result = koine.mpiexec("-n", 1, "/usr/bin/python3", tmp_path / "heat.py", case)
    assert result.returncode == status
    assert ("Fatal Python error" in result.stderr) == (case in ("before", "after"))
    assert [stack.frames[-2:] for stack in stacks_of(result)] == (
        [[f"update_halo at heat.py:{line}", "<module> at heat.py:8"]] if line else [])


def test_address_sanitizer_keeps_its_signals(koine, build):
    source = """#include <mpi.h>
    #include <stdlib.h>
    int main(int argc, char **argv) { MPI_Init(0, 0); if (argc > 1) abort(); *(int *)16 = 1; }"""
    program = build("mpicc", "null.c", source, "-fsanitize=address")
    result = koine.run(program)
    assert result.returncode == 1 and "AddressSanitizer: SEGV" in result.stderr
    assert SEGV not in result.stderr
    result = koine.run(program, "abort")
    assert (result.returncode, only_stack(result).frames[-1]) == (-SIGABRT, "main at null.c:3")
    assert "==" not in result.stderr
