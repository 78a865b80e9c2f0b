"""Building the programs of this folder with mpifort and a compiler of the test's choice."""

import shutil
from dataclasses import dataclass, field

import pytest

from abi.rivals import run_on_koine
from harness import SOURCE, Koine

HERE = SOURCE / "tests/fortran"
FLANG = "flang-new-19"


@dataclass
class Builder:
    koine: Koine
    folder: object
    env: dict = field(default_factory=dict)

    def using(self, compiler, **env):
        if not shutil.which(compiler.split()[0]):
            pytest.skip(f"{compiler.upper()} IS NOT INSTALLED")
        return Builder(self.koine, self.folder, {**self.env, "KOINE_FC": compiler, **env})

    def attempt(self, *arguments):
        return self.koine.run(self.koine.command("mpifort"), *arguments, env=self.env,
                              cwd=self.folder)

    def mpifort(self, *arguments):
        result = self.attempt(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        assert "ld: warning" not in result.stderr
        return result.stdout

    def build(self, *arguments):
        self.mpifort(*arguments, "-Wl,--allow-shlib-undefined", "-o", "program")
        return self.folder / "program"

    def run(self, *arguments):
        """Builds a program, which must then succeed on 3 ranks."""
        result = run_on_koine(self.koine, self.folder, self.build(*arguments), layout=("-n", 3))
        assert result.stderr == ""
        return result.stdout


@pytest.fixture
def builder(koine, tmp_path, tmp_path_factory):
    """All workers share one cache, as the jobs of a parallel make do."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if base.name.startswith("popen-") else base
    return Builder(koine, tmp_path, {"KOINE_FORTRAN_CACHE": str(base / "modules")})
