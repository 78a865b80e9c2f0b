import re

from harness import SOURCE


def line_of(name, text):
    """The number of the only line of that file in this folder that has the text."""
    lines = (SOURCE / "tests/stuck" / name).read_text().splitlines()
    number, = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def without_details(report):
    """Without what differs from run to run, and without folders."""
    return re.sub(r" \((pid .*?|\d+ s)\)|(?<= at )\S*/", "", report)
