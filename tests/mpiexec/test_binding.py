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
    ("-map-by slot:PE=4 -bind-to none", "not bound (as asked) not bound (as asked)"),
    ("-n 2 -map-by slot:PE=2:hwtcpus", "0-1 2-3"),
    ("-n 2 --cpus-per-proc 2", "0-3 4-7"),
    ("-map-by ppr:2:package", "0-3 4-7 8-11 12-15"),
    ("-map-by ppr:2:package:PE=1", "0-1 2-3 8-9 10-11"),
    ("-npersocket 1", "0-7 8-15"),
    ("-cpu-set 1,4", "2-3 8-9"),
    ("-n 2 -cpu-set 1,4 -bind-to none", "2-3,8-9 2-3,8-9"),
    ("-n 4 --bind-to socket", "0-7 0-7 8-15 8-15"),
    ("-n 4 --bind-to socket -ppn 4", "0-7 8-15 0-7 8-15"),
    ("-n 4 --map-by core --bind-to hwthread", "0 2 4 6"),
    ("-n 3 -map-by hwthread -bind-to core", "0-1 0-1 2-3"),
    ("-n 2 -map-by hwthread", "0 1"),
    ("-n 2 --use-hwthread-cpus -bind-to core", "0-1 2-3"),
    ("-n 17 -bycore", " ".join(["not bound (ranks outnumber CPUs)"] * 17)),
    ("-n 4 --map-by socket:PE=2 --rank-by core", "0-3 4-7 8-11 12-15"),
    ("--map-by ppr:2:socket --rank-by socket --bind-to core", "0-1 8-9 2-3 10-11"),
    ("-n 2 --rank-by socket --bind-to core", "0-1 8-9"),
    ("-map-by socket -rank-by fill -bind-to core -n 2 true : -n 3", "0-1 8-9 2-3 4-5 10-11"),
    ("-n 2 -map-by core:PE=2", "0-3 4-7"),
    ("-n 1 -map-by socket:PE=6", "0-11"),
    ("-n 5 -cpu-set 0-4 -map-by socket -bind-to core", "0-1 8-9 2-3 4-5 6-7"),
    ("-map-by pe-list=6-7,0,2:ordered:PE=2", "12-15 0-1,4-5"),
    ("-map-by pe-list=1,1,0:ordered", "2-3 2-3 0-1"),
    ("-n 3 -cpu-list 3,1 -bind-to cpu-list:ordered,overload-allowed", "6-7 2-3 6-7"),
    ("-n 3 -bind-to user:9,1-2", "9 1-2 0-15"),
    ("-n 2 -map-by ppr:1:socket -map-by core", "0-1 2-3"),
    ("-n 2 -map-by socket -map-by :PE=1", "0-1 8-9"),
    ("-H a:2,b:1", "0-7 8-15 not bound (a lone rank has all CPUs)"),
], ids=lambda text: text[:40])
def test_binding(koine, flags, expected):
    assert cpus_of(koine, flags) == expected


def test_shares_keep_a_core_whole_however_cpus_are_numbered(koine):
    machine = {"HWLOC_SYNTHETIC": "core:4 pu:2(indexes=0,4,1,5,2,6,3,7)"}
    assert cpus_of(koine, "-n 2", machine) == "0-1,4-5 2-3,6-7"


def test_round_robin_follows_the_numbers_of_cpus(koine):
    machine = {"HWLOC_SYNTHETIC": "core:2 pu:2(indexes=0,2,1,3)"}
    assert cpus_of(koine, "-n 3 -bind-to rr", machine) == "0 1 2"
    assert cpus_of(koine, "-n 3 -bind-to hwthread", machine) == "0 2 1"


def with_variables(text):
    return {**MACHINE, **dict(word.split("=", 1) for word in text.split())}


