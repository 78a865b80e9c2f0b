"""The command line: spellings, several programs, variables, directories, and mistakes."""

import re
import shutil
import subprocess

import pytest

from harness import assert_healthy
from mpiexec.jobs import HOST, assert_refused, lines, planned, sh, simulated


@pytest.mark.parametrize("flags", [
    "-n 3", "--n 3", "-np 3", "--np 3", "-NP 3", "-c 3", "-n=3", "--np=3", "-n3", "-np3", "-N 3",
    "-ppn 3", "-n 1 -n 3", "-n 3 --",
    "--allow-run-as-root --oversubscribe -np 3 --mca btl ^openib --prefix /usr -q",
    "--max-restarts 0 --launch-agent /usr/bin/orted --forward-signals SIGUSR1,12,tstp -n 3",
    "--runtime-options show-progress,fwd-env=true,autorestart=0 -n 3",
    "-genvall -print-all-exitcodes -rmk user -n 3",
])
def test_ways_to_ask_for_three_ranks(koine, flags):
    assert lines(koine.mpiexec(*flags.split(), *sh("echo $PMI_RANK"))) == ["0", "1", "2"]


@pytest.mark.parametrize("flags, words", [
    ("--hostflie h true", "unknown flag --hostflie; did you mean --hostfile?"),
    ("-bindto core true", "did you mean -bind-to?"),
    ("--frobnicate true", "unknown flag --frobnicate; see mpiexec --help"),
    ("-n", "-n needs a value"),
    ("-n two true", '-n needs a number from 1 to 2147483647, not "two"'),
    ("-n 0 true", 'not "0"'),
    ("-n -1 true", 'not "-1"'),
    ("-n 99999999999 true", 'not "99999999999"'),
    ("-n 20000000 true", "the limit of 16777216"),
    ("-n 2", "no program to run"),
    ("", "no program to run"),
    ("--app /dev/null", "/dev/null names no program"),
    ("-n 1 true : -n 1", "no program to run"),
    ("--tag-output=1 true", "--tag-output takes no value"),
    ("-genv A", "-genv A needs a value"),
    ("-x =1 true", "-x needs the name of a variable"),
    ("-bind-to coer true", "did you mean core?"),
    ("-bind-to core:often true", 'does not know "often"'),
    ("-bind-to user:x true", "such as user:0+2,1+3"),
    ("-map-by ppr:2 true", "ppr:COUNT:OBJECT"),
    ("-cpu-set 3-1 true", "a list of cores"),
    ("-port-range 9:70000 true", "a range of ports"),
    ("-launcher pigeon true", 'unknown launcher "pigeon"'),
    ("-n 2 --stdin 2 true", "rank 2 of a job of 2"),
    ("--stdin some true", 'needs all, none or ranks such as 0,2-4, not "some"'),
    ("-s 3-1 true", 'not "3-1"'),
    ("-s true", "-s, as --preload-binary, is not supported"),
    ("--xterm 0 true", "--xterm is not supported"),
    ("--set-cwd-to-session-dir true", "--set-cwd-to-session-dir is not supported"),
    ("--output xml true", "--output xml is not supported"),
    ("--max-restarts 2 true", "--max-restarts is not supported"),
    ("--forward-signals SIGUSR1,none true", "cannot be none"),
    ("--runtime-options autorestart true", "--runtime-options autorestart is not supported"),
    ("--runtime-options re true", 'does not know "re"'),
    ("--runtime-options timeout true", "timeout=SECONDS"),
    ("--report-pid /dev/null/x true", "cannot write the process id to /dev/null/x"),
    ("--output loud true", 'does not know "loud"'),
])
def test_mistake_is_named(koine, flags, words):
    assert_refused(koine.mpiexec(*flags.split()), words)


