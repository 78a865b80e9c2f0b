"""What mpiexec does with fault tolerance. Most ranks here are shell scripts."""

import signal

import pytest

from fault.jobs import TOLERANT
from harness import assert_healthy
from mpiexec.jobs import assert_refused, remote_shell, running, sh, simulated, state_of, wait_for

# `die` kills the rank, and `lose` its agent. `outlive N` waits until mpiexec has seen rank N end.
HELPERS = """
die() { kill -KILL $$; }
lose() { kill -KILL $PPID; exec sleep 99; }
outlive() { until [ "$(ask "cmd=has_failed rank=$1")" = "cmd=answer rc=0" ]; do sleep 0.01; done; }
is() { [ $PMI_RANK = $1 ]; }
"""
KILLED = "killed by signal 9 (Killed)"


def joined(script):
    return sh(f"{HELPERS} join; barrier; {script}")


def said(result):
    return [line.removeprefix("mpiexec: ") for line in result.stderr.splitlines()]


@pytest.mark.parametrize("flags, env, is_on", [
    ("--with-ft ulfm", {}, True), ("--with-ft=mpi", {}, True), ("--enable-recovery", {}, True),
    ("-disable-auto-cleanup", {}, True), ("--mca mpi_ft_enable true", {}, True),
    ("--tune ft-mpi", {}, True), ("--runtime-options recoverable", {}, True),
    ("-x KOINE_FAULT_TOLERANCE=on", {}, True), ("-genvnone", {"KOINE_FAULT_TOLERANCE": "1"}, True),
    ("", {"OMPI_MCA_mpi_ft_enable": "1"}, True), ("", {"MPIR_CVAR_ENABLE_FT": "1"}, True),
    ("", {}, False), ("--with-ft no", {"KOINE_FAULT_TOLERANCE": "on"}, False),
    ("", {"KOINE_FAULT_TOLERANCE": "off", "I_MPI_FAULT_CONTINUE": "on"}, False),
])
def test_spellings(koine, flags, env, is_on):
    result = koine.mpiexec(*flags.split(), "-n", 2, *joined("is 0 && die; outlive 0; leave"),
                           env=env)
    assert_refused(result, "rank 0", KILLED, status=0 if is_on else 137)


def test_bad_values(koine):
    assert_refused(koine.mpiexec("--with-ft", "cr", "true"), "takes ulfm, mpi or no")
    assert_refused(koine.mpiexec("-x", "KOINE_FAULT_TOLERANCE=ulfm", "true"), "give on or off")


def test_ranks_follow_mpiexec_whatever_a_wrapper_sets(koine):
    program = koine.program("fault/respawn")
    result = koine.mpiexec(*TOLERANT, "-n", 4, "env", "KOINE_FAULT_TOLERANCE=off", program, "ports")
    assert result.returncode == 0 and result.stdout.count("survivor") == 2, result
    result = koine.mpiexec("-n", 2, "env", "KOINE_FAULT_TOLERANCE=on",
                           koine.program("mpiexec/probe"))
    assert_refused(result, "give mpiexec --with-ft ulfm", status=0)


@pytest.mark.parametrize("first, second, status", [
    ("exit 3", "leave; exit 4", 4), ("exit 3", "die", 3), ("exit 0", "exit 4", 1),
    ("leave; die", "leave", 0), ("leave; kill -ABRT $$", "leave", 134),
    ("die", "ask 'cmd=abort exitcode=7'", 7),
])
def test_status(koine, first, second, status):
    script = f"is 0 && {{ {first}; }}; outlive 0; {second}"
    result = koine.mpiexec(*TOLERANT, "-n", 2, *joined(script))
    assert result.returncode == status and "rank 0" in result.stderr, result


def test_default_error_handler_ends_the_job_with_the_status_of_the_death(koine):
    result = koine.mpiexec(*TOLERANT, "-n", 2, koine.program("mpiexec/probe"), 1, "exit", 3)
    assert result.returncode == 3 and "MPIX_ERR_PROC_FAILED" in result.stderr, result


def test_last_lines_are_brief(koine):
    hosts = ",".join(f"n{i}:4" for i in range(8))
    script = """is 0 && { outlive 31; leave; exit; }; is 1 && die; outlive $((PMI_RANK - 1))
                [ $PMI_RANK -le 20 ] && die; exit $PMI_RANK"""
    result = koine.mpiexec(*TOLERANT, *simulated(hosts), *joined(script))
    lines = said(result)
    assert (result.returncode, len(lines), lines[-1]) == (0, 9, "4 more ranks died"), result
    assert f"ranks 1-20 on n0, n1, n2, n3 and 2 more were {KILLED}" in lines
    assert "rank 21 on n5 exited with status 21 without calling MPI_Finalize" in lines


@pytest.mark.parametrize("how, status", [("die", 137), ("join; die", 137), ("lose", 1)])
def test_death_before_the_start_ends_the_job(koine, tmp_path, how, status):
    result = koine.mpiexec(*TOLERANT, *simulated("a,b"), *sh(
        f"{HELPERS} is 1 && {{ until [ -e ready ]; do sleep 0.01; done; {how}; }};"
        "join; touch ready; barrier; sleep 99"), cwd=tmp_path)
    assert result.returncode == status and "on b" in said(result)[-1], result


