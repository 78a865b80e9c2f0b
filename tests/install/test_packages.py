"""The tarball, the .deb and the module file, made from the build under test."""

import gzip
import os
import re
import shutil
from pathlib import Path

import pytest

from abi.rivals import EACH_RIVAL, module_command
from harness import SOURCE, Koine, assert_healthy

pytestmark = pytest.mark.xdist_group("packages")
needs_dpkg = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="DPKG IS NOT INSTALLED")


def output(*argv, **options):
    result = Koine(SOURCE).run(*argv, timeout=300, **options)
    assert_healthy(result)
    return result.stdout


@pytest.fixture(scope="module")
def packages(koine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    koine.run(SOURCE / "packaging/make-packages", koine.build, folder,
              timeout=300).check_returncode()
    return folder


@pytest.fixture(scope="module")
def tree(packages):
    """The tarball's, under another name."""
    tarball, = packages.glob("koine-*.tar.gz")
    output("tar", "xf", tarball, cwd=packages)
    return (packages / tarball.name.partition("-linux")[0]).rename(packages / "moved")


@pytest.fixture(scope="module")
def deb(packages):
    deb, = packages.glob("koine_*.deb")
    return deb


def files_of(tree):
    return [path for path in tree.rglob("*") if path.is_file() and not path.is_symlink()]


def assert_example_runs(tree, mpicc, mpiexec, folder):
    output(mpicc, tree / "share/doc/koine/examples/heat.c", "-o", "heat", "-lm", cwd=folder)
    assert f"=> {tree}/lib/libmpi_abi.so.1" in output("ldd", folder / "heat")
    assert output(mpiexec, "-n", 3, folder / "heat").endswith(": correct\n")


def test_moved_tarball_compiles_and_runs_the_example(tree, tmp_path):
    assert_example_runs(tree, tree / "bin/mpicc", tree / "bin/mpiexec", tmp_path)


def test_tarball_has_what_gpu_programs_need(tree):
    assert {tree / "include/mpi-ext.h", tree / "lib/koine/marker.so"} <= set(files_of(tree))


MARKER_PROGRAM = SOURCE / "tests/abi/gpu_marker.c", f"-I{SOURCE}/tests"


def test_marker_is_found_through_a_link_to_the_library(tree, tmp_path):
    """Without it every call is slower, and nothing else shows. See src/gpu/loaded.c."""
    (tmp_path / "libmpi_abi.so.1").symlink_to(tree / "lib/libmpi_abi.so.1")
    output("cc", *MARKER_PROGRAM, f"-I{tree}/include", "libmpi_abi.so.1", cwd=tmp_path)
    for folder in tree / "lib", tmp_path:
        assert output(tmp_path / "a.out", env={"LD_LIBRARY_PATH": str(folder)}
                      ) == f"{tree}/lib/koine/marker.so\n"


@EACH_RIVAL
def test_marker_is_found_from_another_abi(tree, tmp_path, rival):
    program = rival.build(tmp_path / "program", *MARKER_PROGRAM)
    assert output(tree / "bin/mpiexec", "-n", 1, program) == f"{tree}/lib/koine/marker.so\n"


def test_no_file_holds_a_path_of_the_build(koine, tree):
    # A short path such as /src is not to be found in ../src.
    paths = re.compile(b"(?<![\\w.])(%s|%s)[/\0:]" % (re.escape(bytes(SOURCE)),
                                                      re.escape(bytes(koine.build))))
    assert {"libmpi_abi.so.1", "mpi_f08.mod"} <= {path.name for path in files_of(tree)}
    for path in files_of(tree):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".mod" else path.read_bytes()
        found = (bytes(SOURCE) in data or bytes(koine.build) in data) and paths.search(data)
        assert not found, path
    assert all(tree in path.resolve(strict=True).parents for path in tree.rglob("*"))


def test_only_the_compilers_libraries_are_linked(tree):
    binaries = [path for path in files_of(tree) if path.read_bytes().startswith(b"\x7fELF")]
    for path in binaries:
        needed = re.findall(r"\(NEEDED\).*\[(.+?)\.so", output("readelf", "-d", path))
        others = {name for name in needed if not re.match(r"lib[cm]$|ld-linux|libmpi", name)}
        assert others <= ({"libstdc++", "libgcc_s"} if "cxx.so" in path.name else set()), path
    assert tree / "bin/mpiexec" in binaries


@needs_dpkg
def test_deb_needs_libc_alone_and_claims_only_its_own_names(deb):
    fields = output("dpkg-deb", "--field", deb, "Depends", "Recommends", "Conflicts")
    assert re.fullmatch(r"Depends: libc6 \(>= [\d.]+\)\n", fields)
    listing = output("dpkg-deb", "--contents", deb).splitlines()
    assert all(re.match(r"(l.{9}|.rw.r-.r-.) root/root", line) for line in listing)
    files = [line.split()[5] for line in listing if line[0] != "d"]
    assert "./usr/bin/mpicc.koine" in files and all("koine" in file for file in files)


@needs_dpkg
@pytest.mark.parametrize("other_mpi", [False, True])
def test_deb_is_installed_and_removed(deb, tmp_path, other_mpi):
    root = tmp_path / "root"
    for folder in "usr/bin", "etc/alternatives", "var/lib/dpkg/alternatives", "var/log":
        (root / folder).mkdir(parents=True)
    (root / "var/lib/dpkg/status").touch()
    env = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}

    def dpkg(*words):
        # This root has no libc6.
        Koine(root).run("dpkg", f"--root={root}", f"--log={root}/var/log/dpkg.log",
                        "--force-not-root,script-chrootless,depends", *words, env=env,
                        timeout=300).check_returncode()

    def chosen():
        return {link.name: link.readlink().name for link in root.glob("etc/alternatives/*")}

    if other_mpi:
        for group, command in ("mpi", "mpicc"), ("mpirun", "mpirun"):
            (root / f"usr/bin/{command}.mpich").touch()
            output("update-alternatives", "--root", root, "--install", f"/usr/bin/{command}",
                   group, f"/usr/bin/{command}.mpich", 40)
    before = chosen()
    dpkg("--install", deb)
    if other_mpi:
        assert chosen() == before
    else:
        assert {"mpi": "mpicc.koine", "mpiCC": "mpicxx.koine", "mpif90": "mpif90.koine",
                "mpiexec": "mpiexec.koine", "mpicc.1.gz": "mpicc.koine.1.gz"
                }.items() <= chosen().items()
        assert_example_runs(root / "usr/lib/koine", root / "usr/bin/mpicc.koine",
                            root / "usr/bin/mpiexec.koine", tmp_path)
    assert (root / "usr/lib/koine/etc").readlink() == Path("/etc/koine")
    dpkg("--remove", "koine")
    assert chosen() == before and not list(root.glob("usr/**/*koine*"))


