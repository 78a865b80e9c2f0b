"""mpif.h, and the sources of the modules mpi and mpi_f08."""

from typing import Dict, Iterator, List, Tuple

from ..constants import Constant
from ..kinds import Callback, Value
from ..signatures import user_type
from ..table import Function, Parameter
from ..text import without_suffix
from .library import HANDLE_TYPES
from .parameters import (NOT_IN_F08, Role, changes, dummies, f08_name, handle_of, is_large,
                         number_type, result_type, role)

INTEGERS = {"int": "integer", "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
            "MPI_Count": "integer(MPI_COUNT_KIND)", "MPI_Offset": "integer(MPI_OFFSET_KIND)"}
# Where the standard's keyword is not the table's name.
KEYWORDS = {"indx": "index", "assertion": "assert", "error": "err"}


def constant_lines(constants: List[Constant], f08: bool) -> Iterator[str]:
    """They suit fixed and free form alike."""
    for constant in constants:
        if not constant.public or constant.family.startswith(("tool", "fortran")):
            continue
        if constant.c_type in HANDLE_TYPES and f08:
            yield (f"      type({constant.c_type}), parameter :: {constant.name} = "
                   f"{constant.c_type}({constant.number('standard')})")
        elif constant.c_type in ("int", *HANDLE_TYPES):
            # Fortran's strings have no terminator.
            value = constant.number("standard") - (constant.family == "string limit")
            yield f"      integer, parameter :: {constant.name} = {value}"


def type_and_shape(p: Parameter, function: Function, f08: bool) -> Tuple[str, str]:
    many = role(p) in (Role.NUMBERS, Role.HANDLES) or p.name == "array_of_statuses"
    shape = "(3, *)" if p.name == "ranges" else "(*)" * many
    if role(p) in (Role.NUMBER, Role.NUMBERS):
        logical = p.fortran == "logical"
        return "logical" if logical else INTEGERS[number_type(p, function)], shape
    if role(p) in (Role.HANDLE, Role.HANDLES):
        return f"type({handle_of(p).c})" if f08 else "integer", shape
    if role(p) == Role.STATUS and (f08 or p.name == "f08_status"):
        return "type(MPI_Status)", shape
    if role(p) == Role.STATUS:
        return "integer", f"(MPI_STATUS_SIZE{', *' * many})"
    if role(p) == Role.STRING:
        return "character(*)", ""
    if role(p) == Role.STRINGS:
        return "character(*)", "(count, *)" if p.name == "array_of_argv" else "(*)"
    if role(p) == Role.PROCEDURE:
        assert isinstance(p.kind, (Callback, Value))
        interface = without_suffix(user_type(p.kind, function.large), " *")
        return f"procedure({interface})" if f08 else "external", ""
    if role(p) == Role.POINTER and f08:
        return "type(c_ptr)", ""
    return ("type(*), asynchronous", "(..)") if f08 else ("type(*)", "(*)")


def declarations(function: Function, f08: bool) -> Iterator[str]:
    for p in dummies(function):
        name = KEYWORDS.get(p.name, p.name)
        fortran_type, shape = type_and_shape(p, function, f08)
        if fortran_type == "type(*)":
            yield f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}"
        # A result has no intent, since a call may leave it as it was.
        reads = not changes(p) and role(p) != Role.PROCEDURE and fortran_type != "type(*)"
        yield f"{fortran_type}{', intent(in)' * reads} :: {name}{shape}"
    if not function.bare:
        yield f"integer{', optional' * f08}, intent(out) :: ierror"


def interface_body(function: Function, name: str, f08: bool) -> Iterator[str]:
    names = [KEYWORDS.get(p.name, p.name) for p in dummies(function)]
    names += ["ierror"] * (not function.bare)
    result = result_type(function)
    unit = "subroutine" if result == "void" else "function"
    yield f"{unit} {name}(" + ", &\n    ".join(names) + ")"
    yield "import"
    yield from declarations(function, f08)
    if result != "void":
        yield f"{INTEGERS.get(result, 'double precision')} :: {name}"
    yield f"end {unit}"


def mpi_interfaces(functions: List[Function]) -> Iterator[str]:
    for function in (f for f in functions if not is_large(f)):
        yield from ("interface", *interface_body(function, function.name, False), "end interface")
        yield f"procedure({function.name}) :: P{function.name}"


def generic_name(function: Function, functions: Dict[str, Function]) -> str:
    """A large form shares its name with the small one, unless no argument tells the two apart."""
    if not is_large(function):
        return function.name
    small = functions[without_suffix(function.name, "_c")]
    if any(role(p) == Role.PROCEDURE for p in dummies(function)):
        return function.name
    # MPI_COUNT_KIND is MPI_ADDRESS_KIND.
    kinds = [[line.replace("COUNT_KIND", "ADDRESS_KIND") for line in declarations(each, True)]
             for each in (small, function)]
    return small.name if kinds[0] != kinds[1] else ""


def f08_interfaces(functions: List[Function]) -> Iterator[str]:
    by_name = {function.name: function for function in functions}
    for function in (f for f in functions if not f.name.startswith(NOT_IN_F08)):
        generic, specific = generic_name(function, by_name), f08_name(function)
        if generic:
            yield from (f"interface {generic}", *interface_body(function, specific, True),
                        "end interface", f"procedure({specific}) :: P{specific}",
                        f"interface P{generic}", f"procedure P{specific}", "end interface")


def handle_types() -> Iterator[str]:
    for name in HANDLE_TYPES:
        yield from (f"type, bind(c) :: {name}", "integer(c_int) :: MPI_VAL", "end type")


def operators() -> Tuple[List[str], List[str]]:
    """The interfaces of == and /=, and their procedures."""
    interfaces, procedures = [], []
    for operator, word in (("==", "equal"), ("/=", "unequal")):
        for c_type in HANDLE_TYPES:
            name = f"{c_type[4:]}_{word}"
            interfaces += [f"private :: {name}", f"interface operator({operator})",
                           f"module procedure {name}", "end interface"]
            procedures += [f"elemental logical function {name}(a, b)",
                           f"type({c_type}), intent(in) :: a, b",
                           f"{name} = a%MPI_VAL {operator} b%MPI_VAL", "end function"]
    return interfaces, procedures


def foreign_types(module: str, status_size: int) -> Iterator[str]:
    """A module of another MPI with its types alone, for the tables that CLASS(*) needs of them."""
    yield from (f"module {module}", "use iso_c_binding", *handle_types(),
                "type, bind(c) :: MPI_Status", f"integer(c_int) :: fields({status_size})",
                "end type", "end module")


def fields(constants: List[Constant], functions: List[Function]) -> Dict[str, Iterator[str]]:
    """What stands for each @NAME@ in the templates."""
    interfaces, procedures = operators()
    return {"CONSTANTS": constant_lines(constants, False),
            "F08_CONSTANTS": constant_lines(constants, True),
            "HANDLE_TYPES": handle_types(), "OPERATORS": iter(interfaces),
            "OPERATOR_PROCEDURES": iter(procedures), "INTERFACES": mpi_interfaces(functions),
            "F08_INTERFACES": f08_interfaces(functions)}
