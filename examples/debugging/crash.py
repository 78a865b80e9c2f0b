"""The last rank hands a C function a bad pointer."""

import ctypes

from mpi4py import MPI


def length(address: int) -> int:
    return int(ctypes.CDLL(None).strlen(ctypes.c_void_p(address)))


world = MPI.COMM_WORLD
if world.rank == world.size - 1:
    print(length(8))
world.Barrier()
