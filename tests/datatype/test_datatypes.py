"""The datatype and reduction programs that need only one run, or another processor."""

import platform
import shutil

import pytest

from harness import assert_healthy


@pytest.mark.parametrize("program", ["datatype/constructors", "op/operations"])
def test_alone(koine, program):
    assert_healthy(koine.run(koine.program(program)))


def test_half_precision_and_bfloat16(koine):
    assert_healthy(koine.mpiexec("-n", 3, koine.program("op/short_floats")))


def test_many_random_types(koine):
    assert_healthy(koine.run(koine.program("datatype/test_random_types"), 1500, 99))


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_deep_types_on_a_small_stack(koine, tmp_path, transport):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("datatype/nested"), "deep", cwd=tmp_path,
                                 env=koine.over(transport)))


def test_types_that_double_at_each_level(koine, tmp_path):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("datatype/nested"), "doubling",
                                 cwd=tmp_path, timeout=30))


def test_sizes_past_four_gibibytes(koine):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("datatype/huge")))


@pytest.mark.parametrize("processor", ["qemu64", "max,-avx512f"], ids=["sse2", "avx2"])
@pytest.mark.parametrize("argv", [["op/operations"], ["op/short_floats"],
                                  ["datatype/test_random_types", 150]],
                         ids=["operations", "short floats", "datatypes"])
def test_older_processors_get_kernels_that_they_can_run(koine, processor, argv):
    program = koine.program(argv[0])
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("the narrower x86 kernels are NOT TESTED: that needs x86-64 and qemu-user")
    if b"san_init" in program.read_bytes():
        pytest.skip("sanitizers do not run under qemu-user")
    assert_healthy(koine.run("qemu-x86_64", "-cpu", processor, program, *argv[1:]))
