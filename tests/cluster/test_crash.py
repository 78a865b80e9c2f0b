"""The report on a crash, under each launcher and on several nodes."""

import pytest

from crash.reports import SEGV, SEGV_FRAMES, frames, only_stack

LAUNCHERS = {
    "srun": "srun --quiet --overcommit --mpi=none -N2 -n4",
    "srun-pmix": "srun --quiet --overcommit --mpi=pmix -K -N2 -n4",
    "hydra": "mpiexec.mpich -host n1:2,n2:2 -n 4",
    "ompi": "mpirun.openmpi --allow-run-as-root --bind-to none -host n1:2,n2:2 -n 4",
    "koine": "{mpiexec} -host n1:2,n2:2",
}


@pytest.mark.parametrize("launcher, case, title, expected", [
    *((name, "segv", SEGV, SEGV_FRAMES) for name in LAUNCHERS if name != "srun"),
    ("srun", "give_up", "called MPI_Abort", frames("give_up", "main")),
])
def test_rank_on_another_node(cluster, koine, launcher, case, title, expected):
    words = LAUNCHERS[launcher].format(mpiexec=koine.command("mpiexec")).split()
    result = cluster.run(*words, "prlimit", "--core=0", koine.program("crash/crash"), case, 3)
    stack = only_stack(result)
    assert result.returncode != 0
    assert (stack.title, stack.frames) == (f"rank 3 {title}", expected)
