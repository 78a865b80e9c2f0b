"""Ranks go where Open MPI's, MPICH's and Intel's launchers put them, given the same random flags.

The jobs leave out the cases in which docs/placement.md says that Koine differs from a launcher.
TEST_PLACEMENTS is how many each launcher gets.
"""

import math
import os
import random
import shlex
from dataclasses import dataclass, field

import pytest

from mpiexec.jobs import planned
from mpiexec.other_launchers import launchers, make_tools, placement

JOBS = int(os.environ.get("TEST_PLACEMENTS", 25))
OBJECTS = ["socket", "numa", "l3cache", "core", "hwthread"]


@dataclass
class Job:
    random: random.Random
    sizes: list  # how many of each of OBJECTS are in the one before
    flags: list = field(default_factory=list)
    env: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    ranks: int = 0
    programs: int = 1
    # Where no flag says what to bind to, Koine's shares lie within the launcher's objects.
    is_within: bool = False

    def count(self, name):
        return math.prod(self.sizes[:OBJECTS.index(name) + 1])

    def sometimes(self, share=0.3):
        return self.random.random() < share

    def one_of(self, *choices):
        return self.random.choice(choices)

    def up_to(self, most):
        return self.random.randint(1, most)

    def machine(self):
        text = "package:{} group:{} [numa] l3:{} core:{} pu:{}".format(*self.sizes)
        if self.sometimes(0.5):
            return text
        # As most machines do, this one numbers the first threads of all cores before the second.
        cores, threads = self.count("core"), self.sizes[-1]
        numbers = (core + thread * cores for core in range(cores) for thread in range(threads))
        return f"{text}(indexes={','.join(map(str, numbers))})"

    def hosts(self, most_slots, are_alike=False):
        alike = self.up_to(most_slots)
        return {f"127.0.0.{2 + i}": alike if are_alike else self.up_to(most_slots)
                for i in range(self.up_to(3))}

    def file(self, flag, lines):
        self.files["listed"] = "".join(f"{line}\n" for line in lines)
        if flag.isupper():
            self.env[flag] = "listed"
        else:
            self.flags += [flag, "listed"]

    def say(self, flag, variable, value):
        if self.sometimes(0.2):
            self.env[variable] = str(value)
        else:
            self.flags += [flag, str(value)]

    def words(self, program):
        if self.programs == 1 or self.ranks < 2:
            return [*self.flags, *(["-n", self.ranks] if self.ranks else []), program, "first"]
        first = self.ranks // 2
        return [*self.flags, "-n", first, program, "first",
                ":", "-n", self.ranks - first, program, "second"]

    def cores(self, most):
        """Some cores of the first package, which is all that Open MPI 5 lets a rank span."""
        present = self.count("core") // self.count("socket")
        return self.random.sample(range(present), self.up_to(min(most, present)))


def open_mpi_rank_file(job, is_new):
    hosts = list(job.hosts(1))
    job.ranks = job.up_to(5)
    is_physical = not is_new and job.sometimes()
    lines = []
    for rank in range(job.ranks):
        cores = job.cores(2)
        slot = f"{min(cores)}-{max(cores)}" if len(cores) > 1 else cores[0]
        if is_physical:
            slot = job.random.randrange(job.count("hwthread"))
        elif job.sometimes(0.5):
            slot = f"{job.random.randrange(job.count('socket'))}:{slot}"
        lines.append(f"rank {rank}={job.one_of(*hosts)} slot={slot}")
    job.flags += ["-H", ",".join(f"{host}:9" for host in hosts)]
    job.file("--rankfile", lines)
    if is_new:
        job.flags += ["--bind-to", ":overload-allowed"]
    elif is_physical:
        job.flags += ["--mca", "rmaps_rank_file_physical", "1"]


def open_mpi_core_list(job, is_new):
    cores = job.cores(4)
    hosts = list(job.hosts(1))
    job.flags += ["-H", ",".join(f"{host}:{len(cores)}" for host in hosts)]
    job.ranks = job.up_to(len(cores) * len(hosts))
    if is_new:
        job.flags += ["--map-by", f"pe-list={','.join(map(str, cores))}:ordered"]
    elif "indexes" in job.env["HWLOC_SYNTHETIC"]:
        job.flags += ["--cpu-list", ",".join(map(str, cores)), "--bind-to", "cpu-list"]
    else:
        job.flags += ["--cpu-list", ",".join(map(str, sorted(cores))), "--use-hwthread-cpus",
                      "--bind-to", "cpu-list:ordered"]


