"""Runs Koine's jobs across the guests, and reads in their profiles which way messages went."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from fabric.nics import ROCE, write_sysfs
from harness import Koine
from verbs.fabrics import FABRICS, UCX_ON_SOFT_ROCE
from verbs.guests import Guests

PROFILE = re.compile(r"^koine: profile of .*\n(?:  .*\n)*", re.MULTILINE)
EVERY_FABRIC = pytest.mark.parametrize("fabric", FABRICS)
EACH_LIBRARY = pytest.mark.parametrize("fabric", ["rc", "verbs"])


def quick(*values):
    """A case that is also in the short run."""
    return pytest.param(*values, marks=pytest.mark.quick)


def transport_of(fabric):
    return FABRICS[fabric][0]


def demanding(fabric):
    transport, variables = FABRICS[fabric]
    return {"KOINE_TRANSPORTS": f"shm,{transport}", **variables}


def by_choice(folder, devices=("rxe0",)):
    """The settings under which Koine takes those devices for real NICs, and chooses by itself."""
    nics = [ROCE.but(name=device) for device in devices]
    return {"KOINE_SYSFS": write_sysfs(folder / "sys", *nics), **UCX_ON_SOFT_ROCE}


@dataclass(frozen=True)
class Outcome:
    output: str
    warnings: list
    # The transports that carried messages between nodes.
    networks: set


@dataclass(frozen=True)
class Jobs:
    koine: Koine
    guests: Guests
    folder: Path

    def run(self, *argv, env, hosts="v1,v2", ranks=2, cwd=None):
        """The job must succeed."""
        result = self.guests.run(self.koine.command("mpiexec"), "--profile", "-hosts", hosts,
                                 "-n", ranks, *argv, env=env, cwd=cwd or self.folder, timeout=600)
        assert result.returncode == 0, result.stdout + result.stderr
        networks = set(re.findall(r"^  sent over (\w+):", result.stderr, re.MULTILINE))
        return Outcome(result.stdout, PROFILE.sub("", result.stderr).splitlines(),
                       networks - {"self", "shm"})

    def run_over(self, fabric, program, *arguments, env=None, wrapper=(), **options):
        """The job must use that fabric alone, and draw no warning. Returns its output."""
        outcome = self.run(*wrapper, self.koine.program(program), *arguments,
                           env=demanding(fabric) | (env or {}), **options)
        assert (outcome.networks, outcome.warnings) == ({transport_of(fabric)}, [])
        return outcome.output
