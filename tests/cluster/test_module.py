"""With the module koine-redirect, plain srun runs the programs of other MPIs on Koine."""

import shutil

import pytest

from abi.rivals import (DEBIAN, assert_greeted, assert_only_koine_ran, hello, loader_log,
                        module_command, require_plain_build)
from harness import SOURCE, Koine


@pytest.fixture(scope="module")
def site(running_cluster, koine):
    require_plain_build(koine)
    tree = running_cluster.shared / "site"
    shutil.copytree(koine.build / "lib", tree / "lib", symlinks=True)
    (tree / "share/modulefiles/koine-redirect").mkdir(parents=True)
    shutil.copy(SOURCE / "packaging/redirect.modulefile",
                tree / "share/modulefiles/koine-redirect/1")
    return Koine(tree)


@pytest.mark.parametrize("rival, flavour", zip(DEBIAN, ["pmix", "none"]), ids=["mpich", "openmpi"])
def test_plain_srun(site, cluster, rival, flavour):
    folder = cluster.shared / f"module-{rival.name}"
    folder.mkdir()
    script = f"""eval "$("$0" bash load koine-redirect)"
                 srun --quiet --overcommit --mpi={flavour} -N2 -n3 "$1" """
    result = cluster.run("env", f"MODULEPATH={site.build}/share/modulefiles",
                         *map("=".join, loader_log(folder).items()), "bash", "-c", script,
                         module_command(), hello(rival, folder))
    assert result.returncode == 0, result.stderr
    assert_greeted(result, 3)
    assert_only_koine_ran(site, folder)
