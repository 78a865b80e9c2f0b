"""What holds for the launcher of every batch system but Slurm."""

import random
import shutil

import pytest

from mpiexec.jobs import assert_refused, lines, running, sh, wait_for
from wireup.jobs import assert_one_job

SHOW_WAY = sh("echo $(uname -n) ${SSH_CLIENT:+ssh}")


def test_one_job_is_formed_without_ssh(job, koine):
    result = job.without_ssh().run(job.mpiexec, koine.program("wireup/job"))
    assert_one_job(result, "n1 n1 n2 n2 n3 n3")


def test_agents_start_further_agents_and_ranks_keep_their_hosts_variables(job):
    result = job.without_ssh().run(job.mpiexec, "-fan-out", 1, "-H", "n3,N2.example.org",
                                   *sh(f"echo $(uname -n) ${job.marker}"))
    (first, mark), (second, other_mark) = (line.split() for line in lines(result))
    assert (first, second) == ("n2", "n3") and job.env.get(job.marker) not in (mark, other_mark)


def test_any_path_and_any_bytes_arrive(job):
    folder = job.hosts.shared / "it's $HOME; here"
    folder.mkdir(exist_ok=True)
    data = random.Random(3).randbytes(3_000_000)
    result = job.without_ssh().run(shutil.copy(job.mpiexec, folder), "-H", "n2", "cat", input=data,
                                   text=False)
    assert (result.returncode, result.stderr, result.stdout == data) == (0, b"", True)


def test_failed_rank_and_lost_agent_end_the_job(job):
    def fail(how):
        return job.run(job.mpiexec, "-H", "n1,n2",
                       *sh(f"barrier; [ $PMI_RANK = 1 ] && {how}; exec sleep 1000"))

    assert_refused(fail("exit 7"), "rank 1 on n2 exited with status 7", status=7)
    assert_refused(fail("kill -9 $PPID && exit"), "lost the ranks on n2")


def test_children_are_spawned_on_a_host_that_had_no_ranks(job):
    request = "mcmd=spawn\nnprocs=2\nexecname=uname\narg1=-n\nendcmd"
    result = job.without_ssh().run(job.mpiexec, "-n", 1, *sh('ask "$0"'), request)
    assert lines(result) == ["cmd=spawn_result rc=0 msg=success", "n1", "n2"]


def test_signals_reach_the_ranks_and_none_outlives_a_killed_mpiexec(job):
    script = "trap 'echo got' USR1; echo $$; while :; do sleep 0.02; done"
    with running(*job.hosts.enter("n1"), "sh", "-c", 'echo $$; exec "$@"', "sh", job.mpiexec, "-H",
                 "n2", *sh(script), env=job.env) as process:
        mpiexec, rank = (process.stdout.readline().strip() for _ in range(2))
        job.run("sh", "-c", f"kill -USR1 {mpiexec}")
        assert process.stdout.readline() == "got\n"
        job.run("sh", "-c", f"kill -KILL {mpiexec}")
        wait_for(lambda: job.hosts.run("test", "-e", f"/proc/{rank}", node="n2").returncode)


def test_ssh_takes_over_where_the_launcher_refuses(job):
    real = job.run("sh", "-c", f"command -v {job.launcher}").stdout.strip()
    job = job.replacing(job.launcher, f'case "$*" in *--koine-*) echo not here >&2; exit 3; esac\n'
                                      f'exec {real} "$@"')
    result = job.run(job.mpiexec, "-ppn", 1, *SHOW_WAY)
    assert result.returncode == 0
    assert sorted(result.stdout.splitlines()) == ["n1", "n2 ssh", "n3 ssh"]
    warning, = result.stderr.splitlines()
    assert "through ssh, outside the job's limits" in warning and "status 3: not here" in warning
    said = job.run(job.mpiexec, "-explain", "-H", "n2,n3", "true").stderr
    assert f"since it is {job.system}'s own" in said
    assert "on n2 start through ssh" in said and "on n3 start through ssh" in said
    assert_refused(job.without_ssh().run(job.mpiexec, "-H", "n2", "true"),
                   "cannot start ranks on n2", "status 3: not here; then ssh", "ssh is forbidden")


def test_only_a_host_outside_the_allocation_needs_ssh(job):
    flags = "-H", "n2,head,n3"
    assert lines(job.run(job.mpiexec, *flags, *SHOW_WAY)) == ["head ssh", "n2", "n3"]
    plan = job.run(job.mpiexec, "-dry-run", *flags, "true").stdout
    assert f"allocation: {job.system}\n" in plan and f"/{job.launcher} " in plan.replace(",", " ")
    assert "and for head, which is not in the allocation" in plan


