"""The classes of the C++ bindings that MPI 3.0 removed and that two of the ABIs still have.

Programs have the inline methods from their own MPI's header. What they need of a library is the
predefined objects, and so each class's table of virtual functions in its original order."""

import re
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from .constants import Constant
from .fortran.parameters import Role, changes, handle_of, role
from .kinds import HANDLES, KINDS
from .signatures import user_parameter
from .table import Function, Parameter
from .text import without_suffix

SLOT = re.compile(r"(?P<row>\w+)(?P<short>\?)?(?:>(?P<result>\w+))?")
HANDLE_TYPES = {handle.c for handle in HANDLES}
# The names that are not C's without MPI_.
RENAMED = {"MPI_COMPLEX": "F_COMPLEX", "MPI_DOUBLE_COMPLEX": "F_DOUBLE_COMPLEX",
           "MPI_CXX_FLOAT_COMPLEX": "COMPLEX", "MPIR_ERRORS_THROW_EXCEPTIONS":
           "ERRORS_THROW_EXCEPTIONS"}


class Class(NamedTuple):
    name: str
    base: str
    # Its handle's type, without MPI_.
    kind: str
    slots: List[str]


def read_classes(path: Path) -> List[Class]:
    classes: Dict[str, Class] = {}
    for line in path.read_text().splitlines():
        if line.startswith("["):
            name, _, base = line.strip("[]").partition(": ")
            kind = classes[base].kind if base else without_suffix(name, "_Null")
            classes[name] = Class(name, base, kind, [])
        elif line and not line.startswith("#"):
            classes[name].slots.extend(line.split())
    return list(classes.values())


def class_of(p: Parameter) -> str:
    if role(p) == Role.STATUS:
        return "Status"
    return handle_of(p).c[4:] if role(p) in (Role.HANDLE, Role.HANDLES) else ""


def result_of(parameters: List[Parameter]) -> Optional[Parameter]:
    """A method returns its flag, or its only other result."""
    results = [p for p in parameters if "out" in p.modifiers and role(p) != Role.STATUS and
               p.name != "array_of_errcodes"]
    flag = next((p for p in results if p.name == "flag"), None)
    only = results[0] if len(results) == 1 else None
    return flag or (only if only and role(only) in (Role.NUMBER, Role.HANDLE) else None)


def handle_argument(p: Parameter, holder: str) -> str:
    return f"{'&' * (changes(p) or role(p) == Role.STATUS)}{holder}handle"


def passing(p: Parameter) -> Tuple[str, str]:
    """The method's parameter, and the C function's argument."""
    name = p.name
    length = p.length if p.length.isidentifier() else \
        "dimensions(handle)" if p.fortran else f"kn_alltoall_types(handle, {name[:4]}buf)"
    if role(p) in (Role.HANDLE, Role.STATUS):
        return f"{class_of(p)} &{name}", handle_argument(p, f"{name}.")
    if role(p) == Role.HANDLES:
        return f"{class_of(p)} *{name}", \
            f"Array<{class_of(p)}, KN_{class_of(p)}>({name}, {length}, {int(p.written)})"
    if role(p) == Role.NUMBERS and p.fortran == "logical":
        return f"bool *{name}", f"Array<bool, int>({name}, {length}, {int(p.written)})"
    if role(p) == Role.NUMBER and p.fortran == "logical":
        return f"bool {name}", name
    if role(p) == Role.PROCEDURE:
        return f"User_function *{name}", f"reduction({name})"
    return user_parameter(p, large=False), name


