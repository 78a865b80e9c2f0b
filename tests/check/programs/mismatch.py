"""With an argument, integers are received as floats."""

import sys
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 0:
    world.Send(array("i", [1]), 1)  # SIDE
else:
    world.Recv(array("f" if sys.argv[1:] else "i", [0]), 0)  # SIDE
assert world.allreduce(1) == 2
