"""The PMI-1 server: keys and barriers, names, spawning, and adopting a process that spawns."""

import os
import signal
import sys

import pytest

from mpiexec.jobs import HOST, assert_refused, lines, running, sh, simulated, state_of, wait_for

CPUS = len(os.sched_getaffinity(0))
SPAWNED = "cmd=spawn_result rc=0 msg=success"


def spawn_block(*command, count=1, part=1, parts=1, **info):
    fields = ["mcmd=spawn", f"nprocs={count}", f"execname={command[0]}", f"totspawns={parts}",
              f"spawnssofar={part}", f"argcnt={len(command) - 1}",
              *(f"arg{i + 1}={word}" for i, word in enumerate(command[1:])),
              "preput_num=1", "preput_key_0=PARENT", "preput_val_0=a-port", f"info_num={len(info)}"]
    for i, (key, value) in enumerate(info.items()):
        fields += [f"info_key_{i}={key}", f"info_val_{i}={value}"]
    escaped = [field.replace("%", "%25").replace("\n", "%0A") for field in fields]
    return "\n".join([*escaped, "escaped=1", "endcmd"])


def spawn(koine, request, *flags, then="", **options):
    """One rank sends the request and prints the reply."""
    return koine.mpiexec(*flags, "-n", 1, *sh(f'join; ask "$0"; {then or "leave"}'), request,
                         **options)


@pytest.mark.parametrize("flags", [(), simulated("a,b:2")])
def test_what_is_put_before_a_barrier_is_got_after_it(koine, flags):
    script = """join; ask "cmd=put kvsname=x key=k$PMI_RANK value=v$PMI_RANK" >/dev/null; barrier
                value k$(((PMI_RANK + 1) % 3)); value nothing; leave"""
    assert lines(koine.mpiexec(*flags, "-n", 3, *sh(script))) == [
        *["cmd=get_result rc=-1 msg=key_not_found value=unknown"] * 3,
        *(f"cmd=get_result rc=0 msg=success value=v{rank}" for rank in range(3))]


@pytest.mark.parametrize("flags, mapping", [
    (("-n", 3), "(vector,(0,1,3))"),
    (simulated("a:2,b:2"), "(vector,(0,2,2))"),
    (simulated("a:3,b"), "(vector,(0,1,3),(1,1,1))"),
    ((*simulated("a,b"), "-n", 4), "(vector,(0,2,1),(0,2,1))"),
])
def test_process_mapping(koine, flags, mapping):
    result = koine.mpiexec(*flags, *sh("value PMI_process_mapping"))
    assert set(lines(result)) == {f"cmd=get_result rc=0 msg=success value={mapping}"}


def test_appnum_counts_the_programs(koine):
    program = sh("echo $PMI_RANK $(ask cmd=get_appnum)")
    assert lines(koine.mpiexec("-n", 2, *program, ":", "-n", 1, *program)) == [
        f"{rank} cmd=appnum appnum={number} rc=0" for rank, number in enumerate([0, 0, 1])]


@pytest.mark.parametrize("flags, env, size", [
    ((), {}, CPUS if CPUS > 1 else -1),
    (simulated("a:4,b:3"), {}, 7),
    (("-usize", 9), {}, 9),
    ((), {"MPIEXEC_UNIVERSE_SIZE": "11"}, 11),
])
def test_universe_size(koine, flags, env, size):
    result = koine.mpiexec(*flags, "-n", 1, *sh("ask cmd=get_universe_size"), env=env)
    assert lines(result) == [f"cmd=universe_size size={size} rc=0"]


def test_universe_size_is_not_set_for_a_job_that_fills_this_machine(koine):
    result = koine.mpiexec("-n", CPUS, *sh("ask cmd=get_universe_size"))
    assert set(lines(result)) == {"cmd=universe_size size=-1 rc=0"}


def test_names_are_published_to_every_host(koine):
    script = """if [ $PMI_RANK = 0 ]; then
                    ask 'cmd=publish_name service=s port=p' >/dev/null; barrier
                else
                    barrier
                    for request in lookup publish unpublish lookup unpublish; do
                        ask "cmd=${request}_name service=s port=q"
                    done
                fi"""
    result = koine.mpiexec(*simulated("a,b"), *sh(script))
    assert result.stdout.splitlines() == [
        "cmd=lookup_result port=p info=ok rc=0 msg=success",
        "cmd=publish_result rc=1 msg=service_already_published",
        "cmd=unpublish_result info=ok rc=0 msg=success",
        "cmd=lookup_result rc=1 msg=service_not_found",
        "cmd=unpublish_result rc=1 msg=service_not_found"]


def test_value_that_is_too_long_is_refused_and_not_cut(koine):
    result = koine.mpiexec("-n", 1, *sh(f"ask 'cmd=put kvsname=x key=k value={'v' * 1025}'"))
    assert "rc=-1" in lines(result)[0]


