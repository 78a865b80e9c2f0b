import re
from pathlib import Path

from spack_repo.builtin.build_systems.cmake import CMakePackage

from spack.package import (Executable, HeaderList, depends_on, find_libraries, provides, requires,
                           variant, version)

WRAPPERS = {"mpicc": "mpicc", "mpicxx": "mpicxx", "mpifc": "mpifort", "mpif77": "mpif77"}


class Koine(CMakePackage):
    """An MPI 5.0 library and launcher. One build starts under any launcher, picks the best network
    it finds, and runs programs compiled for Open MPI or MPICH."""

    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[5].as_uri()
    version("main", branch="main")

    # For `spack external find koine`.
    executables = ["^koine$"]

    variant("fortran", default=True, description="Build the Fortran bindings")
    variant("foreign_abis", default=True, description="Run programs built for MPICH or Open MPI")
    variant("ucx", default=True, description="Build the UCX transport")
    variant("ofi", default=True, description="Build the libfabric transport")

    provides("mpi@:5.0")
    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cxx", type="build", when="+foreign_abis")
    depends_on("fortran", type="build", when="+fortran")
    requires("%fortran=gcc", when="+fortran", msg="gfortran builds Koine, which then serves any")
    depends_on("cmake@3.16:", type="build")
    depends_on("python@3.6:", type="build")
    # A job loads these when it needs them, through the run path that Spack gives to Koine.
    depends_on("hwloc@2")
    depends_on("ucx", when="+ucx")
    depends_on("libfabric", when="+ofi")

    @classmethod
    def determine_version(cls, exe):
        answer = Executable(exe)("--version", output=str, error=str)
        found = re.match(r"koine \(Koine\) (\S+)", answer)
        return found and found[1]

    @classmethod
    def determine_variants(cls, exes, version):
        prefix = Path(exes[0]).resolve().parents[1]
        signs = {"fortran": "bin/mpifort", "foreign_abis": "lib/koine/openmpi"}
        variants = "".join("~+"[(prefix / path).exists()] + name for name, path in signs.items())
        # The .deb's command is a link into the tree.
        return variants, {"prefix": str(prefix)}

    def cmake_args(self):
        return [self.define("KOINE_TESTS", False),
                *(self.define_from_variant(f"KOINE_{name.upper()}", name)
                  for name in ("fortran", "foreign_abis", "ucx", "ofi"))]

    @property
    def headers(self):
        """By default Spack would also list the mpi.h of the other ABIs."""
        return HeaderList([self.prefix.include.join("mpi.h")])

    @property
    def libs(self):
        fortran = "fortran" in self.spec.last_query.extra_parameters
        return find_libraries(["libmpifort_abi"] * fortran + ["libmpi_abi"], self.prefix.lib)

    def setup_dependent_package(self, module, dependent_spec):
        for attribute, command in WRAPPERS.items():
            setattr(self.spec, attribute, self.prefix.bin.join(command))

    def setup_dependent_build_environment(self, env, dependent_spec):
        """The wrappers run the compilers that Spack chose for the dependent package."""
        for setting, name in (("CC", "spack_cc"), ("CXX", "spack_cxx"), ("FC", "spack_fc")):
            if hasattr(dependent_spec.package.module, name):
                env.set(f"KOINE_{setting}", getattr(dependent_spec.package.module, name))
