"""Each step makes a communicator. Python's garbage collector does not free those."""

from mpi4py import MPI


def step() -> None:
    half = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank % 2)
    half.Barrier()


for _ in range(50):
    step()
