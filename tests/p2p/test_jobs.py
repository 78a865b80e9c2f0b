"""Point-to-point behaviour that shows only from outside the job."""

import re

import pytest

from crash.reports import without_stacks
from harness import assert_healthy

MIB = 1 << 20


@pytest.mark.parametrize("mistake, words", [
    ("rank", ["MPI_Send", "dest is 42"]),
    ("comm", ["MPI_Probe", "comm is MPI_COMM_NULL"]),
    ("truncate", ["MPI_Recv", "12", "8"]),
])
def test_default_handler_explains_and_ends_the_job(koine, mistake, words):
    result = koine.mpiexec("-n", 3, koine.program("p2p/mistake"), mistake)
    assert result.returncode != 0 and result.stdout == ""
    told = [line for line in without_stacks(result).splitlines() if words[0] in line]
    assert len(told) == 1 and all(word in told[0] for word in words), result.stderr
    assert "rank 1" in result.stderr


@pytest.mark.parametrize("transport, call, count, size", [
    ("shm", "send", 400 * MIB // 1000, 1000),
    ("shm", "send", 3_000_000, 8),
    ("shm", "isend", 400 * MIB // 8000, 8000),
    ("shm", "isend", 1_000_000, 8),
    ("tcp", "send", 400 * MIB // 16000, 16000),
    ("tcp", "isend", 400 * MIB // 16000, 16000),
])
def test_flood_does_not_exhaust_the_receiver(koine, transport, call, count, size):
    # AddressSanitizer would otherwise keep freed memory.
    result = koine.mpiexec("-n", 2, koine.program("p2p/flood"), call, count, size,
                           env=koine.over(transport) | {"ASAN_OPTIONS": "quarantine_size_mb=1"})
    assert_healthy(result)
    assert int(result.stdout) < 160


@pytest.mark.parametrize("transport, way, count, size, most_mib", [
    ("shm", "send", 1_000_000, 8, 80),
    ("shm", "send", 3_000_000, 8, 200),
    ("shm", "polled", 100_000, 1000, 160),
    ("shm", "isend", 150_000, 1000, 260),
    ("shm", "isend", 1_300_000, 8, 120),
    ("shm", "rest", 10_000, 10_000, 160),
    ("tcp", "send", 150_000, 500, 120),
    ("tcp", "isend", 10_000, 10_000, 160),
])
def test_short_sends_are_buffered_until_after_a_barrier(koine, transport, way, count, size,
                                                        most_mib):
    result = koine.mpiexec("-n", 2, koine.program("p2p/buffering"), way, count, size,
                           env=koine.over(transport))
    assert_healthy(result)
    assert int(result.stdout) < most_mib


def test_a_deadlock_report_names_flow_control(koine):
    result = koine.mpiexec("-n", 2, "prlimit", f"--as={400 * MIB}", koine.program("p2p/buffering"),
                           "send", 100_000, 10_000)
    assert result.returncode == 1
    assert re.search(r"rank 1 .* holds 10\d MiB of messages with no receive, so flow control",
                     result.stderr), result.stderr


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_messages_match_in_order_at_a_flooded_receiver(koine, transport):
    assert_healthy(koine.mpiexec("-n", 3, koine.program("p2p/overflow"),
                                 env={"KOINE_TRANSPORTS": transport, "KOINE_TCP_INTERFACES": "lo"}))


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_receives_complete_while_the_sender_computes(koine, tmp_path, transport):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("p2p/busy_sender"), cwd=tmp_path,
                                 env=koine.over(transport)))


def test_busy_threads_do_not_shut_others_out(koine):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("p2p/oversubscribed_threads")))
