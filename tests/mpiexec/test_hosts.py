"""Host lists, host files, allocations, and where the ranks go."""

import os
import random

import pytest

from mpiexec.jobs import HOST, assert_refused, hosts_of, lines, sh


@pytest.mark.parametrize("flags, expected", [
    ("-H a,b", "a b"),
    ("-hosts a:2,b:1", "a a b"),
    ("-host a,a,b", "a a b"),
    ("-H a -H b:2", "a b b"),
    ("-H a,b,a", "a b a"),
    ("-H a:2,b:0,c", "a a c"),
    ("-H a:2,b -n 7", "a a b a a b a"),
    ("-H a:4,b:4 -n 5", "a a a a b"),
    ("-H a,b -ppn 2", "a a b b"),
    ("-H a:4,b:4 -N 3 -n 5", "a a a b b"),
    ("-H a:4,b:4 --pernode", "a b"),
    ("-H a:4,b:4 --map-by ppr:2:node", "a a b b"),
    ("-H a,b --ppr 2:node", "a a b b"),
    ("-H a:3,b:1 --map-by node", "a b a a"),
    ("-H a:2,b:2 -rr -n 3", "a b a"),
    ("-H a:2,b:2 --map-by NODE:OVERSUBSCRIBE -n 6", "a b a b a b"),
    ("-H a:4,b:4 --map-by node --rank-by slot -n 4", "a a b b"),
    ("-H a:3,b:3 --rank-by node -n 4", "a b a a"),
    ("-H a:4,b:4 --rank-by node -n 3 true : -n 3", "a a a a b b"),
    ("-H a:2,b:2 -map-by machine", "a a b b"),
    ("-H a:3,a,b:2,a -map-by seq", "a a b a"),
    ("-H a,b -grr 2 -n 5", "a a b b a"),
    ("-H a:1,b:2,c:1 -order-nodes descending", "b b a c"),
    ("-H a:2,b:1,c:2 -order-nodes up", "b a a c c"),
    ("-H a,b,a,c -max-vm-size 2", "a b a"),
    ("-H a,b,c -rankmap (vector,(1,2,2),0) -n 6", "b b c c a b"),
    ("-H a:9 -n 7 -soft 1,2:10:4", "a a a a a a"),
    ("-H a:4 -soft 9:1:-3", "a a a"),
    (f"-H a -arch {os.uname().machine}", "a"),
    ("-H localhost,a --nolocal -n 2", "a a"),
    ("--nolocal -H a -n 1 true : -H localhost,b", "a b"),
    ("-H a -n 1 true : -H b -n 2", "a b b"),
    ("-H a:2,b:2 -n 1 true : -n 2", "a a b"),
    ("-H n[1-3,7],gpu2", "n1 n2 n3 n7 gpu2"),
    ("-H n[008-010]", "n008 n009 n010"),
    ("-H n[9-10]:2", "n9 n9 n10 n10"),
    ("-H r[0-1]b[1-2]-ib", "r0b1-ib r0b2-ib r1b1-ib r1b2-ib"),
    ("-H me@a:2,10.0.0.9,fe80::9,[fe80::8]:2", "a a 10.0.0.9 fe80::9 fe80::8 fe80::8"),
    ("-n 2", f"{HOST} {HOST}"),
], ids=lambda text: text.replace(HOST, "here"))
def test_placement(koine, flags, expected):
    assert hosts_of(koine, *flags.split()) == expected


@pytest.mark.parametrize("flags, words", [
    ("-H a:2 -n 3 --nooversubscribe", "3 ranks do not fit in 2 slots"),
    ("-H a:2 -n 3 --map-by :nooversubscribe", "3 ranks do not fit in 2 slots"),
    ("--nolocal", "leaves no host"),
    ("-H a,b -rankmap 0,(1,2,1)", "names host 2, and the hosts are 0 to 1"),
    ("-H a,b -rankmap (0,2", "-rankmap needs a list"),
    ("-H a,b -rankmap (0,2,0)", "-rankmap needs a list"),
    ("-order-nodes sideways", "ascending or descending"),
    ("-n 3 -soft 4:8", "allows no count of ranks from 1 to 3"),
    ("-n 3 -soft 1:3:0", "-soft needs counts"),
    ("-arch pdp11", "-arch pdp11 is not supported"),
    ("-H a:0", "names no host"),
    ("-H a:x", '"x" is not a number of slots'),
    ("-H n[3-1]", "a rising range"),
    ("-H n[1", "closing bracket"),
    ("-H n[]", "empty brackets"),
    ("-H n1]", "is not a host name"),
    ("-H=-oBatchMode", "is not a host name"),
    ("-H a;b", "is not a host name"),
    ("-H $(a)", "is not a host name"),
    ("-H=-l@a", "is not a user name"),
    ("-H +n0", "no host +n0"),
    ("-H " + "n" * 256, "over 255 characters"),
    ("-H " + "n[1]" * 9, "over 8 ranges"),
    ("-H n[0-1048576]", "the limit of 1048576"),
    ("-H a[1-2000000000]b[1-2000000000]c[1-2000000000]", "the limit of 1048576"),
    ("-f absent", "cannot read the host file absent: No such file"),
    ("-f /", "Is a directory"),
    ("-f /dev/null", "names no host"),
    ("-f /bin/sh", "is not text"),
    ("-f /dev/zero", "larger than the limit"),
], ids=lambda text: text[:24])
def test_wrong_hosts_are_refused(koine, flags, words):
    assert_refused(koine.mpiexec("--dry-run", *flags.split(), "true"), words)


