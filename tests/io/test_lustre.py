"""Striping, against the stand-in in lustre/client.c, which has six storage targets."""

import array
import struct
from collections import defaultdict

import pytest

from harness import LOOPBACK

KIB = 1024
CONTENTS = array.array("i", range(1 << 20)).tobytes()


@pytest.fixture
def file(tmp_path):
    (tmp_path / "lustre").mkdir()
    return tmp_path / "lustre/file"


def write(koine, file, ranks, *flags, warning="", **hints):
    """Returns the reported factor, unit and aggregators."""
    result = koine.mpiexec("-n", ranks, "-x", f"LD_PRELOAD={koine.program('io/liblustre.so')}",
                           *flags, koine.program("io/striped"), file,
                           *(word for hint in hints.items() for word in hint), env=LOOPBACK)
    assert result.returncode == 0 and file.read_bytes() == CONTENTS, result.stderr
    assert warning in result.stderr and len(result.stderr.splitlines()) == bool(warning)
    return tuple(None if word == "-" else int(word) for word in result.stdout.split())


def layout_of(file):
    return struct.unpack("24xIH2x", file.with_suffix(".lov").read_bytes())[::-1]


def targets_by_writer(file, targets, unit):
    found = defaultdict(set)
    for line in file.with_suffix(".writes").read_text().splitlines():
        writer, offset, size = map(int, line.split())
        assert (offset % unit, size) == (0, unit)
        found[writer].add(offset // unit % targets)
    return sorted(map(sorted, found.values()))


@pytest.mark.parametrize("factor, unit, layout", [
    (4, 128 * KIB, (4, 128 * KIB)), (-1, 0, (6, 1024 * KIB)), (70000, 1, (6, 64 * KIB)),
    (0, 100000, (1, 128 * KIB)), (0, 0, (1, 1024 * KIB))])
def test_hints_set_the_layout_and_the_real_one_is_reported(koine, file, factor, unit, layout):
    assert write(koine, file, 2, striping_factor=factor, striping_unit=unit)[:2] == layout
    assert layout_of(file) == layout


def test_existing_file_keeps_its_layout(koine, file):
    write(koine, file, 1, striping_factor=2, striping_unit=64 * KIB)
    assert write(koine, file, 2, striping_factor=5, striping_unit=256 * KIB)[:2] == (2, 64 * KIB)


def test_refused_layout_leaves_a_usable_file(koine, file):
    assert write(koine, file, 1, "-x", "LUSTRE_REFUSES=1", striping_factor=4, file_perm="0400",
                 warning="default striping, since Lustre refused") == (1, 1024 * KIB, 1)
    assert file.stat().st_mode & 0o777 == 0o400


def test_bad_hint_is_named_once(koine, file):
    assert write(koine, file, 2, striping_factor=3, striping_unit="1M",
                 warning='striping_unit is "1M"')[:2] == (3, 1024 * KIB)


@pytest.mark.parametrize("ranks, hosts, targets, expected", [
    (5, "a:5", 4, [[0], [1], [2], [3]]),
    (4, "a:2,b:2", 6, [[0, 3], [1, 4], [2, 5]]),
    (5, "a,b,c,d,e", 2, [[0], [0], [1], [1]]),
    (6, "a:3,b:3", 3, [[0], [1], [2]])])
def test_each_aggregator_keeps_to_its_targets(koine, file, ranks, hosts, targets, expected):
    reported = write(koine, file, ranks, "-launcher", "fork", "-hosts", hosts,
                     striping_factor=targets, striping_unit=128 * KIB)
    assert targets_by_writer(file, targets, 128 * KIB) == expected
    assert reported[2] == len(expected)


def test_prime_number_of_targets_leaves_each_node_an_aggregator(koine, file):
    assert write(koine, file, 4, "-launcher", "fork", "-hosts", "a,b,c,d", striping_factor=5,
                 striping_unit=128 * KIB) == (5, 128 * KIB, 4)


def test_number_of_aggregators_is_obeyed(koine, file):
    assert write(koine, file, 4, striping_factor=4, striping_unit=64 * KIB, cb_nodes=3)[2] == 3
    assert len(targets_by_writer(file, 4, 64 * KIB)) == 3


def composite(*components):
    """Each is a count, a stripe size and flags."""
    first = 32 + 48 * len(components)
    entries = [struct.pack("2I2Q2I16x", i, flags, i << 20, i + 1 << 20, first + 48 * i, 48)
               for i, (_, _, flags) in enumerate(components)]
    layouts = [struct.pack("2I16xI2H16x", 0x0bd30bd0, 1, unit, count, 0)
               for count, unit, _ in components]
    return struct.pack("3I2H16x", 0x0bd60bd0, 0, 0, 0, len(components)) + b"".join(
        entries + layouts)


@pytest.mark.parametrize("layout, reported", [
    (composite((1, 64 * KIB, 0x10), (3, 256 * KIB, 0)), (None, None, 3)),
    (composite((3, 256 * KIB, 0x10), (0, 64 * KIB, 0x40)), (3, 256 * KIB, 3)),
    (composite((0xffff, 256 * KIB, 0)), (None, 256 * KIB, 4)),
    (composite((3, 64 * KIB, 0), (3, 64 * KIB, 0))[:100], (None, None, 4))],
    ids=["progressive", "self-extending", "all targets", "cut short"])
def test_composite_layouts(koine, file, layout, reported):
    file.touch()
    file.with_suffix(".lov").write_bytes(layout)
    assert write(koine, file, 4) == reported
    if reported[2] == 3:
        assert targets_by_writer(file, 3, 256 * KIB) == [[0], [1], [2]]


def test_other_file_systems_report_no_striping(koine, tmp_path):
    assert write(koine, tmp_path / "file", 2, striping_factor=4,
                 striping_unit=64 * KIB)[:2] == (None, None)
