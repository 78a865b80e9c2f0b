"""Rank 0 reuses an array before its send is complete."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
field = array("d", [1.0]) * 100_000
if world.rank == 0:
    request = world.Isend(field, dest=1)
    field[-1] = 0.0
    world.Barrier()
    request.Wait()
else:
    world.Barrier()
    world.Recv(field, source=0)
    print(sum(field))
