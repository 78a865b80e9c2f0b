import resource

import pytest


@pytest.fixture
def crash(koine):
    return koine.program("crash/crash")


@pytest.fixture(autouse=True)
def no_core_files():
    limits = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_CORE, limits)
