"""A few jobs of the soak run; and its judge, which must notice what it is there for."""

from itertools import count

import pytest

from fault.jobs import LAYOUTS
from fault.soak import Job, judge, run_job
from fault.soak_plan import SILENT, Plan
from hard.lan import missing_requirement
from hard.skipping import skip_loudly


def first_plan(condition):
    """Of those that are quick, and start at the first attempt."""
    return next(plan for plan in map(Plan, count()) if condition(plan)
                and all(fault.seconds < 1 and fault.phase != "init" for fault in plan.faults))


@pytest.fixture
def folder(tmp_path):
    """pytest shows what this prints if the test fails."""
    yield tmp_path / "job"
    for path in [*tmp_path.glob("job/command"), *tmp_path.glob("job/output")]:
        print(path.read_text(errors="replace"))


@pytest.mark.parametrize("replaces", [False, True], ids=["shrinking", "replacing"])
@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if layout not in ("ucx", "ofi")])
def test_job(koine, folder, layout, replaces):
    plan = first_plan(lambda plan: (plan.layout, plan.replaces) == (layout, replaces)
                      and len(plan.hosts) > 3 and len(plan.faults) > 2 and not plan.on_lan)
    run_job(koine, plan, folder, 60)


def test_job_whose_node_falls_silent(koine, folder):
    if reason := missing_requirement():
        skip_loudly(f"no namespaces: {reason}")
    plan = first_plan(lambda plan: plan.layout == "shm,tcp" and plan.faults[0].action in SILENT)
    run_job(koine, plan, folder, 60)


def test_the_judge_notices(koine, tmp_path):
    plan = first_plan(lambda plan: plan.layout == "shm" and len(plan.hosts) > 2
                      and len(plan.faults) == 1 and not plan.status)
    with Job(koine, plan, tmp_path) as job:
        status = job.await_end(60)
    judge(plan, tmp_path, status)
    log = (tmp_path / "log").read_text()
    survivor = log.splitlines()[-1].split()[0]
    last_team = [line for line in log.splitlines() if " team " in line][-1].split(maxsplit=1)[1]
    for old, new, complaint in [
            (f"{survivor} result ", f"{survivor} result 1", "has the wrong result"),
            (f"{survivor} decision 0#0 ", f"{survivor} decision 0#0 1", "differ on the decision"),
            (f"{survivor} {last_team}", f"{survivor} {last_team},{survivor}", "differ on the team"),
            (f"{survivor} result", f"{survivor} declared {survivor}\n{survivor} result", "alive"),
            (f"{survivor} end", f"{survivor} finalizing", "has not ended")]:
        (tmp_path / "log").write_text(log.replace(old, new))
        with pytest.raises(AssertionError, match=complaint):
            judge(plan, tmp_path, status)
    (tmp_path / "log").write_text(log)
    with pytest.raises(AssertionError, match="status is 137"):
        judge(plan, tmp_path, 137)