def method(owner: Class, slot: str, rows: Dict[str, Function]) -> Tuple[str, str, str]:
    """Its result type, parameters and body."""
    found = SLOT.fullmatch(slot)
    assert found
    function = rows[f"MPI_{found['row']}"]
    this = next(p for p in function.parameters if class_of(p) == owner.kind)
    result = result_of([p for p in function.parameters if p != this])
    parameters, arguments = [], []
    for p in function.parameters:
        if p == this:
            arguments.append(handle_argument(p, ""))
        elif p == result:
            arguments.append("&result.handle" if class_of(p) else "&result")
        elif found["short"] and (role(p) == Role.STATUS or p.name == "array_of_errcodes"):
            arguments.append("(KN_Status *)KN_ABI_STATUS_IGNORE" if class_of(p) else "nullptr")
        else:
            parameter, argument = passing(p)
            parameters.append(parameter)
            arguments.append(argument)
    call = f"{function.name}({', '.join(arguments)});"
    if not result:
        return "void", ", ".join(parameters), call
    result_type = found["result"] or (owner.name if result.kind == KINDS["comm"] else
                                      class_of(result) or user_parameter(result, False).split()[0])
    empty = f"{result_type} result{{KN_{class_of(result)}()}};" if class_of(result) else \
        f"{result_type} result = 0;"
    return result_type, ", ".join(parameters), f"{empty} {call} return result;"


def classes_header(classes: List[Class], functions: List[Function]) -> Iterator[str]:
    """src/abi/cxx/members.h adds to each class the members that programs import by name."""
    rows = {function.name: function for function in functions}
    yield from (f"struct {each.name};" for each in classes)
    for each in classes:
        name, raw = each.name, f"KN_{each.kind}"
        yield f"struct KN_EXPORT {name}{f' : {each.base}' if each.base else ''} {{"
        yield f"constexpr explicit {name}({raw} raw) : {each.base or 'handle'}(raw) {{}}"
        yield from [] if each.base else [f"mutable {raw} handle;"]
        # These two take the places of a virtual destructor.
        for destructor in "destroy", "destroy_and_delete":
            yield f"KN_HIDDEN virtual void {destructor}(){' override' if each.base else ''};"
        for i, slot in enumerate(each.slots):
            result, parameters, _ = ("Comm *", "", "") if slot == "Clone" else \
                method(each, slot, rows)
            slot_name = "clone" if slot == "Clone" else f"{name}_{i}"
            yield f"KN_HIDDEN virtual {result} {slot_name}({parameters});"
        yield from ["KN_HIDDEN Comm *clone() override;"] * name.endswith("comm")
        yield from (f"#ifdef KN_MEMBERS_OF_{name}", f"KN_MEMBERS_OF_{name}", "#endif", "};")


def objects(constants: List[Constant], abi: str) -> Iterator[str]:
    for constant in (c for c in constants if abi in c.values and "MPIX" not in c.name):
        name = RENAMED.get(constant.name) or \
            re.sub("^MPI_(CXX_)?", "", constant.name.replace("MPI_2", "TWO"))
        variable = f'the_{name} __asm__("_ZN3MPI{len(name)}{name}E")'
        value = constant.values[abi].split(":")[0]
        if constant.c_type in HANDLE_TYPES - {"MPI_Message", "MPI_Session"}:
            kind = constant.c_type[4:]
            owner = kind if kind != "Comm" else "Intracomm" if name != "COMM_NULL" else \
                "Nullcomm" if abi == "mpich" else "Comm_Null"
            yield from [f'extern "C" KN_EXPORT char {value}[];'] * (abi == "openmpi")
            yield f"KN_EXPORT {owner} {variable} ((KN_{kind}){value});"
        elif constant.c_type in ("void *", "char **", "char ***", "MPI_Offset"):
            yield f"KN_EXPORT long {variable} = {value};"
        elif constant.c_type == "int" and abi == "mpich":
            yield f"KN_EXPORT int {variable} = {value};"


def classes_source(classes: List[Class], functions: List[Function], constants: List[Constant],
                   abi: str) -> Iterator[str]:
    rows = {function.name: function for function in functions}
    yield from ('#include "abi/cxx/cxx.h"', "namespace MPI {")
    for each in classes:
        name = each.name
        yield f"void {name}::destroy() {{}}"
        yield f"void {name}::destroy_and_delete() {{ operator delete(this); }}"
        for i, slot in enumerate(each.slots):
            if slot != "Clone":
                result, parameters, body = method(each, slot, rows)
                yield f"{result} {name}::{name}_{i}({parameters}) {{ {body} }}"
        if name.lower().endswith("comm"):
            yield f"Comm *{name}::clone() {{ return new {name}(duplicate(handle)); }}"
    yield from (*objects(constants, abi), "}")
