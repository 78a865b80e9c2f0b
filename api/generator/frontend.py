"""The body of an entry point: lock, check and convert, call the core, convert back, raise."""

import re
from typing import Dict, Iterable, Iterator, List, Optional, Tuple

from .checked import checked_name, checked_path, is_checked
from .kinds import HANDLES, KINDS, Array, Buffer, Callback, Handle, Handles, Value
from .signatures import core_parameters, entry_signature, in_dialect, object_type
from .table import Function, Parameter

BEGINNINGS = {"on_endpoint": "kn_name_call", "unlocked": "kn_begin_call",
              "locks_itself": "kn_begin_call"}
HAVE_ENDPOINTS = {"KN_COMM", "KN_WIN", "KN_REQUEST", "KN_MESSAGE"}


class Conversion:
    """What one parameter adds to each part of the body."""

    def __init__(self, argument: str, prologue: Iterable[str] = (), locals: Iterable[str] = (),
                 always: Iterable[str] = ()) -> None:
        self.argument = argument
        self.prologue = list(prologue)
        self.locals = list(locals)
        self.checks: List[str] = []
        self.on_success: List[str] = []
        self.always = list(always)

    def check(self, name: str, *arguments: str) -> None:
        self.checks.append(f"KN_CHECK(kn_check_{name}({', '.join(arguments)}));")

    def check_pointer(self, parameter: Parameter) -> None:
        if "optional" not in parameter.modifiers:
            self.check("pointer", f'"{parameter.name}"', parameter.name)


def with_objects(expression: str, function: Function) -> str:
    """Rewrites the names of handles to those of the objects that they were converted to."""
    handles = {p.name for p in function.parameters if isinstance(p.kind, Handle)}
    return re.sub(r"(?<![.>\w])\w+", lambda w: w[0] + "_" * (w[0] in handles), expression)


def translated(family: str, direction: str, value: str) -> str:
    return f"kn_{family.replace(' ', '_')}_{direction}({value})"


def translate(p: Parameter, step: Conversion) -> None:
    """Converts a constant, or a pointer that may be one, between the ABI's value and the core's."""
    if isinstance(p.kind, Handle):
        step.on_success.append(f"{translated(p.family, 'out', f'{p.name}_')};")
    elif p.kind == KINDS["result"]:
        step.on_success.append(f"{translated(p.family, 'out', p.name)};")
    elif not (p.written and isinstance(p.kind, Value)):
        step.prologue.append(f"{p.name} = {translated(p.family, 'in', p.name)};")
    elif "ref" in p.modifiers:
        step.argument = f"&{p.name}_"
        step.locals.append(f"int {p.name}_;")
        step.checks.append(f"{p.name}_ = {translated(p.family, 'in', f'*{p.name}')};")
        step.on_success.append(f"*{p.name} = {translated(p.family, 'out', f'{p.name}_')};")
    else:
        guard = f"if ({p.name}) " if "optional" in p.modifiers else ""
        step.on_success.append(f"{guard}*{p.name} = {translated(p.family, 'out', f'*{p.name}')};")


def convert_value(p: Parameter, kind: Value, function: Function) -> Conversion:
    step = Conversion(p.name)
    if not p.written:
        if kind.check:
            base = ["(struct kn_comm_base *)comm_"] if kind.needs_comm else []
            step.check(kind.check, f'"{p.name}"', p.name, *base)
        return step
    step.check_pointer(p)
    if kind.large and not function.large:
        step.argument = f"&{p.name}_"
        step.locals.append(f"{kind.large} {p.name}_ = 0;")
        if "ref" in p.modifiers:
            step.checks.append(f"{p.name}_ = *{p.name};")
        narrow = "kn_narrow" if kind.c == "int" else f"({kind.c})"
        step.on_success.append(f"*{p.name} = {narrow}({p.name}_);")
    return step


def convert_buffer(p: Parameter, function: Function) -> Conversion:
    step = Conversion(p.name, [f"{p.name} = kn_buffer_in({p.name});"])
    count, datatype = p.arguments or ("0", "NULL")
    step.check("buffer", f'"{p.name}"', p.name, count, with_objects(datatype, function))
    return step


