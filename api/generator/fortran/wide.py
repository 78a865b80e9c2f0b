"""The source of the library for 8-byte default integers. Each procedure converts its arguments,
and calls one of the usual library: see src/abi/fortran/wide/wide.h."""

from typing import Dict, Iterator, List, Tuple

from ..table import Function, Parameter
from .library import exports, f08_exports, fixed_procedures, old_names, target_name
from .parameters import (NOT_IN_F08, Role, changes, dummies, has_choice, is_large, number_type,
                         role)
from .wrappers import string_lengths

# With 8-byte integers, the calls of MPI-1 have the arguments of their successors.
SUCCESSORS = {"MPI_Attr_put": "MPI_Comm_set_attr", "MPI_Attr_get": "MPI_Comm_get_attr",
              "MPI_Keyval_create": "MPI_Comm_create_keyval", "MPI_Address": "MPI_Get_address",
              "MPI_Type_hvector": "MPI_Type_create_hvector",
              "MPI_Type_hindexed": "MPI_Type_create_hindexed",
              "MPI_Type_struct": "MPI_Type_create_struct"}
# src/abi/fortran/wide/procedures.h has these.
WRITTEN_OUT = {"MPI_Type_extent", "MPI_Type_lb", "MPI_Type_ub", "MPI_Grequest_start",
               "MPI_Comm_spawn", "MPI_Comm_spawn_multiple", "MPI_Abi_get_fortran_info",
               "MPIX_Comm_iagree"}
# Where the table has no length, or not one in Fortran's terms.
LENGTHS = {"Cart_sub.remain_dims": "kn_wide_dimensions(*comm)",
           "Cart_rank.coords": "kn_wide_dimensions(*comm)",
           "Graph_create.edges": "*nnodes > 0 ? indx[*nnodes - 1] : 0",
           "Graph_map.edges": "*nnodes > 0 ? indx[*nnodes - 1] : 0",
           "Dist_graph_create.destinations": "kn_wide_sum(degrees, *n)",
           "Dist_graph_create.weights": "kn_wide_sum(degrees, *n)",
           "Dist_graph_create_adjacent.sourceweights": "*indegree",
           "Dist_graph_create_adjacent.destweights": "*outdegree",
           "Dist_graph_neighbors.sourceweights": "*maxindegree",
           "Dist_graph_neighbors.destweights": "*maxoutdegree",
           "Group_range_incl.ranges": "3 * *n", "Group_range_excl.ranges": "3 * *n"}


def is_narrow(p: Parameter, function: Function) -> bool:
    """Whether the usual library takes it as 4-byte integers."""
    if role(p) in (Role.NUMBER, Role.NUMBERS):
        return number_type(p, function) == "int"
    return role(p) in (Role.HANDLE, Role.HANDLES, Role.STATUS)


def length_of(p: Parameter, function: Function) -> str:
    if f"{function.stem}.{p.name}" in LENGTHS:
        return LENGTHS[f"{function.stem}.{p.name}"]
    if p.length.isidentifier():
        return f"*{p.length}"
    assert p.name in ("sendtypes", "recvtypes"), f"{function.name}: {p.name} has no length"
    if "eighbor" in function.name:
        return f"kn_f_degree((int)*comm, {int(p.name == 'sendtypes')})"
    buffer = "sendbuf" if p.name == "sendtypes" else "recvbuf"
    return f"kn_f_peers((int)*comm, BASE({buffer}))"


def conversion(p: Parameter, function: Function) -> Tuple[List[str], str, List[str]]:
    """What comes before the call, the argument, and what comes after."""
    name, writes = p.name, int(changes(p))
    if not is_narrow(p, function):
        return [], name, []
    if role(p) == Role.STATUS or name == "f_status":
        names = {other.name for other in function.parameters}
        count = "1" if name != "array_of_statuses" else "*count" if "count" in names else "*incount"
        return [], f"kn_wide_statuses(&call, {name}, {count}, {writes})", []
    if role(p) in (Role.NUMBERS, Role.HANDLES):
        is_read = not p.written or function.name == "MPI_Dims_create"
        label = f'"{name}"' if is_read and role(p) == Role.NUMBERS else "NULL"
        array = f"kn_wide_array(&call, {name}, {length_of(p, function)}, {label}, {writes})"
        return [], array, []
    # All but the leaders may pass anything for those two.
    is_significant = not (function.name.startswith("MPI_Intercomm_create") and
                          name in ("remote_leader", "tag"))
    is_read = role(p) == Role.NUMBER and "out" not in p.modifiers and p.fortran != "logical"
    before = [f'kn_wide_check(&call, *{name}, "{name}");'] * (is_read and is_significant)
    return (before, name if is_significant else f"kn_wide_or_invalid({name})",
            [f"kn_wide_extend({name});"] * writes)


