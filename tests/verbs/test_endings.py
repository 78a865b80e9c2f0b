"""Short jobs, whose ranks close their connections while the last messages are still under way."""

import pytest

from harness import assert_healthy
from verbs.jobs import EACH_LIBRARY, demanding, quick, transport_of


@EACH_LIBRARY
@pytest.mark.parametrize("count", [quick(3), 200])
def test_short_jobs_in_a_row_end_cleanly(koine, guests, fabric, count):
    transport = transport_of(fabric)
    for _ in range(count):
        result = guests.run(koine.command("mpiexec"), "-hosts", "v1,v2", "-n", 2,
                            koine.program("fabric/routes"), env=demanding(fabric), timeout=60)
        assert_healthy(result)
        assert result.stdout == f"self {transport} \n{transport} self \nloaded: {transport}\n"
