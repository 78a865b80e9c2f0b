"""unauthenticated.py MPIEXEC JOB LOG

Runs a job of three ranks, and connects to rank 0's port as programs do that are not of the job.
"""

import contextlib
import random
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

HELLO_BYTES = 152

mpiexec, program, log = sys.argv[1:]
relay = [sys.executable, "-IS", Path(__file__).parent.parent / "wireup/relay.py", log, "^$", ""]
job = subprocess.Popen([mpiexec, "-n", "3", *relay, program, "run", "echo $PORT; read go"],
                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
port = int(job.stdout.readline())
job_id = bytes.fromhex(re.search("key=koine-job-0 value=(.{16})", Path(log).read_text())[1])


def hello(its_job):
    """Rank 1's first words to rank 0, right in everything but the proof."""
    start = struct.pack("<8s8si8si", b"koine/1", its_job, 1, job_id, 0)
    return start.ljust(HELLO_BYTES, b"\0")


generator = random.Random(1)
messages = [
    b"GET / HTTP/1.1\r\n\r\n",
    hello(job_id),
    hello(b"otherjob"),
    hello(job_id)[:40],
    # What would be a message from rank 1, if anything were parsed before the proof.
    struct.pack("<IIQiiQi", 0, 0, 0, 1, 0, 4 << 8, -1) * 10,
    *(generator.randbytes(HELLO_BYTES * 3) for _ in range(10)),
    # More silent connections than a rank keeps.
    *[b""] * 300,
]
sockets = [socket.create_connection(("127.0.0.1", port)) for _ in messages]
for connection, message in zip(sockets, messages):
    connection.sendall(message)
print(end=job.communicate("\n")[0])

for connection in sockets:
    with contextlib.suppress(ConnectionResetError):
        assert connection.recv(1000) == b"", "an unauthenticated connection was answered"
sys.exit(job.returncode)
