"""The registration cache, and what watches unmapping for it."""

import os

import pytest

from harness import assert_healthy

ROOMY = {"KOINE_REGISTRATION_CACHE": "64M"}


def caching(koine, *argv, env=ROOMY, prefix=()):
    result = koine.run(*prefix, koine.program("fabric/caching"), *argv, env=env, timeout=60)
    assert_healthy(result)
    return result.stdout


@pytest.fixture(scope="module")
def monitor(koine):
    """Skips only for what this machine refuses, so that a broken monitor still fails."""
    problem = caching(koine, "print_problem")
    if "is refused" in problem or "older than" in problem or "write-protect" in problem:
        pytest.skip(problem)
    if int(caching(koine, "print_limit")) < 4 << 20:
        pytest.skip("the limit on locked memory is too low")


@pytest.mark.parametrize("case", [
    "nic_keeps_old_pages", "reuse", "static_and_stack", "each_remapping", "read_only",
    "node_memory", "thread_stacks", "silent_replacement", "many_events",
    "many_events_after_a_move", "random_ranges", "races",
    "unreported_unmapping", "mremap_of_the_whole", "many_mappings", "giving_way", "forgetting",
    "other_userfaultfd", "closed_descriptor", "children", "leaves_nothing", "unregistrable"])
def test_cache(koine, monitor, case):
    caching(koine, case)


@pytest.mark.parametrize("case", ["each_remapping", "static_and_stack", "read_only", "node_memory"])
def test_kernel_that_only_lists_mappings(koine, monitor, case):
    caching(koine, case, "query")


@pytest.mark.parametrize("case", ["least_recently_used", "idle_cache"])
def test_bound(koine, monitor, case):
    caching(koine, case, env={"KOINE_REGISTRATION_CACHE": "1M"})


@pytest.mark.parametrize("call, reason", [
    ("userfaultfd", "userfaultfd is refused: Operation not permitted"),
    ("close_range", "close_range is refused"),
    ("register", "has no write-protect mode"),
    ("continue", "does not tell what it watches")])
def test_nothing_is_cached_without_the_kernel(koine, monitor, call, reason):
    assert reason in caching(koine, "not_running", call)
    caching(koine, "each_remapping", call)


def test_off_starts_no_thread(koine):
    assert caching(koine, "not_running", env={"KOINE_REGISTRATION_CACHE": "off"}) == "1 threads: \n"


@pytest.mark.parametrize("text, size", [("8192", 8192), ("16k", 16384), ("0.5 MiB", 1 << 19),
                                        ("2MB", 2 << 20), ("0.001G", 1073741), ("off", 0)])
def test_size(koine, monitor, text, size):
    assert int(caching(koine, "print_limit", env={"KOINE_REGISTRATION_CACHE": text})) == size


def test_size_of_the_wrong_form(koine):
    result = koine.mpiexec("-n", 1, koine.program("fabric/remapping"),
                           env={"KOINE_REGISTRATION_CACHE": "2 pages"})
    assert result.returncode != 0
    assert "KOINE_REGISTRATION_CACHE is '2 pages'; give on, off or a size" in result.stderr


def test_default_leaves_memory_to_the_program(koine, monitor):
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0 < int(caching(koine, "print_limit", env={})) <= memory / 4


def test_half_of_the_locked_memory_is_left(koine, monitor):
    unprivileged = ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
    prefix = ["prlimit", f"--memlock={1 << 20}", *unprivileged]
    assert int(caching(koine, "print_limit", prefix=prefix)) == 1 << 19


def remap(koine, fabric, *arguments, **settings):
    result = koine.mpiexec("-launcher", "fork", "-hosts", "a,b", "-n", 2,
                           koine.program("fabric/remapping"), *arguments,
                           env={**koine.over(fabric), **settings})
    assert_healthy(result)
    return result.stdout


@pytest.mark.parametrize("fabric", ["ucx", "ofi"])
def test_messages_from_remapped_buffers(koine, fabric):
    """These networks pin nothing, so this finds hangs and refused calls; the verbs tests find stale
    pages."""
    assert "mremap_away 8\n" in remap(koine, fabric)


def test_another_rank_s_memory_is_registered_anew_in_each_window(koine, monitor):
    assert_healthy(koine.mpiexec("-launcher", "fork", "-hosts", "a:2,b:1", "-n", 3,
                                 koine.program("fabric/shared_again"), env=koine.over("shm,ucx")))
