"""Every survivor learns of every death, and of no other. tests/cluster has the lost nodes."""

import re
import socket
import struct
import sys

import pytest

from fault.jobs import TOLERANT, assert_survived, placement
from hard.jobs import HELLO_BYTES
from harness import SOURCE, assert_healthy
from mpiexec.jobs import running

NODES = "shm,tcp"


@pytest.mark.parametrize("layout, ranks, per_node, victims", [
    ("shm", 4, 4, "0"),
    ("shm", 6, 6, "0-2,4-5"),
    (NODES, 2, 1, "0"),
    (NODES, 6, 2, "0-1,4"),
    (NODES, 7, 1, "0-5"),
    (NODES, 9, 2, "1-7"),
])
def test_deaths(survive, layout, ranks, per_node, victims):
    survive("detector", "dies", victims, ranks=ranks, layout=layout, per_node=per_node)


@pytest.mark.parametrize("case", ["execs", "leaves_a_child", "dies_after_starting_thread"])
@pytest.mark.parametrize("layout", ["shm", NODES])
def test_ways_to_die(survive, case, layout):
    survive("detector", case, "1", ranks=3, layout=layout, per_node=1)


@pytest.mark.parametrize("layout, ranks, per_node, victims, stopped", [
    ("shm", 4, 4, "2", "0-1"),
    (NODES, 5, 1, "2", "0-1"),
    (NODES, 4, 3, "1", "0,2"),
])
def test_stopped_ranks_hide_no_death_and_are_not_declared(survive, layout, ranks, per_node,
                                                          victims, stopped):
    survive("detector", "dies_beside_stopped_ranks", victims, stopped, ranks=ranks, layout=layout,
            per_node=per_node)


def test_ranks_in_their_own_pid_namespaces(koine):
    unshare = ["unshare", "--pid", "--fork", "sh", "-c", '"$@"; exit $?', "sh"]
    if koine.run(*unshare, "true").returncode:
        pytest.skip("namespaces are not allowed")
    result = koine.mpiexec(*TOLERANT, "-n", 3, *unshare, koine.program("fault/detector"), "dies", 1)
    assert assert_survived(result, 3).victims == {1}


@pytest.mark.parametrize("layout", ["shm", NODES])
def test_a_finalized_job_has_not_failed_and_a_dead_one_has(survive, layout):
    survive("detector", "sees_child_finalize", ranks=3, layout=layout, flags=["--oversubscribe"])


def test_children_learn_that_the_first_job_has_died(tolerant):
    lines = tolerant("detector", "leaves_children", ranks=3, layout=NODES).stdout.splitlines()
    assert {"survivor +0", "survivor +1"} <= set(lines)


def test_one_of_two_living_ranks_ends_when_their_path_breaks(tolerant):
    result = tolerant("detector", "breaks_connections", ranks=2, layout=NODES, per_node=1)
    assert (result.returncode, result.stdout.count("survivor")) == (0, 1), result
    assert "ending, since the others go on without this rank" in result.stderr


def test_a_connection_without_the_key_declares_nobody(koine, tmp_path):
    log = tmp_path / "log"
    flags, env = placement(NODES, 2, per_node=1)
    relay = sys.executable, "-IS", SOURCE / "tests/wireup/relay.py", log, "^$", ""
    with running(koine.command("mpiexec"), *TOLERANT, *flags, *relay,
                 koine.program("fault/detector"), "sums_until_told", env=env, cwd=tmp_path) as job:
        output = job.stdout.readline() + job.stdout.readline()
        job_id, port = (bytes.fromhex(re.search(pattern, log.read_text())[1])
                        for pattern in ("job-0 value=(.{16})", "detector-0 value=(.{4})"))
        # Rank 1's first words to rank 0, right in everything but the proof; and a notice of death.
        hello = struct.pack("<8s8si8si", b"koine/d", job_id, 1, job_id, 0).ljust(HELLO_BYTES, b"\0")
        for message in hello, struct.pack("<8sii", job_id, 0, 0) * 10:
            with socket.create_connection(("127.0.0.1", *struct.unpack("<H", port))) as stranger:
                stranger.sendall(message[:HELLO_BYTES])
                assert stranger.recv(1) == b""
        (tmp_path / "finish").touch()
        output += job.stdout.read()
    assert sorted(output.splitlines()) == ["rank 0 of 2", "rank 1 of 2", "survivor 0", "survivor 1"]


def test_shared_memory_is_reused_after_a_death_under_its_lock(koine):
    assert_healthy(koine.run(koine.program("fault/extents")))
