"""The library under srun, with each of its --mpi= flavours."""

import sys

import pytest

from cluster.hosts import USER, USER_ID
from mpiexec.jobs import with_rising_time_limit
from wireup.jobs import assert_one_job, assert_stopped, at_once, sizes_of

FLAVOURS = ["pmix", "pmi2", "none"]
ADVICE = "--mpi=pmi2"
# Runs what follows where the munge daemon cannot be reached.
WITHOUT_MUNGE = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /run/munge; exec "$@"', "-"]


@pytest.fixture
def job(koine):
    return koine.program("wireup/job")


@pytest.fixture
def srun(cluster):
    def run(flavour, flags, *argv, **options):
        # A step then takes one CPU of each node, so that several fit, and none says that it waits.
        return cluster.run("srun", "--quiet", "--overcommit", f"--mpi={flavour}", *flags.split(),
                           *argv, **options)
    return run


@pytest.mark.parametrize("flavour", FLAVOURS)
@pytest.mark.parametrize("flags, hosts", [
    ("-N3 -n5 -m block", "n1 n1 n2 n2 n3"),
    ("-N3 -n7 -m cyclic", "n1 n2 n3 n1 n2 n3 n1"),
    ("-w n2 -n3", "n2 n2 n2"),
])
def test_one_job(srun, job, flavour, flags, hosts):
    ranks = assert_one_job(srun(flavour, flags, job), hosts)
    assert all(bool(rank["pmix"]) == (flavour == "pmix") for rank in ranks)


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_arbitrary_placement_as_another_user(cluster, public_koine, flavour):
    hosts = "n3 n1 n1 n3 n2 n3"
    (cluster.shared / "hosts").write_text(hosts.replace(" ", "\n") + "\n")
    result = cluster.run("srun", "--quiet", f"--mpi={flavour}", "-n6", "-m", "arbitrary",
                         public_koine.program("wireup/job"), user=USER,
                         env={"SLURM_HOSTFILE": "hosts",
                              "LD_LIBRARY_PATH": str(public_koine.build / "lib")})
    assert {rank["user"] for rank in assert_one_job(result, hosts)} == {USER_ID}


@pytest.mark.parametrize("flavour", ["pmix", "none"])
def test_heterogeneous_step(cluster, job, flavour):
    """Slurm's pmi2 plugin never ends a barrier in such a step, for any client. And at times
    srun 22.05 hangs once all tasks have ended, whatever they ran, so those report their ends."""
    script = """
        ended=$(mktemp -d -p .)
        : >"$ended.out"
        set -- sh -c '"$0" && mktemp -p "$1" >/dev/null' "$0" "$ended"
        srun --quiet --mpi=$FLAVOUR -wn1 -N1 -n1 "$@" : '-wn[2-3]' -N2 -n2 "$@" >"$ended.out" &
        while [ "$(ls "$ended" | wc -l) $(wc -l <"$ended.out")" != "3 3" ]; do
            kill -0 $! 2>/dev/null || break
            sleep 0.1
        done
        kill -KILL $! 2>/dev/null
        cat "$ended.out"
        [ "$(ls "$ended" | wc -l)" = 3 ]"""
    result = cluster.run("salloc", "--quiet", "-N3", "-n6", "sh", "-c", script, job,
                         env={"FLAVOUR": flavour})
    assert_one_job(result, "n1 n2 n3")


def test_pmi2_on_the_wire(srun, job):
    assert_one_job(srun("pmi2", "-w n[1-2] -n3 -m cyclic", job, env={"KOINE_WIREUP": "pmi2"}),
                   "n1 n2 n1")


def test_wrapper_that_closes_the_pmi_socket(srun, job):
    wrapper = [sys.executable, "-ISc",
               "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1]))"]
    assert_one_job(srun("pmi2", "-w n[1-2]", *wrapper, job), "n1 n2")


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_programs_in_turn_and_programs_run_by_a_rank(srun, job, flavour):
    script = '"$0" run "$0" && "$0" run "env -u _KOINE_ANCESTOR $0"'
    assert sizes_of(srun(flavour, "-N2", "sh", "-c", script, job)) == [1, 1, 2, 2, 2, 2]


def test_task_farm(srun, job):
    assert sizes_of(srun("none", "-N2 -n3", job, env={"KOINE_WIREUP": "alone"})) == [1, 1, 1]


def test_bare_program_in_an_allocation_is_alone(cluster, job):
    assert sizes_of(cluster.run("salloc", "--quiet", "-N2", "-n4", job)) == [1]
    # sbatch --wait would poll only after two seconds.
    result = cluster.run("sh", "-c", 'mkfifo out; sbatch --quiet -N2 -n4 -o out --wrap "$0"; '
                         "cat out; rm out", job)
    assert sizes_of(result) == [1]


def test_program_typed_at_an_interactive_prompt_is_alone(cluster, job):
    result = cluster.run(sys.executable, "-ISc", "import pty, sys; pty.spawn(sys.argv[1:])",
                         "srun", "-N2", "--pty", "sh", "-c", '[ -t 0 ] && set -m && "$0"; :', job)
    assert '"rank": 0, "size": 1,' in result.stdout


def test_plain_srun_without_munge_uses_a_shared_file(cluster, srun, job):
    assert_one_job(srun("none", "-w n[1-3]", *WITHOUT_MUNGE, job), "n1 n2 n3")
    assert not list(cluster.folder.rglob(".koine-*"))


def test_plain_srun_where_node_names_are_no_host_names(cluster, srun, job):
    (cluster.shared / "head-only").write_text("10.77.0.1 head\n")
    script = 'mount --bind head-only /etc/hosts; exec "$0"'
    assert_one_job(srun("none", "-w n[2-3]", "unshare", "--mount", "sh", "-c", script, job),
                   "n2 n3")


