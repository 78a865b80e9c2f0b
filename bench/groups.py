"""The benchmark's cases, in the groups that are run and averaged together."""

from dataclasses import dataclass, field, replace

from entrants import RECOVERY

# The one group that is not kept to two cores, and so runs only by itself.
EVERY_CORE = "cores"
PAIR_KINDS = {"pingpong", "exchange", "strided", "stream", "reverse", "fetch-add", "isend-compute",
              "unchanged-stream", "unchanged-pingpong", "ssend", "mprobe", "iprobe", "locked-get",
              "busy-gets", "indexed", "struct", "subarray", "alltoallv", "neighbours", "win-create"}
ANY_SIZE_KINDS = {"barrier", "allreduce", "broadcast", "alltoall", "reduce", "allgather",
                  "file-write", "iallreduce", "scan", "comm-split"}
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
        if self.name in ("startup", RECOVERY):
            return kind_of(case) == kind_of(self.cases[0]) and case.partition(":")[2].isdecimal()
        if self.name in ("threads", "waiting", "overlap-shm", "overlap-tcp"):
            return kind_of(case) == self.name.partition("-")[0]
        return kind_of(case) in ANY_SIZE_KINDS or (kind_of(case) in PAIR_KINDS and self.ranks == 2)


PATTERNS = ("isend-compute:512K", "isend-compute:4M", "unchanged-stream:256K",
            "unchanged-pingpong:256K", "ssend:8", "mprobe:256", "iprobe", "locked-get:8",
            "busy-gets:4K", "indexed:64K", "struct:64K", "subarray:64K", "iallreduce:8",
            "alltoallv:4K", "neighbours:4K", "scan:8", "comm-split", "win-create:4K")

GROUPS = (
    Group("shm", "Shared memory, 2 ranks", 2,
          ("pingpong:8", "pingpong:1K", "pingpong:16K", "pingpong:256K", "pingpong:16M",
           "exchange:64K", "stream:8", "reverse:8", "strided:256K", "barrier", "allreduce:8",
           "allreduce:1M", "broadcast:1M", "alltoall:4K", "fetch-add", "file-write:1M"),
          {"pingpong:8": "ring:8", "pingpong:16M": "memcpy:16M"}),
    Group("tcp", "TCP, 2 ranks", 2,
          ("pingpong:8", "pingpong:256K", "pingpong:16M", "stream:8"),
          {"pingpong:8": "socket:8", "pingpong:256K": "socket:256K", "pingpong:16M": "socket:16M"}),
    Group("patterns-shm", "Applications' patterns, shared memory", 2, PATTERNS, rounds=15,
          mode="shm"),
    Group("patterns-tcp", "Applications' patterns, TCP", 2, PATTERNS, rounds=15, mode="tcp"),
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
    # The number in each case of these two is its count of ranks.
    Group("startup", "A whole job that does nothing", 0, ("empty:2", "empty:16"), rounds=5),
    Group(RECOVERY, "From a death to the first allreduce after the repair", 0,
          ("recovery:4", "recovery:8"), rounds=15),
    Group(EVERY_CORE, "A core for each rank", 0,
          ("barrier", "allreduce:8", "allreduce:1M", "broadcast:8", "broadcast:1M", "reduce:1M",
           "allgather:4K", "alltoall:256", "alltoall:16K"), rounds=9, mode="shm"),
)


def rank_counts(cores: int) -> list[int]:
    """Each power of two, the number half way to the next, and all the cores."""
    powers = [2**exponent for exponent in range(1, cores.bit_length())]
    return sorted({count for power in powers for count in (power, power + power // 2, cores)
                   if count <= cores})


def with_ranks(group: Group, counts: list[int]) -> list[Group]:
    """A group that takes any count of ranks once for each; any other as it is."""
    titles = {"oversubscribed": "{} ranks on 2 cores", EVERY_CORE: "{} ranks, a core each"}
    if group.name not in titles or not counts:
        return [group]
    return [replace(group, title=titles[group.name].format(ranks), ranks=ranks) for ranks in counts]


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