@pytest.mark.parametrize("linked", [False, True], ids=["in the tree", "linked"])
def test_module_is_loaded_and_unloaded(tree, tmp_path, linked):
    modules = tree / "share/modulefiles"
    if linked:
        file, = modules.glob("koine/*")
        modules = tmp_path
        (modules / "koine").mkdir()
        (modules / "koine/site").symlink_to(file)
    script = """eval "$("$0" bash load koine)"; mpicc -showme:incdirs; echo "$MPI_HOME"
                pkg-config --variable=pcfiledir koine
                eval "$("$0" bash unload koine)"; echo "$PATH" """
    shown = output("env", "-i", "PATH=/usr/bin:/bin", f"HOME={tmp_path}", f"MODULEPATH={modules}",
                   "bash", "-c", script, module_command())
    assert shown.split() == [f"{tree}/include", str(tree), f"{tree}/lib/pkgconfig", "/usr/bin:/bin"]


def test_module_that_redirects_is_loaded_and_unloaded(tree, tmp_path):
    script = """eval "$("$0" bash load koine-redirect)"; echo "$LD_AUDIT"
                eval "$("$0" bash unload koine-redirect)"; echo "${LD_AUDIT-unset}" """
    shown = output("env", "-i", "PATH=/usr/bin:/bin", f"HOME={tmp_path}",
                   f"MODULEPATH={tree}/share/modulefiles", "bash", "-c", script, module_command())
    assert shown.split() == [f"{tree}/lib/koine/redirect.so", "unset"]


@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_moved_tarball_builds_for_another_abi(tree, tmp_path, abi):
    output(tree / "bin/mpicc", tree / "share/doc/koine/examples/heat.c", "-lmpich", "-lm",
           env={"KOINE_ABI": abi}, cwd=tmp_path)
    assert f"=> {tree}/lib/koine/{abi}/libmpi.so." in output("ldd", tmp_path / "a.out")
    assert output(tmp_path / "a.out").endswith(": correct\n")


def test_easyconfig_is_for_this_version_and_checks_files_that_exist(tree):
    file, = SOURCE.glob("packaging/easybuild/Koine-*.eb")
    recipe = {"SOURCELOWER_TAR_GZ": ""}
    exec(file.read_text(), recipe)
    assert recipe["version"] == output(tree / "bin/koine", "--version").split()[-1]
    assert file.name.startswith(f"Koine-{recipe['version']}-")
    for path in sum(recipe["sanity_check_paths"].values(), []):
        assert (tree / path).exists()
