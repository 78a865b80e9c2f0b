"""Other launchers' variables and parameters, and the ranks' environment. Where the case says so,
Open MPI runs it too."""

import shutil

import pytest

from harness import assert_healthy
from mpiexec.jobs import (assert_refused, fast_clock, lines, remote_shell, sh, simulated,
                          with_rising_time_limit)

SHOW = '#!/bin/sh\necho "$OMPI_COMM_WORLD_RANK ${A-none} ${B-none}"\n'
FILES = {
    "app": "-n 1 -x A=1 ./show\n-n 1 ./show\n-n 1 -x B=2 ./show\n",
    "headed": "-x A=1\n-n 1 ./show\n-n 1 ./show\n",
    "flags.conf": "# why\n--mca btl self -x A=1\n-x B = \"x y\" \n",
    "other.conf": "-x A=2 -x B=2\n",
    "list.conf": "/* why\n */\n// why\nmca_base_env_list = A=#1;B=2 # why\npml = ob1\n",
    "quoted.conf": "mca_base_env_list = 'A=x #y' # why\n",
    "inner/found.conf": "-x A=1\n",
    "hydra.conf": "-genv A 1 -genv B 1\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "inner").mkdir()
    for name, text in {"show": SHOW, **FILES}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "show").chmod(0o755)
    return tmp_path


def open_mpi(koine, *argv, **options):
    if not shutil.which("mpirun.openmpi"):
        pytest.skip("OPEN MPI IS NOT INSTALLED")
    return koine.run("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", *argv, **options)


LIST = "OMPI_MCA_mca_base_env_list"
AS_IN_OPEN_MPI = [
    ("--app app", {}, ["0 1 none", "1 none none", "2 none 2"]),
    ("-n 1 ./show : -n 1 -x A=1 ./show : -n 1 ./show", {},
     ["0 none none", "1 1 none", "2 none none"]),
    ("--mca mca_base_env_list A=1=2;B= -n 1 ./show", {"A": "old"}, ["0 1=2 "]),
    ("-n 1 ./show : -n 1 ./show", {LIST: "A=1", "A": "old"}, ["0 1 none", "1 1 none"]),
    ("--mca mca_base_env_list B=2 -n 1 ./show", {LIST: "A=1"}, ["0 none 2"]),
    ("-n 1 ./show", {LIST: "A=x;y+B=2", LIST + "_delimiter": "+"}, ["0 x;y 2"]),
    ("-tune other.conf -x A=3 -n 1 ./show", {}, ["0 3 2"]),
]


@pytest.mark.parametrize("words, env, expected", AS_IN_OPEN_MPI + [
    ("-x A=1 -n 1 ./show : -n 1 -x A=2 ./show : -n 1 ./show", {},
     ["0 1 none", "1 2 none", "2 1 none"]),
    ("-x B=9 --app app", {}, ["0 1 9", "1 none 9", "2 none 2"]),
    ("--app headed", {}, ["0 1 none", "1 1 none"]),
    ("--mca mca_base_env_list A=1,B=2 --mca mca_base_env_list_delimiter , -n 1 ./show", {},
     ["0 1 2"]),
    ("-x A -x B=3 --mca mca_base_env_list A=1;B=2 -n 1 ./show", {"A": "own"}, ["0 own 3"]),
    ("-tune flags.conf,other.conf -n 1 ./show", {"A": "old"}, ["0 1 x y"]),
    ("-am list.conf -n 1 ./show", {}, ["0 #1 2"]),
    ("-am quoted.conf -n 1 ./show", {}, ["0 x #y none"]),
    ("-am list.conf -n 1 ./show", {LIST: "A=3"}, ["0 3 none"]),
    ("-n 1 ./show", {"OMPI_MCA_mca_base_param_files": "absent,list.conf"}, ["0 #1 2"]),
    ("-n 1 ./show", {"OMPI_MCA_mca_base_envar_file_prefix": "found.conf",
                     "OMPI_MCA_mca_base_param_file_path": "/absent:inner"}, ["0 1 none"]),
    ("-genv B 2 -n 1 ./show", {"HYDRA_CONFIG_FILE": "hydra.conf"}, ["0 1 2"]),
    ("-n 1 ./show", {"HYDRA_CONFIG_FILE": "absent"}, ["0 none none"]),
    ("-n 1 ./show", {"OMPI_MCA_orte_fork_agent": "env A=1"}, ["0 1 none"]),
    ("--runtime-options exec-agent=env -n 1 A=1 ./show", {}, ["0 1 none"]),
])
def test_variables_of_the_ranks(koine, folder, words, env, expected):
    assert lines(koine.mpiexec(*words.split(), env=env, cwd=folder)) == expected


