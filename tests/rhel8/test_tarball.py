"""The tarball of `make package-rhel8`, under RHEL 8's C library and under this machine's."""

import json
import re

import pytest

from harness import LOOPBACK, SOURCE, assert_healthy

pytestmark = pytest.mark.xdist_group("tarball")

# The latest that RHEL 8 has.
VERSIONS = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 25), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}
ABIS = {"standard": "standard", "mpich": "MPICH", "openmpi": "Open MPI"}
TWO_NODES = "-launcher", "fork", "-hosts", "a:2,b:1", "-n", 3

# The tree and the working directory keep their paths. Nothing else of this machine's is in it.
ENTER_ROOT = """
root=$1 toolchain=$2 tree=$3; shift 3
for folder in /dev /proc /sys "$toolchain" "$tree" "$PWD"; do
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
done
ln -sfn "$toolchain"/compilers/*/sysroot/lib64 "$root/lib64"
exec unshare --root="$root" --wd="$PWD" "$@"
"""


@pytest.fixture(params=["glibc 2.28", "this machine"])
def mpiexec(request, koine, toolchain, tree, tmp_path, tmp_path_factory):
    """Runs the tarball's, with the compilers and the network libraries of that system."""
    before, env = [], dict(LOOPBACK)
    if request.param == "glibc 2.28":
        before = ["unshare", "--map-root-user", "--mount", "sh", "-ec", ENTER_ROOT, "sh",
                  tmp_path_factory.mktemp("root"), toolchain, tree]
        env["LD_LIBRARY_PATH"] = f"{toolchain}/libraries/lib:{toolchain}/compilers/lib"

    def run(*argv, **settings):
        return koine.run(*before, tree / "bin/mpiexec", *argv, env=env | settings, cwd=tmp_path)

    def build(wrapper, *argv, abi="standard"):
        old = toolchain / "compilers/bin/x86_64-conda-linux-gnu"
        compilers = {"KOINE_CC": f"{old}-gcc", "KOINE_FC": f"{old}-gfortran"} if before else {}
        assert_healthy(koine.run(tree / "bin" / wrapper, *argv, "-o", "program", cwd=tmp_path,
                                 env={"KOINE_ABI": abi, "HOME": str(tmp_path), **compilers}))
        return tmp_path / "program"

    run.build, run.is_old = build, bool(before)
    return run


def test_no_file_needs_a_later_version_or_another_folder(koine, tree):
    binaries = [path for path in tree.rglob("*") if path.is_file() and not path.is_symlink()
                and path.read_bytes().startswith(b"\x7fELF")]
    assert {"mpiexec", "libmpi.so.12", "libmpi.so.40", "libmpifort_abi.so.1"} <= {
        path.name for path in binaries}
    seen = set()
    for path in binaries:
        text = koine.run("readelf", "--version-info", "--dynamic", "--wide", path).stdout
        for name, version in re.findall(r"Name: ([A-Z]+)_(\S+)", text):
            assert tuple(map(int, version.split("."))) <= VERSIONS[name], (path, name, version)
            seen.add(name)
        for folders in re.findall(r"r(?:un)?path: \[(.*)\]", text):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), path
    assert {"GLIBC", "CXXABI"} <= seen


def test_folder_for_an_old_loader_has_the_standard_library(tree):
    assert (tree / "lib/koine/standard/libmpi_abi.so.1").samefile(tree / "lib/libmpi_abi.so.1")


def test_which_c_library_the_ranks_get(mpiexec, tmp_path):
    source = tmp_path / "version.c"
    source.write_text("#include <gnu/libc-version.h>\n#include <stdio.h>\n"
                      "int main(void) { puts(gnu_get_libc_version()); }")
    result = mpiexec("-n", 1, mpiexec.build("mpicc", source))
    assert_healthy(result)
    assert (result.stdout == "2.28\n") == mpiexec.is_old


@pytest.mark.parametrize("abi, transport", [("standard", "ucx"), ("mpich", "ofi"),
                                            ("openmpi", "tcp")])
def test_example(mpiexec, tree, abi, transport):
    heat = mpiexec.build("mpicc", tree / "share/doc/koine/examples/heat.c", "-lm", abi=abi)
    result = mpiexec(*TWO_NODES, "--explain-json", heat, KOINE_TRANSPORTS=f"shm,{transport}")
    assert result.returncode == 0 and result.stdout.endswith(": correct\n"), result.stderr
    report = json.loads(result.stderr)
    assert ABIS[abi] in report["abi"]
    assert [pairs["transport"] for pairs in report["between_nodes"]] == [transport]


def test_fortran(mpiexec):
    program = mpiexec.build("mpifort", SOURCE / "tests/wrappers/project/hello.f90")
    assert_healthy(mpiexec(*TWO_NODES, program))


@pytest.mark.parametrize("program", ["op/short_floats", "p2p/test_threads", "dynamic/family"])
def test_programs(mpiexec, program):
    assert_healthy(mpiexec("-n", 2, mpiexec.build(
        "mpicc", "-O1", "-D_GNU_SOURCE", f"-I{SOURCE}/tests", SOURCE / f"tests/{program}.c",
        "-lm", "-ldl", "-pthread")))
