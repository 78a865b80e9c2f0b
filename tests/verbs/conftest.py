import tempfile
from pathlib import Path

import pytest

from verbs.guests import NODES, Guests, boot, image_folder
from verbs.jobs import Jobs


def pytest_addoption(parser):
    parser.addoption("--guests", type=Path, metavar="FOLDER",
                     help="a running pair that shares the build tree and --basetemp")


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: part of the short run")


@pytest.fixture(scope="session")
def guests(request, koine, tmp_path_factory):
    if folder := request.config.getoption("--guests"):
        yield Guests(folder.resolve())
        return
    with tempfile.TemporaryDirectory() as sockets, \
            boot(Path(sockets), image_folder(koine.build),
                 [tmp_path_factory.getbasetemp()]) as booted:
        yield booted


@pytest.fixture
def jobs(koine, guests, tmp_path):
    return Jobs(koine, guests, tmp_path)


@pytest.fixture(scope="session")
def nfs(guests):
    """Makes a new folder on one of the mounts of guest/mount-nfs."""
    for node in NODES:
        guests.check("mount-nfs", node=node)
    return lambda mount: Path(guests.check("mktemp", "-dp", f"/run/nfs/{mount}").strip())
