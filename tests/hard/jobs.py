"""Running tests/soak/traffic.c, and doing things to it meanwhile."""

import re
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from mpiexec.jobs import running, wait_for
from tcp.network import PATH

LOOPBACK = {"KOINE_TCP_INTERFACES": "lo"}
HELLO_BYTES = 152
TCP = {"KOINE_TRANSPORTS": "tcp", **LOOPBACK}


def traffic(koine, seed=1, rounds=40, threads=1, pause=0):
    return [koine.program("soak/traffic"), seed, rounds, threads, pause]


def members_of(session):
    """The processes of a session that have not ended."""
    members = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            state, _, _, own_session, *_ = (path / "stat").read_text().rpartition(") ")[2].split()
            if int(own_session) == session and state not in "ZX":
                members.append(int(path.name))
    return members


def await_a_connection(enter, whole=0):
    """Until a rank, on the host that those words enter, has got more over TCP than hellos, and
    so many connections there have had both hellos of their handshake."""
    def has_connection():
        sockets = subprocess.run([*enter, "ss", "-Htinp", "state", "established"], text=True,
                                 env={"PATH": PATH}, capture_output=True, check=True).stdout
        counts = list(map(int, re.findall(r'"traffic".*\n.*bytes_received:(\d+)', sockets)))
        return (any(count % HELLO_BYTES for count in counts)
                and sum(count >= 2 * HELLO_BYTES for count in counts) >= whole)
    wait_for(has_connection)


class Job:
    """It runs until finish(). `ranks` and `agents` give process ids by rank."""

    def __init__(self, process, size):
        self.process = process
        lines = [process.stdout.readline().split() for _ in range(size)]
        assert all(lines), process.stderr.read()
        self.ranks = {int(rank): int(pid) for rank, pid, _ in lines}
        self.agents = {int(rank): int(parent) for rank, _, parent in lines}

    def await_end(self):
        """Without being asked to end. It must leave no process."""
        errors = self.process.stderr.read()
        status = self.process.wait()
        wait_for(lambda: not members_of(self.process.pid))
        return subprocess.CompletedProcess(self.process.args, status, "", errors)

    def finish(self):
        self.process.stdin.close()
        return self.await_end()


@contextmanager
def started(size, *argv, env=None):
    with running(*argv, env=env) as process:
        yield Job(process, size)
