"""mpiexec and koine exec give any program Koine's libraries, with no setting."""

import shutil

import pytest

from abi.rivals import (DEBIAN, EACH_RIVAL, assert_greeted, assert_only_koine_ran, hello,
                        loader_log, output, run_on_koine, sanitizer_flags, started_libraries)
from harness import assert_healthy

MPICH, OPEN_MPI = DEBIAN
NAMES = {"mpich": "MPICH", "openmpi": "Open MPI"}


@EACH_RIVAL
def test_rpath_and_wrapper_script_and_explain(koine, tmp_path, rival):
    # Without -fpie, Open MPI's objects and functions get addresses in the program.
    program = hello(rival, tmp_path, f"-Wl,--disable-new-dtags,-rpath,{rival.lib},-z,now",
                    "-fno-pie", "-no-pie")
    result = run_on_koine(koine, tmp_path, "--explain", "sh", "-c",
                          f"export LD_LIBRARY_PATH={rival.lib}; {program}; true")
    assert_greeted(result, 2)
    assert result.stderr.count("ABI: ") == 1 and f"ABI: {NAMES[rival.abi]}\n" in result.stderr


def test_three_abis_in_one_job(koine, tmp_path):
    result = run_on_koine(koine, tmp_path, "--explain", koine.program("abi/hello"),
                          ":", "-n", 1, hello(MPICH, tmp_path),
                          ":", "-n", 1, hello(OPEN_MPI, tmp_path))
    assert_greeted(result, 4)
    assert "ABI: standard" in result.stderr


@pytest.mark.parametrize("name", ["libmpi.so.40", "libmpich.so", f"{OPEN_MPI.lib}/libmpi.so.40",
                                  str(OPEN_MPI.include.parent / "lib/libmpi.so")])
def test_library_that_is_loaded_later(koine, tmp_path, name):
    MPICH.require()
    OPEN_MPI.require()
    script = (f"import ctypes; mpi = ctypes.CDLL('{name}'); mpi.KOINE_Comm_set_attr;"
              "assert mpi.MPI_Init(None, None) == mpi.MPI_Finalize() == 0")
    assert_healthy(koine.mpiexec("-n", 2, *sanitizer_flags(koine), "python3", "-c", script))


@pytest.mark.parametrize("flags, env", [(["--no-redirect"], {}), ([], {"KOINE_REDIRECT": "No"})])
def test_turning_it_off(koine, tmp_path, flags, env):
    result = koine.mpiexec("-n", 1, *flags, hello(MPICH, tmp_path),
                           env={**loader_log(tmp_path), **env})
    assert result.stdout.startswith("1: MPICH") and "Koine" not in result.stdout
    assert started_libraries(tmp_path) == {path.resolve() for path in MPICH.libraries("c")}


@pytest.mark.parametrize("command", ["mpiexec -n 1", "koine exec"])
def test_turning_it_off_undoes_a_sites_module(koine, tmp_path, command):
    name, *words = command.split()
    result = koine.run(koine.command(name), *words, hello(MPICH, tmp_path), env={
        "KOINE_REDIRECT": "off", "LD_AUDIT": f"{koine.build}/lib/koine/redirect.so"})
    assert result.stdout.startswith("1: MPICH") and "Koine" not in result.stdout


def test_exec_under_another_launcher(koine, tmp_path):
    if sanitizer_flags(koine) or not shutil.which("mpiexec.mpich"):
        pytest.skip("needs mpiexec.mpich, and a library without sanitizers")
    result = koine.run("mpiexec.mpich", "-n", 2, koine.command("koine"), "exec",
                       hello(OPEN_MPI, tmp_path), env=loader_log(tmp_path))
    assert_greeted(result, 2)
    assert_only_koine_ran(koine, tmp_path)


def test_moved_installation(koine, tmp_path):
    moved = tmp_path / "a b"
    shutil.copytree(koine.build / "lib", moved / "lib", symlinks=True)
    shutil.copytree(koine.build / "bin", moved / "bin", symlinks=True)
    assert_greeted(koine.run(moved / "bin/mpiexec", "-n", 2, *sanitizer_flags(koine),
                             hello(MPICH, tmp_path), env=loader_log(tmp_path)), 2)
    assert all(moved in path.parents for path in started_libraries(tmp_path))
    moved.rename(tmp_path / "a:b")
    result = koine.run(tmp_path / "a:b/bin/koine", "exec", "true")
    assert result.returncode == 0 and "has no colon" in result.stderr


def test_other_programs_and_audit_modules_are_left_alone(koine, tmp_path):
    exec_ = (koine.command("koine"), "exec")
    result = koine.run(*exec_, *exec_, "--", "sh", "-c", 'echo "$0"; cat /proc/$$/maps; exit 7',
                       "--help")
    assert (result.returncode, result.stderr) == (7, "")
    assert result.stdout.startswith("--help\n") and "libmpi" not in result.stdout
    result = koine.run(*exec_, *exec_, "printenv", "LD_AUDIT", env={"LD_AUDIT": "other.so"})
    assert result.stdout == f"{koine.build}/lib/koine/redirect.so:other.so\n"


@pytest.mark.parametrize("tunables", ["", "glibc.rtld.optional_static_tls=0x400"])
@pytest.mark.parametrize("size", [2700, 800_000])
def test_library_with_much_static_thread_local_storage(koine, tmp_path, size, tunables):
    """The sizes are about those of jemalloc and of ThreadSanitizer."""
    (tmp_path / "big.c").write_text(f"__thread char big[{size}]; char *get(void) {{ return big; }}")
    output("cc", "-shared", "-fPIC", "-ftls-model=initial-exec", "big.c", "-o", "big.so",
           cwd=tmp_path)
    script = tmp_path / "script"
    script.write_text('#!/bin/sh\necho "$0" "$@" "$GLIBC_TUNABLES"\n')
    script.chmod(0o755)
    result = koine.run(koine.command("koine"), "exec", "env", f"LD_PRELOAD={tmp_path}/big.so",
                       f"GLIBC_TUNABLES={tunables}", script, "word")
    assert_healthy(result)
    assert result.stdout.startswith(f"{script} word {tunables}") and result.stdout.count("\n") == 1


@pytest.mark.parametrize("words, status, text", [
    (["exec"], 1, "needs a program"), (["exec", "./missing"], 127, "cannot run ./missing"),
    (["exec", "/"], 126, "cannot run /"), (["exce"], 1, "exce is not a command"), ([], 1, "Usage")])
def test_mistakes(koine, words, status, text):
    result = koine.run(koine.command("koine"), *words)
    assert result.returncode == status and text in result.stderr
