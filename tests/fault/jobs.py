"""Jobs with fault tolerance, of programs that include fault.h."""

import re
from dataclasses import dataclass

from harness import LOOPBACK
from mpiexec.jobs import simulated

TOLERANT = "--with-ft", "ulfm"
# A layout is a value of KOINE_TRANSPORTS. With two transports, the job is on simulated nodes.
ONE_NODE = ["shm", "tcp", "ucx", "ofi"]
SEVERAL_NODES = ["shm,tcp", "shm,ucx", "shm,ofi"]
LAYOUTS = ONE_NODE + SEVERAL_NODES
# A job goes on after these, so its status does not show them.
CRASH = re.compile(r"check failed|Sanitizer|runtime error|Assertion|signal (?!9\b)\d")


def placement(layout, ranks, per_node=2):
    """mpiexec's flags and variables. The simulated nodes are n0, n1 and so on."""
    hosts = ",".join(f"n{node}:{per_node}" for node in range(-(-ranks // per_node)))
    flags = [*(simulated(hosts) if "," in layout else ()), "-n", ranks]
    return flags, {"KOINE_TRANSPORTS": layout, **LOOPBACK}


@dataclass
class Outcome:
    """`survivors` and `victims` hold ranks of the first job; `lines` is the rest of the output."""

    survivors: set
    victims: set
    lines: list
    stderr: str


def assert_survived(result, ranks):
    """Every rank reached its end or meant to die, and the job succeeded."""
    def said(word):
        return set(map(int, re.findall(rf"^{word} (\d+)$", result.stdout, re.M)))

    report = f"status {result.returncode}\n{result.stdout}{result.stderr}"
    survivors, victims = said("survivor"), said("victim")
    assert result.returncode == 0 and not CRASH.search(result.stderr), report
    assert survivors | victims == set(range(ranks)), report
    lines = [line for line in result.stdout.splitlines()
             if not re.fullmatch(r"(survivor|victim) \+?\d+", line)]
    return Outcome(survivors, victims, lines, result.stderr)
