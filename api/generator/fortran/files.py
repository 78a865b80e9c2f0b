"""Every file that is generated for Fortran."""

import hashlib
import re
from pathlib import Path
from typing import Dict, List, Match

from ..constants import ABIS, Constant
from ..table import Function, Meanings, read_chapter
from .constants import (INT, constant_lines, extension_lines, numbers, status_constants,
                        status_fields)
from .library import library, takes_descriptors
from .modules import f08_interfaces, foreign_types, mpi_interfaces, shared_fields
from .parameters import is_large
from .wide import wide_library
from .wrappers import adapter_prototype, is_adapted

INCLUDE_FILES = ("mpif.h", "mpif-ext.h")
# The modules in which the other MPIs declare their types.
FOREIGN_MODULES = {"mpich": ("mpi_f08_types", "mpi_constants", "mpi_c_interface_types"),
                   "openmpi": ("mpi_f08_types", "mpi_types")}


def expand(name: str, folder: Path, texts: Dict[str, str]) -> str:
    """Fills in a template. An @NAME@ that `texts` lacks is the template name.in."""
    def text_for(found: Match[str]) -> str:
        return texts.get(found[1]) or expand(found[1].lower(), folder, texts).rstrip()
    return re.sub(r"@(\w+)@", text_for, (folder / f"{name}.in").read_text())


def with_default_kinds(text: str) -> str:
    return re.sub(r"<[A-Z]+:(.*?)\|.*?>", r"\1", text)


def interfaces(folder: Path, abi: str, constants: List[Constant],
               functions: List[Function], ulfm: List[Function]) -> Dict[str, str]:
    """The include files and the sources of the modules, with the choices that mpifort makes."""
    values = numbers(constants, abi)
    size = values["MPI_F_STATUS_SIZE"]
    functions = [f for f in functions if abi != "openmpi" or (f.in_open_mpi and not is_large(f))]
    shared = {**shared_fields(), "STATUS_FIELDS": status_fields(values),
              "STATUS_CONSTANTS": list(status_constants(values)),
              "EXTENSION_CONSTANTS": list(extension_lines(constants, abi)),
              "TAKES_DESCRIPTORS": [str(int(takes_descriptors(abi)))],
              "BLOCKS": [expand("mpich_blocks" if abi == "mpich" else "standard_blocks", folder,
                                {}).rstrip()]}
    old = {**shared, "CONSTANTS": list(constant_lines(constants, abi, f08=False)),
           "STATUSES": [f"{INT} MPI_STATUS_IGNORE({size}), MPI_STATUSES_IGNORE({size}, 1)"],
           "INTERFACES": list(mpi_interfaces(functions)),
           "EXTENSION_INTERFACES": list(mpi_interfaces(ulfm))}
    new = {**shared, "CONSTANTS": list(constant_lines(constants, abi, f08=True)),
           "STATUSES": ["type(MPI_Status) MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE(1)"],
           "INTERFACES": list(f08_interfaces(functions)),
           "EXTENSION_INTERFACES": list(f08_interfaces(ulfm))}
    files = {name: expand(name, folder, {key: "\n".join(lines) for key, lines in fields.items()})
             for name, fields in (("mpif.h", old), ("mpif-ext.h", old), ("koine_types.F90", shared),
                                  ("mpi.F90", old), ("mpi_f08.F90", new))}
    assert all(len(line) <= 72 for name in INCLUDE_FILES
               for line in with_default_kinds(files[name]).splitlines())
    assert not any("<" in with_default_kinds(text) for text in files.values())
    return files


def interface_files(abi: str, sources: Dict[str, str]) -> Dict[str, str]:
    shared = f"share/koine/fortran/{abi}"
    files = {f"{shared}/{name}.in": text for name, text in sources.items()}
    files[f"{shared}/digest"] = hashlib.sha256("".join(sources.values()).encode()).hexdigest()
    include = "include" if abi == "standard" else f"include/koine/{abi}"
    files.update({f"{include}/{name}": with_default_kinds(sources[name]) for name in INCLUDE_FILES})
    if abi == "standard":
        files.update({f"generated/{name}": with_default_kinds(text)
                      for name, text in sources.items() if name not in INCLUDE_FILES})
    return files


def fortran_files(folder: Path, meanings: Meanings, constants: List[Constant],
                  standard: List[Function], ulfm: List[Function],
                  foreign: Dict[str, List[Function]]) -> Dict[str, str]:
    """By their paths in the build tree."""
    functions = [f for f in standard if not f.name.startswith("MPI_T_")]
    current = read_chapter(folder / "functions.txt", meanings)
    own = current + read_chapter(folder / "removed.txt", meanings)
    files = {"generated/standard/fortran_wide.c":
             "\n".join([*wide_library(functions + ulfm + own), ""])}
    files["generated/fortran_api.h"] = "\n".join(
        ["#pragma once", *map(adapter_prototype, [*filter(is_adapted, functions), *own]), ""])
    status = next(constant for constant in constants if constant.name == "MPI_F_STATUS_SIZE")
    for abi in ABIS:
        files.update(interface_files(abi, interfaces(folder, abi, constants, functions + current,
                                                     ulfm)))
        # MPICH's GPU queries are subroutines, whose IERROR gets what the C function returns.
        extensions = [f._replace(bare="") for f in foreign["common"] + foreign[abi]
                      if f.name.startswith("MPIX_")] if abi in foreign else []
        files[f"generated/{abi}/fortran.c"] = "\n".join(
            [*library(abi, functions + ulfm + extensions, own, constants), ""])
    for abi, modules in FOREIGN_MODULES.items():
        files[f"generated/{abi}/types.f90"] = "".join(
            f"{line}\n" for module in modules for line in foreign_types(module, status.number(abi)))
    return files
