import subprocess
import tempfile
from pathlib import Path

import pytest

from fabric.nics import write_sysfs
from harness import LOOPBACK


@pytest.fixture(scope="session")
def standins(tmp_path_factory):
    """The settings that load the libraries in standins/ in place of the real ones."""
    settings = {}
    for name, real in [("ucx", "-lucp"), ("ofi", "-lfabric")]:
        library = tmp_path_factory.mktemp(name) / "standin.so"
        subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library,
                        Path(__file__).parent / "standins" / f"{name}.c", "-Wl,--no-as-needed",
                        real], check=True)
        settings[f"KOINE_{name.upper()}_LIBRARY"] = str(library)
    return settings


@pytest.fixture
def job(koine, tmp_path):
    def run(*nodes, env=None, ranks=1, wrapper=(), program=("fabric/routes",)):
        """A node is a list of its NICs, and of NAME=value words."""
        words, folder = [], Path(tempfile.mkdtemp(dir=tmp_path))
        for number, node in enumerate(nodes):
            nics = [item for item in node if not isinstance(item, str)]
            words += [":", "-n", ranks, *wrapper, "env",
                      f"KOINE_SYSFS={write_sysfs(folder / str(number), *nics)}",
                      *(item for item in node if isinstance(item, str)),
                      koine.program(program[0]), *program[1:]]
        hosts = ",".join(f"n{number}:{ranks}" for number in range(len(nodes)))
        settings = {**LOOPBACK, "UCX_NET_DEVICES": "", **(env or {})}
        return koine.mpiexec("-launcher", "fork", "-hosts", hosts, *words[1:],
                             env={name: value for name, value in settings.items() if value})
    return run