@pytest.mark.parametrize("words, env, expected", AS_IN_OPEN_MPI)
def test_open_mpi_gives_the_same_variables(koine, folder, words, env, expected):
    result = open_mpi(koine, *words.split(), env=env, cwd=folder)
    assert sorted(result.stdout.splitlines()) == expected


@pytest.mark.parametrize("flags, env, expected", [
    ("", {"HYDRA_ENV": "none"}, "none none"), ("-genvall", {"HYDRA_ENV": "none"}, "1 2"),
    ("-genvnone -envall", {}, "1 2"), ("-genvall -envlist A", {}, "1 none"),
    ("-genvnone --mca mca_base_env_list B", {}, "none 2"),
])
def test_what_is_forwarded(koine, folder, flags, env, expected):
    result = koine.mpiexec(*remote_shell(folder), "-H", "a", *flags.split(), "./show", cwd=folder,
                           env={"A": "1", "B": "2", **env})
    assert lines(result) == [f"0 {expected}"]


@pytest.mark.parametrize("text, words", [
    ("pml ob1", "neither NAME = VALUE"), ("-x A=1 stray", '"stray" is not a flag'),
    ("-n 2", "for one program"), ("-tune t", "belongs on the command line"),
    ("orte_tag_output = maybe", "orte_tag_output needs true or false"),
])
def test_mistake_in_a_parameter_file_gives_its_line(koine, tmp_path, text, words):
    (tmp_path / "t").write_text(f"\n{text}\n")
    assert_refused(koine.mpiexec("-tune", "t", "true", cwd=tmp_path), "t:2: ", words)


def test_tuning_data_of_intel_mpi_is_passed_over(koine, tmp_path):
    (tmp_path / "tuning.dat").write_bytes(bytes(range(256)))
    result = koine.mpiexec("-tune", tmp_path / "tuning.dat", "-n", 1, "echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n") and "no effect" in result.stderr


@pytest.mark.parametrize("name, value", [
    ("OMPI_MCA_orte_xml_output", "1"), ("OMPI_MCA_orte_xterm", "0"),
    ("PRTE_MCA_state_base_max_restarts", "3"), ("OMPI_MCA_opal_abort_delay", "-1"),
    ("OMPI_MCA_orte_launch_agent", "singularity exec image orted"),
    ("OMPI_MCA_opal_set_max_sys_limits", "stacksize:unlimited"), ("I_MPI_GTOOL", "gdb:0"),
    (LIST + "_delimiter", "::"), ("I_MPI_JOB_ABORT_SIGNAL", "99"),
])
def test_variable_is_refused_by_name(koine, name, value):
    assert_refused(koine.mpiexec("true", env={name: value}), name)
    assert_healthy(koine.mpiexec("--version", env={name: value}))


def test_variable_of_the_launcher_for_one_of_several_programs_is_refused(koine):
    assert_refused(koine.mpiexec("true", ":", "-env", "I_MPI_JOB_TIMEOUT", 9, "true"), "-genv")


def test_what_sites_set_in_every_job_is_harmless(koine):
    env = dict(word.split("=", 1) for word in """
        OMPI_MCA_plm_slurm_args=--external-launcher PRTE_MCA_plm_slurm_args=--external-launcher
        HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher I_MPI_ROOT=/opt/intel I_MPI_FABRICS=shm:ofi
        I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=--external-launcher I_MPI_PMI_LIBRARY=libpmi2.so
        OMPI_MCA_pml=ucx OMPI_MCA_btl=^openib OMPI_MCA_opal_set_max_sys_limits=1 MPI_HOME=/opt
        PRTE_MCA_ess_base_forward_signals=all
        OMPI_MCA_orte_keep_fqdn_hostnames=true OMPI_MCA_orte_tmpdir_base=/scratch
        OMPI_MCA_mpi_ft_enable=false OMPI_MCA_orte_xterm= I_MPI_JOB_SIGNAL_PROPAGATION=1""".split())
    assert lines(koine.mpiexec("-n", 1, "echo", "ran", env=env)) == ["ran"]


def test_parameters_for_output(koine):
    result = koine.mpiexec("--mca", "orte_tag_output", 1, "-n", 1, *sh("echo x >&2"),
                           env={"OMPI_MCA_iof_base_redirect_app_stderr_to_stdout": "true"})
    assert lines(result) == ["[1,0]<stdout>:x"]


