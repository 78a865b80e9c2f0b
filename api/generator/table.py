"""Reads the API table, whose grammar is in api/README.md."""

import re
from pathlib import Path
from typing import Dict, FrozenSet, Iterator, List, NamedTuple, Tuple

from .kinds import KINDS, Array, Kind, Value, widens
from .text import without_prefix

FLAGS = {"anytime", "forms", "tells_large", "no_large", "raw_errors", "file_errors",
         "unsupported", "on_endpoint", "unlocked", "locks_itself", "collective", "lends"}
PARAMETER = re.compile(
    r"(?P<name>\w+)(?:: (?P<modifiers>(?:(?:out|ref|optional|generic) )*)"
    r"(?:\{(?P<raw>.*)\}|(?P<kind>\w+))(?:\((?P<arguments>.*?)\))?(?:\[(?P<length>.*?)\])?)?"
    r"(?: if (?P<condition>.*))?")
ROW = re.compile(r"(?P<name>\w+)\((?P<parameters>.*?)\)"
                 r"(?: -> (?P<core>\w+)\((?P<constants>[\w, ]*)\))?(?P<flags>(?: [\w=]+)*)")


class TableError(Exception):
    pass


class Parameter(NamedTuple):
    name: str
    kind: Kind
    modifiers: FrozenSet[str] = frozenset()
    arguments: Tuple[str, ...] = ()
    length: str = ""
    condition: str = ""
    # From meanings.txt.
    family: str = ""
    fortran: str = ""

    @property
    def written(self) -> bool:
        return bool(self.modifiers & {"out", "ref"})


class Function(NamedTuple):
    """One entry point. A row gives several: its forms, and the `_c` twin of each."""

    name: str
    parameters: Tuple[Parameter, ...]
    core: str
    constants: Tuple[str, ...]
    flags: FrozenSet[str]
    bare: str = ""
    checked: str = ""
    form: str = ""
    form_parameters: Tuple[Parameter, ...] = ()
    large: bool = False

    @property
    def all_parameters(self) -> Tuple[Parameter, ...]:
        return self.parameters + self.form_parameters

    @property
    def stem(self) -> str:
        """The name without MPI_ or another prefix."""
        return self.name.split("_", 1)[1]

    @property
    def in_open_mpi(self) -> bool:
        """It has no large counts, and lacks some Fortran types that the ABI queries report."""
        return not (self.large or self.name.startswith("MPI_Abi_") and "fortran" in self.name)


# By language, then by the name of a parameter or by Row.name.
Meanings = Dict[str, Dict[str, str]]


def split_list(text: str) -> List[str]:
    """Splits at the commas that are outside parentheses."""
    return [item for item in re.split(r", (?![^()]*\))", text) if item]


def expand(expression: str, lets: Dict[str, str]) -> str:
    return re.sub(r"(?<![.>\w])\w+", lambda word: lets.get(word[0], word[0]), expression)


def parse_parameter(text: str, lets: Dict[str, str]) -> Parameter:
    found = PARAMETER.fullmatch(text)
    if not found:
        raise TableError(f"cannot read the parameter '{text}'")
    kind = Value(found["raw"]) if found["raw"] else KINDS.get(found["kind"] or found["name"])
    if not kind:
        raise TableError(f"the parameter '{text}' has no known kind")
    return Parameter(found["name"], kind, frozenset((found["modifiers"] or "").split()),
                     tuple(split_list(found["arguments"] or "")),
                     expand(found["length"] or "", lets), expand(found["condition"] or "", lets))


def with_meanings(p: Parameter, row: str, meanings: Meanings) -> Parameter:
    family, fortran = (meanings[language].get(f"{row}.{p.name}") or meanings[language].get(p.name)
                       for language in ("c", "fortran"))
    if not family and isinstance(p.kind, (Value, Array)):
        family = p.kind.family
    return p._replace(family=family or "", fortran=fortran or "")


def parse_row(text: str, prefix: str, lets: Dict[str, str], meanings: Meanings) -> Function:
    found = ROW.fullmatch(text)
    if not found:
        raise TableError(f"cannot read the row '{text}'")
    flags = set(found["flags"].split())
    bare, checked = (next((flag for flag in flags if flag.startswith(start)), "")
                     for start in ("bare=", "checked="))
    if flags - FLAGS - {bare, checked}:
        raise TableError(f"the row '{text}' has an unknown flag")
    parameters = tuple(with_meanings(parse_parameter(item, lets), found["name"], meanings)
                       for item in split_list(found["parameters"]))
    return Function(prefix + found["name"], parameters,
                    f"kn_{found['core'] or found['name'].lower()}",
                    tuple(split_list(found["constants"] or "")), frozenset(flags),
                    without_prefix(bare, "bare="), without_prefix(checked, "checked="))


def entry_points(row: Function) -> Iterator[Function]:
    forms = [row]
    if "forms" in row.flags:
        request = parse_parameter("request: out request", {})
        info = parse_parameter("info: optional info", {})
        forms = [
            row._replace(form="KN_BLOCKING"),
            row._replace(name=f"MPI_I{row.name[4:].lower()}", form="KN_NONBLOCKING",
                         form_parameters=(request,)),
            row._replace(name=f"{row.name}_init", form="KN_PERSISTENT",
                         form_parameters=(info, request)),
        ]
    for form in forms:
        yield form
        if "no_large" not in row.flags and any(widens(p.kind) for p in row.parameters):
            yield form._replace(name=f"{form.name}_c", large=True)


def read_chapter(path: Path, meanings: Meanings) -> List[Function]:
    prefix = "MPI_"
    lets: Dict[str, str] = {}
    functions: List[Function] = []
    for line in re.sub(r"\n +", " ", path.read_text()).splitlines():
        if line.startswith("let "):
            name, expression = without_prefix(line, "let ").split(" = ", 1)
            lets[name] = f"({expand(expression, lets)})"
        elif line.startswith("prefix "):
            prefix = without_prefix(line, "prefix ")
        elif line and not line.startswith("#"):
            try:
                functions += entry_points(parse_row(line, prefix, lets, meanings))
            except TableError as error:
                raise TableError(f"{path}: {error}") from None
    return functions


def read_meanings(path: Path) -> Meanings:
    meanings: Meanings = {"c": {}, "fortran": {}}
    language = meaning = ""
    for line in path.read_text().splitlines():
        if line.startswith("["):
            language, meaning = line.strip("[]").split(": ")
        elif not line.startswith("#"):
            for entry in line.split():
                meanings[language][entry] = meaning
    return meanings


def check_meanings(meanings: Meanings, functions: List[Function]) -> None:
    """A renamed parameter must not lose its meaning unnoticed."""
    known = {name for function in functions for p in function.parameters
             for name in (p.name, f"{function.stem}.{p.name}")}
    unknown = {entry for entries in meanings.values() for entry in entries} - known
    if unknown:
        raise TableError(f"meanings.txt names {', '.join(sorted(unknown))}, which no row has")
