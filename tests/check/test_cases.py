"""Each fault draws its finding, with the lines of its calls, and its twin draws nothing."""

import pytest

from check.cases import RANKS, read_cases, run_checked
from harness import LOOPBACK, assert_healthy

CASES = list(read_cases())
PROGRAMS = sorted({case.program for case in CASES})


@pytest.mark.parametrize("case", CASES, ids=str)
def test_fault(koine, tmp_path, case):
    result, findings = run_checked(koine, tmp_path, "-n", RANKS,
                                   koine.program(f"check/{case.program}"), case.name)
    assert result.returncode != 0
    assert {finding["kind"] for finding in findings} == set(case.kind.split()), result.stderr
    assert case.text in result.stderr
    sides = {(side["file"].split("/")[-1], side["line"])
             for finding in findings for side in finding["sides"] if side["file"]}
    assert case.lines
    for line in case.lines:
        assert (f"{case.program}.c", line) in sides, result.stderr
        assert f"{case.program}.c:{line}" in result.stderr


@pytest.mark.parametrize("hosts", ["a:3", "a:1,b:2"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_twins(koine, tmp_path, program, hosts):
    result, findings = run_checked(koine, tmp_path, "-launcher", "fork", "-hosts", hosts, "-n",
                                   RANKS, koine.program(f"check/{program}"), env=LOOPBACK)
    assert_healthy(result)
    assert findings == []
