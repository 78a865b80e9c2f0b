"""What each parameter of a row is in Fortran."""

from enum import Enum, auto
from typing import List

from ..kinds import KINDS, Array, Buffer, Callback, Handle, Handles, Status, Value
from ..signatures import user_type
from ..table import Function, Parameter
from ..text import without_prefix


class Role(Enum):
    NUMBER = auto()
    NUMBERS = auto()
    CHOICE = auto()
    HANDLE = auto()
    HANDLES = auto()
    STATUS = auto()
    STRING = auto()
    STRINGS = auto()
    PROCEDURE = auto()
    # Where C stores a pointer.
    POINTER = auto()


REQUEST = Handle("MPI_Request", "kn_request", "KN_REQUEST")
# The deprecated calls that mpi_f08 leaves out.
NOT_IN_F08 = ("MPI_Attr_", "MPI_Keyval_")


def role(p: Parameter) -> Role:
    kind = p.kind
    c_type = "MPI_Status" if isinstance(kind, Status) else \
        kind.element.c if isinstance(kind, Handles) else kind.c
    if isinstance(kind, Callback) or "_function" in c_type:
        return Role.PROCEDURE
    if "MPI_Status" in c_type:
        return Role.STATUS
    if isinstance(kind, Handles) or (isinstance(kind, Array) and c_type == REQUEST.c):
        return Role.HANDLES
    if isinstance(kind, Handle) or REQUEST.c in c_type:
        return Role.HANDLE
    if isinstance(kind, Array):
        return Role.NUMBERS
    if "char *" in c_type:
        return Role.STRINGS if "**" in c_type else Role.STRING
    if p.fortran in ("pointer", "detached"):
        return Role.POINTER
    return Role.CHOICE if "void *" in c_type and p.fortran in ("", "packed") else Role.NUMBER


def handle_of(p: Parameter) -> Handle:
    if isinstance(p.kind, Handles):
        return p.kind.element
    return p.kind if isinstance(p.kind, Handle) else REQUEST


def changes(p: Parameter) -> bool:
    """Whether the call may write to it."""
    if role(p) == Role.CHOICE:
        return isinstance(p.kind, (Buffer, Value)) and not p.kind.c.startswith("const")
    return p.written or p.kind in (KINDS[name] for name in ("result", "request_slot", "requests",
                                                            "status_slot"))


def number_type(p: Parameter, function: Function) -> str:
    """The C type of a number, or of those in an array."""
    if p.fortran == "value":
        return "MPI_Aint"
    if p.fortran in ("default value", "logical"):
        return "int"
    assert isinstance(p.kind, (Value, Array))
    return without_prefix(user_type(p.kind, function.large), "const ")


def dummies(function: Function) -> List[Parameter]:
    return [p for p in function.all_parameters if p.fortran != "absent"]


def has_choice(function: Function) -> bool:
    return any(role(p) == Role.CHOICE for p in dummies(function))


def is_large(function: Function) -> bool:
    return function.name.endswith("_c")


def result_type(function: Function) -> str:
    """A row that is bare in C has no IERROR, and is a subroutine unless its result matters."""
    return function.bare if function.bare in ("double", "MPI_Aint") else "void"


def f08_name(function: Function, sections: bool) -> str:
    """The specific name that the standard gives it in mpi_f08."""
    return f"{function.name}_f08{'ts' * (sections and has_choice(function))}"
