import warnings
from pathlib import Path

import pytest

from harness import LOOPBACK, SOURCE, Koine
from tcp.network import missing_requirement

# Their tests spend most of their time waiting for a timer of the product.
MOSTLY_ASLEEP = {"fabric/test_first_contact.py", "fabric/test_windows.py", "hard/test_faults.py",
                 "mpiexec/test_background.py", "mpiexec/test_batch_job.py",
                 "mpiexec/test_ending.py", "runtime/test_lifetime.py",
                 "tcp/test_beside_a_fabric.py"}


def pytest_collection_modifyitems(items):
    """Spreads those among the others, but for the last tenth. Workers take tests in order, so all
    of them would else sleep at once."""
    asleep, others = [], []
    for item in items:
        name = f"{item.path.parent.name}/{item.path.name}"
        (asleep if name in MOSTLY_ASLEEP else others).append(item)
    places = {item: share * index / len(part)
              for share, part in [(0.9, asleep), (1, others)] for index, item in enumerate(part)}
    items.sort(key=places.get)


def pytest_addoption(parser):
    parser.addoption("--build-dir", type=Path, default=SOURCE / "build",
                     help="the CMake build tree to test")
    parser.addoption("--programs", default="", help="the test programs for chosen.py to run")
    parser.addoption("--emulator", default="", help="what runs those, if built for another CPU")
    parser.addoption("--transports", help="KOINE_TRANSPORTS for every job that may use any network")
    parser.addoption("--real-gpu", action="store_true",
                     help="test device memory with this machine's CUDA driver, not the stand-in")


@pytest.fixture(scope="session")
def koine(request):
    transports = request.config.getoption("--transports")
    settings = {"KOINE_TRANSPORTS": transports, **LOOPBACK} if transports else {}
    return Koine(request.config.getoption("--build-dir").resolve(), settings)


@pytest.fixture
def namespaces():
    if reason := missing_requirement():
        warnings.warn(f"THE TESTS OF NETWORK PATHS AND PORTS DID NOT RUN: {reason}")
        pytest.skip(f"no network namespaces: {reason}")
