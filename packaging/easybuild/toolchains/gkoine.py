"""The toolchain gkoine, for eb --include-toolchains."""

from easybuild.toolchains.gcc import GccToolchain
from easybuild.toolchains.mpi.koine import Koine


class Gkoine(GccToolchain, Koine):
    """GCC and Koine, as gompi is GCC and Open MPI."""

    NAME = "gkoine"
    SUBTOOLCHAIN = GccToolchain.NAME
