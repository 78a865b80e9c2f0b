"""Reads constants.txt, which has each constant's value in every ABI."""

from pathlib import Path
from typing import Dict, List, NamedTuple

ABIS = ("standard", "mpich", "openmpi")


class Constant(NamedTuple):
    c_type: str
    family: str
    name: str
    values: Dict[str, str]
    # Whether the standard has it. If not, it is an extension or the core's private value.
    public: bool
    is_extension: bool

    def number(self, abi: str) -> int:
        """The value as an integer, which for a handle is its value in Fortran."""
        return int(self.values[abi].split(":")[-1], 0)


def read_constants(path: Path) -> List[Constant]:
    constants = []
    c_type = family = ""
    for line in path.read_text().splitlines():
        if line.startswith("["):
            c_type, _, family = line.strip("[]").partition(": ")
        elif line and not line.startswith("#"):
            name, *columns = line.split()
            assert len(columns) == len(ABIS), f"{name} needs a value for each ABI"
            values = {abi: value.strip("(+)") for abi, value in zip(ABIS, columns) if value != "-"}
            mark = columns[0][0]
            constants.append(Constant(c_type, family, name, values, mark not in "(+", mark == "+"))
    return constants
