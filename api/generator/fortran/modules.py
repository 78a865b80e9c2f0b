"""The procedures and types of the modules mpi and mpi_f08."""

from typing import Dict, Iterator, List, Tuple

from ..kinds import Callback, Value
from ..signatures import user_type
from ..table import Function, Parameter
from ..text import without_suffix
from .constants import INT
from .library import HANDLE_TYPES
from .parameters import (NOT_IN_F08, Role, changes, dummies, f08_name, handle_of, has_choice,
                         is_large, number_type, result_type, role)

BOOL = INT.replace("integer", "logical")
INTEGERS = {"int": INT, "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
            "MPI_Count": "integer(MPI_COUNT_KIND)", "MPI_Offset": "integer(MPI_OFFSET_KIND)"}
# Where the standard's keyword is not the table's name.
KEYWORDS = {"indx": "index", "assertion": "assert", "error": "err"}
ANY_TYPE = "KOINE_ANY_TYPE"
# How each compiler is told to pass the address of any argument.
UNCHECKED = """#if defined(__GFORTRAN__)
!GCC$ ATTRIBUTES NO_ARG_CHECK :: {0}
#elif defined(__INTEL_COMPILER) || defined(__INTEL_LLVM_COMPILER)
!DEC$ ATTRIBUTES NO_ARG_CHECK :: {0}
#else
!DIR$ IGNORE_TKR {0}
#endif"""


def type_and_shape(p: Parameter, function: Function, f08: bool) -> Tuple[str, str]:
    many = role(p) in (Role.NUMBERS, Role.HANDLES) or p.name == "array_of_statuses"
    shape = "(3, *)" if p.name == "ranges" else "(*)" * many
    if role(p) in (Role.NUMBER, Role.NUMBERS):
        return BOOL if p.fortran == "logical" else INTEGERS[number_type(p, function)], shape
    if role(p) in (Role.HANDLE, Role.HANDLES):
        return f"type({handle_of(p).c})" if f08 else INT, shape
    if role(p) == Role.STATUS and (f08 or p.name == "f08_status"):
        return "type(MPI_Status)", shape
    if role(p) == Role.STATUS:
        return INT, f"(MPI_STATUS_SIZE{', *' * many})"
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
    return ANY_TYPE, "(*)"


def declarations(function: Function, f08: bool, sections: bool = False) -> Iterator[str]:
    for p in dummies(function):
        name = KEYWORDS.get(p.name, p.name)
        fortran_type, shape = type_and_shape(p, function, f08)
        if fortran_type == ANY_TYPE and sections:
            fortran_type, shape = "type(*), asynchronous", "(..)"
        if p.fortran == "asynchronous":
            fortran_type += ", asynchronous"
        # A result has no intent, since a call may leave it as it was.
        reads = not changes(p) and role(p) != Role.PROCEDURE and fortran_type != ANY_TYPE
        yield f"{fortran_type}{', intent(in)' * reads} :: {name}{shape}"
        if fortran_type == ANY_TYPE:
            yield UNCHECKED.format(name)
    if not function.bare:
        yield f"{INT}{', optional' * f08}, intent(out) :: ierror"


def interface_body(function: Function, name: str, lines: Iterator[str]) -> Iterator[str]:
    names = [KEYWORDS.get(p.name, p.name) for p in dummies(function)]
    names += ["ierror"] * (not function.bare)
    result = result_type(function)
    unit = "subroutine" if result == "void" else "function"
    yield f"{unit} {name}(" + ", &\n    ".join(names) + ")"
    yield "import"
    yield from lines
    if result != "void":
        yield f"{INTEGERS.get(result, 'real(8)')} :: {name}"
    yield f"end {unit}"


def mpi_interfaces(functions: List[Function]) -> Iterator[str]:
    for function in (f for f in functions if not is_large(f)):
        yield "interface"
        yield from interface_body(function, function.name, declarations(function, False))
        yield from ("end interface", f"procedure({function.name}) :: P{function.name}")


def generic_name(function: Function, functions: Dict[str, Function], wide: bool) -> str:
    """A large form shares its name with the small one, unless no argument tells the two apart."""
    if not is_large(function):
        return function.name
    small = functions[without_suffix(function.name, "_c")]
    if any(role(p) == Role.PROCEDURE for p in dummies(function)):
        return function.name

    def with_kinds(line: str) -> str:
        line = line.replace("MPI_COUNT_KIND", "8").replace("MPI_ADDRESS_KIND", "8")
        return line.replace(INT, "integer(8)") if wide else line
    kinds = [list(map(with_kinds, declarations(each, True))) for each in (small, function)]
    return small.name if kinds[0] != kinds[1] else ""