# Task 0 fails as $0 says. Once it is gone, task 1 finishes, and exits with $1.
FARM = """if [ $OMPI_COMM_WORLD_RANK = 0 ]; then echo $$ >pid; eval "$0"; fi
          until [ -s pid ] && [ ! -e /proc/$(cat pid) ]; do sleep 0.01; done
          sleep 0.1; echo finished; exit $1"""
ANY_STATUS = "--mca orte_abort_on_non_zero_status 0"


@pytest.mark.parametrize("flags, env, how, status", [
    (ANY_STATUS, {}, "exit 3", 0),
    ("--runtime-options ERROR-NONZERO=f", {}, "exit 3", 0),
    ("", {"PRTE_MCA_state_base_error_non_zero_exit": "false"}, "exit 3", 0),
    ("-disable-auto-cleanup", {}, "kill -KILL $$", 137),
    ("--runtime-options recoverable", {}, "exit 3", 3),
    ("", {"I_MPI_FAULT_CONTINUE": "on"}, "exit 3", 3),
])
def test_farm_goes_on_and_each_failure_is_named(koine, tmp_path, flags, env, how, status):
    result = koine.mpiexec(*flags.split(), *simulated("a,b"), *sh(FARM), how, 4, env=env,
                           cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, "finished\n")
    first, second = sorted(result.stderr.splitlines())
    assert "rank 0 on a" in first and "rank 1 on b exited with status 4" in second


def test_open_mpi_ends_a_farm_with_the_same_status(koine, tmp_path):
    result = open_mpi(koine, *ANY_STATUS.split(), "-n", 2, *sh(FARM), "exit 3", 4, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "finished\n")


@pytest.mark.parametrize("flags, how, status", [
    (ANY_STATUS, "kill -KILL $$", 137), (ANY_STATUS, "join; exit 3", 3),
    ("--mca orte_enable_recovery 1 --disable-recovery", "exit 3", 3),
    ("--mca orte_allowed_exit_without_sync 1", "exit 3", 3),
])
def test_failure_that_is_not_spared(koine, flags, how, status):
    script = f"[ $PMI_RANK = 1 ] && exec sleep 99; {how}"
    assert_refused(koine.mpiexec(*flags.split(), "-n", 2, *sh(script)), "rank 0", status=status)


def test_exit_without_finalize_may_be_allowed(koine):
    assert_healthy(koine.mpiexec("--mca", "orte_allowed_exit_without_sync", 1, "-n", 2,
                                 *sh("join; barrier")))


def test_spared_ranks_do_not_wait_in_mpi_init_for_ever(koine):
    script = '[ $PMI_RANK = 1 ] && exec "$0"; exit 3'
    result = koine.mpiexec(*ANY_STATUS.split(), "-n", 2, *sh(script),
                           koine.program("mpiexec/probe"))
    assert result.returncode == 1 and "while other ranks wait for it" in result.stderr


def test_spared_ranks_do_not_wait_in_a_collective_for_ever(koine, tmp_path):
    result = koine.mpiexec("--mca", "orte_allowed_exit_without_sync", 1, "-x", "LD_PRELOAD=", "-n",
                           2, koine.program("mpiexec/probe"), 1, "exit", 0,
                           env=fast_clock(tmp_path))
    assert result.returncode == 1 and "have waited in MPI for 10 minutes" in result.stderr, result


def test_signal_for_the_other_ranks_and_their_time(koine):
    """The signal may come within `barrier`, whose standard output is discarded."""
    script = """exec 9>&1; trap 'sleep 2.3; echo saved >&9; exit' USR1
                barrier; [ $PMI_RANK = 0 ] && exit 3
                while :; do (trap '' USR1; sleep 0.01); done 2>/dev/null"""
    result = koine.mpiexec("--mca", "odls_base_sigkill_timeout", 50, "-n", 2, *sh(script),
                           env={"I_MPI_JOB_ABORT_SIGNAL": "10"})
    assert (result.returncode, result.stdout) == (3, "saved\n")


def test_time_limit_with_a_signal_of_choice(koine):
    script = "trap 'echo saved; exit' USR2; while :; do sleep 0.01; done"

    def attempt(factor):
        result = koine.mpiexec("-n", 1, *sh(script), env={
            "I_MPI_JOB_TIMEOUT": str(factor), "I_MPI_JOB_TIMEOUT_SIGNAL": "12"})
        assert (result.returncode, result.stdout) == (110, "saved\n")
    with_rising_time_limit(attempt)


def test_time_limit_with_colons(koine, tmp_path):
    result = koine.mpiexec("--runtime-options", "timeout=00:02:03", "-x", "LD_PRELOAD=", "-n", 1,
                           "sleep", 99, env=fast_clock(tmp_path))
    assert result.returncode == 110 and "time limit of 123 s" in result.stderr
