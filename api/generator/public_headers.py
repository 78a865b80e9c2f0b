"""mpi.h and mpi-ext.h of each ABI, from the templates in api/headers."""

import re
from pathlib import Path
from typing import Dict, List

from .constants import Constant
from .frontend import conversions
from .kinds import HANDLES
from .signatures import user_signature
from .table import Function

ENUMERATIONS = {"tool safety": "MPI_T_cb_safety", "tool order": "MPI_T_source_order"}
# MPICH keeps these in variables, which its template declares.
MPICH_VARIABLES = {"MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY", "MPI_T_PVAR_ALL_HANDLES"}
STATUS_FORMS = {"c": "MPI_Status", "f": "MPI_Fint", "f08": "MPI_F08_status"}


def enumeration(family: str, constants: List[Constant], abi: str) -> str:
    members = ",\n".join(f"    {c.name} = {c.values.get(abi, c.values['standard'])}"
                         for c in constants if c.family == family)
    return f"typedef enum {ENUMERATIONS[family]} {{\n{members}\n}} {ENUMERATIONS[family]};"


def is_macro(constant: Constant, abi: str) -> bool:
    if abi == "standard":
        return constant.public or constant.is_extension
    return (abi in constant.values and constant.family not in ENUMERATIONS and
            not constant.name.startswith("MPIR_") and
            not (abi == "mpich" and constant.name in MPICH_VARIABLES))


def is_in_ext_header(constant: Constant, abi: str) -> bool:
    """MPICH has all its extensions in mpi.h, and Open MPI those that are spelt MPI_."""
    return constant.is_extension and (abi == "standard" or
                                      abi == "openmpi" and constant.name.startswith("MPIX_"))


def macros(constants: List[Constant], abi: str) -> List[str]:
    """A value that is the name of an object or a function is declared first."""
    declarations: Dict[str, str] = {}
    lines = []
    for constant in constants:
        if not is_macro(constant, abi):
            continue
        value, is_object, _ = constant.values[abi].partition(":")
        if is_object:
            declarations[value] = f"extern struct koine_predefined {value};"
            value = f"(void *)&{value}"
        elif value[0].isalpha():
            declarations.setdefault(value, f"{constant.c_type.rstrip('*')}{value};")
        if constant.c_type != "int":
            value = f"(({constant.c_type}){value})"
        elif value.startswith("-"):
            value = f"({value})"
        lines.append(f"#define {constant.name} {value}")
    return [*declarations.values(), *lines]


def signature(function: Function, abi: str, prefix: str) -> str:
    text = user_signature(function, prefix)
    for p in function.parameters:
        if p.family == "partition count" and abi != "standard":
            text = text.replace(f"int {p.name}", f"MPI_Count {p.name}")
    return text


def prototypes(functions: List[Function], abi: str) -> List[str]:
    return [f"{signature(function, abi, prefix)};"
            for prefix in ("", "P") for function in functions]


def conversion_prototypes(abi: str) -> List[str]:
    lines = [f"{text.format(prefix)};" for prefix in ("", "P") for text, _, _ in conversions()]
    if abi == "standard":
        return lines
    lines += [line.replace("toint", "c2f").replace("fromint", "f2c") for line in lines]
    lines += [f"int {prefix}MPI_Status_{source}2{target}(const {forms} *from, {others} *to);"
              for prefix in ("", "P") for source, forms in STATUS_FORMS.items()
              for target, others in STATUS_FORMS.items() if source != target]
    if abi == "mpich":
        # MPICH 4 has these only as casts, and a program should run on it too.
        for c_type, stem in sorted({(h.c, h.stem) for h in HANDLES if h.c != "MPI_File"}):
            for prefix in ("", "P"):
                lines += [f"#define {prefix}MPI_{stem}_c2f(handle) ((MPI_Fint)(handle))",
                          f"#define {prefix}MPI_{stem}_f2c(handle) (({c_type})(handle))"]
    return lines


def fill(template: str, parts: Dict[str, str]) -> str:
    return re.sub(r"@([A-Z_]+)@", lambda match: parts[match.group(1)], template)


def public_headers(templates: Path, abi: str, version: str, constants: List[Constant],
                   functions: List[Function]) -> Dict[str, str]:
    """Each header's text, by its path under include/."""
    offered = [f for f in functions
               if "unsupported" not in f.flags and (abi != "openmpi" or f.in_open_mpi)]
    plain = [f for f in offered if f.name.startswith("MPI_")]
    extensions = [f for f in offered if f.name.startswith("MPIX_")]
    if abi == "openmpi":
        extensions += [f._replace(name=f"MPIX_{f.stem}")
                       for f in plain if f.form == "KN_PERSISTENT"]
    parts = dict(
        zip(("MAJOR", "MINOR", "PATCH"), version.split(".")), VERSION=version,
        ENUMERATIONS="\n\n".join(enumeration(family, constants, abi) for family in ENUMERATIONS),
        CONSTANTS="\n".join(macros([c for c in constants if not is_in_ext_header(c, abi)], abi)),
        EXTENSION_CONSTANTS="\n".join(macros([c for c in constants if is_in_ext_header(c, abi)],
                                             abi)),
        FUNCTIONS="\n".join(prototypes(plain, abi) + conversion_prototypes(abi)),
        EXTENSIONS="\n".join(prototypes(extensions, abi)))
    parts["COMMON"] = fill((templates / "common.in").read_text(), parts).rstrip()
    folder = "" if abi == "standard" else f"koine/{abi}/"
    return {f"{folder}mpi{end}.h": fill((templates / f"{abi}{end}.h.in").read_text(), parts)
            for end in ("", "-ext")}