def test_barriers_do_not_wait_for_the_dead(koine):
    """Rank 1 dies in a barrier, rank 2 outside, host c with its agent, and host d rank by rank."""
    script = """is 1 && { tell cmd=barrier_in; die; }; is 2 && { outlive 1; die; }
                is 3 && lose; is 4 && die
                ask "cmd=put key=k$PMI_RANK value=v" >/dev/null; barrier; barrier
                value k$((5 - PMI_RANK)); leave"""
    result = koine.mpiexec(*TOLERANT, *simulated("a:3,c,d,e"), *joined(script))
    assert (result.returncode, result.stdout.count("value=v\n")) == (0, 2), result


@pytest.mark.parametrize("how", ["die", "lose"])
def test_what_the_dead_have_started_is_killed(koine, tmp_path, how):
    script = f"""is 0 && {{ sleep 99 & echo $! >pid; {how}; }}; outlive 0; read -r line
                 echo $line; leave"""
    with running(koine.command("mpiexec"), *TOLERANT, "-stdin", "all", *simulated("a,b"),
                 *joined(script), cwd=tmp_path) as job:
        pid = wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        wait_for(lambda: state_of(pid) == "Z")
        output, errors = job.communicate("input\n")
    assert (job.returncode, output) == (0, "input\n") and "rank 0 on a" in errors


def test_no_agent_depends_on_another(koine, tmp_path):
    result = koine.mpiexec(*TOLERANT, *remote_shell(tmp_path), "-fan-out", 1, "-hosts", "a,b,c",
                           *joined("is 0 && lose; outlive 0; barrier; echo alive; leave"))
    assert (result.returncode, result.stdout) == (0, "alive\n" * 2), result


def test_agent_that_sends_no_heartbeat_is_lost_and_leaves_no_rank(koine, tmp_path):
    """The login stands for the network, and stops."""
    login = tmp_path / "login"
    login.write_text('#!/bin/sh\nhost=$1; shift\neval "$@" | '
                     'sh -c \'echo $$ >"$0"; exec cat\' "$0.$host"\n')
    login.chmod(0o755)
    script = f"""is 1 && {{ echo $$ >pid; kill -STOP $(cat {login}.b); exec sleep 99; }}
                 outlive 1; leave"""
    result = koine.mpiexec(*TOLERANT, "-launcher-exec", login, "-hosts", "localhost,b",
                           *joined(script), env={"KOINE_SILENCE_TIME": "800ms"}, cwd=tmp_path)
    assert_refused(result, "rank 1 on b", "KOINE_SILENCE_TIME", status=0)
    wait_for(lambda: state_of((tmp_path / "pid").read_text()) == "Z")
    wait_for(lambda: state_of((tmp_path / "login.b").read_text()) == "Z")


def test_first_to_report_a_silent_node_goes_on(koine):
    result = koine.mpiexec(*TOLERANT, *simulated("a,b"), *joined(
        "is 1 && exec sleep 99; ask 'cmd=node_lost rank=1'; outlive 1; leave"))
    assert_refused(result, "rank 1 on b", "has not answered a", status=0)
    assert result.stdout == "cmd=answer rc=0\n"


@pytest.mark.parametrize("flags, answer", [([], "rc=0"), (["-nooversubscribe"], "has 2 slots")])
def test_slots_of_a_lost_host_are_no_room(koine, flags, answer):
    def spawn(count):
        return f"ask 'cmd=spawn nprocs={count} execname=true';"

    result = koine.mpiexec(*TOLERANT, *flags, *simulated("a:2,b:2"), "-n", 3, *joined(
        f"is 2 && lose; is 1 && die; outlive 1; outlive 2; {spawn(2)} {spawn(1)} leave"))
    first, second = result.stdout.replace("_", " ").splitlines()
    assert answer in first and "rc=0" in second, result


def test_term_for_one_agent_ends_only_its_ranks(koine):
    script = "is 0 && { kill $PPID; exec sleep 99; }; outlive 0; leave"
    assert_refused(koine.mpiexec(*TOLERANT, *simulated("a,b"), *joined(script)),
                   "rank 0 on a was killed by signal 15", status=0)


def test_signals_reach_the_survivors_and_end_the_job(koine):
    script = """is 0 && lose; outlive 0; trap 'echo warned' USR1; echo ready
                while :; do sleep 0.02; done 2>/dev/null"""
    with running(koine.command("mpiexec"), *TOLERANT, *simulated("a,b"), *joined(script)) as job:
        assert job.stdout.readline() == "ready\n"
        job.send_signal(signal.SIGUSR1)
        assert job.stdout.readline() == "warned\n"
        job.terminate()
        errors = job.communicate()[1]
    assert job.returncode == 143 and "rank 0 on a" in errors and "got signal 15" in errors


def test_farm_outlives_a_host(koine):
    result = koine.mpiexec(*TOLERANT, *simulated("a,b"), *sh(
        f"{HELPERS} barrier; is 0 && lose; outlive 0; echo done"))
    assert_refused(result, "lost the ranks on a")
    assert result.stdout == "done\n"


def test_job_without_failures_says_nothing(koine):
    assert_healthy(koine.mpiexec(*TOLERANT, *simulated("a,b"), koine.program("mpiexec/probe")))
