"""A program that keeps another MPI's library runs as one job, or fails: never as many rank 0s."""

import sys

import pytest

from abi.rivals import DEBIAN, Rival, hello
from harness import LOOPBACK, SOURCE

sys.path.insert(0, str(SOURCE / "bench"))
from entrants import mpich_5, open_mpi_5, rivals_folder  # noqa: E402

MPICH, OPEN_MPI = DEBIAN
OFF = {"KOINE_REDIRECT": "off", "OMPI_MCA_btl": "self", "OMPI_MCA_oob_tcp_if_include": "lo",
       **LOOPBACK}
CAUSE = "no PMIx server and would run alone"


@pytest.fixture(params=["mpiexec", "exec"])
def launch(request, koine):
    """Runs ranks under Koine's mpiexec, or through koine exec under Hydra."""
    def run(ranks, *argv, env=OFF):
        if request.param == "mpiexec":
            return koine.mpiexec("-n", ranks, *argv, env=env)
        MPICH.require()
        return koine.run("mpiexec.mpich", "-n", ranks, koine.command("koine"), "exec", *argv,
                         env=env)
    return run


def from_conda(koine, folder, package, abi):
    need = package(rivals_folder(koine.build))
    if not need.provide():
        pytest.skip("NEWER MPIS ARE NOT TESTED: that needs micromamba")
    lib = need.prefix / "lib"
    return hello(Rival(need.prefix.name, abi, need.prefix / "include", lib), folder,
                 f"-Wl,-rpath,{lib}")


def assert_refused(result, words):
    assert result.returncode != 0 and "1: " not in result.stdout, result
    assert words in result.stderr, result


def sizes(result):
    assert result.returncode == 0, result
    return [line.partition(":")[0] for line in result.stdout.splitlines()]


def test_open_mpi_4(launch, tmp_path):
    program = hello(OPEN_MPI, tmp_path)
    assert_refused(launch(2, program), CAUSE)
    assert_refused(launch(2, "sh", "-c", 'unset LD_AUDIT; "$0"', program, env=LOOPBACK), CAUSE)
    assert_refused(launch(2, sys.executable, "-c",
                          "import ctypes; ctypes.CDLL('libmpi.so.40').MPI_Init(None, None)"), CAUSE)


def test_open_mpi_5(koine, launch, tmp_path):
    program = from_conda(koine, tmp_path, open_mpi_5, "openmpi")
    assert_refused(launch(2, program), "requires access to a local PMIx server")


def test_one_rank_and_copies_that_were_asked_for(launch, tmp_path):
    program = hello(OPEN_MPI, tmp_path)
    assert sizes(launch(1, program)) == ["1"]
    assert sizes(launch(2, program, env={**OFF, "KOINE_WIREUP": "alone"})) == ["1", "1"]


def test_mpich_runs_as_one_job(koine, launch, tmp_path):
    assert sizes(launch(2, hello(MPICH, tmp_path))) == ["2", "2"]
    assert sizes(launch(2, from_conda(koine, tmp_path, mpich_5, "mpich"))) == ["2", "2"]


def test_mpich_under_a_launcher_that_offers_only_pmix(koine, tmp_path):
    OPEN_MPI.require()
    result = koine.run("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", 2,
                       koine.command("koine"), "exec", hello(MPICH, tmp_path), env=OFF)
    assert_refused(result, "no-PMI-server-under-this-launcher")


def test_a_job_of_one_rank_within_a_larger_job(koine, launch):
    result = launch(2, koine.command("mpiexec"), "-n", 1, "env")
    assert result.returncode == 0 and "PMI_SIZE=1" in result.stdout
    assert "PMIX_NAMESPACE" not in result.stdout and CAUSE not in result.stdout
