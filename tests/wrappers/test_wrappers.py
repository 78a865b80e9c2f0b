"""The compiler wrappers: their answers, and real build systems that ask for them."""

import os
import re
import shlex
import shutil

import pytest

from harness import SOURCE, Koine, assert_healthy

PROJECT = SOURCE / "tests/wrappers/project"


def command_line(koine, words, wrapper="mpicc", **env):
    result = koine.run(koine.command(wrapper), *words.split(), env=env)
    assert_healthy(result)
    return result.stdout.strip().replace(str(koine.build), "K")


NAMES = "-LK/lib/koine/link/standard"
LINK = "-LK/lib -Wl,-rpath,K/lib -lmpi_abi"
LINK_QUERY = f"{NAMES} {LINK} -lkoine_link"


@pytest.mark.parametrize("words, expected", [
    ("-show", f"cc -IK/include {NAMES} {LINK}"),
    ("--showme -o a a.c -lm", f"cc -IK/include {NAMES} -o a a.c -lm {LINK}"),
    ("-link_info -mpi-abi", f"cc -IK/include {NAMES} {LINK}"),
    ("-compile-info", "cc -IK/include"),
    ("-showme:compile", "-IK/include"),
    ("-show-compile-info", "-IK/include"),
    ("--showme:link", LINK_QUERY),
    ("-show-link-info", LINK_QUERY),
    ("-showme:command", "cc"),
    ("-showme:incdirs", "K/include"),
    ("-showme:libdirs", "K/lib"),
    ("-showme:libs", "mpi_abi"),
    ("-show -MD a.c", f"cc -IK/include {NAMES} -MD a.c {LINK}"),
    *((f"-show {flag} a.c", f"cc -IK/include {flag} a.c") for flag in ["-c", "-S", "-E", "-M"]),
    ("-echo -cc=true -c a.c", "true -IK/include -c a.c"),
])
def test_query(koine, words, expected):
    assert command_line(koine, words) == expected


@pytest.mark.parametrize("wrapper, words, env, expected", [
    ("mpicxx", "", {"KOINE_CC": "a"}, "c++"),
    ("mpic++", "", {"OMPI_CXX": "a"}, "a"),
    ("mpicxx", "-cxx=b", {"KOINE_CXX": "a"}, "b"),
    ("mpicc", "", {"KOINE_CC": "ccache a", "MPICH_CC": "b"}, "ccache a"),
    ("mpicc", "", {"KOINE_CC": "", "MPICH_CC": "b", "OMPI_CC": "c"}, "b"),
])
def test_choice_of_compiler(koine, wrapper, words, env, expected):
    assert command_line(koine, f"-showme:command {words}", wrapper, **env) == expected


@pytest.mark.parametrize("abi, wrapper, name, series", [
    ("mpich", "mpicc", "mpich", ""), ("OpenMPI5", "mpicxx", "openmpi", " -DKOINE_ABI_SERIES=5")])
def test_flags_for_another_abi(koine, abi, wrapper, name, series):
    folder = f"koine/{name}"
    assert command_line(koine, "-showme:compile -showme:link", wrapper, KOINE_ABI=abi) == (
        f"-IK/include/{folder}{series} -Wl,--disable-new-dtags -LK/lib/{folder} "
        f"-LK/lib/koine/link/{name} -Wl,-rpath,K/lib/{folder} -lmpi")
    assert command_line(koine, "-showme:link -mpi-abi", wrapper, KOINE_ABI=abi) == LINK_QUERY


@pytest.mark.parametrize("abi", ["lam", "openmpi3", "mpich45", "standard4"])
def test_unknown_abi_is_refused(koine, abi):
    result = koine.run(koine.command("mpicc"), "-show", env={"KOINE_ABI": abi})
    assert result.returncode == 1 and f'KOINE_ABI is "{abi}"; it must be standard,' in result.stderr


