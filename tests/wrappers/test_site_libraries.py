"""Building against what a site has: libraries for another ABI, and link lines for another MPI."""

import os
import re
import shutil
from pathlib import Path

import pytest

from abi.rivals import (assert_greeted, assert_only_koine_ran, build_on_koine, loader_log, output,
                        require_plain_build, run_on_koine)
from harness import SOURCE

HELLO = SOURCE / "tests/abi/hello.c"
COLUMNS = SOURCE / "tests/abi/programs/hdf5_columns.c"
OTHER_MPIS_FILES = re.compile(r"/usr/\S*/(?:lib(?:mpi|open-)[^/\s]*|mpi\.h)")

# Each has the source, a folder of headers and the names of libraries. The linker lists its files.
BUILDS = {
    "wrapper": 'mpicc -H -I$TESTS -I$2 $1 $(printf -- "-l%s " $3) $LDFLAGS -o program',
    "showme": 'cc -H $(mpicc -showme:compile) -I$TESTS -I$2 $1 $(printf -- "-l%s " $3) '
              '$(mpicc -showme:link) $LDFLAGS -o program',
    "pkg-config": 'cc -H -I$TESTS -I$2 $1 $(printf -- "-l%s " $3) '
                  '$(pkg-config --cflags --libs $PACKAGE) $LDFLAGS -o program',
    "cmake": 'cmake -G Ninja $TESTS/wrappers/site -DSOURCE=$1 -DINCLUDE=$2 '
             '-DLIBRARIES="$(echo $3 | tr " " ";")" -DCMAKE_C_FLAGS=-H >/dev/null && ninja',
}


def build(koine, folder, abi, script, *arguments, **env):
    """Checks that no file of another MPI was read, as if there were none."""
    require_plain_build(koine)
    result = koine.run("sh", "-c", script, "sh", *arguments, cwd=folder, env={
        "PATH": f"{koine.build}/bin:{os.environ['PATH']}", "KOINE_ABI": abi,
        "PKG_CONFIG_PATH": f"{koine.build}/lib/pkgconfig", "TESTS": f"{SOURCE}/tests",
        "PACKAGE": "koine" if abi == "standard" else f"koine-{abi}", "LDFLAGS": "-Wl,--verbose",
        **env})
    log = result.stdout + result.stderr
    assert result.returncode == 0, log
    read = "\n".join(re.findall(r"^(?:\.+ .*|attempt to open .* succeeded|found .* at .*)$", log,
                                re.M))
    assert "/mpi.h" in read and "/libmpi" in read and not OTHER_MPIS_FILES.findall(read)
    return folder / "program"


def assert_runs_alone_on_koine(koine, folder, program):
    result = koine.run(program, env=loader_log(folder), cwd=folder)
    assert result.returncode == 0, result.stderr
    assert_only_koine_ran(koine, folder)
    return result


def hdf5_headers(abi):
    headers = Path("/usr/include/hdf5") / abi
    if not headers.exists():
        pytest.skip(f"LIBHDF5-{abi.upper()}-DEV IS NOT INSTALLED")
    return headers


@pytest.mark.parametrize("tool", BUILDS)
@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_program_with_the_distributions_hdf5(koine, tmp_path, abi, tool):
    program = build(koine, tmp_path, abi, BUILDS[tool], COLUMNS, hdf5_headers(abi), f"hdf5_{abi}")
    run_on_koine(koine, tmp_path, "--no-redirect", program)
    assert (tmp_path / "columns.h5").stat().st_size > 2 * 4 * 64 * 64


@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_pkg_config_file_that_requires_the_other_mpi(koine, tmp_path, abi):
    hdf5_headers(abi)
    program = build(koine, tmp_path, abi, "cc -H -I$TESTS $1 $(pkg-config --cflags --libs $2) "
                    "$LDFLAGS -o program", COLUMNS,
                    f"hdf5-{abi}", PKG_CONFIG_PATH=f"{koine.build}/lib/koine/{abi}/pkgconfig")
    run_on_koine(koine, tmp_path, "--no-redirect", program)


def test_hdf5_under_the_standard_abi_is_named(koine, tmp_path):
    program = build_on_koine(koine, "standard", tmp_path / "columns", COLUMNS,
                             f"-I{hdf5_headers('openmpi')}", "-lhdf5_openmpi")
    result = koine.mpiexec("-n", 2, program, cwd=tmp_path)
    assert result.returncode == 1
    assert "libmpi.so.40 has Open MPI's ABI, for libhdf5_openmpi.so" in result.stderr


@pytest.mark.parametrize("abi, tool", [*(("standard", tool) for tool in BUILDS),
                                       ("mpich", "wrapper"), ("openmpi", "wrapper")])
def test_names_of_other_mpis_on_the_link_line(koine, tmp_path, abi, tool):
    names = "mpi mpich mpi_cxx mpicxx mpichcxx open-pal open-rte"
    if (koine.build / "lib/libmpifort_abi.so.1").exists():
        names += " mpifort mpichfort mpi_mpifh mpi_usempif08 mpi_usempi_ignore_tkr"
    program = build(koine, tmp_path, abi, BUILDS[tool], HELLO, tmp_path, names,
                    LDFLAGS="-Wl,--verbose,--no-as-needed")
    assert_greeted(assert_runs_alone_on_koine(koine, tmp_path, program), 1)


def test_cmake_project_that_takes_only_the_libraries(koine, tmp_path):
    build(koine, tmp_path, "openmpi", BUILDS["cmake"] + " plain", HELLO, tmp_path, "")
    assert_greeted(assert_runs_alone_on_koine(koine, tmp_path, tmp_path / "plain"), 1)


def test_folder_of_another_mpi_on_the_link_line(koine, tmp_path):
    (tmp_path / "libmpi.so").write_text("not a library")
    program = build_on_koine(koine, "standard", tmp_path / "program", HELLO, "-L.", "-l", "mpi")
    assert re.findall(r"\[libmpi.*\]", output("readelf", "-d", program)) == ["[libmpi_abi.so.1]"]


@pytest.mark.parametrize("linker", ["gold", "lld"])
def test_other_linkers_take_the_flags(koine, tmp_path, linker):
    if not shutil.which(f"ld.{linker}"):
        pytest.skip(f"ld.{linker} is not installed")
    require_plain_build(koine)
    flags = output(koine.command("mpicc"), "-showme:compile").split()
    flags += output(koine.command("mpicc"), "-showme:link").split()
    output("cc", f"-fuse-ld={linker}", f"-I{SOURCE}/tests", HELLO, "-lmpi", *flags, cwd=tmp_path)
    assert_greeted(assert_runs_alone_on_koine(koine, tmp_path, tmp_path / "a.out"), 1)
