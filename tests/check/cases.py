"""Reads the programs that are made with cases.h, and runs jobs under the checker."""

import json
import re
from dataclasses import dataclass

from harness import SOURCE

RANKS = 3
CASE = re.compile(r'^CASE\((\w+),\s+"([\w -]+)",\s+"(.*?)"\)\n\{\n.*?^\}', re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Case:
    program: str
    name: str
    kind: str
    text: str
    lines: frozenset

    def __str__(self):
        return f"{self.program}-{self.name}"


def read_cases():
    for path in sorted(SOURCE.glob("tests/check/*.c")):
        source = path.read_text()
        for found in CASE.finditer(source):
            first = source.count("\n", 0, found.start()) + 1
            lines = {number for number, line in enumerate(found[0].splitlines(), first)
                     if line.endswith("/* SIDE */")}
            yield Case(path.stem, found[1], found[2], re.sub(r'"\s+"', "", found[3]),
                       frozenset(lines))


def run_checked(koine, folder, *command, **options):
    """Returns the job's result, and its findings."""
    path = folder / "findings.json"
    result = koine.mpiexec("--check-json", path, *command, cwd=folder, **options)
    return result, [json.loads(line) for line in path.read_text().splitlines()]
