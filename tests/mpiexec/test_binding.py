"""Binding: on machines that hwloc makes up, and on this one."""

import os
import shutil

import pytest

from mpiexec.jobs import HOST, assert_refused, lines, planned, sh

# Two packages, each with its memory and two caches of two cores. Core n has CPUs 2n and 2n + 1.
MACHINE = {"HWLOC_SYNTHETIC": "package:2 [numa] l3:2 core:2 pu:2"}
CPUS = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="BINDING NEEDS TWO CPUS")


def cpus_of(koine, flags, env=MACHINE):
    plan = planned(koine.mpiexec("--dry-run", *flags.split(), "true", env=env))
    return " ".join(cpus for _, cpus, _ in plan)


@pytest.mark.parametrize("flags, expected", [
    ("-n 1", "not bound (a lone rank has all CPUs)"),
    ("-n 2", "0-7 8-15"),
    ("-n 3", "0-3 4-9 10-15"),
    ("", "0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15"),
    ("-n 16", " ".join(map(str, range(16)))),
    ("--use-hwthread-cpus", " ".join(map(str, range(16)))),
    ("-n 17", " ".join(["not bound (ranks outnumber CPUs)"] * 17)),
    ("-n 2 -bind-to none", "not bound (as asked) not bound (as asked)"),
    ("-n 2 -bind-to hwthread", "0 1"),
    ("-n 2 -bind-to core", "0-1 2-3"),
    ("-n 2 --bind-to-core", "0-1 2-3"),
    ("-n 2 -bind-to CORE:overload-allowed", "0-1 2-3"),
    ("-n 2 -bind-to core:3", "0-5 6-11"),
    ("-n 2 -bind-to l3cache", "0-3 4-7"),
    ("-n 2 -bind-to numa", "0-7 8-15"),
    ("-n 3 -bind-to socket", "0-7 8-15 0-7"),
    ("-n 4 -map-by socket", "0-3 8-11 4-7 12-15"),
    ("-n 4 -map-by socket -bind-to core", "0-1 8-9 2-3 10-11"),
    ("-n 2 -map-by l3cache -bind-to package", "0-7 0-7"),
    ("-n 2 -map-by core:2 -bind-to core", "0-1 4-5"),
    ("-map-by slot:PE=4", "0-7 8-15"),
    ("-n 2 -map-by slot:PE=2:hwtcpus", "0-1 2-3"),
    ("-n 2 --cpus-per-proc 2", "0-3 4-7"),
    ("-map-by ppr:2:package", "0-3 4-7 8-11 12-15"),
    ("-map-by ppr:2:package:PE=1", "0-1 2-3 8-9 10-11"),
    ("-npersocket 1", "0-7 8-15"),
    ("-cpu-set 1,4", "2-3 8-9"),
    ("-n 2 -cpu-set 1,4 -bind-to none", "2-3,8-9 2-3,8-9"),
    ("-H a:2,b:1", "0-7 8-15 not bound (a lone rank has all CPUs)"),
], ids=lambda text: text[:40])
def test_binding(koine, flags, expected):
    assert cpus_of(koine, flags) == expected


def test_shares_keep_a_core_whole_however_cpus_are_numbered(koine):
    machine = {"HWLOC_SYNTHETIC": "core:4 pu:2(indexes=0,4,1,5,2,6,3,7)"}
    assert cpus_of(koine, "-n 2", machine) == "0-1,4-5 2-3,6-7"


@pytest.mark.parametrize("name", ["HYDRA_BINDING", "OMPI_MCA_hwloc_base_binding_policy"])
def test_binding_from_a_variable(koine, name):
    assert cpus_of(koine, "-n 2", {**MACHINE, name: "core"}) == "0-1 2-3"


