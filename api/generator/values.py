"""abi/values.h: one ABI's constants, and the conversions between them and the core's."""

from typing import Dict, List

from .constants import Constant
from .kinds import HANDLES
from .text import without_prefix

MASKS = {"file mode", "window assertion"}
NOT_CONVERTED = {"", "version", "fortran status", "string limit", "buffer overhead", "undefined",
                 "default block", "tool safety", "tool order"}


def permutation(pairs: Dict[int, int]) -> Dict[int, int]:
    """Extends a mapping so that no other number maps to one of its results: what is invalid in one
    ABI stays invalid in the other."""
    spare = zip(sorted(set(pairs.values()) - set(pairs)), sorted(set(pairs) - set(pairs.values())))
    return {source: target for source, target in (*pairs.items(), *spare) if source != target}


def converter(name: str, mapping: Dict[int, int], is_mask: bool) -> str:
    if not mapping:
        return f"#define {name}(value) (value)"
    if is_mask:
        bits = "".join(f" | (value & {bit} ? {other} : 0)" for bit, other in mapping.items())
        body = f"return (value & ~{sum(mapping)}){bits};"
    else:
        cases = "".join(f"case {source}: return {target}; " for source, target in mapping.items())
        usual = "if (kn_likely(value >= 0)) return value; " if max(mapping) < 0 else ""
        body = f"{usual}switch (value) {{ {cases}default: return value; }}"
    return f"static inline int {name}(int value) {{ {body} }}"


def converters(constants: List[Constant], abi: str) -> List[str]:
    lines = []
    for family in sorted({constant.family for constant in constants} - NOT_CONVERTED):
        inward = permutation({c.number(abi): c.number("standard") for c in constants
                              if c.family == family and abi in c.values})
        outward = {target: source for source, target in inward.items()}
        stem = f"kn_{family.replace(' ', '_')}"
        lines += [converter(f"{stem}_in", inward, family in MASKS),
                  converter(f"{stem}_out", outward, family in MASKS)]
    return lines


def handle_list(constants: List[Constant], abi: str) -> str:
    """X(kind, the core's handle, the ABI's), once for synonyms."""
    kinds = {handle.c: handle.kind for handle in HANDLES}
    rows = {f"X({kinds[c.c_type]}, {c.values['standard']}, {c.values[abi].replace(':', ', ')})": 0
            for c in constants if c.c_type in kinds and abi in c.values}
    return " \\\n    ".join(["#define KN_HANDLES(X)", *rows])


def values_header(constants: List[Constant], abi: str) -> List[str]:
    lines = ["#pragma once", '#include "base/compiler.h"',
             *(f'#define KN_{name.upper()} "abi/{abi}/{name}.h"' for name in ("types", "dialect"))]
    lines += [f"#define KN_{other.upper()} {int(other == abi)}" for other in ("mpich", "openmpi")]
    lines += [f"#define KN_ABI_{without_prefix(c.name, 'MPI_')} ({c.number(abi)})"
              for c in constants if abi in c.values and "function" not in c.c_type]
    lines += [f"#define {c.name} (({c.c_type}){c.values['standard']})"
              for c in constants if not c.public and not c.is_extension]
    return lines + converters(constants, abi) + [handle_list(constants, abi)]