# Before it becomes the second task, it calls the first with silence, junk and a wrong proof.
OUTSIDERS_FIRST = """
import os, socket, sys, time
calls = []
for words in [b"", b"junk", b"x" * 200] * (os.environ["SLURM_PROCID"] == "1"):
    while (call := socket.socket()).connect_ex(("n1", 5000)):
        time.sleep(0.05)
    call.sendall(words)
    call.set_inheritable(True)
    calls.append(call)
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_outsiders_at_the_bootstrap_port_of_a_plain_srun(srun, job):
    assert_one_job(srun("none", "-w n[1-2]", sys.executable, "-ISc", OUTSIDERS_FIRST, job,
                        env={"KOINE_TCP_PORTS": "5000"}), "n1 n2")


def test_plain_srun_that_cannot_meet_names_the_flag(srun, public_koine):
    job = public_koine.program("wireup/job")
    other_user = f'[ $SLURM_PROCID = 0 ] || set -- setpriv --reuid={USER_ID} "$@"; exec "$@"'
    cases = [
        ("-N2 -n2", ["sh", "-c", '[ $SLURM_PROCID = 1 ] || "$0"'], "did not come"),
        ("-N1 -n2", ["sh", "-c", '[ $SLURM_PROCID = 1 ] || "$0"'], "did not call MPI_Init"),
        ("-N2 -n2", ["sh", "-c", other_user, "-"], "munge"),
        ("-N2 -n2 -D /run/tmp", [*WITHOUT_MUNGE, "env", "HOME=/run/tmp"], "shares neither"),
    ]

    def check(flags, wrapper, words, factor):
        result = srun("none", flags, *wrapper, job, timeout=120,
                      env={"KOINE_START_TIME": f"{4 * factor}s",
                           "LD_LIBRARY_PATH": str(public_koine.build / "lib")})
        assert_stopped(result, words, ADVICE)

    at_once(lambda case: with_rising_time_limit(lambda factor: check(*case, factor)), cases)


def test_plain_srun_waits_for_late_tasks(srun, job):
    """The late one is the first of all, its neighbour, or the first of the other node."""
    def run(late):
        return srun("none", "-w n[1-2] -n3 -m block", "sh", "-c",
                    f'[ $SLURM_PROCID = {late} ] && sleep 3; exec "$0"', job,
                    env={"KOINE_CONNECT_TIME": "1500ms"})

    for result in at_once(run, [0, 1, 2]):
        assert_one_job(result, "n1 n1 n2")


def test_plain_srun_is_quick_to_name_a_node_that_cannot_be_reached(srun, job):
    script = '[ $SLURM_PROCID = 0 ] || exec unshare --net "$0"'
    assert_stopped(srun("none", "-w n[1-2]", "sh", "-c", script, job,
                        env={"KOINE_CONNECT_TIME": "200ms"}), "n1, within KOINE_CONNECT_TIME")


def test_time_for_which_tasks_are_stopped_does_not_count(srun, job):
    def run(flavour, late, factor):
        limit = 4 * factor
        script = f"""[ $SLURM_PROCID = {late} ] && sleep {limit + 2} && exec "$0"
            "$0" & sleep 1; kill -STOP $!; sleep {limit + 0.5}; kill -CONT $!; wait $!"""
        result = srun(flavour, "-w n[1-2] -n3 -m block", "sh", "-c", script, job, timeout=120,
                      env={"KOINE_START_TIME": f"{limit}s", "KOINE_CONNECT_TIME": f"{limit}s"})
        assert_one_job(result, "n1 n1 n2")

    for cases in [("none", 0), ("none", 1), ("none", 2)], [("pmi2", 1), ("pmix", 1)]:
        at_once(lambda case: with_rising_time_limit(lambda factor: run(*case, factor)), cases)


def test_rank_that_dies_before_it_starts_ends_the_step(srun, job):
    cases = [("pmi2", 2), ("pmix", 2), ("pmi2", 1), ("pmix", 1)]
    for result in at_once(lambda case: srun(case[0], "-N2 -n3 -m block", "sh", "-c",
                                            f'[ $SLURM_PROCID = {case[1]} ] || exec "$0"', job,
                                            env={"KOINE_START_TIME": "1s"}), cases):
        assert_stopped(result, "KOINE_START_TIME")


@pytest.mark.parametrize("rank, how, words", [
    (1, "kill", "rank 1"),
    (2, "exit", "rank 2"),
    (2, "abort", "MPI_Abort was called with error code 7"),
])
def test_dead_rank_ends_the_step(srun, job, rank, how, words):
    """Rank 1 shares its node, and rank 2 does not. Nobody has talked to either."""
    results = at_once(lambda flavour: srun(flavour, "-N2 -n3 -m block", job, "end", rank, how),
                      FLAVOURS)
    # Slurm's PMIx server may notice first.
    assert results[0].returncode != 0
    for result in results[1:]:
        assert_stopped(result, words)


def test_machine_without_libpmix_falls_back_on_the_bootstrap(srun, system_pmix, job):
    hide = f'mount --bind /dev/null {system_pmix}; exec "$0"'
    ranks = assert_one_job(srun("pmix", "-w n[1-2]", "unshare", "--mount", "sh", "-c", hide, job),
                           "n1 n2")
    assert not any(rank["pmix"] for rank in ranks)


def test_useless_pmix_library_ends_the_step(srun, job):
    result = srun("pmix", "-N2 -n4", job, env={"KOINE_PMIX_LIBRARY": "/no/libpmix.so"})
    assert_stopped(result, "/no/libpmix.so", ADVICE)