def test_rank_file(koine, tmp_path):
    (tmp_path / "ranks").write_text("rank 1=a slot=1:0-1\r\n# first\r\nRank 0 = b slot=2,0\r\n")
    plan = planned(koine.mpiexec("--dry-run", "-rf", tmp_path / "ranks", "true", env=MACHINE))
    assert plan == [("b", "0-1,4-5", "true"), ("a", "8-11", "true")]


@pytest.mark.parametrize("line, words", [
    ("rank 1=a", "ranks:2: expected a line such as"),
    ("rank 1=a slot=x", 'ranks:2: "x" is not a list of cores'),
    ("rank 0=a slot=1", "ranks:2: rank 0 does not fit"),
    ("rank 1=a slot=2:0", "no slot=2:0 for rank 1"),
    ("", "no line for rank 1"),
])
def test_wrong_rank_file(koine, tmp_path, line, words):
    (tmp_path / "ranks").write_text(f"rank 0=a slot=0\n{line}\n")
    result = koine.mpiexec("--dry-run", "-n", 2, "-rf", "ranks", "true", env=MACHINE, cwd=tmp_path)
    assert_refused(result, words)


def masks(koine, *flags, cpus=CPUS[:2]):
    """What the kernel says of each rank, when mpiexec may use those CPUs."""
    result = koine.run("taskset", "-c", ",".join(map(str, cpus)), koine.command("mpiexec"), *flags,
                       *sh("echo $PMI_RANK $(taskset -p $$)"))
    return [int(line.split()[-1], 16) for line in lines(result)]


@needs_two_cpus
def test_ranks_are_really_bound(koine):
    first, second = (1 << cpu for cpu in CPUS[:2])
    assert masks(koine, "-n", 2) == [first, second]
    assert sorted(masks(koine, "-n", 2, "-bind-to", "hwthread")) == [first, second]
    assert masks(koine, "-n", 2, "-bind-to", f"user:{CPUS[1]},{CPUS[0]}") == [second, first]
    assert masks(koine, "-n", 3) == [first | second] * 3


@needs_two_cpus
def test_binding_stays_within_the_allowed_cpus(koine):
    assert masks(koine, "-n", 2, "-bind-to", "core", cpus=CPUS[1:2]) == [1 << CPUS[1]] * 2


@pytest.mark.parametrize("flags, words", [
    ("-bind-to user:8000", "cannot bind to CPU 8000"), ("-cpu-set 8000", "the cores 8000")])
def test_impossible_binding_starts_nothing(koine, flags, words):
    result = koine.mpiexec("-n", 1, *flags.split(), "echo", "ran")
    assert_refused(result, words)
    assert result.stdout == ""


def test_report(koine):
    result = koine.mpiexec("-n", 1, "--report-bindings", "-bind-to", f"user:{CPUS[0]}", "true")
    assert (result.returncode, result.stderr) == (0, f"mpiexec: rank 0 on {HOST}: CPUs {CPUS[0]}\n")


@pytest.mark.skipif(not shutil.which("strace"), reason="STRACE IS NOT INSTALLED")
@pytest.mark.parametrize("flags, loads_hwloc", [((), False), (("-bind-to", "core"), True)])
def test_start_touches_no_more_than_it_needs(koine, tmp_path, flags, loads_hwloc):
    lines(koine.run("taskset", "-c", ",".join(map(str, CPUS[:2])), "strace", "-e",
                    "trace=%file,socket,connect", "-fo", tmp_path / "log", koine.command("mpiexec"),
                    "-n", 2, *flags, "true", env={"ASAN_OPTIONS": "detect_leaks=0"}))
    log = (tmp_path / "log").read_text()
    assert ("libhwloc" in log) == loads_hwloc
    # The one socket is the agent's, for ranks whose wrapper has closed theirs.
    assert log.count("socket(") == log.count("socket(AF_UNIX") == 1
    for unwanted in "bus/pci", "hwloc_", "libX", "connect(", "resolv.conf", "/etc/hosts":
        assert unwanted not in log
