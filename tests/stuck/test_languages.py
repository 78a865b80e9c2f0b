"""The report names the program's own line, whichever binding and ABI lie between it and Koine.
One job has a rank of each."""

import json
import os
import time

import pytest

from abi.rivals import DEBIAN, output, require_plain_build
from harness import SOURCE, assert_healthy
from mpiexec.jobs import running
from stuck.reports import line_of, paths_of, why

pytestmark = pytest.mark.xdist_group("languages")

FOLDER = SOURCE / "tests/stuck/languages"
MPICH, OPEN_MPI = DEBIAN
SCRIPT_RANKS = 4
FORTRAN = ("waiting::await_word", "waits.F90", "call MPI_Recv")
CXX = ("solver::await_word(MPI::Comm const&)", "waits.cpp", "comm.Recv")
# Whose wrapper compiles, with which flag, and what the report must name.
PROGRAMS = {"mpif.h": (None, "-DFORM=1", FORTRAN), "mpi": (None, "-DFORM=2", FORTRAN),
            "mpi_f08": (None, "-DFORM=3", FORTRAN), "MPICH's mpi": (MPICH, "-DFORM=2", FORTRAN),
            "MPICH's mpi_f08": (MPICH, "-DFORM=3", FORTRAN),
            "Open MPI's mpif.h": (OPEN_MPI, "-DFORM=1", FORTRAN),
            "Open MPI's mpi_f08": (OPEN_MPI, "-DFORM=3", FORTRAN),
            "MPICH's C++": (MPICH, "-O2", CXX), "Open MPI's C++": (OPEN_MPI, "-O0", CXX)}


def build(koine, program, rival, flag, source):
    if rival:
        return rival.build(program, "-g", flag, source,
                           language="c++" if source.suffix == ".cpp" else "fortran")
    output(koine.command("mpifort"), "-g", flag, source, "-o", program, cwd=program.parent)
    return program


@pytest.fixture(scope="module")
def report(koine, tmp_path_factory):
    require_plain_build(koine)
    if not os.path.exists("/usr/lib/python3/dist-packages/mpi4py"):
        pytest.skip("MPI4PY IS NOT INSTALLED")
    folder = tmp_path_factory.mktemp("languages")
    words = ["-n", SCRIPT_RANKS, "/usr/bin/python3", FOLDER / "waits.py"]
    for index, (rival, flag, (_, source, _)) in enumerate(PROGRAMS.values()):
        words += [":", "-n", 1, build(koine, folder / str(index), rival, flag, FOLDER / source)]
    with running(koine.command("mpiexec"), *words) as job:
        for _ in range(SCRIPT_RANKS + len(PROGRAMS)):
            assert job.stdout.readline() == "ready\n"
        time.sleep(0.3)
        result = why(koine, "--stacks", "--json", job.pid)
    assert_healthy(result)
    return json.loads(result.stdout)


def at(function, name, text):
    return f"{function} at {name}:{line_of(f'languages/{name}', text)}"


def site_of(report, rank):
    state, = (state for state in report["states"]
              if any(first <= rank <= last for first, last in state["ranks"]))
    return f"{state['caller']} at {os.path.basename(state['file'])}:{state['line']}"


@pytest.mark.parametrize("name", PROGRAMS)
def test_compiled_program(report, name):
    rank, expected = SCRIPT_RANKS + list(PROGRAMS).index(name), at(*PROGRAMS[name][2])
    assert site_of(report, rank) == expected
    path, = paths_of(report["main_threads"], rank)
    assert expected in path and path[-1] == "MPI_Recv"


@pytest.mark.parametrize("rank, text", [(1, "world.Recv"), (2, "pkl5.Intracomm")])
def test_script(report, rank, text):
    assert site_of(report, rank) == at("await_word", "waits.py", text)


def test_script_that_has_ended(report):
    assert [state["caller"] for state in report["states"]
            if state.get("call") == "MPI_Finalize"] == ["Python at exit"]


def test_stacks_of_a_script(report):
    assert paths_of(report["main_threads"], 1) == [[
        at("<module>", "waits.py", "# inside"), at("await_word", "waits.py", "world.Recv"),
        "MPI_Recv"]]
    main, = paths_of(report["main_threads"], 0)
    assert main[:2] == [at("<module>", "waits.py", "# outside"),
                        at("start_helper", "waits.py", "helper.join")]
    helper, = paths_of(report["other_threads"], 0)
    assert helper[-2] == at("doze", "waits.py", "time.sleep")
