"""A fault ends the job and is named; what only looks like one does not.

tests/tcp has unauthenticated connections to a TCP port, and tests/cluster the loss of a whole node.
"""

import os
import re
import signal
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from hard.jobs import LOOPBACK, Job, await_a_connection, started, traffic
from hard.skipping import skip_loudly
from harness import assert_healthy
from mpiexec.jobs import running, sh, simulated, wait_for

NOBODY = 65534
LISTENING, DATAGRAM = ["00010000", "0001"], ["00000000", "0002"]
IMPATIENT = {"KOINE_SILENCE_TIME": "3s"}


def on_lan(koine, lan, env=None, **options):
    return started(3, koine.command("mpiexec"), *lan.place([2, 1], *traffic(koine, **options)),
                   env=env)


@pytest.mark.parametrize("endpoints, way", [("1", []), ("4", []), ("1", ["abruptly"])])
@pytest.mark.parametrize("transport", ["tcp", "ucx"])
def test_operations_with_a_rank_that_has_left_fail(koine, transport, endpoints, way):
    """libfabric's rxm may try to reconnect for ever, and so report nothing."""
    result = koine.mpiexec("-n", 3, koine.program("hard/departed"), *way,
                           env={**LOOPBACK, "KOINE_TRANSPORTS": transport,
                                "KOINE_ENDPOINTS": endpoints, "UCX_TLS": "tcp"})
    assert_healthy(result)
    assert result.stdout == "done\n" * 2


@pytest.mark.parametrize("scene, size", [("windows", 3), ("transfers", 2)])
@pytest.mark.parametrize("transport", ["tcp", "ucx"])
def test_one_sided_operations_with_a_rank_that_has_left_fail(koine, transport, scene, size):
    assert_healthy(koine.mpiexec("-n", size, koine.program("hard/departed_member"), scene,
                                 timeout=30,
                                 env={**LOOPBACK, "KOINE_TRANSPORTS": transport, "UCX_TLS": "tcp"}))


@pytest.mark.parametrize("hosts", ["a:1,b:1,c:1,d:1,e:1", "a:1,b:2,c:2,d:2"])
@pytest.mark.parametrize("scene", ["collectives", "files"])
def test_no_rank_succeeds_without_the_data_of_one_that_has_left(koine, tmp_path, scene, hosts):
    assert_healthy(koine.mpiexec(*simulated(hosts), koine.program("hard/departed_member"), scene,
                                 timeout=30, cwd=tmp_path,
                                 env={**LOOPBACK, "KOINE_TRANSPORTS": "shm,tcp"}))


@pytest.mark.parametrize("victim, status, message", [
    ("ranks", 137, "mpiexec: rank 2 on b was killed by signal 9 (Killed)\n"),
    ("agents", 1, "mpiexec: lost the ranks on b: its agent was killed by signal 9 (Killed)\n"),
])
def test_killed_process_is_named(koine, victim, status, message):
    with started(4, koine.command("mpiexec"), *simulated("a:2,b:2"), *traffic(koine, rounds=10**6),
                 env=LOOPBACK) as job:
        os.kill(getattr(job, victim)[2], signal.SIGKILL)
        result = job.await_end()
    assert result.returncode == status and result.stderr.endswith(message), result


@pytest.mark.parametrize("options", [{"rounds": 1}, {"rounds": 1, "pause": 1000}],
                         ids=["in use", "idle"])
def test_cut_link_is_named(koine, lan, options):
    with on_lan(koine, lan, IMPATIENT, **options) as job:
        # A cut during the handshake of either connection is named in other words.
        await_a_connection(lan.enter("b"), whole=2)
        lan.cut("b")
        result = job.await_end()
    assert result.returncode == 1 and "deadlock" not in result.stderr, result
    assert re.search(r"(on a: rank 2 on b|on b: rank [01] on a) has answered nothing within "
                     r"KOINE_SILENCE_TIME \(3s\)", result.stderr), result


