"""The source of one ABI's Fortran library: the wrappers, under every name that programs use."""

from typing import Iterable, Iterator, List

from ..constants import Constant
from ..kinds import HANDLES
from ..table import Function
from ..text import without_suffix
from .parameters import NOT_IN_F08, dummies, f08_name, has_choice, is_large
from .wrappers import body, definition, descriptor_body, discarding_body, is_adapted

HANDLE_TYPES = sorted({handle.c for handle in HANDLES})
# MPI_SIZEOF has a procedure for each type. Their names end so, and their answers are these.
SIZES = {"character": 1, "logical": 4, "int8": 1, "int16": 2, "int32": 4, "int64": 8, "real32": 4,
         "real64": 8, "real128": 16, "complex32": 8, "complex64": 16, "complex128": 32}
MPICH_SIZES = {"ch": 1, "ch1": 1, "l": 4, "l4": 4, "i": 4, "i1": 1, "i2": 2, "i4": 4, "i8": 8,
               "r": 4, "r4": 4, "d": 8, "r8": 8, "cx": 8, "cx8": 8, "cx16": 16}


def exports(target: str, names: Iterable[str]) -> str:
    """In assembly, which costs nothing to compile and ignores C's macros."""
    return "__asm__(" + " ".join(f'"\\n.globl {name}; .set {name}, {target}"'
                                 for name in names) + ");"


def spellings(name: str) -> List[str]:
    """How compilers spell an external procedure and its profiling twin."""
    return [spelling for each in (name, f"P{name}")
            for spelling in (each.upper(), *(each.lower() + "_" * n for n in range(3)))]


def old_names(function: Function, abi: str) -> List[str]:
    names = [function.name]
    if any(p.fortran == "pointer" for p in dummies(function)):
        names.append(f"{function.name}_cptr")
    if abi == "openmpi" and function.form == "KN_PERSISTENT":
        names.append(f"MPIX_{function.stem}")
    mixed = [f"{p}{name}_{end}" for name in names for p in ("", "P") for end in ("f", "f08")]
    return [each for name in names for each in spellings(name)] + mixed * (abi == "openmpi")


def f08_names(function: Function, abi: str, sections: bool) -> List[str]:
    name = f"{f08_name(function, sections).lower()}_"
    names = [name]
    if abi == "openmpi":
        names += [name.replace("mpi_", "mpix_")] * (function.form == "KN_PERSISTENT")
    if abi != "mpich":
        return names + [f"p{name}" for name in names]
    # MPICH 4 marks the large forms at the end, and takes three extensions for standard calls.
    names += [name.replace("_c_f08", "_f08") + "large_"] * is_large(function)
    names += [name.replace("mpix_", "mpi_")] * name.startswith("mpix_delete")
    return names + [f"p{name}"] + [f"p{name.replace('_', 'r_', 1)}" for name in names]


def takes_descriptors(abi: str) -> bool:
    return abi != "openmpi"


def f08_exports(function: Function, abi: str) -> Iterator[str]:
    yield exports(f"plain_{function.name}", f08_names(function, abi, sections=False))
    if has_choice(function) and takes_descriptors(abi):
        yield exports(f"new_{function.name}", f08_names(function, abi, sections=True))


def target_name(variant: str, function: Function) -> str:
    """The name by which the library for 8-byte integers calls it, which has all the others too."""
    return f"KOINE_{variant}_{function.stem}"


def wrapper(function: Function, abi: str, adapted: bool) -> Iterator[str]:
    """`plain` takes addresses, `new` descriptors, and `old` is for mpif.h where that differs."""
    plain = f"plain_{function.name}"
    # A profiling tool in C sees Fortran's calls, except where the original hides them.
    callee = "P" * (abi == "openmpi") + function.name
    bodies = {"plain": body(function, None if adapted else callee)}
    if any(p.fortran == "detached" for p in dummies(function)):
        bodies["old"] = discarding_body(plain, function)
    if has_choice(function) and takes_descriptors(abi):
        bodies["new"] = descriptor_body(plain, function)
    for variant, lines in bodies.items():
        yield definition(f"{variant}_{function.name}", function, lines)
        if abi == "standard":
            yield exports(f"{variant}_{function.name}", [target_name(variant, function)])
    if not is_large(function):
        old = f"old_{function.name}" if "old" in bodies else plain
        yield exports(old, old_names(function, abi))
    if not function.name.startswith(NOT_IN_F08):
        yield from f08_exports(function, abi)


