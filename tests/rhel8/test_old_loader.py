"""The audit module under a loader that lacks the corrections of glibc 2.35.

Koine's libraries need a later C library than that loader's, so small ones stand in for them."""

import shutil

import pytest

from harness import assert_healthy

pytestmark = pytest.mark.xdist_group("tarball")

PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
const char *which(void);
int main(void) { printf("%s %s\\n", which(), getenv("LD_AUDIT") ?: ""); }
"""
LIBRARY = """
__thread __attribute__((tls_model("initial-exec"))) char storage[BYTES];
const char *which(void) { storage[0] = 1; return NAME; }
"""
ALLOCATOR = """
__thread char records[100000];
void *__libc_malloc(unsigned long bytes);
char *records_of_thread(void) { return records; }
void *malloc(unsigned long bytes) { return __libc_malloc(bytes); }
"""


@pytest.fixture
def run(koine, toolchain, tree, tmp_path):
    sysroot, = toolchain.glob("old-loader/*/sysroot")

    def cc(source, output, *flags):
        (tmp_path / output).parent.mkdir(parents=True, exist_ok=True)
        assert_healthy(koine.run(toolchain / "compilers/bin/x86_64-conda-linux-gnu-gcc",
                                 f"--sysroot={sysroot}", "-xc", "-", "-xnone", "-o", output,
                                 *flags, input=source, cwd=tmp_path))

    def build_and_run(tags, name, storage_bytes, preloaded="libtool.so", tool=""):
        cc(tool, preloaded, "-shared", "-fPIC")
        (tmp_path / "lib/koine").mkdir(parents=True)
        for folder in "lib/koine/mpich" if "mpi" in name else "lib", "other":
            cc(LIBRARY, f"{folder}/{name}", "-shared", "-fPIC", f'-DNAME="{folder}"',
               f"-DBYTES={storage_bytes}", f"-Wl,-soname,{name}")
        module = shutil.copy(tree / "lib/koine/redirect.so", tmp_path / "lib/koine")
        cc(PROGRAM, "program", f"other/{name}", f"-Wl,{tags},-rpath,{tmp_path}/other",
           f"-Wl,-dynamic-linker,{sysroot}/lib64/ld-linux-x86-64.so.2")
        result = koine.run(tmp_path / "program",
                           env={"LD_AUDIT": str(module), "LD_LIBRARY_PATH": f"{sysroot}/lib64",
                                "LD_PRELOAD": str(tmp_path / preloaded)})
        assert_healthy(result)
        library, *modules = result.stdout.split()
        return library, bool(modules)

    return build_and_run


@pytest.mark.parametrize("tags, stays", [("--enable-new-dtags", False),
                                         ("--disable-new-dtags", True)], ids=["RUNPATH", "RPATH"])
def test_module_stays_only_where_the_library_path_would_not_do(run, tags, stays):
    assert run(tags, "libmpi.so.12", 1) == ("lib/koine/mpich", stays)


def test_module_stays_under_valgrind(run):
    assert run("--enable-new-dtags", "libmpi.so.12", 1, "vgpreload_core-amd64-linux.so") == (
        "lib/koine/mpich", True)


def test_module_stays_beside_an_allocator_whose_storage_need_not_be_static(run):
    assert run("--disable-new-dtags", "libmpi.so.12", 1, tool=ALLOCATOR) == (
        "lib/koine/mpich", True)


def test_module_stays_for_a_program_that_may_load_mpi_later(run):
    assert run("--enable-new-dtags", "libsolver.so", 1) == ("other", True)


def test_library_with_much_thread_local_storage_loads(run):
    assert run("--disable-new-dtags", "libsolver.so", 100000) == ("other", False)


def test_other_libraries_beside_koine_s_hide_none_of_the_program_s(run):
    assert run("--enable-new-dtags", "libsolver.so", 100000) == ("other", False)
