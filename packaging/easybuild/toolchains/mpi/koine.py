"""Koine as the MPI of a toolchain, for eb --include-toolchains."""

from easybuild.tools.config import build_option
from easybuild.tools.toolchain.constants import MPI_COMPILER_VARIABLES
from easybuild.tools.toolchain.mpi import Mpi
from easybuild.tools.toolchain.variables import CommandFlagList

TC_CONSTANT_KOINE = "Koine"
TC_CONSTANT_MPI_TYPE_KOINE = "MPI_TYPE_KOINE"


class Koine(Mpi):
    MPI_MODULE_NAME = ["Koine"]
    MPI_FAMILY = TC_CONSTANT_KOINE
    MPI_TYPE = TC_CONSTANT_MPI_TYPE_KOINE
    MPI_LIBRARY_NAME = "mpi_abi"
    MPI_LINK_INFO_OPTION = "-showme:link"
    MPI_COMPILER_MPIF77 = MPI_COMPILER_MPIF90 = MPI_COMPILER_MPIFC = "mpifort"
    # Variables name the compilers, so that $MPICC stays one word.
    MPI_SHARED_OPTION_MAP = {f"_opt_{name}": "" for name, _ in MPI_COMPILER_VARIABLES}

    def _set_mpi_compiler_variables(self):
        # With the option usempi, the base class makes CC the wrapper itself.
        for name in "CC", "CXX", "FC":
            compiler = str(self.variables[name].get_first())
            self.variables.nappend(f"KOINE_{name}", compiler, var_class=CommandFlagList)
        super()._set_mpi_compiler_variables()

    def mpi_cmd_for(self, cmd, nr_ranks):
        """EasyBuild has a command only for the families that it comes with."""
        if build_option("mpi_cmd_template"):
            return super().mpi_cmd_for(cmd, nr_ranks)
        return f"mpiexec -n {nr_ranks} {cmd}"
