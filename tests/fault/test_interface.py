"""The calls of fault tolerance in each ABI and language."""

import pytest

from abi.rivals import DEBIAN, build_on_koine, run_on_koine
from fault.jobs import TOLERANT, assert_survived
from fortran.compilers import builder  # noqa: F401
from harness import SOURCE, assert_healthy

HERE = SOURCE / "tests/fault"
JOB = *TOLERANT, "-n", 3


def test_standard_abi(koine, survive):
    assert survive("interface", "with_a_death", ranks=3).survivors == {0, 1}
    assert_healthy(koine.mpiexec("-n", 3, koine.program("fault/interface"), "without_tolerance"))


@pytest.mark.parametrize("abi, classes", [("mpich", "101 102 103"), ("openmpi", "75 76 77")])
def test_foreign_abi(koine, tmp_path, abi, classes):
    program = build_on_koine(koine, abi, tmp_path / "interface", HERE / "interface.c")
    assert_survived(run_on_koine(koine, tmp_path, program, "with_a_death", layout=JOB), 3)
    source = "#include <mpi-ext.h>\n" \
             "MPIX_ERR_PROC_FAILED MPIX_ERR_PROC_FAILED_PENDING MPIX_ERR_REVOKED"
    result = koine.run(koine.command("mpicc"), "-E", "-P", "-xc", "-", input=source,
                       env={"KOINE_ABI": abi})
    assert result.stdout.splitlines()[-1] == classes


def test_program_built_by_mpich(koine, tmp_path):
    program = DEBIAN[0].build(tmp_path / "older", SOURCE / "tests/abi/programs/faults.c",
                              f"-I{SOURCE}/tests")
    assert run_on_koine(koine, tmp_path, program, layout=JOB).stdout == "2 are left\n" * 2


@pytest.mark.parametrize("flags, abi", [
    ("-DFORM=1 -fallow-argument-mismatch -w", "standard"), ("-DFORM=2", "standard"),
    ("-DFORM=3", "standard"), ("-DFORM=3 -fdefault-integer-8", "standard"),
    ("-DFORM=3 -DWHOLE_ARRAYS", "openmpi")])
def test_fortran(koine, tmp_path, builder, flags, abi):  # noqa: F811
    program = builder.using("gfortran", KOINE_ABI=abi).build(*flags.split(), HERE / "interface.F90")
    result = run_on_koine(koine, tmp_path, program, layout=JOB)
    assert sorted(result.stdout.splitlines()) == ["survivor 0", "survivor 1"], result.stderr
