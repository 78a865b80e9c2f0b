"""Windows and files give errors after a member's death, and can be freed."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from fault.jobs import assert_survived
from harness import LOOPBACK


@pytest.mark.parametrize("case", ["dead_holder", "departed_survivor", "computing_survivor",
                                  "threads"])
@pytest.mark.parametrize("layout", ["shm", "shm,tcp"])
def test_no_rank_waits_for_a_failed_window(survive, case, layout):
    assert survive("windows", case, layout=layout).victims == {0}


def test_rank_that_has_freed_a_window_still_discards_its_packets(survive):
    assert survive("windows", "computing_after_free", ranks=3, layout="tcp").victims == {0}


@pytest.mark.parametrize("case", ["dead_in_accumulation", "dead_in_other_window",
                                  "reclaimed_memory"])
def test_shared_memory_of_a_dead_rank(survive, case):
    assert survive("windows", case, ranks=3, env={"KOINE_ENDPOINTS": "1"}).victims == {0}


def test_window_of_device_memory(koine, survive):
    folders = filter(None, [str(koine.cuda_standin), os.environ.get("LD_LIBRARY_PATH")])
    assert survive("windows", "device_memory", ranks=3, layout="shm,tcp",
                   env={"LD_LIBRARY_PATH": ":".join(folders)}).victims == {0}


@pytest.mark.parametrize("layout", ["shm", "shm,tcp"])
def test_file_with_a_dead_holder_of_its_lock(survive, layout):
    assert survive("files", "dead_holder", ranks=3, layout=layout).victims == {0}


@pytest.mark.parametrize("seed, layout", [(0, "shm"), (3, "shm"), (1, "shm,tcp"), (4, "shm,tcp"),
                                          (2, "shm,ucx"), (0, "shm,ofi")])
def test_random_deaths_in_windows(survive, seed, layout):
    assert len(survive("windows", "random_deaths", seed, ranks=5, layout=layout).victims) == 3


@pytest.mark.parametrize("seed, layout", [(0, "shm"), (1, "shm,tcp")])
def test_random_deaths_in_files(survive, seed, layout):
    assert len(survive("files", "random_deaths", seed, ranks=5, layout=layout).victims) == 3


@pytest.mark.parametrize("program", ["windows", "files"])
@pytest.mark.parametrize("layout", ["shm", "shm,tcp"])
def test_revoking_ends_only_a_creation(survive, program, layout):
    assert not survive(program, "revoked_parent", layout=layout).victims


def test_replacements_share_windows_and_files(survive):
    assert survive("other_jobs", "replaced", 3, ranks=3).victims == {2}


def test_only_one_of_two_connected_jobs_is_tolerant(koine, survive, tmp_path):
    with ThreadPoolExecutor() as pool:
        intolerant = pool.submit(koine.mpiexec, "-n", 2, koine.program("fault/other_jobs"),
                                 "connected", "connect", env=LOOPBACK, cwd=tmp_path, timeout=60)
        assert not survive("other_jobs", "connected", "accept", ranks=2).victims
    assert not assert_survived(intolerant.result(), 2).victims