@pytest.mark.parametrize("flags, env, launcher", [
    ("", {"PATH": "/usr/bin"}, "ssh, since pbsdsh is not in PATH"),
    ("", {"PATH": "/usr/bin", "PBS_EXEC": "."}, "./bin/pbsdsh, since"),
    ("", {"PBS_JOBID": "8.head"}, "ssh, since PBS_NODEFILE is not the file that PBS made"),
    ("", {"HYDRA_BOOTSTRAP": "slurm", "I_MPI_HYDRA_BOOTSTRAP": "lsf"}, "/pbsdsh, since"),
    ("", {"I_MPI_HYDRA_BOOTSTRAP": "ssh", "HYDRA_BOOTSTRAP": "slurm"}, "ssh\n"),
    ("", {"I_MPI_HYDRA_BOOTSTRAP": "pdsh", "OMPI_MCA_plm": "isolated"}, "/pbsdsh, since"),
    ("", {"I_MPI_HYDRA_RMK": "lsf"}, "/pbsdsh, since"),
    ("", {"I_MPI_HYDRA_RMK": "nqs", "I_MPI_PORT_RANGE": "0"}, "/pbsdsh, since"),
    ("-rmk lsf", {"LSB_HOSTS": "a b"}, "/blaunch -n, since"),
    ("-launcher ssh", {}, "ssh\n"),
    ("-launcher pbs", {"PATH": "/usr/bin"}, "ssh, since"),
    ("-launcher-exec login", {}, "login, since a remote shell was named"),
    ("--mca plm ^tm", {}, "ssh, since the parameter plm leaves pbsdsh out"),
    ("--mca plm rsh --mca plm_rsh_agent bin/pbs_tmrsh", {}, " bin/pbsdsh, since"),
    ("--mca plm_rsh_args -4", {}, "/pbsdsh, since"),
    ("-enable-x", {}, "ssh -X, since"),
    ("-launcher lsf", {}, "/blaunch -n\n"),
    ("-launcher sge -launcher-exec 'qrsh -inherit -V'", {}, ": qrsh -inherit -V\n"),
])
def test_choice_of_launcher(pbs, flags, env, launcher):
    result = pbs.run("sh", "-c", f'ln -sfn "$STANDIN" bin; "$0" -dry-run {flags} true', pbs.mpiexec,
                     env=env)
    assert launcher in result.stdout, result


@pytest.mark.parametrize("flags", ["-rmk user", "--mca ras ^tm"])
def test_allocation_may_be_left_out(pbs, flags):
    plan = pbs.run(pbs.mpiexec, "-dry-run", *flags.split(), "true").stdout
    assert "allocation: none, since -rmk or ras leaves PBS out" in plan and "on n2" not in plan


def test_pbs_script_may_name_another_node_file(pbs):
    script = 'echo n3 >some; PBS_NODEFILE=some "$0" sh -c \'echo $(uname -n) $TMPDIR\'; exit'
    result = pbs.without_ssh().run("setsid", "-w", "env", "TMPDIR=/tmp/pbs.7.head", "sh", "-c",
                                   script, pbs.mpiexec)
    assert lines(result) == ["n3 /run/tmp/n3/pbs.7.head"]


def test_first_hosts_gpus_are_not_copied(lsf, flux):
    show = "-ppn", 1, *sh("echo $(uname -n) $CUDA_VISIBLE_DEVICES")
    env = {"CUDA_VISIBLE_DEVICES": "5"}
    assert lines(lsf.run(lsf.mpiexec, *show, env=env)) == ["n1 5", "n2", "n3"]
    assert lines(flux.run(flux.mpiexec, *show, env=env)) == ["n1 5", "n2 1", "n3 2"]


@pytest.mark.parametrize("env, words", [
    ({"RLIST": "rank2/core[0-1,5]\nrank0/core3,gpu[0-1]"},
     ["rank 0 on n1", "rank 1 on n3", "rank 3 on n3"]),
    ({"OWNER": "500"}, ["allocation: none, since the instance of FLUX_URI belongs to another"]),
    ({"FLUX_JOB_ID": "f8"}, ["allocation: none, since this is one task of a Flux job"]),
    ({"PATH": "/usr/bin"}, ["allocation: none, since FLUX_URI is set, but"]),
    ({"MPI_LOCALNRANKS": "1"}, ["allocation: Flux"]),
    ({"LSB_HOSTS": "a b"}, ["allocation: Flux"]),
    ({"LSB_HOSTS": "a b", "PATH": "/usr/bin"}, ["allocation: LSF"]),
    ({"RLIST": "rank3/core0"}, ["flux resource list: the instance has no rank 3"]),
    ({"RLIST": "n1"}, ['flux resource list: "n1" is not a set']),
])
def test_hosts_of_a_flux_instance(flux, env, words):
    result = flux.run(flux.mpiexec, "-dry-run", "true", env=env)
    assert all(word in result.stdout + result.stderr for word in words), result
