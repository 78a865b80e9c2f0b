"""The kinds that a parameter can have, with their C types and their checks."""

from typing import Dict, NamedTuple, Union

from .text import without_prefix


class Value(NamedTuple):
    """Passed by value. `check` names a function of src/abi/checks.h, and `family` the
    conversion between ABIs."""

    c: str
    large: str = ""
    check: str = ""
    needs_comm: bool = False
    family: str = ""


class Buffer(NamedTuple):
    c: str


class Array(NamedTuple):
    """An array of `c`. One that widens reaches the core as a `struct kn_counts`."""

    c: str
    large: str = ""
    negative_error: str = ""
    suffix: str = "[]"
    const: bool = True
    family: str = ""


class Handle(NamedTuple):
    c: str
    struct: str
    kind: str
    check: str = ""
    has_errhandler: bool = False

    @property
    def counts_frees(self) -> bool:
        """Every `ref` of such a handle frees it. A datatype keeps a count of its own."""
        return self.kind not in ("KN_TYPE", "KN_REQUEST", "KN_MESSAGE")

    @property
    def null(self) -> str:
        return f"{self.c.upper()}_NULL"

    @property
    def stem(self) -> str:
        """As in MPI_Type_toint."""
        return without_prefix(self.c, "MPI_").replace("Datatype", "Type")


class Handles(NamedTuple):
    element: Handle


class Callback(NamedTuple):
    """A user's function, which the core calls through `trampoline` (src/abi/callbacks.h)."""

    c: str
    struct: str
    trampoline: str
    large: str = ""


class Status:
    pass


Kind = Union[Value, Buffer, Array, Handle, Handles, Callback, Status]

COUNT = "MPI_Count"
AINT = "MPI_Aint"
TYPE = Handle("MPI_Datatype", "kn_type", "KN_TYPE")
COMMITTED = Handle("MPI_Datatype", "kn_type", "KN_TYPE", check="committed")
INFO = Handle("MPI_Info", "kn_info", "KN_INFO")

KINDS: Dict[str, Kind] = {
    "int": Value("int"),
    "natural": Value("int", check="natural"),
    "dimensions": Value("int", check="dimensions"),
    "requests_count": Value("int", check="count"),
    "rank": Value("int", family="rank"),
    "keyval": Value("int", family="attribute key"),
    "error": Value("int", family="error"),
    "dest": Value("int", check="dest", needs_comm=True, family="rank"),
    "source": Value("int", check="source", needs_comm=True, family="rank"),
    "root": Value("int", check="root", needs_comm=True, family="rank"),
    "tag": Value("int", check="tag"),
    "any_tag": Value("int", check="any_tag", family="tag"),
    "count": Value("int", COUNT, "count"),
    "length": Value("int", COUNT, "natural"),
    "stride": Value("int", COUNT),
    "address": Value(AINT, COUNT),
    "unit": Value("int", AINT),
    "aint": Value(AINT),
    "large": Value(COUNT),
    "offset": Value("MPI_Offset"),
    "pointer": Value("void *"),
    "const_pointer": Value("const void *"),
    "result": Value("void *", check="pointer"),
    "string": Value("const char *", check="pointer"),
    "input": Buffer("const void *"),
    "output": Buffer("void *"),
    "ints": Array("int"),
    "weights": Array("int", family="weights"),
    "aints": Array(AINT),
    "larges": Array(COUNT),
    "ranges": Array("int", suffix="[][3]", const=False),
    "counts": Array("int", COUNT, "MPI_ERR_COUNT"),
    "lengths": Array("int", COUNT, "MPI_ERR_ARG"),
    "strides": Array("int", COUNT),
    "displs": Array("int", AINT),
    "aint_displs": Array(AINT, AINT),
    "addresses": Array(AINT, COUNT),
    "comm": Handle("MPI_Comm", "kn_comm", "KN_COMM", has_errhandler=True),
    "comm_base": Handle("MPI_Comm", "kn_comm_base", "KN_COMM", has_errhandler=True),
    "win": Handle("MPI_Win", "kn_win", "KN_WIN", has_errhandler=True),
    "file": Handle("MPI_File", "kn_file", "KN_FILE", has_errhandler=True),
    "session": Handle("MPI_Session", "kn_session", "KN_SESSION", has_errhandler=True),
    "group": Handle("MPI_Group", "kn_group", "KN_GROUP"),
    "type": TYPE,
    "datatype": COMMITTED,
    "block_type": Handle("MPI_Datatype", "kn_type", "KN_TYPE", check="block_type"),
    "op": Handle("MPI_Op", "kn_op", "KN_OP"),
    "reduction": Handle("MPI_Op", "kn_op", "KN_OP", check="reduction"),
    "info": INFO,
    "errhandler": Handle("MPI_Errhandler", "kn_errhandler", "KN_ERRHANDLER"),
    "request": Handle("MPI_Request", "kn_request", "KN_REQUEST"),
    "message": Handle("MPI_Message", "kn_message", "KN_MESSAGE"),
    "types": Handles(TYPE),
    "datatypes": Handles(COMMITTED),
    "infos": Handles(INFO),
    "status": Status(),
    # The wait and test loops belong to the front end, and work on the user's arrays in place.
    "request_slot": Value("MPI_Request *", check="pointer"),
    "status_slot": Value("MPI_Status *", family="status"),
    "requests": Array("MPI_Request", const=False),
    "const_requests": Array("MPI_Request"),
    "user_fn": Callback("MPI_User_function", "op", "user_op", "MPI_User_function_c"),
    "grequest_query_fn": Callback("MPI_Grequest_query_function", "query", "grequest_query"),
    "extent_fn": Callback("MPI_Datarep_extent_function", "extent", "datarep_extent"),
    "conversion_fn": Callback("MPI_Datarep_conversion_function", "conversion",
                              "datarep_conversion", "MPI_Datarep_conversion_function_c"),
    **{f"{owner}_{verb}_attr_fn":
       Callback(f"MPI_{owner.title()}_{verb}_attr_function", verb, f"{owner}_{verb}")
       for owner in ("comm", "type", "win") for verb in ("copy", "delete")},
    **{f"{owner}_errhandler_fn":
       Callback(f"MPI_{owner.title()}_errhandler_function", "error", f"{owner}_errhandler")
       for owner in ("comm", "win", "file", "session")},
}
HANDLES = [kind for kind in KINDS.values() if isinstance(kind, Handle)]


def widens(kind: Kind) -> bool:
    return isinstance(kind, (Value, Array, Callback)) and kind.large not in ("", kind.c)