def test_brief_loss_of_all_packets(koine, lan):
    with on_lan(koine, lan) as job:
        await_a_connection(lan.enter("b"))
        lan.cut("b")
        time.sleep(1.5)
        lan.restore("b")
        assert_healthy(job.finish())


def test_brief_loss_while_ranks_connect(koine, lan):
    """The kernel says that there is no route to a host that has not answered ARP for a while."""
    for host in "ab":
        lan.ip(host, "ntable change name arp_cache dev eth0 retrans 200")
    lan.cut("b")
    with on_lan(koine, lan) as job:
        time.sleep(1)
        lan.restore("b")
        assert_healthy(job.finish())


def test_slow_link_that_drops_packets(koine, lan):
    shaper = "tc qdisc add dev to-b root tbf rate 16mbit burst 4kb limit 6kb".split()
    if lan.run("switch", *shaper, check=False).returncode:
        skip_loudly("the kernel has no token bucket filter")
    with on_lan(koine, lan, {"KOINE_SILENCE_TIME": "10s"}) as job:
        assert_healthy(job.finish())
    statistics = lan.run("switch", "tc", "-s", "qdisc", "show", "dev", "to-b", capture_output=True)
    assert int(re.search(r"dropped (\d+)", statistics.stdout)[1]) > 0


def test_stopped_receiver_with_a_full_window_is_no_fault(koine, lan):
    flood = [koine.program("hard/stopped_receiver")]
    assert_healthy(koine.mpiexec(*lan.place([1, 1], *flood), env={"KOINE_SILENCE_TIME": "2s"}))


def names_of(pids, kind):
    """The abstract names of those processes' Unix sockets that have those flags and that type."""
    own = set()
    for path in (path for pid in pids for path in Path(f"/proc/{pid}/fd").iterdir()):
        with suppress(FileNotFoundError):
            own.add(os.readlink(path))
    rows = [line.split() for line in Path("/proc/net/unix").read_text("latin-1").split("\n")[1:]]
    return {"\0" + row[7][1:] for row in rows if len(row) == 8 and row[3:5] == kind
            and f"socket:[{row[6]}]" in own and row[7].startswith("@")}


def test_junk_at_the_sockets_that_wake_ranks(koine):
    with started(4, koine.command("mpiexec"), *simulated("a:2,b:2"), *traffic(koine),
                 env=LOOPBACK) as job:
        wait_for(lambda: len(names_of(job.ranks.values(), DATAGRAM)) >= 3)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as outsider:
            for name in [*names_of(job.ranks.values(), DATAGRAM)] * 100:
                with suppress(BlockingIOError):
                    outsider.sendto(b"junk" * 100, socket.MSG_DONTWAIT, name)
        assert_healthy(job.finish())


@pytest.mark.parametrize("who", ["the same user", "another user"])
def test_outsiders_at_the_socket_where_ranks_meet(koine, tmp_path, who):
    if who == "another user" and os.geteuid() != 0:
        skip_loudly("being another user needs root")
    go = tmp_path / "go"
    script = f'[ $PMI_RANK = 0 ] && echo $$ || until [ -e {go} ]; do sleep 0.05; done; exec "$@"'
    with running(koine.command("mpiexec"), "-n", 2, *sh(script), "-", *traffic(koine)) as process, \
            ExitStack() as stack:
        first = [int(process.stdout.readline())]
        [name] = wait_for(lambda: names_of(first, LISTENING))
        for junk in b"", b"junk" * 100:
            outsider = stack.enter_context(socket.socket(socket.AF_UNIX))
            user = os.geteuid()
            os.seteuid(NOBODY if who == "another user" else user)
            try:
                wait_for(lambda: outsider.connect_ex(name) == 0)
            finally:
                os.seteuid(user)
            with suppress(BrokenPipeError, ConnectionResetError):
                outsider.send(junk)
                assert socket.recv_fds(outsider, 1, 2)[:2] == (b"", [])
        go.touch()
        assert_healthy(Job(process, 2).finish())