def f08_interface(function: Function, generic: str, sections: bool) -> Iterator[str]:
    specific = f08_name(function, sections)
    yield f"interface {generic}"
    yield from interface_body(function, specific, declarations(function, True, sections))
    yield from ("end interface", f"procedure({specific}) :: P{specific}",
                f"interface P{generic}", f"procedure P{specific}", "end interface")


def f08_interfaces(functions: List[Function]) -> Iterator[str]:
    by_name = {function.name: function for function in functions}
    for function in (f for f in functions if not f.name.startswith(NOT_IN_F08)):
        generic = generic_name(function, by_name, wide=False)
        if not generic:
            continue
        if function.name == "MPI_Type_get_envelope_c":
            # With 8-byte integers, its arguments are those of the small form with IERROR.
            generic = f"<INTEGER:{generic}|{function.name}>"
        lines = list(f08_interface(function, generic, False))
        if has_choice(function):
            lines = ["#ifdef KOINE_SECTIONS", *f08_interface(function, generic, True), "#else",
                     *lines, "#endif"]
        if not generic_name(function, by_name, wide=True):
            lines = ["#if <INTEGER:4|8> == 4", *lines, "#endif"]
        yield from lines


def handle_types(integer: str) -> Iterator[str]:
    for name in HANDLE_TYPES:
        yield from (f"type, bind(c) :: {name}", f"integer({integer}) :: MPI_VAL", "end type")


def operators() -> Tuple[List[str], List[str]]:
    """The interfaces of == and /=, and their procedures."""
    interfaces, procedures = [], []
    for operator, word in (("==", "equal"), ("/=", "unequal")):
        for c_type in HANDLE_TYPES:
            name = f"{c_type[4:]}_{word}"
            interfaces += [f"private :: {name}", f"interface operator({operator})",
                           f"module procedure {name}", "end interface"]
            procedures += [f"elemental {BOOL} function {name}(a, b)",
                           f"type({c_type}), intent(in) :: a, b",
                           f"{name} = a%MPI_VAL {operator} b%MPI_VAL", "end function"]
    return interfaces, procedures


def foreign_types(module: str, status_size: int) -> Iterator[str]:
    """A module of another MPI with its types alone, for the tables that CLASS(*) needs of them."""
    yield from (f"module {module}", "use iso_c_binding", *handle_types("c_int"),
                "type, bind(c) :: MPI_Status", f"integer(c_int) :: fields({status_size})",
                "end type", "end module")


def sizeof_procedures() -> Dict[str, List[str]]:
    """MPI_SIZEOF for a compiler whose descriptors the library cannot read, by their names."""
    sizes = {**{("integer", kind): kind for kind in (1, 2, 4, 8)},
             **{("real", kind): kind for kind in (4, 8)},
             **{("complex", kind): 2 * kind for kind in (4, 8)}}
    procedures = {}
    for (fortran_type, kind), size in sizes.items():
        for rank in range(8):
            name = f"sizeof_{fortran_type}{kind}_{rank}"
            shape = f"({', '.join(':' * rank)})" if rank else ""
            procedures[name] = [f"subroutine {name}(x, size, ierror)",
                                f"{fortran_type}({kind}) :: x{shape}", f"{INT} :: size",
                                f"{INT}, optional :: ierror", f"size = {size}",
                                "if (present(ierror)) ierror = 0", "end subroutine"]
    return procedures


def shared_fields() -> Dict[str, List[str]]:
    """What stands for those @NAME@s of the templates that are the same in every ABI."""
    interfaces, procedures = operators()
    sizeofs = sizeof_procedures()
    return {"INT": [INT], "BOOL": [BOOL], "HANDLE_TYPES": list(handle_types("koine_int")),
            "OPERATORS": interfaces, "OPERATOR_PROCEDURES": procedures,
            "SIZEOF_NAMES": [f"module procedure {name}" for name in sizeofs],
            "SIZEOF_PRIVATES": [f"private :: {name}" for name in sizeofs],
            "SIZEOF_PROCEDURES": [line for lines in sizeofs.values() for line in lines]}
