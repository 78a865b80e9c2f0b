"""The library under the launchers of Open MPI and MPICH, and with each version of libpmix."""

import shutil
import warnings

import pytest

from cluster.hosts import USER, USER_ID
from wireup.jobs import assert_one_job, assert_stopped, at_once

OMPI_FLAGS = ["--allow-run-as-root", "--bind-to", "none"]
DEBIAN = {"ompi4": "mpirun.openmpi", "mpich4": "mpiexec.mpich"}
LAUNCHERS = ["ompi4", "ompi5", "mpich4", "mpich5"]


@pytest.fixture
def job(koine):
    return koine.program("wireup/job")


@pytest.fixture
def launcher(conda):
    """Gives the words that start that launcher, on those hosts or else in its allocation."""
    def words(name, hosts=None):
        command = shutil.which(DEBIAN[name]) if name in DEBIAN else conda(name) / "bin/mpiexec"
        if not command:
            warnings.warn(f"THE TESTS WITH {name} DID NOT RUN: {DEBIAN[name]} is not installed")
            pytest.skip(f"no {DEBIAN[name]}")
        flags = OMPI_FLAGS if name.startswith("ompi") else []
        return [command, *flags, *(["-host", hosts] if hosts else [])]
    return words


@pytest.mark.parametrize("name", LAUNCHERS)
def test_uneven_job_of_two_programs_over_ssh(cluster, launcher, job, name):
    result = cluster.run(*launcher(name), *hosts_in_file(cluster, name, n1=3, n2=1, n3=2),
                         "-n", 2, job, ":", "-n", 4, job)
    ranks = assert_one_job(result, "n1 n1 n1 n2 n3 n3")
    assert [rank["appnum"] for rank in ranks] == [0, 0, 1, 1, 1, 1]


def hosts_in_file(cluster, name, **slots):
    """Unlike -host, a file holds for all the programs of a job."""
    line = "{} slots={}\n" if name.startswith("ompi") else "{}:{}\n"
    (cluster.shared / "slots").write_text("".join(line.format(*item) for item in slots.items()))
    return ["--default-hostfile" if name.startswith("ompi") else "-f", "slots"]


@pytest.mark.parametrize("name", LAUNCHERS)
def test_cyclic_job_in_an_allocation(cluster, launcher, job, name):
    """Slurm's variables then describe the launcher's daemons."""
    cyclic = ["--map-by", "node"] if name.startswith("ompi") else ["-ppn", 1]
    result = cluster.run("salloc", "--quiet", "-N3", "-n12", *launcher(name),
                         *cyclic, "-n", 5, job)
    assert_one_job(result, "n1 n2 n3 n1 n2")


@pytest.mark.parametrize("name", DEBIAN)
def test_another_user(cluster, launcher, public_koine, name):
    result = cluster.run(*launcher(name, "n1:1,n2:2"), "-n", 3, "env",
                         f"LD_LIBRARY_PATH={public_koine.build}/lib",
                         public_koine.program("wireup/job"), user=USER)
    assert {rank["user"] for rank in assert_one_job(result, "n1 n2 n2")} == {USER_ID}


@pytest.mark.parametrize("name", ["mpich4", "mpich5"])
@pytest.mark.parametrize("flags", [["-pmi-port"], ["-genv", "KOINE_WIREUP", "pmi2"]])
def test_hydras_other_protocols(cluster, launcher, job, name, flags):
    assert_one_job(cluster.run(*launcher(name, "n1:2,n2:1"), *flags, "-n", 4, job), "n1 n1 n2 n1")


@pytest.mark.parametrize("how", ["exit", "abort"])
def test_dead_rank_ends_the_job(cluster, launcher, job, how):
    commands = [launcher(name, "n1:2,n2:1") for name in LAUNCHERS]
    for result in at_once(lambda words: cluster.run(*words, "-n", 3, job, "end", 2, how), commands):
        assert result.returncode == 7 if how == "abort" else result.returncode != 0, result


@pytest.mark.parametrize("version", [4, 5, 6])
@pytest.mark.parametrize("server", ["srun", "ompi4", "ompi5"])
def test_each_libpmix_with_each_server(cluster, launcher, conda, system_pmix, job, server, version):
    """The first library that works is taken, and the mismatch draws no warning."""
    library = system_pmix if version == 4 else conda(f"pmix{version}") / "lib/libpmix.so.2"
    start = (["srun", "--quiet", "--mpi=pmix", "-wn[1-2]"] if server == "srun"
             else launcher(server, "n1:2,n2:1"))
    result = cluster.run(*start, "-n", 3, "env",
                         f"KOINE_PMIX_LIBRARY=/no/libpmix.so:libm.so.6:{library}:libpmix.so.2", job)
    assert {rank["pmix"] for rank in assert_one_job(result, "n1 n1 n2")} == {str(library)}


@pytest.mark.parametrize("version", [5, 6])
def test_library_that_cannot_talk_to_the_server_gives_way(cluster, conda, job, version):
    """conda-forge's builds lack munge, and Debian's has it."""
    first = conda(f"pmix{version}") / "lib/libpmix.so.2"

    def run(libraries):
        return cluster.run("srun", "--quiet", "--mpi=pmix", "-wn[1-2]", "env",
                           "PMIX_SECURITY_MODE=munge", f"KOINE_PMIX_LIBRARY={libraries}", job)

    for rank in assert_one_job(run(f"{first}:libpmix.so.2"), "n1 n2"):
        assert rank["pmix"] not in ("", str(first))
    assert_stopped(run(f"{first}:{first}"), f"{first}: cannot talk to the server")


def test_launchers_own_libpmix_is_found_behind_a_wrapper(cluster, launcher, conda, job):
    result = cluster.run(*launcher("ompi5", "n1:1,n2:1"), "sh", "-c",
                         'env -u LD_LIBRARY_PATH "$0"; exit', job)
    for rank in assert_one_job(result, "n1 n2"):
        assert rank["pmix"].startswith(str(conda("ompi5")))
