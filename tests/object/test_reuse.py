import pytest


@pytest.mark.parametrize("part",
                         ["objects", "requests", "many", "frees", "texts", "added", "tools"])
def test_an_old_number_names_nothing_new(koine, part):
    result = koine.mpiexec("-n", 1, koine.program("object/reuse"), part)
    assert (result.returncode, result.stderr) == (0, "")