def test_flags_from_variables(koine):
    assert command_line(koine, "-show a.c", OMPI_CFLAGS="-O1 -g", OMPI_LIBS="-lm") == (
        f"cc -IK/include -O1 -g {NAMES} a.c {LINK} -lm")


def test_shown_command_reads_back_in_a_shell(koine):
    words = ["-DTEXT=\"a 'b' $c\"", "-Ia b", "", "*.c"]
    shown = koine.run(koine.command("mpicc"), "-show", "-c", *words).stdout
    result = koine.run("sh", "-c", f"printf '%s\\n' {shown}", cwd=PROJECT)
    assert result.stdout.splitlines()[3:] == words


def test_versions(koine):
    own = command_line(koine, "--showme:version", "mpicxx")
    assert re.fullmatch(r"mpicxx: Koine \d+\.\d+\.\d+ \(Language: C\+\+\)", own)
    assert command_line(koine, "--version") == koine.run("cc", "--version").stdout.strip()
    both = koine.run(koine.command("mpicc"), "-v")
    assert (both.returncode, both.stderr) == (0, koine.run("cc", "-v").stderr)
    assert both.stdout.startswith("mpicc: Koine")


@pytest.mark.parametrize("words, message", [
    ("-showme:all", "-showme:all is not a query"),
    ("-cc=no-such-cc a.c", "cannot run the C compiler no-such-cc"),
    ("-cc= a.c", "needs the name of a compiler"),
    ("absent.c", "absent.c"),
])
def test_failure(koine, words, message):
    result = koine.run(koine.command("mpicc"), *words.split())
    assert result.returncode == 1 and message in result.stderr


@pytest.fixture(scope="module")
def moved(koine, tmp_path_factory):
    """An installed tree that has been moved."""
    if b"libasan" in (koine.build / "lib/libmpi_abi.so.1").read_bytes():
        pytest.skip("a library built with a sanitizer needs programs that are too")
    prefix = tmp_path_factory.mktemp("koine") / "installed"
    assert_healthy(koine.run("cmake", "--install", koine.build, "--prefix", prefix))
    return Koine(prefix.rename(prefix.with_name("moved here")))


BUILDS = {
    "cc": "mpicc -c hello.c && mpicc -o hello_c hello.o && mpic++ -o hello_cxx hello.cpp && "
          "mpifort -o hello_fortran hello.f90",
    "cmake": "cmake -G Ninja . && ninja && ctest",
    "meson": "meson setup out && ninja -C out && cp out/hello_*[cxn] .",
    "autoconf": "autoconf && ./configure && make",
    "pkg-config": 'eval "set -- $(pkg-config --cflags --libs koine)" && '
                  'cc -o hello_c hello.c "$@" && c++ -o hello_cxx hello.cpp "$@" && '
                  'eval "set -- $(pkg-config --cflags --libs koine-fort)" && '
                  'gfortran -o hello_fortran hello.f90 "$@"',
}


@pytest.mark.parametrize("tool", BUILDS)
def test_project_is_built_and_runs(moved, tmp_path, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool.upper()} IS NOT INSTALLED")
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    built = moved.run("sh", "-c", BUILDS[tool], cwd=tmp_path, timeout=300,
                      env={"PATH": f"{moved.build}/bin:{os.environ['PATH']}",
                           "PKG_CONFIG_PATH": f"{moved.build}/lib/pkgconfig"})
    assert built.returncode == 0, built.stdout + built.stderr
    for program in "hello_c", "hello_cxx", "hello_fortran":
        assert moved.mpiexec("-n", 2, tmp_path / program).stdout == "2 Koine\n" * 2
        assert f"{moved.build}/lib" in moved.run("ldd", tmp_path / program).stdout


def test_wrapper_works_through_a_link_of_any_name(koine, tmp_path):
    (tmp_path / "CC").symlink_to(koine.command("mpicxx"))
    shown = koine.run(tmp_path / "CC", "-compile-info").stdout
    assert shlex.split(shown) == ["c++", f"-I{koine.build}/include"]
