"""The C functions that Fortran calls. They follow the compilers' common convention, in which
mpif.h and the two modules differ only in names, in an optional IERROR, and in array descriptors."""

from typing import Iterable, Dict, List, Optional

from ..kinds import Buffer
from ..table import Function, Parameter
from ..text import without_suffix
from .parameters import Role, changes, dummies, handle_of, number_type, result_type, role


class Passing:
    """How one parameter gets to the C function and back."""

    def __init__(self, argument: str, before: Iterable[str] = (), on_success: Iterable[str] = (),
                 always: Iterable[str] = ()) -> None:
        self.argument = argument
        self.before = list(before)
        self.on_success = list(on_success)
        self.always = list(always)


def declaration(p: Parameter, function: Function) -> str:
    if role(p) == Role.NUMBER and p.family == "partition count" and not function.large:
        return f"KN_Partition_count *{p.name}"
    if role(p) in (Role.NUMBER, Role.NUMBERS):
        return f"{number_type(p, function)} *{p.name}"
    if role(p) in (Role.HANDLE, Role.HANDLES):
        return f"int *{p.name}"
    if role(p) in (Role.STRING, Role.STRINGS):
        return f"char *{p.name}"
    if role(p) == Role.PROCEDURE:
        return f"kn_function {p.name}"
    return f"void *{p.name}"


def string_lengths(function: Function) -> List[str]:
    return [f"{p.name}_length" for p in dummies(function) if role(p) in (Role.STRING, Role.STRINGS)]


def declarations(function: Function, ierror: bool = True) -> str:
    items = [declaration(p, function) for p in dummies(function)]
    items += ["int *ierror"] * (ierror and not function.bare)
    # A length has 4 bytes or 8, depending on the compiler. Either way the low 4 are in one place.
    return ", ".join(items + [f"unsigned {name}" for name in string_lengths(function)]) or "void"


def pass_number(p: Parameter) -> Passing:
    name = p.name
    if p.fortran == "string length":
        # Fortran does not count the terminator.
        return Passing(f"&{name}_", [f"int {name}_ = *{name} + (*{name} > 0);"],
                       [f"*{name} = {name}_ - ({name}_ > 0);"])
    if not changes(p):
        return Passing(f"*{name}")
    if p.fortran == "index":
        return Passing(f"&{name}_", [f"int {name}_ = MPI_UNDEFINED;"],
                       always=[f"*{name} = {name}_ + ({name}_ >= 0);"])
    return Passing(name)


def pass_numbers(p: Parameter) -> Passing:
    if p.fortran == "index":
        return Passing(p.name, ["*outcount = 0;"],
                       always=[f"for (int i = 0; i < *outcount; i++) {p.name}[i]++;"])
    return Passing(f"kn_f_weights({p.name})" if p.family == "weights" else f"(void *){p.name}")


def pass_handle(p: Parameter) -> Passing:
    handle, name = handle_of(p), p.name
    c_type = f"KN_{handle.c[4:]}"
    value = f"KN_F2C({c_type}, *{name}, {handle.kind})"
    if "out" in p.modifiers:
        return Passing(f"&{name}_", [f"{c_type} {name}_;"], [f"*{name} = KN_C2F({name}_);"])
    if changes(p):
        return Passing(f"&{name}_", [f"{c_type} {name}_ = {value};"],
                       always=[f"kn_f_update({name}, KN_C2F({name}_));"])
    return Passing(value)


def array_length(p: Parameter, function: Function) -> str:
    """The table's lengths for collectives are in the core's terms."""
    if p.length.isidentifier():
        return f"*{p.length}"
    if "eighbor" in function.name:
        return f"kn_f_degree(*comm, {int(p.name == 'sendtypes')})"
    return f"kn_f_peers(*comm, {'sendbuf' if p.name == 'sendtypes' else 'recvbuf'})"


def pass_handles(p: Parameter, function: Function) -> Passing:
    kind, local = handle_of(p).kind, f"{p.name}_"
    return Passing(f"(void *){local}.items",
                   [f"struct kn_f_handles {local};",
                    f"kn_f_handles_open(&{local}, {p.name}, {array_length(p, function)}, {kind});"],
                   always=[f"kn_f_handles_close(&{local}, {p.name if changes(p) else 'NULL'}, "
                           f"{kind});"])


def pass_string(p: Parameter, function: Function) -> Passing:
    name = p.name
    if not p.written:
        trim = int(p.fortran == "trimmed")
        return Passing(f"{name}_", [f"char *{name}_ = kn_f_string({name}, {name}_length, {trim});"],
                       always=[f"free({name}_);"])
    wanted = ["1", *(f"*{other.name}" for other in function.parameters
                     if other.name == "flag" or other.fortran == "string length")]
    return Passing(f"{name}_", [f"char {name}_[MPI_MAX_LIBRARY_VERSION_STRING];",
                                f"{name}_[0] = 0;"],
                   [f"if ({' && '.join(wanted)}) kn_f_fill({name}, {name}_length, {name}_);"])


