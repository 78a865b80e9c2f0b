"""For tests of jobs on described NICs, which the fixture `job` runs."""

import json
import re
import resource
import sys

import pytest

from harness import SOURCE

sys.path.insert(0, str(SOURCE / "bench"))
from entrants import open_mpi_5, rivals_folder  # noqa: E402

WORKING_NICS = {"STANDIN_NICS": "mlx4_0:1 mlx5_0:1 mlx5_1:1 mlx5_2:1 psm2 efa cxi verbs"}
MISSING = {"KOINE_UCX_LIBRARY": "/missing/libucp.so.0", "KOINE_OFI_LIBRARY": "/missing/fabric.so"}
needs_locked_memory = pytest.mark.skipif(
    0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] < 256 << 20
    and not int(re.search(r"CapEff:\s*(\w+)", open("/proc/self/status").read())[1], 16) & 1 << 14,
    reason="NICS ARE NOT TESTED: that needs ulimit -Hl of 256 MiB, or CAP_IPC_LOCK")


def newer_libraries(koine):
    """The settings that load conda-forge's."""
    package = open_mpi_5(rivals_folder(koine.build))
    if not package.provide():
        pytest.skip("NEWER LIBRARIES ARE NOT TESTED: that needs micromamba")
    return {"KOINE_UCX_LIBRARY": f"{package.prefix}/lib/libucp.so.0",
            "KOINE_OFI_LIBRARY": f"{package.prefix}/lib/libfabric.so.1"}


def routes(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return [line.strip() for line in result.stdout.splitlines()[:-1]]


def assert_one_warning(result, *phrases):
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert all(phrase in result.stderr for phrase in phrases), result.stderr


def explained(result, transport):
    """What KOINE_EXPLAIN=json said of a transport that is the same on all nodes."""
    assert result.returncode == 0, result.stdout + result.stderr
    [report] = json.loads(result.stderr)["transports"][transport]
    return report
