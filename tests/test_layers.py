"""Includes point downward in the table of layers of docs/architecture.md, and in some folders so
do the calls between files."""

import re
import subprocess
from fnmatch import fnmatch
from graphlib import TopologicalSorter

import pytest

from harness import SOURCE


def read_layers():
    """The folders' patterns, with their depths. The longest that matches a file is its layer."""
    text = (SOURCE / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| (`(?:src|api)/[^|]*)\|", text, re.MULTILINE)
    layers = [(folder + "*", depth) for depth, row in enumerate(rows)
              for folder in re.findall(r"`src/([^`]*)`", row)]
    return sorted(layers, key=lambda layer: -len(layer[0]))


def test_includes_point_downward():
    layers = read_layers()

    def depth_of(path):
        return next(depth for pattern, depth in layers if fnmatch(path, pattern))

    sources = SOURCE / "src"
    includes = [(str(path.relative_to(sources)), header) for path in sources.rglob("*.[ch]")
                for header in re.findall(r'#include "(\w+/[^"]*)"', path.read_text())
                if (sources / header).exists()]
    assert includes
    assert [pair for pair in includes if depth_of(pair[1]) < depth_of(pair[0])] == []


# Each folder, and where the build puts its object files.
WITHOUT_CIRCLES = {
    "cmd/mpiexec/agent": "cmd/CMakeFiles/mpiexec.dir/mpiexec/agent",
    "cmd/mpiexec/launcher": "cmd/CMakeFiles/mpiexec.dir/mpiexec/launcher",
    "src/io": "CMakeFiles/koine_core.dir/src/io",
}


def symbols(path, kind):
    listing = subprocess.run(["nm", "--extern-only", kind, "--portability", path], text=True,
                             stdout=subprocess.PIPE, check=True).stdout
    return {line.split()[0] for line in listing.splitlines()}


@pytest.mark.parametrize("folder", WITHOUT_CIRCLES)
def test_files_do_not_call_each_other_in_a_circle(koine, folder):
    objects = {source.name: koine.build / WITHOUT_CIRCLES[folder] / f"{source.name}.o"
               for source in (SOURCE / folder).glob("*.c")}
    definers = {symbol: name for name, path in objects.items()
                for symbol in symbols(path, "--defined-only")}
    callees = {name: {definers[symbol] for symbol in symbols(path, "--undefined-only")
                      if symbol in definers} for name, path in objects.items()}
    assert any(callees.values())
    # Its CycleError names the files.
    TopologicalSorter(callees).prepare()
