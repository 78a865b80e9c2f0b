"""C and C++ programs that are compiled for the other MPIs, and run on Koine."""

import pytest

from abi.rivals import DEBIAN, EACH_RIVAL, TWO_NODES, run_on_koine
from harness import SOURCE, assert_healthy

TESTS = SOURCE / "tests"
FLAGS = [f"-I{TESTS}", "-w", "-D_GNU_SOURCE", "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0"]


@EACH_RIVAL
def test_differences(koine, tmp_path, rival):
    program = rival.build(tmp_path / "program", TESTS / "abi/programs/differences.c", *FLAGS)
    assert run_on_koine(koine, tmp_path, program).stderr == ""


@EACH_RIVAL
@pytest.mark.parametrize("name", ["leniency", "markers"])
def test_results_of_the_original(koine, tmp_path, name, rival):
    program = rival.build(tmp_path / "program", TESTS / f"abi/programs/{name}.c", *FLAGS)
    assert run_on_koine(koine, tmp_path, program).stderr == ""


@EACH_RIVAL
@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_ranks_of_two_abis_count_calls_alike(koine, tmp_path, rival, transport):
    program = rival.build(tmp_path / "program", TESTS / "abi/empty_calls.c", *FLAGS)
    own = koine.program("abi/empty_calls")
    assert_healthy(koine.mpiexec("-n", 1, program, ":", "-n", 2, own, env=koine.over(transport)))


@EACH_RIVAL
@pytest.mark.parametrize("name", ["overlap", "spare_room"])
def test_lax_buffers_in_collectives(koine, tmp_path, name, rival):
    program = rival.build(tmp_path / "program", TESTS / f"abi/programs/{name}.c", *FLAGS)
    for layout in (("-n", 2), ("-n", 3), TWO_NODES):
        assert run_on_koine(koine, tmp_path, program, layout=layout).stderr == ""


@EACH_RIVAL
def test_numbers_are_not_reused(koine, tmp_path, rival):
    program = rival.build(tmp_path / "program", TESTS / "object/reuse.c", *FLAGS)
    assert run_on_koine(koine, tmp_path, program, layout=("-n", 1)).stderr == ""


@EACH_RIVAL
def test_cxx_bindings(koine, tmp_path, rival):
    if not rival.libraries("c++"):
        pytest.skip(f"{rival.name} has no C++ library")
    program = rival.build(tmp_path / "program", TESTS / "abi/programs/bindings.cpp", "-w",
                          language="c++")
    assert run_on_koine(koine, tmp_path, program).stderr == ""


# Those of the standard ABI's tests that need no more than MPI 3.1, and none of that ABI's numbers.
@pytest.mark.parametrize("rival", DEBIAN, ids=lambda rival: rival.name)
@pytest.mark.parametrize("name", ["abi/test_tolerated", "coll/test_errors", "comm/test_groups",
                                  "comm/test_topologies", "io/test_sharing",
                                  "object/test_attributes", "p2p/test_random_traffic",
                                  "p2p/test_threads", "rma/test_epochs"])
def test_programs_of_other_folders(koine, tmp_path, name, rival):
    program = rival.build(tmp_path / "program", TESTS / f"{name}.c", *FLAGS)
    assert run_on_koine(koine, tmp_path, program, layout=("-n", 3)).stderr == ""
