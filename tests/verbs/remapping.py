"""Two ranks of mpi4py send from and into buffers that Python frees, resizes and discards."""

import mmap
import os

from mpi4py import MPI

BYTES, ROUNDS = 1 << 19, 4
world = MPI.COMM_WORLD
transfers = 0


def transfer(buffer):
    global transfers
    transfers += 1
    content = transfers.to_bytes(8, "little") * (len(buffer) // 8)
    if world.rank == transfers % 2:
        buffer[:] = content
        world.Send(buffer, 1 - world.rank)
    else:
        world.Recv(buffer, 1 - world.rank)
        assert buffer[:] == content, f"transfer {transfers} brought wrong data"


def private_pages():
    return mmap.mmap(-1, BYTES, flags=mmap.MAP_PRIVATE)


for _ in range(ROUNDS):
    transfer(bytearray(BYTES))
for _ in range(ROUNDS):
    with private_pages() as pages:
        transfer(pages)
with private_pages() as pages:
    for _ in range(ROUNDS):
        transfer(pages)
        pages.madvise(mmap.MADV_DONTNEED)
    for _ in range(ROUNDS):
        transfer(pages)
        pages.resize(mmap.PAGESIZE)
        pages.resize(BYTES)
    for _ in range(ROUNDS):
        transfer(pages)
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)
for number in range(ROUNDS):
    assert world.bcast(bytes([number]) * BYTES, number % 2) == bytes([number]) * BYTES
if world.rank == 0:
    print(transfers, MPI.Get_library_version())
