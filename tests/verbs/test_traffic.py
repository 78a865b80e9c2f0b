"""The programs that pass messages, use windows and spawn, over each way to the verbs device."""

import pytest

from harness import SOURCE
from verbs.fabrics import FABRICS
from verbs.jobs import EVERY_FABRIC, by_choice, quick

PROGRAMS = [
    *(f"{folder}/{path.stem}" for folder in ("p2p", "rma")
      for path in sorted(SOURCE.glob(f"tests/{folder}/test_*.c"))),
    "rma/long_updates", "rma/threaded_windows", "fabric/rget", "fabric/remote yes", "fabric/sums",
    "coll/test_random 1 40", "coll/test_forms", "coll/test_whole_vectors"]
QUICK = {"rc": ["p2p/test_matching", "rma/test_epochs"], "ud": ["rma/test_epochs"],
         "verbs": ["fabric/rget", "rma/test_epochs"]}


@pytest.mark.parametrize("command, fabric", [
    (quick if command in QUICK[fabric] else pytest.param)(command, fabric)
    for command in PROGRAMS for fabric in FABRICS])
def test_program(jobs, fabric, command):
    jobs.run_over(fabric, *command.split())


@EVERY_FABRIC
@pytest.mark.parametrize("command", ["p2p/test_random_traffic", "rma/test_random_operations 3 4"])
def test_beside_shared_memory(jobs, fabric, command):
    jobs.run_over(fabric, *command.split(), hosts="v1:2,v2:1", ranks=3)


@EVERY_FABRIC
def test_several_endpoints(jobs, fabric):
    jobs.run_over(fabric, "fabric/endpoints", env={"KOINE_ENDPOINTS": "2"})


@EVERY_FABRIC
def test_messages_advance_while_a_rank_is_outside_mpi(jobs, fabric, tmp_path):
    jobs.run_over(fabric, "fabric/overlap", tmp_path)


@EVERY_FABRIC
def test_three_generations_of_spawned_jobs(jobs, nfs, fabric):
    jobs.run_over(fabric, "dynamic/family", cwd=nfs("locks"))


@pytest.mark.parametrize("devices", [quick(["rxe0"]), ["rxe0", "rxe1"]], ids=["one", "two"])
def test_a_roce_nic_is_taken_unasked(jobs, koine, tmp_path, devices):
    outcome = jobs.run(koine.program("fabric/rget"), env=by_choice(tmp_path, devices))
    assert (outcome.networks, outcome.warnings) == ({"ucx"}, [])


def test_soft_roce_is_passed_over(jobs, koine):
    outcome = jobs.run(koine.program("fabric/routes"), env={})
    assert (outcome.output, outcome.warnings) == ("self tcp \ntcp self \nloaded:\n", [])
