"""Soft-RoCE pins pages as a NIC does, so a stale registration there moves the wrong data."""

import pytest

from verbs.image import HERE
from verbs.jobs import EACH_LIBRARY, demanding, quick, transport_of

JEMALLOC = ["env", "LD_PRELOAD=libjemalloc.so.2"]
# Freed pages go back to the kernel at once.
EAGER_JEMALLOC = [*JEMALLOC, "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0"]


def ways_of(output):
    return set(output.split()[::2])


@pytest.mark.parametrize("fabric", [quick("rc"), "ud", quick("verbs")])
def test_each_kind_of_remapping(jobs, fabric):
    assert ways_of(jobs.run_over(fabric, "fabric/remapping")) >= {
        "munmap", "mremap_away", "dontneed", "brk", "fork"}


@EACH_LIBRARY
def test_under_the_librarys_cache_alone(jobs, koine, fabric):
    wrapper = [koine.program("hard/forbid"), "userfaultfd", "--"]
    assert "munmap" in ways_of(jobs.run_over(fabric, "fabric/remapping", "hooked", wrapper=wrapper))


@EACH_LIBRARY
def test_with_no_cache(jobs, fabric):
    output = jobs.run_over(fabric, "fabric/remapping", env={"KOINE_REGISTRATION_CACHE": "off"})
    assert ways_of(output) >= {"raw", "ftruncate", "punch"}


@pytest.mark.parametrize("cache", ["on", "off"])
def test_a_user_may_turn_off_one_of_ucxs_two_caches(jobs, cache):
    env = {"KOINE_REGISTRATION_CACHE": cache, "UCX_RCACHE_ENABLE": "n"}
    output = jobs.run_over("rc", "fabric/remapping", "raw", "ftruncate", env=env)
    assert ways_of(output) == {"raw", "ftruncate"}


@EACH_LIBRARY
@pytest.mark.parametrize("wrapper", [JEMALLOC, EAGER_JEMALLOC], ids=["default", "eager"])
def test_with_jemalloc(jobs, fabric, wrapper):
    assert ways_of(jobs.run_over(fabric, "fabric/remapping", wrapper=wrapper)) >= {
        "free", "realloc"}


@EACH_LIBRARY
@pytest.mark.parametrize("wrapper", [[], EAGER_JEMALLOC], ids=["glibc", "jemalloc"])
def test_under_python(jobs, fabric, wrapper):
    outcome = jobs.run(*wrapper, "/usr/bin/python3", "-m", "mpi4py", HERE / "remapping.py",
                       env=demanding(fabric))
    assert (outcome.networks, outcome.warnings) == ({transport_of(fabric)}, [])
    assert outcome.output.startswith("20 ") and "Koine" in outcome.output
