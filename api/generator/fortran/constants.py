"""The constants and the status of mpif.h and the modules, in one ABI.

Where a text depends on the kinds that a program is compiled with, it has a choice such as
<INTEGER:4|8>, which mpifort makes: see cmd/wrappers/fortran/compile.c."""

from typing import Dict, Iterator, List

from ..constants import Constant
from .library import HANDLE_TYPES

INT = "integer(<INTEGER:4|8>)"
# The datatypes of default kinds, and those that they stand for when the kind has 8 bytes.
PROMOTED = {"MPI_INTEGER": "MPIX_WIDE_INTEGER", "MPI_LOGICAL": "MPIX_WIDE_LOGICAL",
            "MPI_2INTEGER": "MPIX_WIDE_2INTEGER"}
FIELDS = ("SOURCE", "TAG", "ERROR")


def numbers(constants: List[Constant], abi: str) -> Dict[str, int]:
    """As Fortran has them: handles are signed, and strings have no terminator."""
    values = {}
    for c in constants:
        if abi in c.values and c.c_type in ("int", "MPI_Offset", *HANDLE_TYPES):
            value = (c.number(abi) + 2**31) % 2**32 - 2**31 - (c.family == "string limit")
            is_keyval = c.family == "attribute key" and c.name != "MPI_KEYVAL_INVALID"
            values[c.name] = value + (abi == "mpich" and is_keyval)
    return values


def is_in_mpif_h(c: Constant, abi: str) -> bool:
    return c.public or (abi != "standard" and c.name.startswith("MPI_"))


def constant_lines(constants: List[Constant], abi: str, f08: bool) -> Iterator[str]:
    """They suit fixed and free form alike."""
    values = numbers(constants, abi)
    for c in constants:
        if (c.name not in values or not is_in_mpif_h(c, abi) or
                c.family.startswith(("tool", "fortran"))):
            continue
        value = str(values[c.name])
        promoted = PROMOTED.get(c.name, "")
        if promoted in values:
            value = f"<INTEGER:{value}|{values[promoted]}>"
        if c.c_type in HANDLE_TYPES and f08:
            yield f"      type({c.c_type}), parameter :: {c.name} = {c.c_type}({value})"
        else:
            kind = "integer(8)" if c.c_type == "MPI_Offset" else INT
            yield f"      {kind}, parameter :: {c.name} = {value}"


def extension_lines(constants: List[Constant], abi: str) -> Iterator[str]:
    """The constants of mpif-ext.h, mpi_ext and mpi_f08_ext."""
    values = {"OMPI_HAVE_MPI_EXT": 1, "OMPI_HAVE_MPI_EXT_FTMPI": 1,
              **numbers([c for c in constants if c.is_extension and not is_in_mpif_h(c, abi)], abi)}
    return (f"      {INT}, parameter :: {name} = {value}" for name, value in values.items())


def status_constants(values: Dict[str, int]) -> Iterator[str]:
    yield f"      {INT}, parameter :: MPI_STATUS_SIZE = {values['MPI_F_STATUS_SIZE']}"
    for field in FIELDS:
        yield f"      {INT}, parameter :: MPI_{field} = {values[f'MPI_F_{field}'] + 1}"


def status_fields(values: Dict[str, int]) -> List[str]:
    """The private ones all lie before the standard's, or all after."""
    fields = ["integer(koine_int) :: " + ", ".join(f"MPI_{field}" for field in FIELDS),
              f"integer(koine_int), private :: internal({values['MPI_F_STATUS_SIZE'] - 3})"]
    return fields[::-1] if values["MPI_F_SOURCE"] else fields
