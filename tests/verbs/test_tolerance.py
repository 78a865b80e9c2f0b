"""A job that tolerates failures outlives ranks that die while the NIC works for them."""

import pytest

from fault.jobs import TOLERANT, assert_survived
from verbs.jobs import EVERY_FABRIC, demanding, transport_of

# An emulated machine takes seconds for a round of messages.
MICROSECONDS = 10_000_000


@EVERY_FABRIC
@pytest.mark.parametrize("case, hosts, ranks", [("stopped", "v1", 3), ("traffic", "v1:2,v2:2", 4)])
def test_the_survivors_go_on(koine, guests, tmp_path, fabric, case, hosts, ranks):
    settings = demanding(fabric) | {"KOINE_TRANSPORTS": transport_of(fabric)}
    result = guests.run(koine.command("mpiexec"), *TOLERANT, "-hosts", hosts, "-n", ranks,
                        koine.program("fault/network"), case, 1, MICROSECONDS, env=settings,
                        cwd=tmp_path)
    assert len(assert_survived(result, ranks).survivors) == 2
