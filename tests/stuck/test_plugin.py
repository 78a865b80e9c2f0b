"""A job that is asked while its ranks load a library, which is then built again."""

import re
import shutil

from abi.rivals import output, require_plain_build
from harness import SOURCE
from mpiexec.jobs import running, wait_for
from stuck.reports import why


def test_library_that_is_being_loaded_and_is_replaced(koine, tmp_path):
    require_plain_build(koine)
    library = tmp_path / "plugin.so"
    output(koine.command("mpicc"), "-g", "-shared", "-fPIC", "-DPLUGIN", f"-I{SOURCE}/tests",
           SOURCE / "tests/stuck/plugin.c", "-o", library)
    (tmp_path / "link.so").symlink_to(library)
    with running(koine.command("mpiexec"), "-n", 2, koine.program("stuck/plugin"),
                 tmp_path / "link.so", cwd=tmp_path) as job:
        assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
        wait_for(lambda: re.search(r"(?s)called from (load at /two\?lines\?\.c:7) .*    \1\n",
                                   why(koine, "--stacks", job.pid).stdout))

        shutil.move(shutil.copy(library, tmp_path / "new.so"), library)
        assert re.search(r"called from link\.so\+0x\w+ \(", why(koine, job.pid).stdout)
        (tmp_path / "release").touch()
        assert (job.communicate(), job.returncode) == (("", ""), 0)