def fixed_procedures(abi: str) -> Iterator[str]:
    """Those of src/abi/fortran/predefined.h."""
    for owner, width in (("", "int"), ("comm_", "aint"), ("type_", "aint"), ("win_", "aint")):
        for end, target in (("dup_fn", f"duplicate_{width}"), ("null_copy_fn", "copy_nothing"),
                            ("null_delete_fn", "delete_nothing")):
            name = f"mpi_{owner}{end}"
            in_module = [f"__mpi_f08_callbacks_MOD_{name}"] * (abi != "standard")
            yield exports(target, spellings(name) + in_module)
    names = ("mpi_conversion_fn_null", "mpi_conversion_fn_null_c")
    yield exports("convert_nothing", [each for name in names for each in spellings(name)] +
                  [f"__mpi_f08_callbacks_MOD_{name}" for name in names if abi != "standard"])
    yield exports("size_of", spellings("koine_sizeof")[:4])


def mpich_modules() -> Iterator[str]:
    nouns = [c_type.lower() for c_type in HANDLE_TYPES] + ["mpix_stream"]
    for target, test in (("equal", "eq"), ("unequal", "neq")):
        yield exports(target, [f"__mpi_constants_MOD_{noun.split('_')[1]}{test}" for noun in nouns])
        yield exports(target, [f"__mpi_f08_types_MOD_{noun}_{form}" for noun in nouns
                               for form in (test, f"f08_{test}_f", f"f_{test}_f08")])
    for name, size in SIZES.items():
        name = name if name in ("character", "logical") else f"x{name}"
        yield exports(f"size_{size}", [f"__mpi_f08_types_MOD_mpi_sizeof_{name}"])
    for name, size in MPICH_SIZES.items():
        yield exports(f"size_{size}",
                      [f"__mpi_sizeofs_MOD_mpi_sizeof_{name}{v}" for v in ("", "v")])
    yield exports("plain_MPI_Status_f2f08", [f"__mpi_f08_types_MOD_{p}mpi_status_{way}"
                                             for p in ("", "p")
                                             for way in ("f2f08", "f082f", "c2f08", "f082c")])


def openmpi_modules() -> Iterator[str]:
    for target, test in (("equal", "eq"), ("unequal", "ne")):
        yield exports(target, [f"__{module}_MOD_o{c_type.lower()}_op_{test}"
                               for module in ("mpi_f08_types", "mpi_types")
                               for c_type in HANDLE_TYPES])
    ranks = ["scalar", *(f"r{rank}" for rank in range(1, 16))]
    for name, size in SIZES.items():
        yield exports(f"size_{size}", [f"{p}mpi_sizeof_{name}_{rank}_"
                                       for p in ("", "p") for rank in ranks])


def handle_constants(constants: List[Constant], abi: str) -> Iterator[str]:
    """gfortran passes a constant of a derived type by its address in the library."""
    for constant in (c for c in constants if c.c_type in HANDLE_TYPES and abi in c.values):
        names = [constant.name.lower()]
        names += ["mpi_cxx_complex"] * (names[0] == "mpi_cxx_float_complex" and abi != "standard")
        for name in names:
            symbols = {"standard": [f"__mpi_f08_MOD_{name}"] * constant.public,
                       "mpich": [f"__mpi_f08_compile_constants_MOD_{name}"],
                       "openmpi": [f"__mpi_f08_types_MOD_{name}",
                                   f"ompi_f08_{without_suffix(name, '_t')}"]}[abi]
            for symbol in symbols:
                yield f"KN_EXPORT const int {symbol} = (int){constant.number(abi)};"


def library(abi: str, functions: List[Function], own: List[Function],
            constants: List[Constant]) -> Iterator[str]:
    """`own` are the rows that only Fortran has."""
    yield '#include "abi/fortran/procedures.h"'
    for function in functions:
        if "unsupported" in function.flags and not function.parameters:
            names = f08_names(function, abi, sections=False)
            yield exports("refuse", [*old_names(function, abi), *names,
                                     *(name.replace("_f08_", "_f08ts_") for name in names)])
        elif abi != "openmpi" or (function.in_open_mpi and not is_large(function)):
            yield from wrapper(function, abi, is_adapted(function))
    for function in own:
        yield from wrapper(function, abi, adapted=True)
    yield from fixed_procedures(abi)
    if abi != "standard":
        yield from mpich_modules() if abi == "mpich" else openmpi_modules()
    yield from handle_constants(constants, abi)
