from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import assert_healthy
from mpiexec.jobs import HOST

SHARED = {"KOINE_NAME_SCOPE": "user"}


@pytest.mark.parametrize("flags", ["-n 2", "-n 5", "-launcher fork -hosts a:1,b:2"])
def test_ports_names_and_join_within_a_job(job, flags):
    assert_healthy(job(flags, "ports"))


def test_mpiexec_keeps_names_where_no_file_can_be_written(job):
    assert_healthy(job("-n 2", "ports", env={"KOINE_NAME_DIRECTORY": "/dev/null/names"}))


def test_a_lone_process_says_why_it_cannot_publish(job):
    result = job(None, "service", "serve", env={"KOINE_NAME_DIRECTORY": "/dev/null/names"})
    assert result.returncode != 0 and "/dev/null/names/ cannot be opened" in result.stderr


def test_a_client_s_timeout_does_not_run_while_it_is_stopped(job):
    assert_healthy(job("-n 2", "stopped_client"))


def run_both(job, server_flags, client_flags, *ending):
    with ThreadPoolExecutor() as pool:
        server = pool.submit(job, server_flags, "service", "serve", *ending, env=SHARED)
        client = job(client_flags, "service", "call", *ending, env=SHARED)
        return server.result(), client


@pytest.mark.parametrize("server_flags, client_flags, outputs", [
    (None, None, ["met 1\n", "met 1\n"]), ("-n 3", "-n 2", ["met 2\n", "met 3\n"])])
@pytest.mark.parametrize("ending", ["", "message"])
def test_two_jobs_connect_by_name(job, tmp_path, server_flags, client_flags, outputs, ending):
    for result, output in zip(run_both(job, server_flags, client_flags, ending), outputs):
        assert_healthy(result)
        assert result.stdout == output
    assert not list(tmp_path.glob(".koine/names/*"))


def test_a_server_outlives_a_client_that_dies_after_disconnecting(job):
    server, client = run_both(job, "-n 2", None, "disconnect-and-crash")
    assert_healthy(server)
    assert client.returncode == 9


def test_the_death_of_a_connected_job_ends_the_other(job):
    server, _ = run_both(job, "-n 2", None, "crash")
    assert server.returncode != 0 and f"of another job on {HOST} has ended" in server.stderr


def test_a_dead_servers_name_and_port_are_refused(job, tmp_path):
    port = job(None, "service", "serve", "vanish", env=SHARED).stdout
    assert len(list(tmp_path.glob(".koine/names/*"))) == 1
    assert "no service 'ocean'" in job(None, "service", "look", env=SHARED).stderr
    assert not list(tmp_path.glob(".koine/names/*"))
    assert "the port's process is gone" in job(None, "service", "dial", port.upper()).stderr


@pytest.mark.parametrize("flags", ["-n 2", "-launcher fork -hosts a:1,b:1"])
def test_a_closed_port_costs_no_wake_ups_and_still_rejects(job, flags):
    assert_healthy(job(flags, "closed_port", "rejected"))
