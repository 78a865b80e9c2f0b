"""A NIC that carries nothing, a missing library, and too little memory to lock."""

import pytest

from verbs.jobs import EACH_LIBRARY, EVERY_FABRIC, by_choice, quick

NO_UCX = {"KOINE_UCX_LIBRARY": "/missing/libucp.so.0"}
NO_LIBFABRIC = {"KOINE_OFI_LIBRARY": "/missing/libfabric.so.1"}
WITHOUT_THE_RIGHT = ["setpriv", "--bounding-set", "-ipc_lock"]


@pytest.fixture
def job(jobs, koine, tmp_path):
    """Koine chooses its transports. The program checks long messages, puts and gets."""
    def run(env=None, wrapper=(), without=()):
        settings = {name: value for name, value in by_choice(tmp_path).items()
                    if name not in without}
        return jobs.run(*wrapper, koine.program("fabric/remapping"), "munmap",
                        env=settings | (env or {}))
    return run


def assert_fell_back(outcome, network, *phrases):
    assert (outcome.networks, len(outcome.warnings)) == ({network}, 1), outcome
    assert all(phrase in outcome.warnings[0] for phrase in phrases), outcome


@pytest.mark.parametrize("cut_off", [quick("v1 v2"), "v1", "v2"])
def test_a_dead_path_gives_way_to_tcp(job, guests, cut_off):
    with guests.dead_path(cut_off.split()):
        assert_fell_back(job(), "tcp", "rxe0")


@pytest.mark.parametrize("settings", [NO_UCX, NO_LIBFABRIC], ids=["libfabric", "ucx"])
def test_a_dead_path_with_one_library(job, guests, settings):
    with guests.dead_path():
        assert_fell_back(job(settings), "tcp", "rxe0")


def test_a_path_that_is_dead_to_ucx_alone_gives_way_to_libfabric(job):
    assert_fell_back(job(without=["UCX_IB_GID_INDEX"]), "ofi", "rxe0")


@pytest.mark.quick
def test_without_ucx_verbs_is_taken(job):
    outcome = job(NO_UCX)
    assert (outcome.networks, outcome.warnings) == ({"ofi"}, [])


def test_without_either_library_tcp_is_taken(job):
    assert_fell_back(job(NO_UCX | NO_LIBFABRIC), "tcp", "cannot be loaded")


def test_too_little_locked_memory_for_a_library(job):
    outcome = job(wrapper=["prlimit", f"--memlock={8 << 20}", *WITHOUT_THE_RIGHT])
    assert_fell_back(outcome, "tcp", "locked memory is 8192 KiB", "ulimit -l")


@EACH_LIBRARY
def test_the_least_locked_memory_that_is_accepted_is_enough(jobs, fabric):
    jobs.run_over(fabric, "p2p/test_transfer",
                  wrapper=["prlimit", f"--memlock={256 << 20}", *WITHOUT_THE_RIGHT])


@EVERY_FABRIC
def test_messages_and_windows_beyond_the_limit(jobs, fabric):
    jobs.run_over(fabric, "verbs/locked_memory", wrapper=WITHOUT_THE_RIGHT)
