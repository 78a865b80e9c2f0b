"""A process with two ABIs runs until a call would reach the wrong one, and is then told why not."""

from itertools import permutations

import pytest

from abi.rivals import DEBIAN, build_on_koine
from harness import SOURCE, assert_healthy

PROGRAMS = SOURCE / "tests/abi/programs"
HAS = {"standard": "libmpi_abi.so.1 has the standard ABI", "mpich": "libmpi.so.12 has MPICH's ABI",
       "openmpi": "libmpi.so.40 has Open MPI's ABI"}
CROSSED = "code that was compiled for one ABI has called the MPI of another"
PAIRS = pytest.mark.parametrize("own, other", list(permutations(HAS, 2)))
pytestmark = pytest.mark.xdist_group("mixed_abis")


@pytest.fixture(scope="module")
def built(koine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    for abi in HAS:
        build_on_koine(koine, abi, folder / f"{abi}.o", "-c", PROGRAMS / "mixed_program.c")
        build_on_koine(koine, abi, folder / abi, f"{abi}.o", "-ldl")
        build_on_koine(koine, abi, folder / f"lib{abi}.so", "-shared", "-fPIC",
                       PROGRAMS / "mixed_library.c")
    return folder


def link(koine, built, abi, program, *libraries):
    return build_on_koine(koine, abi, program, built / f"{abi}.o", "-ldl", "-Wl,--no-as-needed",
                          *libraries, f"-Wl,-rpath,{program.parent}")


def assert_done(result, ranks=2):
    assert_healthy(result)
    assert result.stdout == "done\n" * ranks


def assert_named(result, *phrases):
    assert result.returncode == 1 and not result.stdout, result.stdout + result.stderr
    assert not [phrase for phrase in phrases if phrase not in result.stderr], result.stderr


@PAIRS
def test_linked_library(koine, built, tmp_path, own, other):
    program = link(koine, built, own, tmp_path / "solver", built / f"lib{other}.so")
    assert_done(koine.mpiexec("-n", 2, program, "serial"))
    assert_named(koine.mpiexec("-n", 2, program, "parallel"), CROSSED, f"{HAS[own]}, for solver;",
                 f"{HAS[other]}, for lib{other}.so;", "KOINE_ABI")


@PAIRS
@pytest.mark.parametrize("mode", ["now", "lazy"])
def test_library_that_is_loaded_later(koine, built, own, other, mode):
    library = built / f"lib{other}.so"
    assert_done(koine.run(built / own, "serial", library, mode), 1)
    assert_named(koine.run(built / own, "parallel", library, mode), CROSSED,
                 f"{HAS[own]}, for {own};", f"{HAS[other]}, for lib{other}.so;")


@pytest.mark.parametrize("flags", ["-Wl,-z,now,-z,relro", "-fno-plt", "-O2"])
def test_calls_through_read_only_tables_and_tail_calls(koine, built, tmp_path, flags):
    library = build_on_koine(koine, "mpich", tmp_path / "libhard.so", "-shared", "-fPIC", flags,
                             PROGRAMS / "mixed_library.c")
    assert_named(koine.run(built / "openmpi", "on_world", library), CROSSED, "for libhard.so;")


@pytest.mark.parametrize("rival", DEBIAN, ids=lambda rival: rival.name)
def test_library_with_the_original_mpi(koine, built, tmp_path, rival):
    """Without mpiexec nothing redirects it."""
    library = rival.build(tmp_path / "libold.so", "-shared", "-fPIC", f"-I{SOURCE}/tests",
                          PROGRAMS / "mixed_library.c")
    program = link(koine, built, "standard", tmp_path / "solver", library)
    assert_done(koine.run(program, "serial"), 1)
    assert_named(koine.run(program, "parallel"), CROSSED, "ABI, for libold.so;")
    # None of Koine's code runs as this one is loaded, so only a handle gives it away.
    late = koine.run(built / "standard", "on_world", library).stdout
    assert f"{HAS['standard']}, for standard;" in late and "ABI, for libold.so;" in late


def test_mpi_that_is_linked_and_never_called(koine, built, tmp_path):
    stray = koine.build / "lib/koine/openmpi/libmpi.so.40"
    program = link(koine, built, "standard", tmp_path / "solver", built / "libstandard.so",
                   "-lmpi_abi", stray)
    assert_done(koine.mpiexec("-n", 2, program, "parallel"))


def python(koine, built, ranks, script):
    """Debian's has its own copy of `environ`, which RTLD_DEEPBIND hides from a library."""
    return koine.mpiexec("-n", ranks, "/usr/bin/python3", "-c",
                         f"from ctypes import CDLL; import os; {script}", cwd=built)


@pytest.mark.parametrize("first, second", [
    ("", ""), ("os.RTLD_GLOBAL", "os.RTLD_DEEPBIND")], ids=["local", "deepbind"])
def test_modules_that_each_call_their_own_library(koine, built, first, second):
    load = f"a = CDLL('./libstandard.so', {first}); b = CDLL('./libmpich.so', {second});"
    for used in "ab":
        assert_healthy(python(koine, built, 2, f"{load} assert {used}.start() == 2;"
                              f"assert {used}.on_world() == {used}.finish() == 0"))
    both = f"{load} assert a.start() == b.start() == 1; assert a.finish() == b.finish() == 0"
    assert_healthy(python(koine, built, 1, both))
    names = f"{HAS['standard']}, for libstandard.so;", f"{HAS['mpich']}, for libmpich.so;"
    assert_named(python(koine, built, 2, both), "another ABI already has this rank", *names)
    unstarted = python(koine, built, 2, f"{load} a.start(); b.on_world()")
    assert unstarted.returncode and "called before MPI_Init" in unstarted.stderr
    assert all(name in unstarted.stderr for name in names)


def test_mpi_that_was_opened_without_its_version(koine, built):
    """As language bindings open it."""
    path = koine.build / "lib/koine/openmpi/libmpi.so"
    result = koine.run("python3", "-c", "from ctypes import *;"
                       f"CDLL('{path}', RTLD_GLOBAL).MPI_Init(None, None);"
                       "CDLL('./libmpich.so').on_world()", cwd=built)
    assert_named(result, CROSSED, "libmpi.so has Open MPI's ABI, loaded by dlopen")


@pytest.mark.parametrize("header, library, title", [
    ("standard", "openmpi", "the standard ABI"), ("standard", "mpich", "the standard ABI"),
    ("mpich", "standard", "MPICH's ABI")])
def test_code_that_was_linked_with_another_abi(koine, built, tmp_path, header, library, title):
    program = build_on_koine(koine, library, tmp_path / "program", built / f"{header}.o", "-ldl")
    result = koine.run(program)
    assert result.returncode and f"comm is MPI_COMM_WORLD of {title}: " in result.stderr
