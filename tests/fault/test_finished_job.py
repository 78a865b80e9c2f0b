import pytest


@pytest.mark.parametrize("layout", ["shm", "shm,tcp"])
def test_no_agreement_waits_for_a_job_that_has_finalized(survive, layout):
    assert survive("finished_job", ranks=3, layout=layout).lines == ["3 absent"] * 2
