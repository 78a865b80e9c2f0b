"""Rank 0 is outside MPI, with a second thread, ranks 1 and 2 wait for it, and rank 3 exits."""

import threading
import time

from mpi4py import MPI
from mpi4py.util import pkl5

world = MPI.COMM_WORLD


def doze():
    time.sleep(600)


def await_word():
    if world.rank == 1:
        world.Recv(bytearray(4), source=0)
    else:
        pkl5.Intracomm(world).recv(source=0)


def start_helper():
    helper = threading.Thread(target=doze)
    helper.start()
    helper.join()


print("ready", flush=True)
if world.rank == 0:
    start_helper()  # outside
elif world.rank < 3:
    await_word()  # inside