@pytest.fixture
def from_file(koine, tmp_path):
    def place(content, *flags):
        (tmp_path / "hosts").write_bytes(os.fsencode(content))
        return hosts_of(koine, "-f", tmp_path / "hosts", *flags)
    return place


CLEAN = "a slots=2\nb slots=1\n"


@pytest.mark.parametrize("content", [
    CLEAN, "a:2\nb:1\n", "a\na\nb\n", "a cpu=2\nb count=1 max-slots=1\n", "a:2,b",
    "me@a slots=2 port=22\nb:1 user=me binding=user:0\n", "a max_slots=2\nc slots=0\nb\n",
    CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r"), CLEAN.rstrip(), "\ufeff" + CLEAN,
    CLEAN.encode("utf-16"), ("\ufeff" + CLEAN).encode("utf-16-be"), CLEAN + "\x1a",
    "\n\n \ta\tslots=2  \n\n\nb\u00a0slots=1\n\n", "a SLOTS = 2\nb : 1\n", "a\nA\nb\n",
    "# é\na slots=2 # first\n// c\n/* d\ne */ b /* f */ slots=1\n", b"# caf\xe9\na:2\nb\n",
], ids=ascii)
def test_host_file_reads_the_same_however_it_is_written(from_file, content):
    assert from_file(content) == "a a b"


def test_bare_names_share_the_ranks_evenly(from_file):
    assert from_file("a\nb\nc\n", "-n", 7) == "a a a b b c c"


def test_max_slots_holds_when_the_list_wraps_round(koine, tmp_path, from_file):
    assert from_file("a slots=1 max_slots=1\nb slots=1 max_slots=3\n", "-n", 4) == "a b b b"
    assert_refused(koine.mpiexec("-f", tmp_path / "hosts", "-n", 5, "true"), "max_slots allows 4")


@pytest.mark.parametrize("line, words", [
    ("b slot=2", "did you mean slots?"),
    ("b colour=red", 'unknown field "colour"'),
    ("b slots=two", '"two" is not a number of slots'),
    ("b:-1", '"-1" is not a number of slots'),
    ("b 4", 'unexpected "4"'),
    ("b slots=4 max_slots=2", "exceeds max_slots"),
    ("b:4 max_slots=2", "exceeds max_slots"),
    ("b port=99999", "is not a port"),
    ("b!", "is not a host name"),
    ("/* b", "never ends"),
])
def test_typo_gives_file_and_line(koine, tmp_path, line, words):
    (tmp_path / "hosts").write_text(f"# hosts\r\n\r\na\r\n{line}\r\nc\r\n")
    assert_refused(koine.mpiexec("--dry-run", "-f", "hosts", "true", cwd=tmp_path), "hosts:4: ",
                   words)


def test_a_million_hosts_are_taken_and_no_more(koine):
    assert hosts_of(koine, "-H", "n[1-1048576]", "-n", 2) == "n1 n2"
    assert_refused(koine.mpiexec("--dry-run", "-H", "a,n[1-1048576]", "true"), "limit of 1048576")


@pytest.mark.parametrize("env, expected", [
    ({"SLURM_JOB_NODELIST": "n[1-2],g", "SLURM_TASKS_PER_NODE": "2(x2),1"}, "n1 n1 n2 n2 g"),
    ({"SLURM_NODELIST": "n[1-2]", "SLURM_JOB_CPUS_PER_NODE": "1,2"}, "n1 n2 n2"),
    ({"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_TASKS_PER_NODE": "2(x2)", "SLURM_STEP_ID": "0",
      "SLURM_STEP_NODELIST": "n2", "SLURM_STEP_TASKS_PER_NODE": "1"}, "n2"),
    ({"PBS_NODEFILE": "names"}, "a a b"),
    ({"LSB_MCPU_HOSTS": "a 2 b 1 "}, "a a b"),
    ({"LSB_DJOB_HOSTFILE": "names"}, "a a b"),
    ({"LSB_HOSTS": "a a b"}, "a a b"),
    ({"PE_HOSTFILE": "queues"}, "a a b a"),
    ({"COBALT_NODEFILE": "names"}, "a a b"),
    ({"LOADL_HOSTFILE": "names"}, "a a b"),
    ({"HYDRA_HOST_FILE": "names"}, "a a b"),
    ({"OMPI_MCA_orte_default_hostfile": "names"}, "a a b"),
    ({"OMPI_MCA_orte_default_dash_host": "a:2,b"}, "a a b"),
    ({"I_MPI_HYDRA_HOST_FILE": "names", "LSB_HOSTS": "c"}, "a a b"),
    ({"I_MPI_HYDRA_HOST_FILE": "names", "I_MPI_PERHOST": "1"}, "a b"),
    ({"I_MPI_HYDRA_HOSTS_GROUP": "n[1-2]", "I_MPI_PERHOST": "2"}, "n1 n1 n2 n2"),
])
def test_hosts_from_the_environment(koine, tmp_path, env, expected):
    (tmp_path / "names").write_text("a\na\nb\n")
    (tmp_path / "queues").write_text("a 2 q@a UNDEFINED\nb 1 q@b <NULL>\na 1 r@a UNDEFINED\n")
    assert hosts_of(koine, env=env, cwd=tmp_path) == expected