def open_mpi_short_forms(job, is_new):
    """Flags that imply a mapping."""
    hosts = list(job.hosts(1))
    each = job.up_to(job.count("core") // job.count("socket"))
    flags, on_host = job.one_of(
        (["--npersocket", each, "--bind-to", "core"], each * job.count("socket")),
        (["-N", each, "--bind-to", "core"], each),
        (["--pernode", "--bind-to", "socket"], 1),
        (["--bycore", "--bind-to", "core"], each),
        (["--map-by", "slot", "--cpus-per-proc", each], 1) if not is_new else
        (["--bind-to", job.one_of(*OBJECTS[:4])], job.up_to(job.count("core"))))
    job.flags += ["-H", ",".join(f"{host}:{on_host}" for host in hosts), *flags]
    job.ranks = on_host * len(hosts)


def open_mpi_sequence(job, is_new):
    job.ranks = job.up_to(job.count("core"))
    job.file("--hostfile", job.random.choices(list(job.hosts(1)), k=job.ranks))
    job.flags += ["--map-by", "seq", "--bind-to", "core"]


def open_mpi_ranking(job, is_new, mapped):
    if is_new:
        return job.one_of("slot", "node", *(["fill", "span"] if mapped in OBJECTS else []))
    level = job.one_of(*OBJECTS)
    return job.one_of("slot", "node", level, level, f"{level}:fill",
                      *([f"{mapped}:span"] if mapped in OBJECTS else []))


def open_mpi(job, version):
    is_new = version >= (5,)
    if job.sometimes():
        return job.one_of(open_mpi_rank_file, open_mpi_core_list, open_mpi_short_forms,
                          open_mpi_short_forms, *[open_mpi_sequence] * is_new)(job, is_new)
    prefix = "PRTE_MCA_{}_default_{}_policy" if is_new else "OMPI_MCA_{}_base_{}_policy"
    mapped = job.one_of("slot", "node", *OBJECTS[:4])
    objects = job.count(mapped) if mapped in OBJECTS else 1
    room = job.count("core") // objects
    width = job.up_to(room) if job.sometimes() and mapped != "core" else 0
    if is_new and width and job.count("core") // job.count("socket") % width:
        width = 1
    room //= width or 1
    each = job.up_to(room) if job.sometimes() and mapped != "slot" else 0
    spans = not each and mapped in OBJECTS and job.sometimes(0.2)
    hosts = job.hosts(objects * room, are_alike=mapped == "node" and not is_new)
    if each or spans:
        hosts = dict.fromkeys(hosts, objects * (each or room))
    # Open MPI 5 fails if ppr: leaves a place empty.
    job.ranks = sum(hosts.values()) if each and is_new else job.up_to(sum(hosts.values()))
    # A second program has the first one's host file, but not its -H.
    job.programs = job.up_to(2) if mapped == "slot" and not is_new else 1
    if job.programs == 1 and job.sometimes(0.5):
        job.flags += ["-H", ",".join(f"{host}:{slots}" for host, slots in hosts.items())]
    else:
        job.file("--hostfile", (f"{host} slots={slots}" for host, slots in hosts.items()))
    modifiers = [*([f"PE={width}"] if width else []), *(["span"] if spans else [])]
    mapping = f"ppr:{each}:{mapped}" if each else mapped
    socket = "package" if is_new else "socket"
    job.say("--map-by", prefix.format("rmaps", "mapping"),
            ":".join(filter(None, [mapping.replace("socket", socket),
                                   (":" if is_new else ",").join(modifiers)])))
    if is_new or job.sometimes(0.6):
        job.say("--rank-by", prefix.format("rmaps", "ranking"),
                open_mpi_ranking(job, is_new, mapped))
    if not width and not each and mapped in OBJECTS and job.sometimes(0.15):
        job.is_within = True
    else:
        bound = "core" if width else job.one_of("core", mapped if mapped in OBJECTS else "core") \
            if is_new else job.one_of("none", *OBJECTS)
        job.say("--bind-to", prefix.format("hwloc", "binding"), bound.replace("socket", socket))


def open_mpi_order(job, version, turn):
    """Each order of ranks in turn, on hosts where they all differ, as random ones seldom do."""
    job.sizes = [job.one_of(2, 3), 1, 2, 2, job.up_to(2)]
    job.env["HWLOC_SYNTHETIC"] = job.machine()
    orders = ["socket node", "node slot", "ppr:2:socket socket", "ppr:2:socket socket:span",
              "socket socket:fill", "socket core", "ppr:2:socket slot", "socket:span slot"]
    if version >= (5,):
        orders = ["package node", "node slot", "package fill", "package span", "l3cache span"]
    mapping, ranking = orders[turn % len(orders)].split()
    slots = 2 * job.count("socket") if "ppr" in mapping else job.count("core")
    job.ranks = 2 * slots - (0 if "ppr" in mapping else job.up_to(2))
    job.flags += ["-H", f"127.0.0.2:{slots},127.0.0.3:{slots}", "--map-by", mapping,
                  "--rank-by", ranking, "--bind-to", "core"]


def hydra_binding(job):
    if job.sometimes():
        cpus = range(job.count("hwthread"))
        lists = ("+".join(map(str, job.random.sample(cpus, job.up_to(min(3, len(cpus))))))
                 + job.one_of("", "", "x2") for _ in range(job.up_to(5)))
        return f"user:{','.join(lists)}"
    name = job.one_of(*OBJECTS)
    return job.one_of("rr", "none", name, name, name, f"{name}:{job.up_to(job.count(name))}")


def hydra(job, version):
    hosts = job.hosts(6)
    job.ranks = job.up_to(2 * sum(hosts.values()))
    job.programs = job.up_to(2)
    entries = [f"{host}:{slots}" for host, slots in hosts.items()]
    binding = hydra_binding(job)
    job.say("-bind-to", "HYDRA_BINDING", binding)
    if binding.partition(":")[0] in OBJECTS and job.sometimes(0.5):
        name = job.one_of(*OBJECTS)
        counts = [count for count in (2, 3) if job.sizes[OBJECTS.index(name)] % count == 0]
        job.say("-map-by", "HYDRA_MAPPING", job.one_of(name, *(f"{name}:{n}" for n in counts)))
    elif job.sometimes():
        entries[0] += f" binding={hydra_binding(job)}"
    if " " in entries[0] or job.sometimes(0.5):
        job.file(job.one_of("-f", "-machinefile", "HYDRA_HOST_FILE"), entries)
    else:
        job.flags += ["-hosts", ",".join(entries)]
    if job.sometimes():
        job.flags += ["-ppn", job.up_to(4)]
    elif job.sometimes():
        job.flags += ["-order-nodes", job.one_of("ascending", "DESCENDING")]
    elif version >= (4, 2) and job.sometimes():
        blocks = [(first, job.up_to(len(hosts) - first), job.up_to(3))
                  for first in job.random.choices(range(len(hosts)), k=job.up_to(4))]
        job.ranks = sum(count * each for _, count, each in blocks)
        job.flags += ["-rankmap", ",".join(
            f"({first},{count},{each})" if count * each > 1 else str(first)
            for first, count, each in blocks)]


def intel_hosts(job, per_host):
    hosts = list(job.hosts(1))
    is_even = job.count("numa") > job.count("socket")
    job.ranks = per_host * len(hosts) - (0 if is_even else job.random.randrange(per_host))
    if job.sometimes(0.2):
        job.env["I_MPI_PERHOST"] = "1"
        return job.file("-machinefile", (f"{host}:{per_host}" for host in hosts))
    if job.sometimes(0.5):
        job.file(job.one_of("-f", "I_MPI_HYDRA_HOST_FILE"), hosts)
    else:
        job.say(job.one_of("-hosts", "-hosts-group"), "I_MPI_HYDRA_HOSTS_GROUP", ",".join(hosts))
    if job.sometimes(0.2):
        job.flags += ["-rr"]
    elif per_host == job.count("core"):
        job.env["I_MPI_PERHOST"] = "allcores"
    else:
        job.say(job.one_of("-ppn", "-perhost", "-grr"), "I_MPI_PERHOST",
                per_host if is_even else job.up_to(per_host))


def intel(job, version):
    """Domains and ranks divide the machine evenly, since each release rounds in its own way."""
    follows_manual = version < (2021, 15)
    cpus = job.count("hwthread")
    in_package = cpus // job.count("socket")
    size = job.one_of(*(size for size in range(1, in_package + 1) if in_package % size == 0))
    shape = job.one_of("socket", "numa", "l3cache", "core")
    kind = job.one_of("shape", "size", "omp",
                      *(["list", "masks", "set"] if follows_manual else ["off"]))
    domains = cpus // size if kind in ("size", "omp") else job.count(shape)
    listed = job.random.sample(range(cpus), job.up_to(min(cpus, 6)))
    pinning = {
        "shape": {"I_MPI_PIN_DOMAIN": shape.replace("l3cache", "cache3")},
        "size": {"I_MPI_PIN_DOMAIN": f"{size}{job.one_of('', ':compact' * follows_manual)}"},
        "omp": {"I_MPI_PIN_DOMAIN": "omp", "OMP_NUM_THREADS": str(size)},
        "off": {"I_MPI_PIN": job.one_of("0", "off", "disable"), "I_MPI_PIN_DOMAIN": "core"},
        "list": {"I_MPI_PIN_PROCESSOR_LIST": ",".join(map(str, listed))},
        "masks": {"I_MPI_PIN_DOMAIN": f"[{','.join(f'{3 << cpu >> 1:x}' for cpu in listed)}]"},
        "set": {"I_MPI_PIN_PROCESSOR_LIST": "all" + job.one_of("", ":map=bunch")},
    }[kind]
    if kind in ("shape", "size", "omp") and job.sometimes(0.5):
        pinning["I_MPI_PIN_ORDER"] = job.one_of("compact", "bunch")
    if kind == "shape" and job.sometimes():
        pinning["I_MPI_PIN_CELL"] = "core"
    elif kind == "shape" and shape == "core" and job.sizes[-1] == 1 < cpus:
        pinning["I_MPI_PIN_ORDER"] = "compact"
        pinning["I_MPI_PIN_PROCESSOR_EXCLUDE_LIST"] = str(listed[0])
    if job.sometimes():
        job.flags += [word for pair in pinning.items() for word in ("-genv", *pair)]
    else:
        job.env.update(pinning)
    nodes = job.count("numa") if job.count("numa") > job.count("socket") else 1
    intel_hosts(job, nodes * job.up_to(domains // nodes) if domains >= nodes else 1)


def as_set(cpus, job):
    if cpus.startswith("not bound"):
        return set(range(job.count("hwthread")))
    ranges = [[int(end) for end in piece.split("-")] for piece in cpus.split(",")]
    return {cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)}


def agree(ours, theirs, job):
    return len(ours) == len(theirs) and all(
        one[:2] == other[:2] and (one[2] <= other[2] if job.is_within else one[2] == other[2])
        for one, other in zip(ours, theirs))


def show(ranks):
    return " ".join(f"{host}:{sum(1 << cpu for cpu in cpus):x}" for _, host, cpus in ranks)


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return make_tools(tmp_path_factory.mktemp("tools"))


@pytest.mark.parametrize("launcher", launchers(), ids=str)
def test_random_jobs(koine, namespaces, tools, tmp_path_factory, launcher):
    refusals, differences = [], []
    for seed in range(JOBS):
        choose = random.Random(f"{launcher.family} {seed}")
        job = Job(choose, [choose.randint(1, most) for most in (3, 2, 2, 3, 2)])
        if (2021,) < launcher.version < (2021, 15):
            # It takes NUMA nodes from this machine, whatever hwloc says.
            job.sizes[1] = 1
        job.env["HWLOC_SYNTHETIC"] = job.machine()
        choose_flags = {"openmpi": open_mpi, "hydra": hydra, "intel": intel}[launcher.family]
        if launcher.family == "openmpi" and seed % 3 == 2:
            open_mpi_order(job, launcher.version, seed // 3)
        else:
            choose_flags(job, launcher.version)
        folder = tmp_path_factory.mktemp("job")
        for name, text in job.files.items():
            (folder / name).write_text(text)
        words = job.words(tools / "rank")
        story = f"seed {seed}: {job.env} {job.files} {shlex.join(map(str, job.words('true')))}"
        theirs = placement(koine, launcher, tools, words, job.env, job.count("hwthread"), folder)
        if isinstance(theirs, str):
            refusals.append(f"{story}\n{theirs}")
            continue
        plan = planned(koine.mpiexec("--dry-run", *words, env=job.env, cwd=folder))
        ours = [(command.split()[-1], host, as_set(cpus, job)) for host, cpus, command in plan]
        if not agree(ours, theirs, job):
            differences.append(f"{story}\n  Koine: {show(ours)}\n  other: {show(theirs)}")
    print(f"{launcher}: {JOBS - len(refusals)} of {JOBS} jobs ran", *refusals, sep="\n")
    assert not differences, "\n".join(differences)
    assert len(refusals) <= JOBS // 5