@pytest.mark.parametrize("variables, flags, expected", [
    ("HYDRA_BINDING=core", "-n 2", "0-1 2-3"),
    ("HYDRA_BINDING=core HYDRA_MAPPING=socket", "-n 2", "0-1 8-9"),
    ("OMPI_MCA_hwloc_base_binding_policy=core", "-n 2", "0-1 2-3"),
    ("OMPI_MCA_hwloc_base_bind_to_socket=1", "-n 3", "0-7 8-15 0-7"),
    ("OMPI_MCA_hwloc_base_bind_to_core=0", "-n 2", "0-7 8-15"),
    ("OMPI_MCA_rmaps_base_bycore=true", "-n 2", "0-1 2-3"),
    ("OMPI_MCA_rmaps_base_cpus_per_proc=3", "", "0-5 6-11"),
    ("OMPI_MCA_rmaps_base_n_persocket=1", "", "0-7 8-15"),
    ("OMPI_MCA_rmaps_ppr_pattern=1:l3cache", "-n 2", "0-3 4-7"),
    ("OMPI_MCA_hwloc_base_cpu_list=1,2 OMPI_MCA_hwloc_base_use_hwthreads_as_cpus=1", "", "1 2"),
    ("PRTE_MCA_rmaps_default_ranking_policy=fill", "-n 3 -map-by socket", "0-3 4-7 8-15"),
    ("PRTE_MCA_rmaps_default_mapping_policy=ppr:1:socket", "-n 3 -map-by core", "0-1 2-3 4-5"),
    ("I_MPI_PIN=off I_MPI_PIN_DOMAIN=core", "-n 1", "not bound (as asked)"),
    ("I_MPI_PIN=on I_MPI_PIN_DOMAIN=auto", "-n 3", "0-3 4-9 10-15"),
    ("I_MPI_PIN_DOMAIN=omp", "-n 2", "0-7 8-15"),
    ("I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=2", "-n 2 -genv OMP_NUM_THREADS 4,2", "0-3 8-11"),
    ("I_MPI_PIN_DOMAIN=12", "-n 1", "0-11"),
    ("I_MPI_PIN_DOMAIN=8", "", " ".join(["0-7 8-15"] * 4)),
    ("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0-11", "", "12-13 14-15"),
    ("I_MPI_PIN_DOMAIN=core", "-n 2 -genv I_MPI_PIN_DOMAIN cache3", "0-3 8-11"),
    ("I_MPI_PIN_DOMAIN=core I_MPI_PIN_PROCESSOR_LIST=7", "-n 2 -ppn 2", "0-1 8-9"),
    ("I_MPI_PIN_DOMAIN=what", "-n 2 -bind-to core", "0-1 2-3"),
    ("I_MPI_PIN_DOMAIN=socket", "-n 2 -map-by slot:PE=1", "0-1 2-3"),
    ("I_MPI_PIN_ORDER=scatter", "-n 4", "0-3 8-11 4-7 12-15"),
    ("I_MPI_PIN_PROCS=0-3 I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0,2", "-n 3", "1 3 1"),
    ("I_MPI_PIN_PROCESSOR_LIST=allsocks", "-n 2", "0 8"),
    ("KOINE_MPIEXEC_FLAGS=-bind-to=none I_MPI_PIN_DOMAIN=core", "-n 2", "0-1 8-9"),
    ("KOINE_MPIEXEC_FLAGS=-bind-to=numa", "-n 2 -map-by slot:PE=2", "0-3 4-7"),
    ("KOINE_MPIEXEC_FLAGS=-bind-to=none", "-n 2 -cpus-per-proc 2", "0-3 4-7"),
    ("KOINE_MPIEXEC_FLAGS=-map-by=slot:PE=2", "-n 2 -bind-to socket", "0-7 8-15"),
    ("KOINE_MPIEXEC_FLAGS=-map-by=slot:PE=2", "-n 2 -bind-to core", "0-3 4-7"),
    ("KOINE_MPIEXEC_FLAGS=-map-by=core", "-n 2 -bind-to core:2", "0-3 4-7"),
    ("OMPI_MCA_rmaps_base_mapping_policy=core", "-n 2 -bind-to core:2", "0-3 4-7"),
    ("MV2_ENABLE_AFFINITY=0 MV2_CPU_MAPPING=1", "-n 1", "not bound (as asked)"),
    ("MV2_ENABLE_AFFINITY=1", "-n 2", "0-7 8-15"),
    ("", "-n 2 -env MVP_CPU_MAPPING 3:1", "3 1"),
    ("MV2_CPU_BINDING_POLICY=hybrid MV2_THREADS_PER_PROCESS=3", "-n 2", "0-5 6-11"),
    ("MV2_CPU_BINDING_POLICY=hybrid MV2_HYBRID_BINDING_POLICY=spread", "-n 2", "0-7 8-15"),
    ("MV2_HYBRID_BINDING_POLICY=numa", "-n 3", "0-1 8-9 2-3"),
    # What sites' modules set for every job.
    ("I_MPI_PIN_RESPECT_CPUSET=0 I_MPI_PIN_MODE=pm OMPI_MCA_rmaps_base_inherit=0 "
     "OMPI_MCA_hwloc_base_mem_alloc_policy=none OMPI_MCA_rmaps_base_n_pernode=0 "
     "OMPI_MCA_rmaps=^mindist OMPI_MCA_orte_default_hostfile=none", "-n 2", "0-7 8-15"),
], ids=lambda text: text[:40])
def test_binding_from_variables(koine, variables, flags, expected):
    assert cpus_of(koine, flags, with_variables(variables)) == expected


