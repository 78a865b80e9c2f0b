"""The commands of docs/debugging.md give the output that it shows. One takes seconds of sleep, so
its blocks run at once."""

import re
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from abi.rivals import require_plain_build
from harness import SOURCE
from mpiexec.jobs import HOST

pytestmark = pytest.mark.xdist_group("debugging")

BLOCKS = re.findall(r"^```console\n(.*?)^```", (SOURCE / "docs/debugging.md").read_text(),
                    re.MULTILINE | re.DOTALL)
# Process ids, times, numbers of frames and records, and addresses of code, heap and stack.
VARIABLE = r"(?<=pid )\d+|(?<===)\d+|\d+(?= s\))|(?<=#)\d+|(?<=record )\d+ of \d+|0x\w{4,}"


def count_lines(text, folder, host):
    """Standard output and standard error come in any order."""
    text = text.replace(str(folder), "FOLDER").replace(f" on {host}", " on HOST")
    return Counter(re.sub(VARIABLE, "N", text).splitlines())


def run_block(koine, folder, block):
    """Returns the lines that are missing, and those that the page does not show."""
    shutil.copytree(SOURCE / "examples/debugging", folder)
    script = "\n".join(re.findall(r"^\$ (.*)", block, re.MULTILINE))
    result = koine.run("bash", "-c", script, cwd=folder,
                       env={"PATH": f"{koine.build / 'bin'}:/usr/bin:/bin"})
    printed = count_lines(result.stdout + result.stderr, folder, HOST)
    shown = count_lines(re.sub(r"(?m)^\$ .*\n", "", block), "/home/ann/debugging", "n1")
    is_abridged = shown.pop("...", 0)
    return list(shown - printed), [] if is_abridged else list(printed - shown), result


def run_patiently(koine, folder, block):
    """On a busy machine a job may not get far while its block sleeps."""
    for seconds in (2, 8, 30):
        outcome = run_block(koine, folder / str(seconds),
                            block.replace("sleep 2", f"sleep {seconds}"))
        if not any(outcome[:2]) or "sleep 2" not in block:
            break
    return outcome


@pytest.fixture(scope="module")
def outcomes(koine, tmp_path_factory):
    require_plain_build(koine)
    with ThreadPoolExecutor(4) as pool:
        return {block: pool.submit(run_patiently, koine, tmp_path_factory.mktemp("page"), block)
                for block in BLOCKS}


def program_of(block):
    return re.search(r"\w+\.(c|py)\b", block)[0]


@pytest.mark.parametrize("block", BLOCKS, ids=program_of)
def test_block(outcomes, block):
    missing, unshown, result = outcomes[block].result()
    assert (missing, unshown) == ([], []), result.stdout + result.stderr


def test_every_program_is_run():
    programs = {path.name for path in (SOURCE / "examples/debugging").glob("*.*")}
    assert programs == set(map(program_of, BLOCKS))
