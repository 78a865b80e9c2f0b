"""Every file that is generated for Fortran."""

import re
from pathlib import Path
from typing import Dict, List, Match

from ..constants import ABIS, Constant
from ..table import Function, Meanings, read_chapter
from .library import library
from .modules import fields, foreign_types
from .wrappers import adapter_prototype, is_adapted

# The modules in which the other MPIs declare their types.
FOREIGN_MODULES = {"mpich": ("mpi_f08_types", "mpi_constants", "mpi_c_interface_types"),
                   "openmpi": ("mpi_f08_types", "mpi_types")}


def expand(name: str, folder: Path, texts: Dict[str, str]) -> str:
    """Fills in a template. An @NAME@ that `texts` lacks is the template name.in."""
    def text_for(found: Match[str]) -> str:
        return texts.get(found[1]) or expand(found[1].lower(), folder, texts).rstrip()
    return re.sub(r"@(\w+)@", text_for, (folder / f"{name}.in").read_text())


def fortran_files(folder: Path, meanings: Meanings, constants: List[Constant],
                  standard: List[Function], foreign: Dict[str, List[Function]]) -> Dict[str, str]:
    """By their paths in the build tree."""
    functions = [f for f in standard if not f.name.startswith("MPI_T_")]
    current = read_chapter(folder / "functions.txt", meanings)
    own = current + read_chapter(folder / "removed.txt", meanings)
    texts = {name: "\n".join(lines)
             for name, lines in fields(constants, functions + current).items()}
    files = {f"generated/{name}": expand(name, folder, texts)
             for name in ("koine_types.f90", "mpi.f90", "mpi_f08.f90")}
    files["include/mpif.h"] = expand("mpif.h", folder, texts)
    files["generated/fortran_api.h"] = "\n".join(
        ["#pragma once", *map(adapter_prototype, [*filter(is_adapted, functions), *own]), ""])
    status = next(constant for constant in constants if constant.name == "MPI_F_STATUS_SIZE")
    for abi in ABIS:
        # MPICH's GPU queries are subroutines, whose IERROR gets what the C function returns.
        extensions = [f._replace(bare="") for f in foreign["common"] + foreign[abi]
                      if f.name.startswith("MPIX_")] if abi in foreign else []
        files[f"generated/{abi}/fortran.c"] = "\n".join(
            [*library(abi, functions + extensions, own, constants), ""])
    for abi, modules in FOREIGN_MODULES.items():
        files[f"generated/{abi}/types.f90"] = "".join(
            f"{line}\n" for module in modules for line in foreign_types(module, status.number(abi)))
    return files
