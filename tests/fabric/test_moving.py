"""The data paths, on the libraries' software providers. `--transports` runs far more."""

import pytest

from fabric.jobs import newer_libraries
from harness import LOOPBACK, assert_healthy

FABRICS = pytest.mark.parametrize("fabric", ["ucx", "ofi"])
SHARED_MEMORY = {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}


def run(koine, transports, program, *arguments, hosts="a:2,b:1", ranks=3, **settings):
    result = koine.mpiexec("-launcher", "fork", "-hosts", hosts, "-n", ranks,
                           koine.program(program), *arguments,
                           env={**LOOPBACK, "KOINE_TRANSPORTS": transports, **settings})
    assert_healthy(result)
    return result.stdout


@FABRICS
@pytest.mark.parametrize("program", ["p2p/test_random_traffic", "p2p/test_errors",
                                     "p2p/test_threads", "rma/test_random_operations"])
def test_program(koine, fabric, program):
    run(koine, fabric, program)


@FABRICS
def test_windows_and_long_messages_beside_shared_memory(koine, fabric):
    run(koine, f"shm,{fabric}", "fabric/remote", "yes")


@FABRICS
def test_each_end_of_an_rget(koine, fabric):
    run(koine, fabric, "fabric/rget")


@FABRICS
def test_the_library_s_shared_memory(koine, fabric):
    run(koine, fabric, "fabric/remote", "yes", hosts="a:2", ranks=2, **SHARED_MEMORY)


@pytest.mark.parametrize("transports", ["shm,ucx,tcp", "ucx"])
def test_tcp_is_open_beside_a_fabric(koine, transports):
    routes = run(koine, transports, "fabric/routes", "long", hosts="a,b,c")
    assert routes.startswith("self ucx ucx \nucx self ucx \n")


def test_the_hint_for_atomics_is_not_taken_without_a_fabric(koine):
    run(koine, "shm,tcp", "fabric/remote", "no")


@pytest.mark.parametrize("program", ["p2p/test_random_traffic", "rma/test_random_operations",
                                     "fabric/rget"])
def test_frames_that_overtake_one_another(koine, standins, program):
    run(koine, "ucx", program, STANDIN_SHUFFLE="1", **standins)


def test_a_provider_that_wants_all_memory_registered(koine, standins):
    run(koine, "ofi", "fabric/remote", "yes", STANDIN_NICS="verbs", **standins)


@FABRICS
def test_a_newer_library(koine, fabric):
    libraries = newer_libraries(koine)
    assert f"self {fabric} {fabric}" in run(koine, fabric, "fabric/routes", **libraries)
    run(koine, fabric, "p2p/test_random_traffic", **libraries)
    run(koine, fabric, "rma/test_random_operations", **libraries)
    run(koine, fabric, "fabric/rget", **libraries)


def test_a_sum_has_the_same_bits_over_every_transport_and_placement(koine):
    ways = [("shm", "a:5"), ("tcp", "a:5"), ("shm,tcp", "a:1,b:4"), ("ucx", "a:2,b:3"),
            ("shm,ucx", "a:3,b:1,c:1"), ("shm,ofi", "a:2,b:2,c:1")]
    hashes = [word for transports, hosts in ways
              for word in run(koine, transports, "fabric/sums", hosts=hosts, ranks=5).split()]
    assert len(hashes) == 5 * len(ways) and len(set(hashes)) == 1