@pytest.mark.parametrize("script, words", [
    ("ask 'cmd=dance'", "cmd=dance"),
    ("head -c 5000000 /dev/zero >&$PMI_FD; sleep 60", "over 4194304 bytes"),
])
def test_nonsense_ends_the_job(koine, script, words):
    assert_refused(koine.mpiexec("-n", 1, *sh(script)), f"rank 0 on {HOST}", words)


def test_children_are_a_world_of_their_own(koine):
    child = sh("join; barrier; echo $PMI_RANK/$PMI_SIZE $PMI_SPAWNED $(value PARENT); leave")
    assert lines(spawn(koine, spawn_block(*child, count=2))) == [
        *(f"{rank}/2 1 cmd=get_result rc=0 msg=success value=a-port" for rank in range(2)), SPAWNED]


def test_several_programs_are_spawned_as_one_world(koine):
    child = sh("echo $PMI_RANK/$PMI_SIZE $0 $(ask cmd=get_appnum)")
    request = "\n".join([spawn_block(*child, "a", count=2, parts=2),
                         spawn_block(*child, "b", part=2, parts=2)])
    assert lines(spawn(koine, request)) == [
        "0/3 a cmd=appnum appnum=0 rc=0", "1/3 a cmd=appnum appnum=0 rc=0",
        "2/3 b cmd=appnum appnum=1 rc=0", SPAWNED]


def test_spawn_passes_any_argument(koine):
    request = spawn_block("printf", "<%s>", "a b", "", "%0A", "x\nendcmd\n")
    assert spawn(koine, request).stdout.replace(SPAWNED + "\n", "") == "<a b><><%0A><x\nendcmd\n>"


def test_spawn_as_hydra_clients_ask_for_it(koine):
    request = "mcmd=spawn\nnprocs=1\nexecname=echo\ntotspawns=1\nspawnssofar=1\narg1=5%20 x\nendcmd"
    assert lines(spawn(koine, request)) == ["5%20 x", SPAWNED]


def test_spawn_follows_info_keys(koine, tmp_path):
    (tmp_path / "child").write_text("#!/bin/sh\necho $PMI_HOSTNAME $PWD $A $B $C\n")
    (tmp_path / "child").chmod(0o755)
    request = spawn_block("child", count=2, host="c,b", wdir="/usr", path=tmp_path, env="A=1\nB=2")
    assert lines(spawn(koine, request, *simulated("a,b,c"), "-x", "C=3")) == [
        "b /usr 1 2 3", "c /usr 1 2 3", SPAWNED]


def test_children_take_the_next_slots(koine):
    request = spawn_block(*sh("echo $PMI_RANK $PMI_HOSTNAME"), count=4)
    assert lines(spawn(koine, request, *simulated("a:2,b:2"))) == [
        "0 a", "1 b", "2 b", "3 a", SPAWNED]


@pytest.mark.parametrize("request_, why", [
    (spawn_block("no-such-program", count=2), "cannot find the program no-such-program"),
    (spawn_block("true", host="elsewhere"), "elsewhere is not a host"),
    (spawn_block("true", wdir="/no/folder"), "cannot enter the directory /no/folder"),
    (spawn_block("true", count=0), "at least one rank"),
    (spawn_block("true", count=1 << 30), "at most 16777216 ranks"),
    (spawn_block("sleep", "1000", parts=2) + "\n" + spawn_block("/no/file", part=2, parts=2),
     "cannot find the program /no/file"),
], ids=lambda text: text[:12])
def test_failed_spawn_leaves_the_parents_running(koine, request_, why):
    [reply] = lines(spawn(koine, request_))
    assert reply.startswith("cmd=spawn_result rc=-1") and why in reply.replace("%20", " ")


def test_failed_child_ends_its_parents(koine):
    result = spawn(koine, spawn_block(*sh("exit 3")), then="sleep 1000")
    assert_refused(result, f"spawned rank 0 on {HOST} exited with status 3", status=3)


def test_time_limit_covers_children(koine):
    result = spawn(koine, spawn_block("sleep", "1000"), env={"MPIEXEC_TIMEOUT": "1"})
    assert_refused(result, "time limit of 1 s", status=110)


# Starts its own mpiexec as the library does, sends it a request, and then does as it is told.
LONE_PROCESS = """
import socket, subprocess, sys
mine, its = socket.socketpair()
server = subprocess.Popen([sys.argv[1], "--koine-adopt"], stdin=its)
stream = mine.makefile("rw")
def ask(request):
    print(request, file=stream, flush=True)
    return stream.readline()
ask("cmd=init pmi_version=1 pmi_subversion=1")
assert "rc=0" in ask(sys.argv[2])
if input() == "finalize":
    ask("cmd=finalize")
    stream.close(), mine.close()
    sys.exit(server.wait())
"""