@pytest.mark.parametrize("variable, flags, expected", [
    ("I_MPI_PERHOST=allcores", "-f bare", "a a b b"),
    ("I_MPI_PERHOST=all", "-f bare -n 5", "a a a a b"),
    ("I_MPI_PERHOST=all", "-f bare -n 5 -genv I_MPI_PIN_CELL core", "a a a a b"),
    ("I_MPI_PERHOST=2", "-f bare -ppn 1", "a b"),
    ("I_MPI_PERHOST=2", "-machinefile bare", "a b"),
    ("I_MPI_PERHOST=2 LSB_HOSTS=c", "", "c"),
    ("I_MPI_PERHOST=2 LSB_HOSTS=c", "-f bare", "a a b b"),
    ("I_MPI_PERHOST=2 LSB_HOSTS=c I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=off", "", "c c"),
    ("I_MPI_HYDRA_HOST_FILE=absent", "-H c", "c"),
    ("OMPI_MCA_orte_set_default_slots=cores", "-f bare -n 5", "a a b b a"),
    ("OMPI_MCA_rmaps_base_pernode=1", "-H a:2,b:2", "a b"),
    ("OMPI_MCA_rmaps_base_bynode=1", "-H a:2,b:2", "a b a b"),
    ("OMPI_MCA_rmaps_base_bynode=1", "-H a:2,b:2 -byslot", "a a b b"),
    ("OMPI_MCA_rmaps_base_no_schedule_local=1", "-H localhost,a", "a"),
    ("OMPI_MCA_rmaps=seq", "-H a:2,b:2", "a b"),
    ("PRTE_MCA_mapby=seq:file=bare", "-n 3", "a b a"),
    ("PRTE_MCA_mapby=core:span", "-H a:4,b:4 -n 5 -rank-by span", "a a b b a"),
])
def test_placement_from_a_variable(koine, tmp_path, variable, flags, expected):
    (tmp_path / "bare").write_text("a\nb\n")
    env = dict((word.split("=", 1) for word in variable.split()), HWLOC_SYNTHETIC="core:2 pu:2")
    assert hosts_of(koine, *flags.split(), env=env, cwd=tmp_path) == expected


@pytest.mark.parametrize("env, words", [
    ({"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_TASKS_PER_NODE": "2(x3)"}, "counts for 3 hosts"),
    ({"SLURM_JOB_NODELIST": "n1", "SLURM_TASKS_PER_NODE": "many"}, "is not a count"),
    ({"SLURM_JOB_NODELIST": "n[1-"}, "SLURM_JOB_NODELIST"),
    ({"LSB_MCPU_HOSTS": "a 2 b"}, "b has no number of slots"),
    ({"PBS_NODEFILE": "/no/file"}, "/no/file"),
])
def test_garbled_allocation_is_refused(koine, env, words):
    assert_refused(koine.mpiexec("--dry-run", "true", env=env), words)


@pytest.mark.parametrize("hosts, launcher, placed", [
    ("n2,+n0", "srun", "n2 n1"),
    ("n1,other", "ssh, since other is not in the allocation", "n1 other")])
def test_hosts_named_inside_an_allocation(koine, hosts, launcher, placed):
    env = {"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_TASKS_PER_NODE": "2(x2)"}
    assert hosts_of(koine, "-H", hosts, env=env) == placed
    plan = lines(koine.mpiexec("--dry-run", "-H", hosts, "true", env=env))
    assert f"launcher: {launcher}" in plan


def test_all_names_of_this_machine_need_no_login(koine):
    result = koine.mpiexec("-launcher-exec", "false", "-H", f"localhost,127.0.0.1,{HOST.upper()}",
                           *sh("echo $MPI_LOCALNRANKS"))
    assert lines(result) == ["3"] * 3


@pytest.mark.parametrize("seed", range(8))
def test_ranks_start_where_a_model_puts_them(koine, seed):
    choose = random.Random(seed)
    entries = [(choose.choice("abcd"), choose.randint(1, 3)) for _ in range(choose.randint(1, 5))]
    count = choose.randint(1, 12)
    model = ([name for name, slots in entries for _ in range(slots)] * count)[:count]
    result = koine.mpiexec("-launcher", "fork", "-H", ",".join(f"{n}:{s}" for n, s in entries),
                           "-n", count, *sh("echo $PMI_RANK $PMI_HOSTNAME"))
    assert lines(result) == sorted(f"{rank} {name}" for rank, name in enumerate(model))