def test_unsupported_flag_draws_a_warning(koine):
    result = koine.mpiexec("--output-proctable", "-n", 1, "echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "--output-proctable is not supported" in result.stderr


@pytest.mark.skipif(not shutil.which("mpiexec.mpich"), reason="MPICH IS NOT INSTALLED")
def test_every_flag_of_hydra_is_known(koine):
    def flags(text):
        return set(re.findall(r"(?:^ +|/|, )(-[a-z][a-z-]*)", text, re.M))

    hydra = flags(subprocess.run(["mpiexec.mpich", "-help"], capture_output=True, text=True).stdout)
    assert "-genvlist" in hydra and hydra <= flags(koine.mpiexec("--help").stdout)


@pytest.mark.parametrize("name, flag", [("mpiexec", "--version"), ("mpirun", "-V")])
def test_version(koine, name, flag):
    line = koine.run(koine.command(name), flag).stdout.splitlines()[0]
    assert re.fullmatch(rf"{name} \(Koine\) \d+\.\d+\.\d+", line)


def test_process_id_is_there_before_the_ranks_start(koine, tmp_path):
    script = '"$0" --report-pid pid -n 1 cat pid & wait $!; echo $!'
    seen, real = lines(koine.run("sh", "-c", script, koine.command("mpiexec"), cwd=tmp_path))
    assert seen == real


@pytest.mark.parametrize("flags, shown, absent", [
    ("", "-x", "-X"), ("-enable-x", "-X", "-x"), ("--mca plm_rsh_args -Y", "-Y", "-x")])
def test_forwarding_of_x11(koine, tmp_path, flags, shown, absent):
    (tmp_path / "ssh").write_text('#!/bin/sh\necho "$@" >"$0.words"\n')
    (tmp_path / "ssh").chmod(0o755)
    koine.mpiexec(*flags.split(), "-launcher-exec", tmp_path / "ssh", "-H", "a", "true")
    words = (tmp_path / "ssh.words").read_text().split()
    assert shown in words and absent not in words


def test_words_after_the_program_are_its_own(koine):
    words = ["-n", "5", "--help", "", "a b", "$HOME", "*", "\n", "é"]
    result = koine.mpiexec("-n", 1, "printf", "<%s>", *words)
    assert result.stdout == "".join(f"<{word}>" for word in words)


def test_each_program_has_its_own_flags(koine):
    show = sh("echo $PMI_RANK $0 $A $B $(pwd)")
    result = koine.mpiexec("-genv", "A", "all", "-n", 2, "-env", "B", "one", "-wdir", "/usr", *show,
                           "first", ":", "-n", 1, "-env", "A=own", *show, "second", cwd="/",
                           env={"B": ""})
    assert lines(result) == ["0 first all one /usr", "1 first all one /usr", "2 second own /"]


@pytest.mark.parametrize("flag", ["--app", "-configfile"])
def test_programs_from_a_file(koine, tmp_path, flag):
    (tmp_path / "app").write_bytes(
        b"\xef\xbb\xbf# two programs\r\n-n 2 -host a echo 'x y' # first\r\n\r\n"
        b"# \\\r\n-n 1 \\\r\n -H b true\r\n")
    plan = planned(koine.mpiexec("--dry-run", flag, tmp_path / "app"))
    assert [(host, command) for host, _, command in plan] == [
        ("a", "echo 'x y'"), ("a", "echo 'x y'"), ("b", "true")]


@pytest.mark.parametrize("line, words", [
    ("-nn 2 true", "unknown flag -nn"), ("echo 'x", "no partner"), ("--app other", "another")])
def test_mistake_in_a_program_file_gives_its_line(koine, tmp_path, line, words):
    (tmp_path / "app").write_text(f"-n 1 true\n{line}\n")
    assert_refused(koine.mpiexec("--app", "app", cwd=tmp_path), "app:2: ", words)


def test_ranks_learn_their_place_as_from_both_launchers(koine):
    script = """echo $PMI_RANK/$PMI_SIZE $MPI_LOCALRANKID/$MPI_LOCALNRANKS $PMI_HOSTNAME \\
        $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_NODE_RANK \\
        $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE"""
    assert lines(koine.mpiexec(*simulated("a,b"), "-n", 3, *sh(script))) == [
        "0/3 0/2 a 0/3 0 0/2", "1/3 0/1 b 1/3 0 0/1", "2/3 1/2 a 2/3 1 1/2"]


def test_variables_of_an_outer_launcher_do_not_reach_the_ranks(koine):
    outer = {"PMI_RANK": "7", "PMI_PORT": "x:1", "PMIX_RANK": "7", "OMPI_COMM_WORLD_RANK": "7"}
    seen = lines(koine.mpiexec("-n", 1, "env", env=outer))
    assert "PMI_RANK=0" in seen and not {f"{k}={v}" for k, v in outer.items()} & set(seen)


@pytest.mark.parametrize("flags, env, expected", [
    ("-x A=b=c", {"A": "old"}, "A=b=c"),
    ("-x A=", {"A": "old"}, "A="),
    ("-genv A -1", {}, "A=-1"),
    ("-iface eth1", {}, "KOINE_TCP_INTERFACES=eth1"),
    ("--mca btl_tcp_if_include 10.0.0.0/8", {}, "KOINE_TCP_INTERFACES=10.0.0.0/8"),
    ("", {"OMPI_MCA_btl_tcp_if_exclude": "lo,docker0"}, "KOINE_TCP_INTERFACES=^lo,docker0"),
    ("", {"HYDRA_IFACE": "a", "KOINE_TCP_INTERFACES": "b"}, "KOINE_TCP_INTERFACES=b"),
    ("-iface a", {"KOINE_TCP_INTERFACES": "b"}, "KOINE_TCP_INTERFACES=a"),
    ("", {"MPIEXEC_PORT_RANGE": "5000:5009"}, "KOINE_TCP_PORTS=5000-5009"),
    ("--mca btl_tcp_port_range_v4 10 --mca btl_tcp_port_min_v4 5000", {},
     "KOINE_TCP_PORTS=5000-5009"),
    ("-initial-errhandler mpi_errors_return", {}, "KOINE_INITIAL_ERRHANDLER=mpi_errors_return"),
    ("-memory-alloc-kinds system,mpi", {}, "KOINE_MEMORY_KINDS=system,mpi"),
    ("", {"I_MPI_PORT_RANGE": "5000:5009"}, "KOINE_TCP_PORTS=5000-5009"),
    ("-genv I_MPI_PORT_RANGE 5000:5009", {}, "KOINE_TCP_PORTS=5000-5009"),
    ("-env I_MPI_PORT_RANGE=5000:5009", {}, "KOINE_TCP_PORTS=5000-5009"),
    ("--ompi-server file:uri", {}, "KOINE_NAME_SCOPE=user"),
    ("--mca plm_rsh_pass_libpath /a", {"LD_LIBRARY_PATH": "/b"}, "LD_LIBRARY_PATH=/a:/b"),
    ("-wdir /usr", {}, "PWD=/usr"),
])
def test_flag_sets_a_variable(koine, flags, env, expected):
    name = expected.partition("=")[0] + "="
    seen = lines(koine.mpiexec(*flags.split(), "-n", 1, "env", env=env))
    assert [line for line in seen if line.startswith(name)] == [expected]


@pytest.fixture
def folder(tmp_path):
    """It holds the program `where`, and the folder `inner`."""
    (tmp_path / "inner").mkdir()
    (tmp_path / "where").write_text("#!/bin/sh\npwd -P\n")
    (tmp_path / "where").chmod(0o755)
    return tmp_path.resolve()


@pytest.mark.parametrize("words, start, end", [
    ("./where", "", ""), ("where", "", ""), ("-wdir inner ./where", "", "inner"),
    ("-wdir inner ../where", "", "inner"), ("--path .. where", "inner", "inner"),
    ("-gwdir inner where", "", "inner"),
])
def test_program_and_directory_are_found(koine, folder, words, start, end):
    assert lines(koine.mpiexec("-n", 1, *words.split(), cwd=folder / start)) == [str(folder / end)]


@pytest.mark.parametrize("words, status, message", [
    ("absent", 127, "cannot find the program absent in PATH"),
    ("./absent", 127, "cannot find the program ./absent"),
    ("./inner", 126, "not an executable file"),
    ("./orphan", 126, "its interpreter is missing"),
    ("-wdir absent true", 1, "cannot enter the directory absent"),
])
def test_what_cannot_start_is_named_once(koine, folder, words, status, message):
    (folder / "orphan").write_text("#!/no/interpreter\n")
    (folder / "orphan").chmod(0o755)
    result = koine.mpiexec("-n", 4, *words.split(), cwd=folder)
    assert_refused(result, f"rank 0 on {HOST}", message, status=status)


def test_script_without_a_first_line_runs_in_the_shell(koine, folder):
    (folder / "where").write_text("exit 0\n")
    assert_healthy(koine.mpiexec("-n", 1, folder / "where"))
