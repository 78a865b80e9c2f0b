"""Reads the API table, whose grammar is in api/README.md."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .kinds import KINDS, Array, Kind, Value, widens

FLAGS = {"anytime", "forms", "tells_large", "no_large", "raw_errors", "file_errors",
         "unsupported", "on_endpoint", "unlocked", "locks_itself"}
PARAMETER = re.compile(
    r"(?P<name>\w+)(?:: (?P<modifiers>(?:(?:out|ref|optional|generic) )*)"
    r"(?:\{(?P<raw>.*)\}|(?P<kind>\w+))(?:\((?P<arguments>.*?)\))?(?:\[(?P<length>.*?)\])?)?"
    r"(?: if (?P<condition>.*))?")
ROW = re.compile(r"(?P<name>\w+)\((?P<parameters>.*?)\)"
                 r"(?: -> (?P<core>\w+)\((?P<constants>[\w, ]*)\))?(?P<flags>(?: [\w=]+)*)")


class TableError(Exception):
    pass


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    modifiers: frozenset[str] = frozenset()
    arguments: tuple[str, ...] = ()
    length: str = ""
    condition: str = ""
    # From meanings.txt.
    family: str = ""
    fortran: str = ""

    @property
    def written(self) -> bool:
        return bool(self.modifiers & {"out", "ref"})


@dataclass(frozen=True)
class Function:
    """One entry point. A row gives several: its forms, and the `_c` twin of each."""

    name: str
    parameters: tuple[Parameter, ...]
    core: str
    constants: tuple[str, ...]
    flags: frozenset[str]
    bare: str = ""
    form: str = ""
    form_parameters: tuple[Parameter, ...] = ()
    large: bool = False

    @property
    def all_parameters(self) -> tuple[Parameter, ...]:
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
Meanings = dict[str, dict[str, str]]


def split_list(text: str) -> list[str]:
    """Splits at the commas that are outside parentheses."""
    return [item for item in re.split(r", (?![^()]*\))", text) if item]


def expand(expression: str, lets: dict[str, str]) -> str:
    return re.sub(r"(?<![.>\w])\w+", lambda word: lets.get(word[0], word[0]), expression)


def parse_parameter(text: str, lets: dict[str, str]) -> Parameter:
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
    return replace(p, family=family or "", fortran=fortran or "")


def parse_row(text: str, prefix: str, lets: dict[str, str], meanings: Meanings) -> Function:
    found = ROW.fullmatch(text)
    if not found:
        raise TableError(f"cannot read the row '{text}'")
    flags = set(found["flags"].split())
    bare = next((flag for flag in flags if flag.startswith("bare=")), "")
    if flags - FLAGS - {bare}:
        raise TableError(f"the row '{text}' has an unknown flag")
    parameters = tuple(with_meanings(parse_parameter(item, lets), found["name"], meanings)
                       for item in split_list(found["parameters"]))
    return Function(prefix + found["name"], parameters,
                    f"kn_{found['core'] or found['name'].lower()}",
                    tuple(split_list(found["constants"] or "")), frozenset(flags),
                    bare.removeprefix("bare="))


def entry_points(row: Function) -> Iterator[Function]:
    forms = [row]
    if "forms" in row.flags:
        request = parse_parameter("request: out request", {})
        info = parse_parameter("info: optional info", {})
        forms = [
            replace(row, form="KN_BLOCKING"),
            replace(row, name=f"MPI_I{row.name[4:].lower()}", form="KN_NONBLOCKING",
                    form_parameters=(request,)),
            replace(row, name=f"{row.name}_init", form="KN_PERSISTENT",
                    form_parameters=(info, request)),
        ]
    for form in forms:
        yield form
        if "no_large" not in row.flags and any(widens(p.kind) for p in row.parameters):
            yield replace(form, name=f"{form.name}_c", large=True)


def read_chapter(path: Path, meanings: Meanings) -> list[Function]:
    prefix = "MPI_"
    lets: dict[str, str] = {}
    functions: list[Function] = []
    for line in re.sub(r"\n +", " ", path.read_text()).splitlines():
        if line.startswith("let "):
            name, expression = line.removeprefix("let ").split(" = ", 1)
            lets[name] = f"({expand(expression, lets)})"
        elif line.startswith("prefix "):
            prefix = line.removeprefix("prefix ")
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


def check_meanings(meanings: Meanings, functions: list[Function]) -> None:
    """A renamed parameter must not lose its meaning unnoticed."""
    known = {name for function in functions for p in function.parameters
             for name in (p.name, f"{function.stem}.{p.name}")}
    unknown = {entry for entries in meanings.values() for entry in entries} - known
    if unknown:
        raise TableError(f"meanings.txt names {', '.join(sorted(unknown))}, which no row has")
