"""The C signatures of an entry point and of the core function behind it."""

import re
from typing import Dict, List, Union

from .kinds import HANDLES, Array, Buffer, Callback, Handle, Handles, Status, Value
from .table import Function, Parameter

DIALECT_TYPES = re.compile(rf"\bMPI_(?=(Status|{'|'.join(h.c[4:] for h in HANDLES)})\b)")


def in_dialect(text: str) -> str:
    """Renames the types that differ among the ABIs to those of src/abi/dialect.h."""
    return DIALECT_TYPES.sub("KN_", text)


def declare(c_type: str, name: str) -> str:
    if c_type == "...":
        return c_type
    return f"{c_type}{name}" if c_type.endswith("*") else f"{c_type} {name}"


def user_type(kind: Union[Value, Array, Callback], large: bool) -> str:
    return kind.large if large and kind.large else kind.c


def value_type(parameter: Parameter, c_type: str) -> str:
    if not parameter.written:
        return c_type
    return "char *" if c_type == "const char *" else declare(c_type, "*")


def object_type(parameter: Parameter, handle: Handle) -> str:
    return f"struct {'kn_object' if 'generic' in parameter.modifiers else handle.struct} *"


def user_parameter(parameter: Parameter, large: bool) -> str:
    kind, name = parameter.kind, parameter.name
    const = "" if parameter.written else "const "
    if isinstance(kind, Value):
        return declare(value_type(parameter, user_type(kind, large)), name)
    if isinstance(kind, (Buffer, Handle)):
        return declare(value_type(parameter, kind.c), name)
    if isinstance(kind, Array):
        return f"{const if kind.const else ''}{user_type(kind, large)} {name}{kind.suffix}"
    if isinstance(kind, Handles):
        return f"{const}{kind.element.c} {name}[]"
    if isinstance(kind, Callback):
        return f"{user_type(kind, large)} *{name}"
    return f"{const}MPI_Status *{name}"


def core_parameter(parameter: Parameter) -> str:
    kind, name = parameter.kind, parameter.name
    if isinstance(kind, Array) and kind.large:
        return f"struct kn_counts {name}"
    if isinstance(kind, Handle):
        return declare(value_type(parameter, object_type(parameter, kind)), name)
    if isinstance(kind, Handles):
        return f"struct {kind.element.struct} *{'' if parameter.written else 'const '}*{name}"
    if isinstance(kind, Callback):
        return f"struct kn_{kind.struct}_callback {name}"
    if isinstance(kind, Status):
        return f"{'' if parameter.written else 'const '}struct kn_status *{name}"
    return user_parameter(parameter, large=True)


def core_parameters(function: Function) -> List[Parameter]:
    return [p for p in function.parameters if p.kind != Value("...")]


def user_signature(function: Function, prefix: str = "") -> str:
    parameters = ", ".join(user_parameter(p, function.large) for p in function.all_parameters)
    return f"{function.bare or 'int'} {prefix}{function.name}({parameters or 'void'})"


def entry_signature(function: Function, prefix: str = "") -> str:
    signature = in_dialect(user_signature(function, prefix))
    for p in function.parameters:
        if p.family == "partition count":
            signature = signature.replace(f"int {p.name}", f"KN_Partition_count {p.name}")
    return signature


def core_declarations(function: Function) -> Dict[str, str]:
    """Those of the core function's parameters, by name."""
    declarations = {f"variant{i}": f"int variant{i}" for i in range(len(function.constants))}
    declarations.update((p.name, core_parameter(p)) for p in core_parameters(function))
    if function.form:
        declarations["form"] = "struct kn_form form"
    if "tells_large" in function.flags:
        declarations["large"] = "bool large"
    return declarations


def core_signature(function: Function) -> str:
    parameters = ", ".join(core_declarations(function).values())
    return f"{function.bare or 'int'} {function.core}({parameters or 'void'})"