def lone_process(koine, child):
    return running(sys.executable, "-Sc", LONE_PROCESS, koine.command("mpiexec"),
                   spawn_block(*sh(child)))


def test_lone_process_spawns_and_waits_for_its_children(koine):
    with lone_process(koine, "sleep 0.1; value PARENT") as parent:
        assert parent.communicate("finalize\n") == (
            "cmd=get_result rc=0 msg=success value=a-port\n", "")
        assert parent.returncode == 0


def test_children_do_not_outlive_a_lone_process(koine):
    with lone_process(koine, "echo $$; exec sleep 1000") as parent:
        child = parent.stdout.readline()
        parent.kill()
        assert "spawned the job ended without calling MPI_Finalize" in parent.stderr.read()
        wait_for(lambda: state_of(child) == "Z")


def test_failed_child_ends_a_lone_process(koine):
    with lone_process(koine, "exit 3") as parent:
        assert parent.wait() == -signal.SIGTERM
        assert "spawned rank 0" in parent.stderr.read()


# Sends each request in turn, again and again, and prints what its agent and the launcher hold, in
# KiB and in descriptors, after the first rounds and after many more.
REPEATER = """
import os, re, socket, sys, time
stream = socket.socket(fileno=int(os.environ["PMI_FD"])).makefile("rw")
def ask(request):
    print(request, file=stream, flush=True)
    return stream.readline()
def field(pid, name):
    return int(re.search(name + r":\\s*(\\d+)", open(f"/proc/{pid}/status").read())[1])
def rounds(first, last):
    for i in range(first, last):
        for request in sys.argv[1:]:
            reply = ask(request.replace("TOKEN", str(i)))
            while "awaited" in request and "rc=0" in reply:
                reply = ask(f"cmd=spawn_status awaited={i}")
    time.sleep(0.3)
    for pid in os.getppid(), field(os.getppid(), "PPid"):
        print(field(pid, "RssAnon"), len(os.listdir(f"/proc/{pid}/fd")), file=sys.stderr)
rounds(0, 30)
rounds(30, 230)
"""


def test_ended_spawns_are_given_back(koine, tmp_path):
    awaited = spawn_block("false").replace("endcmd", "awaited=TOKEN\nendcmd")
    result = koine.mpiexec(
        *simulated("a,b"), "-n", 1, "-outfile-pattern", tmp_path / "%g", sys.executable, "-ISc",
        REPEATER, spawn_block("echo", count=2), spawn_block("/no/file"), awaited,
        f"cmd=publish_name service=sTOKEN port={'p' * 900}", "cmd=unpublish_name service=sTOKEN",
        env={"BULK": "x" * 30_000})
    assert result.returncode == 0, result
    samples = [[int(word) for word in line.split()] for line in result.stderr.splitlines()]
    mpiexec = koine.command("mpiexec")
    assert len(samples) == 4 and len(list(tmp_path.iterdir())) == 230
    for (memory, files), (later_memory, later_files) in zip(samples, samples[2:]):
        assert later_files - files < 20, samples
        # The sanitizer's allocator holds freed memory back.
        assert later_memory - memory < 600 or b"__asan" in mpiexec.read_bytes(), samples


def test_later_world_adds_to_the_file_of_an_earlier_one(koine, tmp_path):
    script = 'for i in 1 2 3; do ask "$0" >/dev/null; sleep 0.1; done'
    assert lines(koine.mpiexec("-outfile", tmp_path / "out", "-n", 1, *sh(script),
                               spawn_block("echo", "child"))) == []
    assert (tmp_path / "out").read_text() == "child\n" * 3


def test_grandchildren_outlive_what_they_inherit_from(koine):
    grandchild = spawn_block(*sh('sleep 0.3; ask "$0" >/dev/null'), spawn_block("printenv", "A"))
    child = spawn_block(*sh('ask "$0" >/dev/null'), grandchild, env="A=inherited")
    assert lines(spawn(koine, child)) == [SPAWNED, "inherited"]


def test_command_for_each_program_goes_before_spawned_ones_too(koine, tmp_path):
    (tmp_path / "wrap").write_text('echo "wrap $1"; exec "$@"')
    (tmp_path / "wrap").chmod(0o755)
    request = spawn_block("true")
    result = spawn(koine, request, "--mca", "orte_fork_agent", tmp_path / "wrap")
    assert lines(result) == [SPAWNED, "wrap sh", "wrap true"]


@pytest.mark.parametrize("flags, status", [((), 3), (("--report-child-jobs-separately",), 0)])
def test_status_of_a_spawned_rank_that_fails_when_it_has_finalized(koine, flags, status):
    result = spawn(koine, spawn_block(*sh("join; leave; exit 3")), *flags)
    assert result.returncode == status and "spawned rank 0" in result.stderr
