"""Rank 1 wants another tag than rank 0 sends."""

from mpi4py import MPI

world = MPI.COMM_WORLD


def exchange() -> None:
    if world.rank == 0:
        world.send("boundary", dest=1, tag=7)
    elif world.rank == 1:
        world.recv(source=0, tag=8)


exchange()
world.Barrier()
