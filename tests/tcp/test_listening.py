"""The port that a rank listens on, and who gets in."""

import shlex
import sys

import pytest

from harness import SOURCE, assert_healthy
from tcp.network import PATH, PREAMBLE, PRIVATE
from wireup.jobs import assert_stopped, ranks_of, sizes_of

TCP = {"KOINE_TRANSPORTS": "tcp", "KOINE_TCP_INTERFACES": "lo", "PATH": PATH}


@pytest.fixture
def run(koine, namespaces):
    """Runs a script where all ports are free. $1 is mpiexec, and $2 the job."""
    return lambda script, **variables: koine.run(
        *PRIVATE, PREAMBLE + script, "-", koine.command("mpiexec"), koine.program("wireup/job"),
        env=TCP | variables, timeout=60)


@pytest.mark.parametrize("ports", ["5000-5002", " 5000 - 5002\r\n", "5000:5002"])
def test_ports_are_within_the_range_job_after_job(run, ports):
    result = run('"$1" -n 3 "$2"; "$1" -n 3 "$2"', KOINE_TCP_PORTS=ports)
    assert sizes_of(result) == [3] * 6
    assert {rank["port"] for rank in ranks_of(result)} == {5000, 5001, 5002}


@pytest.mark.parametrize("ports, words", [
    ("5000-5001", "each rank of a node needs one"),
    ("5002-5000", "give a range"),
    ("0-10", "give a range"),
    ("5000-70000", "give a range"),
    ("http", "give a range"),
])
def test_bad_range_is_explained_once(run, ports, words):
    result = run('"$1" -n 3 "$2"', KOINE_TCP_PORTS=ports)
    assert len(assert_stopped(result, "KOINE_TCP_PORTS", words)) == 1


def test_outsiders_hear_nothing_and_change_nothing(run):
    script = shlex.join([sys.executable, "-IS", str(SOURCE / "tests/tcp/unauthenticated.py")])
    result = run(f'{script} "$@" /run/log')
    assert sizes_of(result) == [3] * 3


def test_limit_on_descriptors_is_raised_as_needed(run):
    result = run('"$1" -n 16 sh -c \'ulimit -Sn 20; exec "$0"\' "$2"')
    assert sizes_of(result) == [16] * 16


def test_a_silent_connection_stops_costing_wake_ups(koine):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("tcp/silent_connection"),
                                 env=koine.over("tcp")))
