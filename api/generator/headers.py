"""The headers that the core and the front ends share."""

from typing import Dict, List

from .frontend import conversions
from .kinds import HANDLES
from .signatures import core_signature, entry_signature, in_dialect
from .table import Function

# Those that private.txt names.
PRIVATE_STRUCTS = {"kn_request_hooks", "kn_strided_run"}


def core_prototypes(functions: List[Function]) -> Dict[str, str]:
    prototypes: Dict[str, str] = {}
    for function in functions:
        if "unsupported" not in function.flags:
            prototypes.setdefault(function.core, f"{core_signature(function)};")
    return prototypes


def core_header(functions: List[Function]) -> List[str]:
    """Leaves out the functions that work on the user's own handles, which a front end has."""
    structs = sorted({handle.struct for handle in HANDLES} | PRIVATE_STRUCTS)
    return ["#pragma once", '#include "object/arguments.h"',
            *(f"struct {name};" for name in structs),
            *(line for line in core_prototypes(functions).values() if in_dialect(line) == line)]


def front_end_header(functions: List[Function], foreign: List[Function]) -> List[str]:
    """The functions behind rows that are a front end's own."""
    core = core_prototypes(functions)
    own = [line for name, line in core_prototypes(foreign).items() if name not in core]
    own += [in_dialect(line) for line in core.values() if in_dialect(line) != line]
    return ["#pragma once", '#include "abi/dialect.h"', '#include "core_api.h"', *own]


def entry_header(functions: List[Function]) -> List[str]:
    """The entry points, with the types of the ABI that is being compiled."""
    lines = ["#pragma once", '#include "abi/types.h"',
             *(f"struct {name};" for name in sorted(PRIVATE_STRUCTS))]
    for prefix in ("", "P"):
        lines += [f"{entry_signature(function, prefix)};" for function in functions]
        lines += [f"{in_dialect(signature.format(prefix))};" for signature, _, _ in conversions()]
    return lines
