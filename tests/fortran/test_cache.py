"""Where mpifort keeps the modules that it compiles. A script stands in for the compiler."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Koine

AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
COMPILER = """#!/bin/sh
case "$*" in *--version) echo "Stand-in ${VERSION:-1}"; exit; esac
for source; do :; done
echo "$@" >>"${0%/*}/log"
[ "$source" = mpi_f08.F90 ] && eval "$LAST_STEP"
touch "${source%.F90}.mod" "${source%.F90}.o"
"""


class Site:
    """A copy of mpifort's installation, a user's home, and the compiler."""

    def __init__(self, koine, folder):
        self.folder = folder
        self.koine = Koine(folder / "koine", {"HOME": str(folder / "home"), "XDG_CACHE_HOME": "",
                                              "TMPDIR": str(folder), "KOINE_FC": f"{folder}/fc"})
        shutil.copytree(koine.build / "share/koine/fortran", folder / "koine/share/koine/fortran")
        (folder / "koine/bin").mkdir()
        shutil.copy(koine.command("mpifort"), folder / "koine/bin")
        (folder / "home").mkdir()
        (folder / "log").touch()
        (folder / "fc").write_text(COMPILER)
        (folder / "fc").chmod(0o755)
        self.cache = folder / "home/.cache/koine/fortran"

    def attempt(self, *flags, **env):
        return self.koine.run(self.koine.command("mpifort"), "-showme:incdirs", *flags, env=env,
                              cwd=self.folder)

    def modules(self, *flags, **env):
        result = self.attempt(*flags, **env)
        assert (result.returncode, result.stderr) == (0, "")
        folder = Path(result.stdout.split()[0])
        assert (folder / "mpi_f08.mod").exists()
        return folder

    def compilations(self):
        return (self.folder / "log").read_text().count("mpi_f08")


@pytest.fixture
def site(koine, tmp_path):
    return Site(koine, tmp_path)


def test_parallel_jobs_compile_once(site):
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: site.modules(LAST_STEP="sleep 0.2"), range(8)))
    assert [folder.parent for folder in folders] == [site.cache] and site.compilations() == 1


def test_jobs_that_no_lock_holds_apart(site):
    (site.cache / ".lock").mkdir(parents=True)
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: site.modules(LAST_STEP="sleep 0.2"), range(4)))
    assert {*site.cache.iterdir()} == {*folders, site.cache / ".lock"} and len(folders) == 1


def test_what_makes_another_variant(site):
    usual = site.modules()
    assert {site.modules("-r8", "-assume", "byterecl"), site.modules(KOINE_FC="./fc"),
            site.modules("-i8", "-i4")} == {usual} and site.compilations() == 1
    wide = site.modules("-i8")
    assert site.modules("-integer-size", "64") == site.modules(OMPI_FCFLAGS="-i8") == wide
    assert "MPI_INTEGER_KIND = 8" in (wide / "mpif.h").read_text()
    others = [usual, wide, site.modules(VERSION="2"),
              site.modules("-standard-semantics"), site.modules(KOINE_FORTRAN_KINDS="fixed")]
    (site.folder / "koine/share/koine/fortran/standard/digest").write_text("another build")
    assert len({*others, site.modules()}) == 6


def test_flags_for_the_users_code_are_not_given_to_the_modules(site):
    site.modules(KOINE_FC="./fc -std=f95 -Jmods -m64 -module mods -fmodule-private")
    assert (site.folder / "log").read_text().endswith("\n-m64 -fPIC -c mpi_f08.F90\n")


def test_failure_or_interruption_leaves_no_modules(site):
    failed = site.attempt(LAST_STEP="echo no such syntax >&2; exit 1")
    assert failed.returncode == 1 and "did not compile MPI's modules:\nno such" in failed.stderr
    assert [path.name for path in site.cache.iterdir()] == [".lock"]
    assert site.attempt(LAST_STEP="kill -9 0").returncode == -9
    (left,) = site.cache.glob(".compiling-*")
    os.utime(left, (0, 0))
    site.modules()
    assert not left.exists() and site.compilations() == 3


def test_modules_that_a_cleaner_has_thinned_are_made_again(site):
    folder = site.modules()
    (folder / "mpi.mod").unlink()
    assert site.modules() == folder and (folder / "mpi.mod").exists()


def test_admin_fills_the_installation_for_all_users(site):
    subprocess.run(["sh", "-c", "umask 077; koine/bin/mpifort -install-modules -i8"], check=True,
                   cwd=site.folder, env={**site.koine.settings, "PATH": os.environ["PATH"]})
    folder = site.modules("-i8")
    assert folder.parent == site.folder / "koine/lib/koine/fortran" and site.compilations() == 1
    assert all(path.stat().st_mode & 0o4 for path in [folder.parent, folder, *folder.iterdir()])
    assert site.modules().parent == site.cache


def test_places(site):
    temporary = site.folder / f"koine-fortran-{os.geteuid()}"
    assert site.modules(KOINE_FORTRAN_CACHE="own").parent == site.folder / "own"
    assert site.modules(XDG_CACHE_HOME="cache").parent == site.folder / "cache/koine/fortran"
    assert site.modules(HOME="/dev/null").parent == temporary
    assert "KOINE_FORTRAN_CACHE" in site.attempt(HOME="/dev/null", TMPDIR="/dev/null").stderr


@pytest.mark.parametrize("change", [
    lambda cache: cache.chmod(0o1777), lambda cache: cache.parent.chmod(0o777),
    pytest.param(lambda cache: os.chown(cache, 12345, -1), marks=AS_ROOT),
    pytest.param(lambda cache: os.chown(cache.parent, 12345, -1), marks=AS_ROOT)],
    ids=["writable", "parent_writable", "another_owner", "parents_owner"])
def test_folder_that_others_could_change_is_not_used(site, change):
    assert site.modules().parent == site.cache
    change(site.cache)
    assert site.modules().parent != site.cache
    refused = site.attempt(KOINE_FORTRAN_CACHE=str(site.cache))
    assert refused.returncode == 1 and "which other users could change" in refused.stderr


def test_compiler_that_is_mpifort_is_refused(site):
    result = site.attempt(KOINE_FC=str(site.koine.command("mpifort")))
    assert result.returncode == 1 and "--version fails" in result.stderr
