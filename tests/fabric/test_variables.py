"""The libraries' variables that Koine sets, and what that leaves to their other users."""

import re
import tempfile

import pytest

from fabric.jobs import WORKING_NICS, needs_locked_memory
from fabric.nics import CONNECTX5, EFA, OMNI_PATH, Slingshot
from harness import assert_healthy

pytestmark = needs_locked_memory


@pytest.fixture
def variables(job, standins, tmp_path):
    """What the provider of that NIC finds in its environment, the same in each rank."""
    def run(nic, wrapper=(), **settings):
        with tempfile.NamedTemporaryFile("r", dir=tmp_path) as log:
            assert_healthy(job([nic], [nic], wrapper=wrapper, env={
                "STANDIN_VARIABLES": log.name, **standins, **WORKING_NICS, **settings}))
            entries = set(log.read().splitlines())
        found = dict(entry.split("=", 1) for entry in entries)
        assert len(found) == len(entries)
        return found
    return run


def cache_variables(found):
    return {name: value for name, value in found.items() if name.startswith("FI_MR_CACHE")}


def test_each_job_on_omni_path_has_a_key_of_its_own(variables):
    first, second = variables(OMNI_PATH), variables(OMNI_PATH, FI_OPX_UUID="1234")
    assert re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", first["FI_PSM2_UUID"])
    assert re.fullmatch("[0-9a-f]{32}", first["FI_OPX_UUID"])
    assert second["FI_PSM2_UUID"] != first["FI_PSM2_UUID"] and second["FI_OPX_UUID"] == "1234"


@pytest.mark.parametrize("nic", [Slingshot(), EFA, OMNI_PATH])
def test_libfabric_keeps_its_cache(variables, nic):
    assert cache_variables(variables(nic)) == {}


def test_efa_is_not_made_fork_safe_beside_huge_pages(variables):
    assert variables(EFA)["FI_EFA_FORK_SAFE"] == "1"
    assert "FI_EFA_FORK_SAFE" not in variables(EFA, FI_EFA_USE_HUGE_PAGE="1")


def test_another_user_of_ucx_learns_of_unmapping(job, standins):
    result = job([CONNECTX5], [CONNECTX5], env=standins | WORKING_NICS,
                 program=("fabric/other_user", "ucx"))
    assert_healthy(result)
    assert result.stdout == "events\n"
