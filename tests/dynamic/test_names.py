"""Who finds a published name."""

import subprocess
from contextlib import contextmanager

import pytest

from harness import assert_healthy, clean_environment

USER = {"KOINE_NAME_SCOPE": "user"}
SLURM = {"SLURM_JOB_ID": "7"}
GLOBAL = ["ompi_global_scope", "true"]
LAUNCHERS = pytest.mark.parametrize("flags", [None, "-n 1"], ids=["alone", "mpiexec"])


@pytest.fixture
def server(koine, tmp_path):
    """A job that keeps a name published. Gives its process and its port."""
    @contextmanager
    def start(flags, *keys, env=None):
        launcher = [koine.command("mpiexec"), *flags.split()] if flags else []
        env = {**clean_environment(), "KOINE_TCP_INTERFACES": "lo", "HOME": str(tmp_path),
               **(env or {})}
        with subprocess.Popen([*launcher, koine.program("dynamic/names"), "publish", *keys],
                              env=env, cwd=tmp_path, text=True, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as process:
            port = process.stdout.readline()
            assert port.startswith("koine-")
            yield process, port
    return start


def files(home):
    return list(home.glob(".koine/names/*"))


@LAUNCHERS
@pytest.mark.parametrize("publisher, seeker, is_found", [
    ({}, {}, False), (USER, {}, False), ({}, USER, False), (USER, USER, True),
    (SLURM, SLURM, True), (SLURM, {}, False), (SLURM, {"SLURM_JOB_ID": "8"}, False),
    (SLURM, {**SLURM, "SLURM_RESTART_COUNT": "1"}, False),
    (SLURM, {**SLURM, "KOINE_NAME_SCOPE": "job"}, False),
    ({**SLURM, "KOINE_NAME_SCOPE": "Job"}, SLURM, False), ({**SLURM, **USER}, SLURM, True),
    ({"PBS_JOBID": "7.head"}, {"PBS_JOBID": "7.head"}, True),
    ({"FLUX_JOB_ID": "f7"}, {"FLUX_JOB_ID": "f7"}, True),
    ({"LSB_JOBID": "7", "LSB_JOBINDEX": "1"}, {"LSB_JOBID": "7", "LSB_JOBINDEX": "2"}, False),
    ({"KOINE_NAME_DIRECTORY": "ours"}, {"KOINE_NAME_DIRECTORY": "ours"}, True),
])
def test_settings_and_allocations(job, server, tmp_path, flags, publisher, seeker, is_found):
    with server(flags, env=publisher) as (_, port):
        answer = job(flags, "names", "look", env=seeker).stdout
    assert answer == port if is_found else "KOINE_NAME_SCOPE=user" in answer
    assert not files(tmp_path)


@pytest.mark.parametrize("publisher, seeker, env, is_found", [
    (GLOBAL, [], {}, True), (["range", "session"], ["range", "session"], {}, True),
    (GLOBAL, ["ompi_lookup_order", "local"], {}, False), (GLOBAL, ["range", "nspace"], {}, False),
    (["ompi_global_scope", "0"], [], USER, False), (["range", "nspace"], [], SLURM, False),
    ([], ["ompi_lookup_order", "global,local"], {}, False),
])
def test_open_mpi_s_info_keys(job, server, publisher, seeker, env, is_found):
    with server("-n 1", *publisher, env=env) as (_, port):
        answer = job("-n 1", "names", "look", *seeker, env=env).stdout
    assert answer == port if is_found else "no service 'ocean'" in answer


def test_mistakes(job):
    assert "give nspace or session" in job(None, "names", "look", "range", "far").stdout
    assert "KOINE_NAME_SCOPE is 'all'" in job(None, "names", "look",
                                              env={"KOINE_NAME_SCOPE": "all"}).stdout


def test_mpiexec_writes_no_file_outside_an_allocation(server, tmp_path):
    with server("-n 1"):
        assert not list(tmp_path.iterdir())


@LAUNCHERS
def test_a_job_shares_names_with_its_children_until_they_end(job, flags):
    assert_healthy(job(flags, "names", "family", env={"KOINE_NAME_SCOPE": "job"}))


def test_the_next_publisher_removes_what_a_killed_one_has_left(job, server, tmp_path):
    with server(None) as (process, _):
        process.kill()
    stale, = files(tmp_path)
    notes = stale.with_name("notes")
    notes.write_bytes(stale.read_bytes())
    assert_healthy(job(None, "names", "family"))
    assert files(tmp_path) == [notes]


def test_the_name_of_a_job_that_was_killed_on_another_host(job, server, tmp_path):
    with server(None, env=SLURM) as (process, port):
        file, = files(tmp_path)
        file.write_text("elsewhere\n" + file.read_text().partition("\n")[2])
        assert job(None, "names", "look", env=SLURM).stdout == port
        process.kill()
    assert "is gone or out of reach" in job(None, "names", "look", env=SLURM).stdout