def passing(p: Parameter, function: Function) -> Passing:
    if p.fortran == "absent":
        return Passing("0")
    if role(p) == Role.NUMBER:
        return pass_number(p)
    if role(p) == Role.NUMBERS:
        return pass_numbers(p)
    if role(p) == Role.HANDLE:
        return pass_handle(p)
    if role(p) == Role.HANDLES:
        return pass_handles(p, function)
    if role(p) == Role.STRING:
        return pass_string(p, function)
    if role(p) == Role.CHOICE:
        return Passing(f"kn_f_{'attachment' if p.family else 'buffer'}({p.name})")
    if role(p) == Role.STATUS:
        return Passing(f"kn_f_status({p.name})")
    return Passing(p.name, on_success=[f"kn_f_detached({p.name});"] * bool(p.family))


def is_adapted(function: Function) -> bool:
    """Whether src/abi/fortran has a function that does the work, with Fortran's arguments."""
    return any(role(p) in (Role.PROCEDURE, Role.STRINGS) or p.fortran.endswith("value")
               for p in dummies(function))


def adapter(function: Function) -> str:
    return f"kn_f_{function.stem.lower()}"


def adapter_prototype(function: Function) -> str:
    return f"{function.bare or 'int'} {adapter(function)}({declarations(function, ierror=False)});"


def body(function: Function, callee: Optional[str]) -> List[str]:
    """With no `callee`, calls the adapter."""
    if callee:
        steps = [passing(p, function) for p in function.all_parameters]
    else:
        steps = [Passing(name) for name in
                 [*(p.name for p in dummies(function)), *string_lengths(function)]]
    call = f"{callee or adapter(function)}({', '.join(step.argument for step in steps)})"
    if function.bare:
        return [f"{'return ' * (result_type(function) != 'void')}{call};"]
    # A string goes back before the length that says whether it should.
    on_success = " ".join(line for step in reversed(steps) for line in step.on_success)
    on_success += "".join(f" kn_f_truths({p.name}, {'*' + p.length if p.length else 1});"
                          for p in dummies(function) if p.fortran == "logical" and p.written)
    return [*(line for step in steps for line in step.before), f"int rc = {call};",
            *([f"if (rc == MPI_SUCCESS) {{ {on_success} }}"] if on_success else []),
            *(line for step in steps for line in step.always), "if (ierror) *ierror = rc;"]


def definition(name: str, function: Function, lines: List[str]) -> str:
    head = f"KN_F_BODY {result_type(function)} {name}({declarations(function)})"
    return "\n    ".join([f"{head}\n{{", *lines]) + "\n}"


def forwarding(plain: str, function: Function, arguments: Dict[str, str], ierror: str) -> str:
    items = [arguments.get(p.name, p.name) for p in dummies(function)]
    items += [ierror] * (not function.bare) + string_lengths(function)
    return f"{plain}({', '.join(items)});"


def discarding_body(plain: str, function: Function) -> List[str]:
    """Only mpi_f08 learns the address of a detached buffer."""
    return ["void *unused;", forwarding(plain, function, {"buffer_addr": "&unused"}, "ierror")]


def descriptor_body(plain: str, function: Function) -> List[str]:
    """Turns each array descriptor into an address. See src/abi/fortran/sections.h."""
    names = {p.name for p in function.all_parameters}
    stem, call = without_suffix(function.name, "_c"), f'"{function.name}"'
    outlives_request = "win" in names or stem.endswith("_begin")
    arguments, before, after = {}, [], []
    for p in (p for p in dummies(function) if role(p) == Role.CHOICE):
        name = p.name
        if "partitions" in names or name == "base" or p.family:
            arguments[name] = f"kn_section_whole({name}, {call})"
        elif isinstance(p.kind, Buffer) and outlives_request:
            count, datatype = p.arguments
            before += [f"struct kn_elements {name}_ = "
                       f"kn_section_elements({name}, *{count}, *{datatype}, {call});",
                       f"__typeof__(*{count}) {count}_ = {name}_.count;"]
            arguments.update({name: f"{name}_.base", count: f"&{count}_",
                              datatype: f"&{name}_.datatype"})
            after.append(f"kn_elements_release(&{name}_);")
        elif isinstance(p.kind, Buffer) or p.fortran == "packed":
            use = "WRITTEN" if changes(p) else "READ_LATER" if "request" in names else "READ_NOW"
            arguments[name] = f"kn_section_copy_of({name}, KN_{use}, &copies)"
            # A shadow can stand in for a temporary copy only if nothing touches the array again.
            if "request" in names and (changes(p) or stem.endswith("_init")):
                before.append(f"kn_section_base({name}, {call});")
        elif not function.bare:
            arguments[name] = f"kn_section_base({name}, {call})"
    if not any("&copies" in argument for argument in arguments.values()):
        return [*before, forwarding(plain, function, arguments, "ierror"), *after]
    request = "rc ? NULL : request" if "request" in names else "NULL"
    return [*before, "struct kn_section_copy *copies = NULL;", "int rc;",
            forwarding(plain, function, arguments, "&rc"),
            f"if (copies) kn_section_copies_finish(copies, {request});",
            "if (ierror) *ierror = rc;"]
