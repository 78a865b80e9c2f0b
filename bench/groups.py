"""The benchmark's cases, in the groups that are run and averaged together."""

from dataclasses import dataclass, field, replace

EMPTY_JOB = "empty"
PAIR_KINDS = {"pingpong", "exchange", "strided", "stream", "reverse", "fetch-add"}
ANY_SIZE_KINDS = {"barrier", "allreduce", "broadcast", "alltoall", "reduce", "allgather",
                  "file-write"}
LEFT_OUT_OF_MEAN = {"fetch-add", "file-write"}


@dataclass(frozen=True)
class Group:
    name: str
    title: str
    ranks: int
    cases: tuple[str, ...]
    # For a case, the one that does the same work with no MPI.
    floors: dict[str, str] = field(default_factory=dict)
    rounds: int = 25
    # The kind of all cases, if they differ only in size.
    swept: str = ""
    # The key of the entrants' settings, if that is not the name.
    mode: str = ""
    # Whether a rival that is hopeless at one case sits out those after it, which are harder.
    gets_harder: bool = False

    def can_run(self, case: str) -> bool:
        """Whether the case makes sense here, at its usual size or at any other."""
        if self.name == "startup":
            return kind_of(case) == EMPTY_JOB and case.partition(":")[2].isdecimal()
        if self.name in ("threads", "waiting", "overlap-shm", "overlap-tcp"):
            return kind_of(case) == self.name.partition("-")[0]
        return kind_of(case) in ANY_SIZE_KINDS or (kind_of(case) in PAIR_KINDS and self.ranks == 2)


GROUPS = (
    Group("shm", "Shared memory, 2 ranks", 2,
          ("pingpong:8", "pingpong:1K", "pingpong:16K", "pingpong:256K", "pingpong:16M",
           "exchange:64K", "stream:8", "reverse:8", "strided:256K", "barrier", "allreduce:8",
           "allreduce:1M", "broadcast:1M", "alltoall:4K", "fetch-add", "file-write:1M"),
          {"pingpong:8": "ring:8", "pingpong:16M": "memcpy:16M"}),
    Group("tcp", "TCP, 2 ranks", 2,
          ("pingpong:8", "pingpong:256K", "pingpong:16M", "stream:8"),
          {"pingpong:8": "socket:8", "pingpong:256K": "socket:256K", "pingpong:16M": "socket:16M"}),
    Group("oversubscribed", "8 ranks on 2 cores", 8,
          ("barrier", "allreduce:8", "allreduce:1M", "alltoall:4K")),
    Group("threads", "2 ranks of 2 threads, on 2 cores", 2, ("threads:8",)),
    # The next three have fewer rounds, since a turn can take an MPI far longer than it was given.
    # The number in each of the first one's cases is its count of waiting threads.
    Group("waiting", "Beside threads that wait", 2, ("waiting:4", "waiting:32"), rounds=9,
          mode="threads", gets_harder=True),
    Group("overlap-shm", "From a sender that computes, shared memory", 2,
          ("overlap:512K", "overlap:4M"), rounds=9, mode="shm"),
    Group("overlap-tcp", "From a sender that computes, TCP", 2,
          ("overlap:512K", "overlap:4M"), rounds=9, mode="tcp"),
    # The number in each of these cases is its count of ranks.
    Group("startup", "A whole job that does nothing", 0, ("empty:2", "empty:16"), rounds=5),
)


def with_ranks(group: Group, counts: list[int]) -> list[Group]:
    """The oversubscribed group once for each count of ranks; any other group as it is."""
    if group.name != "oversubscribed" or not counts:
        return [group]
    return [replace(group, title=f"{ranks} ranks on 2 cores", ranks=ranks) for ranks in counts]


def kind_of(case: str) -> str:
    return case.partition(":")[0]


def narrow(group: Group, wanted: list[str]) -> Group:
    """The group with only the wanted cases. A bare kind stands for its usual sizes."""
    cases: list[str] = []
    for name in wanted:
        usual = [case for case in group.cases if name in (case, kind_of(case))]
        cases += usual or ([name] if ":" in name and group.can_run(name) else [])
    return replace(group, cases=tuple(dict.fromkeys(cases)))


def select(names: list[str], wanted: list[str]) -> list[Group]:
    """The named groups, narrowed to the wanted cases if there are any."""
    groups = [group for group in GROUPS if group.name in names]
    if not wanted:
        return groups
    for name in wanted:
        if not any(narrow(group, [name]).cases for group in groups):
            known = dict.fromkeys(case for group in groups for case in group.cases)
            raise ValueError(f"no case {name!r} in {', '.join(names)}; try {', '.join(known)}")
    return [narrowed for group in groups if (narrowed := narrow(group, wanted)).cases]
