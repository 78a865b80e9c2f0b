"""Usage, from api/: python3 -m generator BUILD_DIRECTORY VERSION"""

import sys
from pathlib import Path
from typing import Dict, Iterable, List

from .checked import checked_header
from .constants import ABIS, read_constants
from .cxx import classes_header, classes_source, read_classes
from .fortran.files import fortran_files
from .frontend import conversion_points, entry_point
from .headers import core_header, entry_header, front_end_header
from .public_headers import public_headers
from .table import Function, TableError, check_meanings, read_chapter, read_meanings
from .values import values_header

API = Path(__file__).resolve().parent.parent
FRONT_END = '#include "abi/frontend.h"\n'


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that a new row rebuilds little."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def write_c(path: Path, lines: Iterable[str]) -> None:
    write(path, "\n".join(["/* Generated from the API table. */", *lines, ""]))


def joined(chapters: Dict[str, List[Function]]) -> List[Function]:
    return [function for chapter in chapters.values() for function in chapter]


def main(build: Path, version: str) -> None:
    meanings = read_meanings(API / "meanings.txt")
    constants = read_constants(API / "constants.txt")
    standard, foreign = ({path.stem: read_chapter(path, meanings)
                          for path in sorted((API / folder).glob("*.txt"))}
                         for folder in ("functions", "foreign"))
    private = read_chapter(API / "private.txt", meanings)
    extensions = read_chapter(API / "extensions.txt", meanings)
    ulfm = read_chapter(API / "fault_tolerance.txt", meanings)
    functions = joined(standard)
    in_core = functions + private + extensions + ulfm
    check_meanings(meanings, functions + ulfm)
    for function in functions:
        if "unsupported" in function.flags:
            raise TableError(f"{function.name} is in the standard, so it cannot be unsupported")

    generated = build / "generated"
    for abi in ABIS:
        beyond = extensions if abi == "standard" else foreign["common"] + foreign[abi]
        for name, text in public_headers(API / "headers", abi, version, constants,
                                         functions + beyond + ulfm).items():
            write(build / "include" / name, text)
    write_c(generated / "core_api.h", core_header(in_core))
    write_c(generated / "checked_api.h", checked_header(functions))
    write_c(generated / "front_end_api.h", front_end_header(in_core, joined(foreign)))
    write_c(generated / "entry_api.h", entry_header(functions + private + ulfm + joined(foreign)))
    for folder, chapters in ((".", {**standard, "private": private, "fault_tolerance": ulfm}),
                             ("foreign", foreign), ("standard", {"extensions": extensions})):
        for name, chapter in chapters.items():
            write_c(generated / folder / f"{name}.c", [FRONT_END, *map(entry_point, chapter)])
    write_c(generated / "conversions.c", [FRONT_END, *conversion_points()])
    for abi in ABIS:
        write_c(generated / abi / "abi/values.h", values_header(constants, abi))
    for abi in ABIS[1:]:
        classes = read_classes(API / "cxx" / f"{abi}.txt")
        write_c(generated / abi / "abi/classes.h", classes_header(classes, functions))
        write_c(generated / abi / "classes.cpp", classes_source(classes, functions, constants, abi))
    for name, text in fortran_files(API / "fortran", meanings, constants, functions,
                                    ulfm, foreign).items():
        write(build / name, text)


try:
    main(Path(sys.argv[1]), sys.argv[2])
except TableError as error:
    sys.exit(str(error))
