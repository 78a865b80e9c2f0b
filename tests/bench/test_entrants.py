"""A rival's package is used only when it is whole."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from mpiexec.jobs import wait_for
from entrants import mpich_5

# Like the real one, it writes the commands before the libraries.
MICROMAMBA = """#!/bin/sh
while [ "$1" != -p ]; do shift; done
mkdir -p "$2/bin" && touch "$2/bin/mpiexec"
echo >> "$2/installations"
sleep 0.5
[ -z "$INTERRUPTED" ] && touch "$2/library"
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    script = tmp_path / "micromamba"
    script.write_text(MICROMAMBA)
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return mpich_5(tmp_path / "rivals")


def is_whole(package):
    return package.provide() and (package.prefix / "library").exists()


def test_a_second_user_waits_for_the_installation(package):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(is_whole, package)
        wait_for((package.prefix / "bin/mpiexec").exists)
        assert is_whole(package) and first.result()
    assert (package.prefix / "installations").read_text() == "\n"


def test_an_interrupted_installation_is_repeated(package, monkeypatch):
    monkeypatch.setenv("INTERRUPTED", "yes")
    with pytest.raises(subprocess.CalledProcessError):
        package.provide()
    monkeypatch.delenv("INTERRUPTED")
    assert is_whole(package)
