import pytest

from fault.jobs import TOLERANT, placement
from harness import assert_healthy


@pytest.fixture(scope="module")
def answer(koine):
    """That of heat.c, which nothing disturbs."""
    result = koine.mpiexec("-n", 1, koine.build / "examples/heat")
    assert_healthy(result)
    return result.stdout.splitlines()[-1]


@pytest.mark.parametrize("layout, deaths, starts", [
    ("shm", "", [(0, 6)]),
    ("shm", "2@70 0@260", [(0, 6), (50, 5), (250, 4)]),
    ("shm", "5@20 4@50 3@149 1@250 0@399", [(0, 6), (0, 5), (50, 4), (100, 3), (250, 2), (350, 1)]),
    # The first node; and then two partners, with whom some rows of the checkpoint are lost.
    ("shm,tcp", "0@120 1@120 2@330 4@330", [(0, 6), (100, 4), (0, 2)])])
def test_the_answer_does_not_depend_on_who_dies(koine, answer, layout, deaths, starts):
    flags, settings = placement(layout, 6)
    result = koine.mpiexec(*TOLERANT, *flags, koine.build / "examples/heat_tolerant",
                           *deaths.split(), env=settings, timeout=60)
    assert result.returncode == 0, result.stdout + result.stderr
    lines = result.stdout.splitlines()
    # Different ranks print these. Two deaths at one step may take two repairs.
    assert answer in lines and answer.endswith(": correct")
    assert {f"From step {step} on {ranks} rank{'s' * (ranks > 1)}"
            for step, ranks in starts} <= set(lines)
