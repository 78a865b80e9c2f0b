import shutil
import tempfile
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from batch.grid_engine import GridEngine, unpack
from cluster.hosts import Hosts, missing_requirement

STANDINS = Path(__file__).with_name("standins")


def pytest_itemcollected(item):
    """One worker runs all of this folder's tests, so that they share their hosts."""
    item.add_marker(pytest.mark.xdist_group("batch"))


@dataclass
class Job:
    """A batch job with two slots on each of n1 to n3, whose script runs on n1."""
    hosts: Hosts
    mpiexec: Path
    system: str
    launcher: str
    # A variable that the launcher sets anew for each task.
    marker: str
    env: dict

    def run(self, *argv, env=None, **options):
        return self.hosts.run(*argv, node="n1", env={**self.env, **(env or {})}, **options)

    def replacing(self, command, script):
        """The same job, with that shell script in a command's place."""
        folder = Path(tempfile.mkdtemp(dir=self.hosts.shared))
        (folder / command).write_text(f"#!/bin/sh\n{script}\n")
        (folder / command).chmod(0o755)
        return replace(self, env={**self.env, "PATH": f"{folder}:{self.env['PATH']}"})

    def without_ssh(self):
        return self.replacing("ssh", "echo ssh is forbidden >&2; exit 255")


@pytest.fixture(scope="session")
def hosts(koine):
    if reason := missing_requirement("apt-get dpkg-deb"):
        warnings.warn(f"THE TESTS OF PBS, LSF, GRID ENGINE AND FLUX DID NOT RUN: {reason}")
        pytest.skip(f"no hosts: {reason}")
    unpack(koine.build / "gridengine")
    with GridEngine(koine.build / "gridengine") as started:
        yield started


@pytest.fixture(scope="session")
def standin_variables(hosts):
    folder = hosts.folder / "standins"
    shutil.copytree(STANDINS, folder)
    return {"STANDIN": str(folder), "PATH": f"{folder}:/usr/bin:/bin"}


@pytest.fixture(scope="session")
def sge(hosts, koine):
    return Job(hosts, koine.command("mpiexec"), "Grid Engine", "qrsh", "SGE_JOB_SPOOL_DIR",
               hosts.open_job("-pe tight 6"))


@pytest.fixture(scope="session")
def pbs(hosts, koine, standin_variables):
    folder = Path(standin_variables["STANDIN"])
    (folder / "aux").mkdir()
    (folder / "aux/7.head").write_text("n1\nn1\nn2\nn2\nn3\nn3\n")
    (folder / "cookie").write_text(cookie := "0123456789ABCDEF" * 2)
    return Job(hosts, koine.command("mpiexec"), "PBS", "pbsdsh", "PBS_NODENUM",
               {**standin_variables, "PBS_JOBID": "7.head", "PBS_JOBCOOKIE": cookie,
                "PBS_NODENUM": "0", "PBS_NODEFILE": f"{folder}/aux/7.head"})


@pytest.fixture(scope="session")
def lsf(hosts, koine, standin_variables):
    return Job(hosts, koine.command("mpiexec"), "LSF", "blaunch", "LSF_PM_TASKID",
               {**standin_variables, "LSB_JOBID": "7", "LSB_MCPU_HOSTS": "n1 2 n2 2 n3 2"})


@pytest.fixture(scope="session")
def flux(hosts, koine, standin_variables):
    return Job(hosts, koine.command("mpiexec"), "Flux", "flux", "FLUX_URI",
               {**standin_variables, "FLUX_URI": "local:///local-0", "FLUX_ENCLOSING_ID": "f7"})


@pytest.fixture(params=["sge", "pbs", "lsf", "flux"])
def job(request):
    """Grid Engine is real. The others are the scripts in standins/."""
    return request.getfixturevalue(request.param)
