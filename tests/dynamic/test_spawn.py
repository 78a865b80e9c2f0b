import pytest

from harness import assert_healthy
from wireup.jobs import at_once

TWO_HOSTS = "-launcher fork -hosts a:2,b:2"


@pytest.mark.parametrize("flags, transports", [
    (None, ""), ("-n 1", ""), ("-n 3", "shm"), ("-n 2", "tcp"), (f"{TWO_HOSTS} -n 3", "")])
def test_three_generations_build_communicators_together(job, koine, flags, transports):
    assert_healthy(job(flags, "family", env=koine.over(transports)))


def test_children_wire_up_through_mpiexec_however_their_parent_started(job):
    assert_healthy(job(None, "family", env={"KOINE_WIREUP": "alone"}))


def test_a_lone_process_outlasts_its_children(job, koine, tmp_path):
    (tmp_path / "below").mkdir()
    (tmp_path / "child").symlink_to(koine.program("dynamic/spawner"))
    with (tmp_path / "output").open("w") as output:
        assert_healthy(koine.run("sh", "-c", f"./child 2 ./child wdir below >{output.name}",
                                 cwd=tmp_path, env={"KOINE_TCP_INTERFACES": "lo"}))
    assert (tmp_path / "output").read_text().split()[1::2] == [str(tmp_path / "below")] * 2


@pytest.mark.parametrize("hint, hosts", [((), ["a", "b"]), (("host", "b"), ["b", "b"])])
def test_children_are_placed(job, koine, hint, hosts):
    result = job(f"{TWO_HOSTS} -n 1", "spawner", 2, koine.program("dynamic/spawner"), *hint)
    assert_healthy(result)
    assert sorted(result.stdout.split()[::2]) == hosts


@pytest.mark.parametrize("flags, parents", [(None, 1), ("-n 2", 2)])
@pytest.mark.parametrize("arguments, why", [
    ((2, "no-such-program"), "cannot find the program no-such-program"),
    ((2, "true"), "exited with status 0 before it called MPI_Init"),
    ((1, "false"), "exited with status 1 before it called MPI_Init"),
    ((1, "true", "host", "elsewhere"), "elsewhere is not a host"),
    ((1000000, "true"), "no room for 1000000 more ranks"),
], ids=["missing", "no-mpi", "failing", "host", "room"])
def test_every_parent_learns_why_a_spawn_failed(job, flags, parents, arguments, why):
    result = job(flags, "spawner", *arguments)
    assert_healthy(result)
    assert result.stdout.count(why) == parents, result.stdout


def test_children_with_an_emptied_environment_find_their_parent(job, koine, tmp_path):
    child = tmp_path / "child"
    child.write_text(f"#!/bin/sh\nexec env -i '{koine.program('dynamic/spawner')}'\n")
    child.chmod(0o755)
    result = job("-n 1", "spawner", 2, child)
    assert_healthy(result)
    assert result.stdout.count(str(tmp_path)) == 2


def test_the_binding_of_parents_does_not_keep_them_from_spawning(job, koine, tmp_path):
    spawner = koine.program("dynamic/spawner")
    (tmp_path / "ranks").write_text("rank 0=localhost slot=0\n")
    for flags in "-rankfile ranks", None:
        result = job(flags, "spawner", 2, spawner, env={"I_MPI_PIN_PROCESSOR_LIST": "shift=2"})
        assert_healthy(result)
        assert result.stdout.count(str(tmp_path)) == 2


def test_no_oversubscription_holds_for_children(job):
    result = job(f"{TWO_HOSTS} -nooversubscribe -n 3", "spawner", 2, "true")
    assert_healthy(result)
    assert "no room for 2 more ranks beside the 3 that run: the job has 4 slots" in result.stdout


@pytest.mark.parametrize("flags", [None, "-n 2"])
def test_a_child_that_aborts_ends_its_parents(job, koine, flags):
    result = job(flags, "spawner", 2, koine.program("dynamic/spawner"), "env", "ABORT=1")
    assert result.returncode != 0 and "MPI_Abort was called with error code 7" in result.stderr


@pytest.mark.parametrize("flags", [None, "-n 2"])
def test_threads_spawn_at_the_same_time(job, flags):
    assert_healthy(job(flags, "threads"))


def test_a_child_that_has_disconnected_fails_alone(job):
    cases = [("-n 1", "exit", 3), ("-n 1", "abort", 3), ("-n 1", "crash", 137), (None, "abort", 0)]
    results = at_once(lambda case: job(case[0], "failing_child", case[1]), cases)
    for result, (_, _, status) in zip(results, cases):
        assert (result.returncode, result.stdout) == (status, "saved\n"), result
        assert result.stderr.count("has disconnected from go on") == 1


def test_a_child_that_has_connected_again_ends_its_parent(job):
    result = job("-n 1", "failing_child", "exit", "reconnect")
    assert (result.returncode, result.stdout) == (3, "")
