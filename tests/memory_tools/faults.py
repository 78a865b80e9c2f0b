"""The cases of this folder's programs; see cases.h."""

import re

from harness import SOURCE

FOLDER = SOURCE / "tests/memory_tools"


def faults(file):
    """The place of each case's mistake, as "file:line". It may be in a function before the case."""
    places, case, place = {}, None, None
    for number, line in enumerate((FOLDER / file).read_text().splitlines(), 1):
        if found := re.match(r"CASE\((\w+)\)", line):
            case = found[1]
        if "/* FAULT */" in line:
            place = f"{file}:{number}"
        if case and line == "}":
            if place:
                places[case] = place
            case = place = None
    return places


def names(place, report):
    return bool(re.search(rf"\b{place}\b", report))


def over(koine, transport):
    return {**koine.over(transport), **({"OVER_SHARED_MEMORY": "1"} if transport == "shm" else {})}


def build(koine, folder, program, *flags, compiler="cc"):
    product = folder / program
    result = koine.run(koine.command("mpicc"), "-g", f"-I{SOURCE}/tests", *flags, "-pthread",
                       FOLDER / f"{program}.c", "-o", product, env={"KOINE_CC": compiler})
    assert result.returncode == 0, result.stderr
    return product
