import pytest

from fabric.conftest import gpu_standins, job, standins  # noqa: F401
from fault.jobs import LAYOUTS, TOLERANT, assert_survived, placement


@pytest.fixture(params=LAYOUTS)
def layout(request):
    """Each in turn. A test that needs fewer has its own @pytest.mark.parametrize("layout", ...)."""
    return request.param


@pytest.fixture
def tolerant(koine, tmp_path):
    """Runs tests/fault/PROGRAM.c with fault tolerance in tmp_path, and returns the process."""
    def run(program, *arguments, ranks=4, layout="shm", per_node=2, flags=(), env=None):
        place, settings = placement(layout, ranks, per_node)
        return koine.mpiexec(*TOLERANT, *flags, *place, koine.program(f"fault/{program}"),
                             *arguments, env={**settings, **(env or {})}, cwd=tmp_path, timeout=60)
    return run


@pytest.fixture
def survive(tolerant):
    """The same for a job that must succeed. Returns its Outcome."""
    def run(program, *arguments, ranks=4, **options):
        return assert_survived(tolerant(program, *arguments, ranks=ranks, **options), ranks)
    return run
