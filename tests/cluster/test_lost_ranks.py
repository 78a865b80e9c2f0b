"""Jobs with fault tolerance under srun and Open MPI's mpirun, and on a network that is cut."""

from contextlib import contextmanager

import pytest

from cluster.test_lost_node import unplugged
from fault.jobs import TOLERANT
from mpiexec.jobs import running, wait_for

ON = {"KOINE_FAULT_TOLERANCE": "on"}


@pytest.fixture
def program(koine):
    return koine.program("fault/detector")


def survivors_in(output):
    return sorted(int(line.split()[1]) for line in output.splitlines() if "survivor" in line)


@pytest.mark.parametrize("plugin", ["none", "pmi2", "pmix"])
def test_srun_job_outlives_its_first_node(cluster, program, plugin):
    # Slurm's PMIx server would end the step a second after a client's death.
    lingering = ["sh", "-c", '"$@"; sleep 1.5', "sh"] * (plugin == "pmix")
    result = cluster.run("srun", f"--mpi={plugin}", "-N3", "-n6", *lingering, program, "dies",
                         "0-1,4", env=ON)
    assert survivors_in(result.stdout) == [2, 3, 5] and "CANCELLED" not in result.stderr, result


@pytest.mark.parametrize("plugin", ["none", "pmi2"])
def test_abort_still_ends_an_srun_job_that_has_no_scancel(cluster, program, plugin):
    result = cluster.run("srun", f"--mpi={plugin}", "-N2", "-n4", "env", "PATH=/nowhere", program,
                         "aborts_after_death", 0, env=ON)
    assert result.returncode and "MPI_Abort" in result.stderr, result


def test_all_ranks_need_the_setting(cluster, program):
    result = cluster.run("srun", "--mpi=pmi2", "-n2", "sh", "-c",
                         'MPIR_CVAR_ENABLE_FT=$SLURM_PROCID exec "$0" dies', program)
    assert result.returncode and "TOLERANCE is on here but off at rank 0" in result.stderr, result


def test_open_mpis_flag(cluster, conda, program):
    result = cluster.run(conda("ompi5") / "bin/mpiexec", "--allow-run-as-root", "--bind-to", "none",
                         *TOLERANT, "-host", "n1:2,n2:2", "-n", 4, program, "dies", 0)
    assert (result.returncode, survivors_in(result.stdout)) == (0, [1, 2, 3]), result


@contextmanager
def n1_reaching_only_head(cluster):
    others = "10.77.0.3", "10.77.0.4"
    cluster.ip("n1", *(f"neighbour replace {address} lladdr 02:00:00:00:01:00 dev eth0"
                       for address in others))
    try:
        yield
    finally:
        cluster.ip("n1", *(f"neighbour delete {address} dev eth0" for address in others))


def lose_n1(cluster, cut, launcher, program, ranks, left):
    """Returns the lines that follow the start. n1's ranks must end while the cut lasts."""
    finish = cluster.shared / "finish"
    finish.unlink(missing_ok=True)
    with running(*cluster.enter(), *launcher, program, "sums_until_told",
                 env={**ON, "KOINE_SILENCE_TIME": "2s"}) as job:
        assert all(job.stdout.readline() for _ in range(ranks)), job.stderr.read()
        with cut:
            lines = [job.stdout.readline() for _ in range(left)]
            wait_for(lambda: cluster.run("pgrep", "--runstates=R,S,D", "-x", "detector",
                                         node="n1").returncode)
        finish.touch()
        return sorted("".join([*lines, job.stdout.read()]).splitlines())


def test_the_second_of_two_nodes_goes_on(cluster, program):
    lines = lose_n1(cluster, unplugged(cluster, "n1"), ["srun", "--mpi=pmi2", "-w", "n1,n2", "-n2"],
                    program, ranks=2, left=1)
    assert lines == ["rank 1 of 1", "survivor 1"]


@pytest.mark.parametrize("name", ["mpiexec", "srun"])
def test_a_minority_ends_though_it_reaches_the_launcher(cluster, koine, program, name):
    launcher = {"mpiexec": [koine.command("mpiexec"), "-H", "n1,n2,n3"], "srun": ["srun", "-N3"]}
    lines = lose_n1(cluster, n1_reaching_only_head(cluster), launcher[name], program, ranks=3,
                    left=2)
    assert lines == ["rank 1 of 2", "rank 2 of 2", "survivor 1", "survivor 2"]
