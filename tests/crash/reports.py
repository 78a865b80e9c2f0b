"""Reading the stacks that a failed job has printed."""

import re
from dataclasses import dataclass
from pathlib import Path

STACK = re.compile(r"^koine: ((?:spawned )?ranks? [\d,-]+(?: and \d+ more)? "
                   r"(?:crashed with|failed in|called) .*)\n((?:  .*\n)*)", re.M)


@dataclass
class Stack:
    title: str
    lines: list

    @property
    def frames(self):
        """Such as "main at crash.c:12", without the file's folder."""
        return [re.sub(r"^#\d+ (.*? (at|in) )(.*/)?", r"\1", line)
                for line in self.lines if line.startswith("#")]


def stacks_of(result):
    return [Stack(title, [line.strip() for line in body.splitlines()])
            for title, body in STACK.findall(result.stderr)]


def without_stacks(result):
    return STACK.sub("", result.stderr)


def only_stack(result):
    stacks = stacks_of(result)
    assert len(stacks) == 1, result
    return stacks[0]


def frames(*functions):
    """The frames of crash.c's lines that end with those functions' names."""
    source = Path(__file__).with_name("crash.c").read_text().splitlines()
    return [f"{name} at crash.c:{number}" for name in functions
            for number, line in enumerate(source, 1) if line.endswith(f"/* {name} */")]


SEGV = "crashed with signal 11 (Segmentation fault)"
SEGV_FRAMES = frames("store", "update_halo", "segv", "main")