@pytest.mark.parametrize("variable", [
    "I_MPI_PIN_DOMAIN=[1,10000]", "I_MPI_PIN_PROCESSOR_LIST=14-17", "MV2_CPU_MAPPING=0:8-16",
    "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0-15"])
def test_variable_that_does_not_fit_the_allowed_cpus_gives_way(koine, variable):
    result = koine.mpiexec("--dry-run", "true", env=with_variables(variable))
    assert result.stderr.startswith(f"mpiexec: {variable.split('=')[0]} is ignored on {HOST}: ")
    assert result.stdout == koine.mpiexec("--dry-run", "true", env=MACHINE).stdout


@pytest.mark.parametrize("variables, flags", [
    ("", "-bind-to socket"), ("", "--bind-to numa"), ("", "-map-by socket -bind-to socket"),
    ("I_MPI_PIN_DOMAIN=socket I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0-5", "")])
def test_package_of_which_a_job_has_one_core_gets_one_rank(koine, variables, flags):
    cpus = cpus_of(koine, f"-n 5 {flags} {'-cpu-set 3-7' if flags else ''}",
                   with_variables(variables))
    assert sorted(cpus.split()) == ["6-7"] + ["8-15"] * 4


def test_intels_range_follows_the_numbers_of_cpus(koine):
    env = {"HWLOC_SYNTHETIC": "core:2 pu:2(indexes=0,2,1,3)", "I_MPI_PIN_DOMAIN": "2",
           "I_MPI_PIN_ORDER": "range"}
    assert cpus_of(koine, "-n 2", env) == "0-1 2-3"


@pytest.mark.parametrize("variables, flags, words", [
    ("", "-n 9 -bind-to core:no-overload", "9 ranks need 9 cores and may use 8"),
    ("", "-n 3 -map-by pe-list=1,0:ordered", "3 ranks need 3 cores and may use 2"),
    ("", "-bind-to cpu-list:ordered", "need a list of cores"),
    ("", "-map-by slot:PE=2 -bind-to socket", "cannot name a larger object"),
    ("", "-map-by dist:span", "-map-by dist is not supported"),
    ("", "-bind-to ib0", "-bind-to ib0 is not supported"),
    ("", "-map-by core:inherit", "-map-by inherit is not supported"),
    ("", "-map-by rankfile", "rankfile:file=FILE"),
    ("", "-rank-by core:often", 'does not know "often"'),
    ("", "-bind-to user:0x0", "such as user:0+2,1+3"),
    ("", "-bind-to user:0x2000000000", "the limit of 8192"),
    ("", "-membind nexttouch", 'not "nexttouch"'),
    ("", "-membind bind", "bind:NODES"),
    ("OMPI_MCA_hwloc_base_mem_alloc_policy=local_only", "", "mem_alloc_policy is not supported"),
    ("OMPI_MCA_rmaps=mindist", "", "OMPI_MCA_rmaps mindist is not supported"),
    ("I_MPI_PIN=maybe", "", "I_MPI_PIN"),
    ("I_MPI_PIN_DOMAIN=cores", "", "I_MPI_PIN_DOMAIN takes auto, omp,"),
    ("I_MPI_PIN_DOMAIN=2:wide", "", "compact, platform, scatter"),
    ("I_MPI_PIN_DOMAIN=[f,g]", "", "needs masks"),
    ("I_MPI_PIN_DOMAIN=omp", "-env OMP_NUM_THREADS 2 true :", "programs with different values"),
    ("I_MPI_PIN_ORDER=random", "", "I_MPI_PIN_ORDER takes one of"),
    ("I_MPI_PIN_PROCESSOR_LIST=allcores:shift=2", "", 'does not support "shift=2"'),
    ("I_MPI_PIN_PROCESSOR_LIST=0-", "", "I_MPI_PIN_PROCESSOR_LIST needs CPUs"),
    ("MV2_CPU_MAPPING=0:x", "", "MV2_CPU_MAPPING needs CPUs"),
    ("MV2_CPU_BINDING_POLICY=tight", "", "bunch, scatter, hybrid"),
], ids=lambda text: text[:40])
def test_wrong_binding_is_refused(koine, variables, flags, words):
    result = koine.mpiexec("--dry-run", *flags.split(), "true", env=with_variables(variables))
    assert_refused(result, words)


