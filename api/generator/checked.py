"""The path that an entry point takes to its core function while the checker is on."""

from typing import Dict, List, Optional, Tuple

from .kinds import Buffer, Handle, Handles
from .signatures import core_declarations, core_parameters
from .table import Function, Parameter


def handle_kind(p: Parameter) -> str:
    return p.kind.kind if isinstance(p.kind, Handle) else ""


def is_checked(function: Function) -> bool:
    """Calls with nothing to check are spared the test, unless it comes with their lock."""
    if function.flags & {"locks_itself", "unsupported"} or function.name.startswith("KOINE_"):
        return False
    if function.flags & {"on_endpoint", "collective"} or function.checked:
        return True
    handles: Tuple[type, ...] = () if "unlocked" in function.flags else (Handle, Handles)
    wanted = (Buffer, *handles)
    return not function.bare and any(isinstance(p.kind, wanted) for p in function.parameters)


def checked_name(function: Function) -> str:
    return f"checked_{function.stem}"


def request_of(function: Function) -> str:
    if function.form:
        return "form.request"
    return next((p.name for p in function.parameters
                 if handle_kind(p) == "KN_REQUEST" and "out" in p.modifiers), "NULL")


def before(p: Parameter, function: Function) -> Optional[str]:
    if isinstance(p.kind, Buffer) and p.arguments and not function.checked:
        access = "KN_BUFFER_READ" if "const" in p.kind.c else "KN_BUFFER_WRITTEN"
        return f'kn_buffers_add(&call, "{p.name}", {p.name}, {", ".join(p.arguments)}, {access});'
    if isinstance(p.kind, Handles) and not p.written and p.length == "count" and not p.condition:
        return (f"for (MPI_Count i = 0; i < count; i++) "
                f'kn_check_live(&call, "an entry of {p.name}", {p.name}[i]);')
    if handle_kind(p) in ("", "KN_REQUEST") or "out" in p.modifiers:
        return None
    if not p.written:
        return f'kn_check_live(&call, "{p.name}", {p.name});'
    return (f'kn_check_live(&call, "{p.name}", *{p.name}); '
            f"const uint32_t {p.name}_handle = ((struct kn_object *)*{p.name})->exported;")


def after(p: Parameter, function: Function) -> Optional[str]:
    if not p.written or "lends" in function.flags or handle_kind(p) == "KN_REQUEST":
        return None
    if isinstance(p.kind, Handles):
        return (f"for (MPI_Count i = 0; rc == MPI_SUCCESS && i < {p.length}; i++) "
                f"kn_check_made(&call, {p.name}[i]);")
    if not handle_kind(p):
        return None
    if "out" in p.modifiers:
        return f"if (rc == MPI_SUCCESS) kn_check_made(&call, *{p.name});"
    # A call that fails may free it all the same, as MPI_Mrecv of too long a message does.
    return f"if (!*{p.name}) kn_check_freed(call.side, {p.name}_handle);"


def checked_path(function: Function) -> str:
    declarations = core_declarations(function)
    arguments = list(declarations)
    parameters = core_parameters(function)
    request = request_of(function)
    is_persistent = request != "NULL" and function.name.endswith(("_init", "_init_c"))
    lines = ["struct kn_checked_call call;",
             f"kn_check_begin(&call, return_address, {str(is_persistent).lower()});"]
    lines += filter(None, (before(p, function) for p in parameters))
    if "collective" in function.flags:
        subject = next(p for p in parameters if handle_kind(p) in ("KN_COMM", "KN_WIN", "KN_FILE"))
        lines.append(f"kn_check_collective_on(&call, {'*' * subject.written}{subject.name}, "
                     f"{str(request == 'NULL').lower()});")
    if function.checked:
        lines.append(f"int rc = kn_checked_{function.checked}("
                     f"{', '.join(['&call', function.core, *arguments])});")
    else:
        lines.append(f"int rc = {function.core}({', '.join(arguments)});")
    lines += filter(None, (after(p, function) for p in parameters))
    lines.append(f"return kn_check_end(&call, rc, {request});")
    signature = ", ".join(["void *return_address", *declarations.values()])
    return (f"static KN_NOINLINE int {checked_name(function)}({signature})\n{{\n" +
            "".join(f"    {line}\n" for line in lines) + "}\n")


def checked_header(functions: List[Function]) -> List[str]:
    """The functions that the rows name with `checked=`."""
    prototypes: Dict[str, str] = {}
    for function in functions:
        parameters = ["struct kn_checked_call *call", f"__typeof__({function.core}) *core",
                      *core_declarations(function).values()]
        if function.checked:
            prototypes.setdefault(function.checked,
                                  f"int kn_checked_{function.checked}({', '.join(parameters)});")
    return ["#pragma once", '#include "core_api.h"', "struct kn_checked_call;",
            *prototypes.values()]