def convert_array(p: Parameter, kind: Array, function: Function) -> Conversion:
    step = Conversion(p.name)
    length = with_objects(p.length, function)
    if length:
        step.check("array", f'"{p.name}"', p.name, length)
    if kind.large:
        step.argument = f"KN_COUNTS({p.name})"
    if kind.negative_error:
        step.check("counts", f'"{p.name}"', step.argument, length, kind.negative_error)
    return step


def convert_handle(p: Parameter, kind: Handle, function: Function) -> Conversion:
    local = f"{p.name}_"
    step = Conversion(f"&{local}" if p.written else local)
    step.locals.append(f"{object_type(p, kind)}{local} = NULL;")
    if p.written:
        step.check_pointer(p)
        guard = f"if ({p.name}) " if {"optional", "out"} <= p.modifiers else ""
        if kind.kind == "KN_REQUEST" and "out" in p.modifiers:
            step.on_success.append(f"kn_assume_handle({local});")
        step.on_success.append(f"{guard}KN_STORE(*{p.name}, {local}, {kind.null});")
        if guard:
            step.on_success.append(f"else kn_release({local});")
    if "out" in p.modifiers:
        if kind.counts_frees:
            step.on_success.insert(0, f"{guard}kn_expect_free({local});")
        # Programs test the new communicator, and not the code, to learn whether they have one.
        if kind.kind == "KN_COMM":
            step.always.append(f"if (rc && {p.name}) KN_STORE(*{p.name}, NULL, {kind.null});")
        return step
    handle = f"*{p.name}" if p.written else p.name
    step.checks.append(f"{local} = KN_IMPORT({handle}, {kind.kind});")
    counts = [other.arguments[0] for other in function.all_parameters
              if isinstance(other.kind, Buffer) and list(other.arguments[1:]) == [p.name]]
    if len(set(counts)) == 1:
        step.checks.append(f"if (kn_unlikely(!{local} || !{local}->committed) && "
                           f"{counts[0]} == 0 && KN_MAY_BE_ABSENT({handle})) "
                           f"{local} = kn_type_named(MPI_BYTE);")
    allowed = f" && KN_IN({handle}, {kind.kind}) != {kind.null}" * ("optional" in p.modifiers)
    step.checks.append(f'KN_CHECK(!{local}{allowed} ? '
                       f'kn_bad_handle("{p.name}", (uintptr_t){handle}, {kind.kind}) : 0);')
    if p.written and kind.counts_frees:
        step.check("free", f'"{p.name}"', local)
        step.checks.append(f"{local}is_counted = true;")
        step.locals.append(f"bool {local}is_counted = false;")
        step.always.append(f"if (rc && {local}is_counted) kn_expect_free({local});")
        # After a member's death, these are freed and yet give an error.
        if kind.kind in ("KN_WIN", "KN_FILE"):
            step.always.append(f"if (rc && {local}is_counted && !{local}) "
                               f"KN_STORE(*{p.name}, NULL, {kind.null});")
    if kind.check:
        step.check(kind.check, f'"{p.name}"', local,
                   *(with_objects(a, function) for a in p.arguments))
    return step


def convert_handles(p: Parameter, kind: Handles, function: Function) -> Conversion:
    local, element = f"{p.name}_", kind.element
    length = with_objects(p.length, function)
    step = Conversion(f"(void *){local}",
                      locals=[f"void *{local}few[KN_FEW_OBJECTS], **{local} = NULL;"],
                      always=[f"kn_objects_free({local}, {local}few);"])
    guard = f"if ({p.name}) " if {"optional", "out"} <= p.modifiers else ""
    if not guard:
        step.check("array", f'"{p.name}"', p.name, length)
    step.checks.append(f"KN_CHECK(kn_objects_allocate({length}, {local}few, &{local}));")
    if p.written:
        step.on_success.append(f"{guard}kn_export_all({local}, {length}, {p.name});")
        return step
    if element.check:
        step.checks.append(f'KN_CHECK(kn_import_datatypes("{p.name}", {p.name}, '
                           f"KN_COUNTS({p.arguments[0]}), {length}, {local}));")
        return step
    null = element.null if "optional" in p.modifiers else "NULL"
    step.checks.append(f'KN_CHECK(kn_import_all("{p.name}", {p.name}, {length}, {element.kind}, '
                       f"{null}, {local}));")
    return step