def test_without_hwloc_only_a_firm_request_fails(koine, tmp_path):
    (tmp_path / "libhwloc.so.15").touch()
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    for flags in "-bind-to core:if-supported", "-map-by core", "-genv I_MPI_PIN_DOMAIN socket":
        result = koine.mpiexec("--dry-run", "-n", 2, *flags.split(), "true", env=env)
        assert "".join(lines(result)).count("not bound (hwloc 2 cannot be loaded") == 2
    result = koine.mpiexec("true", env={**env, "I_MPI_PIN_CELL": "core"})
    assert result.returncode == 0 and "I_MPI_PIN_CELL is ignored" in result.stderr
    assert_refused(koine.mpiexec("-n", 2, "-bind-to", "core", "true", env=env), "cannot be loaded")


def test_binding_of_one_host(koine, tmp_path):
    (tmp_path / "hosts").write_text("a:2 binding=user:3,5\nb:2\nc binding=socket\n")
    assert cpus_of(koine, f"-f {tmp_path}/hosts -bind-to core") == "3 5 0-1 2-3 0-7"
    (tmp_path / "hosts").write_text("a binding=cpu\n")
    assert_refused(koine.mpiexec("--dry-run", "-f", tmp_path / "hosts", "true"),
                   'binding= of the host a does not know "cpu"')


def test_rank_file(koine, tmp_path):
    (tmp_path / "ranks").write_text("rank 1=a slot=1:0-1\r\n# first\r\nRank 0 = b slot=2,0\r\n")
    plan = planned(koine.mpiexec("--dry-run", "-map-by", "rankfile", "-rf", tmp_path / "ranks",
                                 "true", env=MACHINE))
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
def test_agents_follow_variables_and_a_host_file(koine, tmp_path):
    first, second = (1 << cpu for cpu in CPUS[:2])
    assert masks(koine, "-n", 2, "--use-hwthread-cpus", "-map-by", "pe-list=1,0:ordered") == \
        masks(koine, "-n", 2, "-bind-to", "hwthread")[::-1]
    excluding = "-genv", "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", CPUS[0]
    assert masks(koine, "-n", 2, *excluding) == [second, second]
    (tmp_path / "hosts").write_text(f"localhost:2 binding=user:{CPUS[1]}\n")
    assert masks(koine, "-f", tmp_path / "hosts") == [second, first | second]


@pytest.mark.skipif(not os.path.exists("/proc/self/numa_maps"), reason="THE KERNEL HAS NO NUMA")
@pytest.mark.parametrize("policy", ["bind:0", "interleave:0"])
def test_memory_is_really_bound(koine, policy):
    result = koine.mpiexec("-n", 1, "-membind", policy, "head", "-1", "/proc/self/numa_maps")
    if "not permitted" in result.stderr:
        pytest.skip("THIS CONTAINER FORBIDS MEMORY POLICIES")
    assert lines(result)[0].split()[1] == policy
    assert_refused(koine.mpiexec("-n", 1, "-membind", f"{policy[:-1]}1000", "true"),
                   "NUMA nodes 1000")


@needs_two_cpus
def test_binding_stays_within_the_allowed_cpus(koine):
    assert masks(koine, "-n", 2, "-bind-to", "core", cpus=CPUS[1:2]) == [1 << CPUS[1]] * 2
    result = koine.run("taskset", "-c", CPUS[1], koine.command("mpiexec"), "-n", 1, "sh", "-c",
                       "taskset -cp $$", env={"I_MPI_PIN_PROCESSOR_LIST": str(CPUS[0])})
    assert (result.returncode, result.stdout.split()[-1]) == (0, str(CPUS[1]))
    assert "I_MPI_PIN_PROCESSOR_LIST is ignored" in result.stderr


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
