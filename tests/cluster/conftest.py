import shutil
import sys
import warnings
from pathlib import Path

import pytest

from cluster.cluster import COMMANDS, Cluster
from cluster.hosts import missing_requirement
from harness import SOURCE, Koine

sys.path.insert(0, str(SOURCE / "bench"))
from entrants import Conda, mpich_5, open_mpi_5, rivals_folder  # noqa: E402


def pytest_itemcollected(item):
    """One worker runs all of this folder's tests, so that they share one cluster."""
    item.add_marker(pytest.mark.xdist_group("cluster"))


@pytest.fixture(scope="session")
def running_cluster():
    if reason := missing_requirement(COMMANDS):
        warnings.warn(f"THE SLURM AND SSH CLUSTER TESTS DID NOT RUN: {reason}")
        pytest.skip(f"no cluster: {reason}")
    with Cluster() as started:
        yield started


@pytest.fixture
def cluster(running_cluster):
    """See cluster.py. The next test meets no job of this one, even if it failed."""
    yield running_cluster
    running_cluster.cancel_jobs()


@pytest.fixture(scope="session")
def public_koine(running_cluster, koine):
    """A copy of the commands, the library and tests/wireup's programs that every user can read.
    The programs find that library through LD_LIBRARY_PATH."""
    copy = running_cluster.folder / "koine"
    for folder in "bin", "lib", "tests/wireup":
        shutil.copytree(koine.build / folder, copy / folder, symlinks=True)
    return Koine(copy)


@pytest.fixture(scope="session")
def system_pmix():
    """The distribution's libpmix, which Slurm's plugin uses. Debian 12 has version 4."""
    return next(Path("/usr/lib").glob("*/libpmix.so.2")).resolve()


@pytest.fixture(scope="session")
def conda(koine):
    """Gives the folder of "ompi5", "mpich5", "pmix5" or "pmix6", installed from conda-forge."""
    folder = rivals_folder(koine.build)
    known = [open_mpi_5(folder), mpich_5(folder),
             *(Conda(folder / f"pmix{major}", (f"libpmix={major}",)) for major in (5, 6))]

    def provide(name):
        need, = (need for need in known if need.prefix.name == name)
        if not need.provide():
            warnings.warn(f"THE TESTS WITH {name} DID NOT RUN: micromamba is not on PATH")
            pytest.skip(f"installing {name} needs micromamba")
        return need.prefix

    return provide