def convert_callback(p: Parameter, kind: Callback, function: Function) -> Conversion:
    trampoline = f"kn_call_{kind.trampoline}{'_c' if function.large and kind.large else ''}"
    return Conversion(f"(struct kn_{kind.struct}_callback){{(kn_function){p.name}, {trampoline}}}")


def convert_status(p: Parameter) -> Conversion:
    local = f"{p.name}_"
    step = Conversion(f"&{local}", [f"{p.name} = kn_status_in({p.name});"],
                      [f"struct kn_status {local} = KN_STATUS_UNSET;"])
    if "out" in p.modifiers:
        # A truncated receive fails, and still has a status.
        step.always.append(f"kn_status_report(&{local}, {p.name});")
        return step
    step.check_pointer(p)
    step.checks.append(f"{local} = kn_status_import({p.name});")
    if p.written:
        step.on_success.append(f"kn_status_export(&{local}, {p.name});")
    return step


def convert(p: Parameter, function: Function) -> Conversion:
    if isinstance(p.kind, Value):
        step = convert_value(p, p.kind, function)
    elif isinstance(p.kind, Buffer):
        step = convert_buffer(p, function)
    elif isinstance(p.kind, Array):
        step = convert_array(p, p.kind, function)
    elif isinstance(p.kind, Handle):
        step = convert_handle(p, p.kind, function)
    elif isinstance(p.kind, Handles):
        step = convert_handles(p, p.kind, function)
    elif isinstance(p.kind, Callback):
        step = convert_callback(p, p.kind, function)
    else:
        step = convert_status(p)
    if p.family:
        translate(p, step)
    if p.condition and step.checks:
        step.checks = [f"if ({with_objects(p.condition, function)}) {{",
                       *(f"    {line}" for line in step.checks), "}"]
    return step


def owner_of(function: Function) -> Optional[Parameter]:
    """The parameter whose error handler hears of a failure."""
    return next((p for p in function.parameters if isinstance(p.kind, Handle)
                 and p.kind.has_errhandler and "out" not in p.modifiers), None)


def check_order(p: Parameter, owner: Optional[Parameter]) -> int:
    """A check may use the parameters that are checked before it."""
    if p == owner:
        return 0
    if p.name == "root":
        return 1
    if isinstance(p.kind, Value):
        return 4 if p.condition else 2
    if isinstance(p.kind, Handle) and not p.arguments:
        return 5 if p.condition else 3
    return 6


def check_test(function: Function, steps: Dict[str, Conversion]) -> str:
    """Tells whether the call is checked, and takes the lock of the endpoint that it works on."""
    if "on_endpoint" not in function.flags:
        return "kn_call_is_checked()"
    subject = next(p for p in function.parameters if isinstance(p.kind, Handle)
                   and p.kind.kind in HAVE_ENDPOINTS and "out" not in p.modifiers)
    assert isinstance(subject.kind, Handle) and subject.name in steps
    take = "kn_lock_request" if subject.kind.kind == "KN_REQUEST" else "kn_lock_object"
    return f"{take}({subject.name}_)"


def core_arguments(function: Function, steps: Dict[str, Conversion]) -> List[str]:
    arguments = [*function.constants, *(steps[p.name].argument for p in core_parameters(function))]
    if function.form:
        request = steps["request"].argument if function.form_parameters else "NULL"
        has_buffers = any(p.name in ("buffer", "recvbuf") for p in function.parameters)
        on_gpu = "kn_gpu_is_loaded()" if has_buffers else "false"
        arguments.append(f"(struct kn_form){{{function.form}, {on_gpu}, {request}}}")
    if "tells_large" in function.flags:
        arguments.append(str(function.large).lower())
    return arguments


def core_call(function: Function, steps: Dict[str, Conversion]) -> str:
    arguments = core_arguments(function, steps)
    call = f"{function.core}({', '.join(arguments)})"
    if not is_checked(function):
        return call
    arguments.insert(0, "__builtin_return_address(0)")
    return f"kn_unlikely(is_checked) ? {checked_name(function)}({', '.join(arguments)}) : {call}"