def call_lines(function: Function, variant: str) -> List[str]:
    steps = [conversion(p, function) for p in dummies(function)]
    arguments = [argument for _, argument, _ in steps] + ["ierror"] + string_lengths(function)
    return [*(line for before, _, _ in steps for line in before),
            f"{target_name(variant, function)}({', '.join(arguments)});",
            *(line for _, _, after in steps for line in after)]


def body(function: Function, large: Function, variant: str) -> List[str]:
    """The large-count form takes counts as they are. But a datatype that it makes cannot be decoded
    by MPI_Type_get_contents, so there it serves only for what needs it."""
    widened = [p for p in dummies(function) if is_narrow(p, function) and not is_narrow(p, large)]
    if "tells_large" not in function.flags:
        return call_lines(large, variant)
    if not widened:
        return call_lines(function, variant)
    fits = " && ".join(
        f"kn_wide_fits({p.name}, {length_of(p, function) if role(p) == Role.NUMBERS else 1})"
        for p in widened)
    return [f"if ({fits}) {{", *call_lines(function, variant), "} else {",
            *call_lines(large, variant), "}"]


def prototype(function: Function, variant: str) -> str:
    types = ["void *"] * (len(dummies(function)) + 1) + ["unsigned"] * len(string_lengths(function))
    return f"KN_EXPORT void {target_name(variant, function)}({', '.join(types)});"


def definition(function: Function, large: Function, variant: str) -> str:
    parameters = [f"int64_t *{p.name}" if is_narrow(p, function) or role(p) == Role.NUMBER else
                  f"void *{p.name}" for p in dummies(function)]
    parameters += ["int64_t *ierror", *(f"unsigned {name}" for name in string_lengths(function))]
    lines = ["struct kn_wide_call call;", f'kn_wide_start(&call, "{function.name}");',
             *body(function, large, variant), "kn_wide_finish(&call, ierror);"]
    text = "\n    ".join(lines).replace("BASE(", "*(void **)(" if variant == "new" else "(")
    return f"KN_F_BODY void {variant}_{function.name}({', '.join(parameters)})\n{{\n    {text}\n}}"


def variants(function: Function) -> List[str]:
    """As in library.py."""
    return (["plain"] + ["old"] * any(p.fortran == "detached" for p in dummies(function)) +
            ["new"] * has_choice(function))


def procedures(function: Function, by_name: Dict[str, Function]) -> Iterator[str]:
    name = SUCCESSORS.get(function.name, function.name)
    large = by_name.get(f"{name}_c", function)
    if not large.large or any(role(p) == Role.PROCEDURE for p in dummies(function)):
        large = function
    if function.name not in {*SUCCESSORS, *WRITTEN_OUT}:
        yield from (definition(function, large, variant) for variant in variants(function))
    if not is_large(function):
        old = "old" if "old" in variants(function) else "plain"
        yield exports(f"{old}_{name}", old_names(function, "standard"))
    if not function.name.startswith(NOT_IN_F08) and name == function.name:
        yield from f08_exports(function, "standard")


def wide_library(functions: List[Function]) -> Iterator[str]:
    """A row that is bare has no integer that needs converting."""
    functions = [function for function in functions if not function.bare]
    by_name = {function.name: function for function in functions}
    yield '#include "abi/fortran/wide/wide.h"'
    yield from (prototype(f, variant) for f in functions for variant in variants(f))
    yield '#include "abi/fortran/wide/procedures.h"'
    for function in functions:
        # mpi_f08 has a large-count form only where it has a name of its own.
        if not function.large or any(role(p) == Role.PROCEDURE for p in dummies(function)):
            yield from procedures(function, by_name)
    yield from fixed_procedures("standard")
