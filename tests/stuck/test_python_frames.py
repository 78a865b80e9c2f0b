"""TEST_PYTHONS names more interpreters, with colons between them."""

import os
import sys

import pytest

from harness import SOURCE, assert_healthy

MORE = os.environ.get("TEST_PYTHONS", "")


@pytest.mark.parametrize("python", [sys.executable, *filter(None, MORE.split(":"))])
def test_frames_are_those_of_the_interpreter(koine, python):
    result = koine.run(python, SOURCE / "tests/stuck/python/compare.py",
                       koine.program("stuck/libpython_frames.so"))
    assert_healthy(result)
    assert result.stdout == "agree\n"