def body(function: Function) -> List[str]:
    owner = owner_of(function)
    unsupported = "unsupported" in function.flags
    parameters = sorted(function.all_parameters, key=lambda p: check_order(p, owner))
    if unsupported:
        parameters = [p for p in parameters if p == owner and p.name.startswith("comm")]
    steps = {p.name: convert(p, function) for p in parameters}
    if function.bare:
        return [f"return {core_call(function, steps)};"]

    name = function.name.replace("KOINE_", "MPI_")
    begin = next((BEGINNINGS[flag] for flag in function.flags & BEGINNINGS.keys()), "kn_enter")
    lines = [f'{begin}("{name}");', "int rc = MPI_SUCCESS;"]
    lines += [line for step in steps.values() for line in step.prologue]
    lines += [line for step in steps.values() for line in step.locals]
    # Outside MPI no communicator exists, so looking one up is check enough.
    if "anytime" not in function.flags and not (owner and owner.name in steps):
        lines.append("KN_CHECK(kn_check_running());")
    lines += [line for step in steps.values() for line in step.checks]
    if is_checked(function):
        lines.append(f"const bool is_checked = {check_test(function, steps)};")
    elif "on_endpoint" in function.flags and not unsupported:
        lines.append(f"{check_test(function, steps)};")
    # A request or an envelope tells a point-to-point wait its communicator, at no cost here.
    has_subject = (owner and owner.name in steps and owner.kind != KINDS["comm_base"]
                   and "unlocked" not in function.flags)
    if owner and has_subject:
        lines.append(f"kn_thread.subject = kn_object_handle({owner.name}_);")
    lines.append(f"KN_CHECK({'kn_unsupported()' if unsupported else core_call(function, steps)});")
    lines += [line for step in steps.values() for line in step.on_success]
    lines += ["done:", "kn_thread.subject = 0;"] if has_subject else ["done:"]
    lines += [line for step in steps.values() for line in step.always]
    code = "rc"
    if "raw_errors" not in function.flags:
        blamed = f"{owner.name}_" if owner and owner.name in steps else "NULL"
        if not owner and "errhandler" in steps and not steps["errhandler"].on_success:
            blamed = "errhandler_"
        if "file_errors" in function.flags:
            blamed = "kn_file_or_null(NULL)"
        elif owner and owner.kind == KINDS["file"]:
            blamed = f"kn_file_or_null((struct kn_file *){blamed})"
        code = f'kn_raise("{name}", (struct kn_object *){blamed}, rc)'
    end = "kn_end_call();" if "unlocked" in function.flags else "kn_leave();"
    return [*lines, "if (kn_unlikely(rc))", f"    rc = kn_error_out({code});", end, "return rc;"]


def definition(signature: str, lines: List[str]) -> str:
    return f"KN_EXPORT {signature}\n{{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def entry_point(function: Function) -> str:
    """Defines the PMPI name, and the MPI name as a weak alias that a profiling tool replaces."""
    if function.name.startswith("KOINE_"):
        return definition(entry_signature(function), body(function))
    text = checked_path(function) if is_checked(function) else ""
    text += definition(entry_signature(function, "P"), body(function))
    text += f"KN_ALIAS({function.name}, P{function.name});\n"
    if not function.in_open_mpi:
        return f"#if !KN_OPENMPI\n{text}#endif\n"
    if function.form == "KN_PERSISTENT":
        text += f"KN_OPENMPI_EXTENSION({function.stem});\n"
    return text


def conversions() -> Iterator[Tuple[str, str, str]]:
    """Yields signature, name and value of each MPI_*_toint and MPI_*_fromint."""
    for handle in {handle.c: handle for handle in HANDLES}.values():
        name = f"MPI_{handle.stem}_toint"
        yield f"int {{}}{name}({handle.c} handle)", name, "kn_handle_to_int((uintptr_t)handle)"
        name = f"MPI_{handle.stem}_fromint"
        yield (f"{handle.c} {{}}{name}(int handle)", name,
               f"({handle.c})kn_handle_from_int(handle, {handle.kind})")


def conversion_points() -> Iterator[str]:
    for signature, name, value in conversions():
        older = name.replace("toint", "c2f").replace("fromint", "f2c")
        yield (in_dialect(definition(signature.format("P"), [f"return {value};"])) +
               f"KN_ALIAS({name}, P{name});\n#if KN_FOREIGN\nKN_ALIAS({older}, P{name});\n"
               f"KN_ALIAS(P{older}, P{name});\n#endif\n")
