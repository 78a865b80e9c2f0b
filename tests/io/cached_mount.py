"""cached_mount.py FILE DIRECTORY LOCKS: shows FILE as DIRECTORY/file, as a network client would.

It is a FUSE mount whose kernel side caches writes, and writes back whole pages. LOCKS is "local",
for locks that only this mount knows, or "failing". The server goes on in the background.
"""

import ctypes
import errno
import os
import stat
import struct
import sys

LOOKUP, FORGET, GETATTR, SETATTR, OPEN, READ, WRITE, STATFS = 1, 2, 3, 4, 14, 15, 16, 17
RELEASE, FSYNC, FLUSH, INIT, GETLK, SETLK, SETLKW = 18, 20, 25, 26, 31, 32, 33
INTERRUPT, BATCH_FORGET = 36, 42
POSIX_LOCKS, BIG_WRITES, WRITEBACK_CACHE, SETS_SIZE = 1 << 1, 1 << 5, 1 << 16, 1 << 3
ROOT, FILE = 1, 2
LONGEST_WRITE, CACHED_SECONDS = 1 << 17, 3600


def attributes(node, backing):
    mode = 0o777 | (stat.S_IFDIR if node == ROOT else stat.S_IFREG)
    size = os.fstat(backing).st_size
    return struct.pack("6Q10I", node, size, *[0] * 7, mode, 1, 0, 0, 0, 4096, 0)


def answer(opcode, node, body, backing, locks):
    """The reply's bytes, or an errno value."""
    if opcode == INIT:
        flags = BIG_WRITES | WRITEBACK_CACHE | (POSIX_LOCKS if locks == "failing" else 0)
        return struct.pack("4I2H2I36x", 7, 26, LONGEST_WRITE, flags, 0, 0, LONGEST_WRITE, 1)
    if opcode == LOOKUP:
        entry = struct.pack("4Q8x", FILE, 0, CACHED_SECONDS, CACHED_SECONDS)
        return entry + attributes(FILE, backing) if body == b"file\0" else errno.ENOENT
    if opcode == SETATTR:
        valid, size = struct.unpack_from("I12xQ", body)
        if valid & SETS_SIZE:
            os.ftruncate(backing, size)
    if opcode in (GETATTR, SETATTR):
        return struct.pack("Q8x", CACHED_SECONDS) + attributes(node, backing)
    if opcode in (READ, WRITE):
        offset, size = struct.unpack_from("8xQI", body)
        if opcode == READ:
            return os.pread(backing, size, offset)
        return struct.pack("I4x", os.pwrite(backing, body[-size:], offset))
    if opcode in (GETLK, SETLK, SETLKW):
        return errno.ENOLCK
    return {OPEN: bytes(16), STATFS: bytes(80), RELEASE: b"", FSYNC: b"",
            FLUSH: b""}.get(opcode, errno.ENOSYS)


def serve(device, backing, locks):
    while True:
        request = os.read(device, 2 * LONGEST_WRITE)
        opcode, unique, node = struct.unpack_from("4xIQQ", request)
        if opcode in (FORGET, BATCH_FORGET, INTERRUPT):
            continue
        reply = answer(opcode, node, request[40:], backing, locks)
        error, reply = (-reply, b"") if isinstance(reply, int) else (0, reply)
        os.write(device, struct.pack("IiQ", 16 + len(reply), error, unique) + reply)


def main(path, directory, locks):
    backing, device = os.open(path, os.O_RDWR), os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
    if ctypes.CDLL(None).mount(b"cached", directory.encode(), b"fuse", 0, options.encode()):
        sys.exit("cannot mount")
    if not os.fork():
        serve(device, backing, locks)


if __name__ == "__main__":
    main(*sys.argv[1:])
