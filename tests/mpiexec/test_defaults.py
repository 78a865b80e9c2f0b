"""The flags that etc/koine.conf gives mpiexec."""

import pytest

from explain.machines import copy_of, info
from mpiexec.jobs import assert_refused, hosts_of, lines, planned, sh

DEFAULTS = "-l -x 'A=site wide' -genv B site --mca btl_tcp_if_include lo"
SHOW = "-n", 1, *sh("echo $A/$B/$KOINE_TCP_INTERFACES")


@pytest.fixture(scope="module")
def installation(koine, tmp_path_factory):
    return copy_of(koine, tmp_path_factory.mktemp("defaults"))


@pytest.fixture
def with_defaults(installation):
    def write(flags):
        (installation.build / "etc/koine.conf").write_text(f"\nmpiexec_flags = {flags} # why\n")
        return installation
    return write


@pytest.mark.parametrize("flags, env, expected", [
    ("", {}, "[0] site wide/site/lo"),
    ("-prepend-pattern %r: -x A=own -iface eth9", {}, "0:own/site/eth9"),
    ("", {"B": "own", "HYDRA_IFACE": "eth9"}, "[0] site wide/own/eth9"),
    ("--mca mca_base_env_list A=own", {"KOINE_TCP_INTERFACES": "eth9"}, "[0] own/site/eth9"),
    ("-no-default prepend-rank -no-default btl_tcp_if_include", {}, "site wide/site/"),
    ("-no-default -x", {}, "[0] /site/lo"),
    ("-no-default all", {}, "//"),
    ("", {"KOINE_MPIEXEC_FLAGS": "-x B=own"}, "/own/"),
])
def test_each_can_be_overridden(with_defaults, flags, env, expected):
    assert lines(with_defaults(DEFAULTS).mpiexec(*flags.split(), *SHOW, env=env)) == [expected]


def test_list_of_variables_is_overridden_like_single_ones(with_defaults):
    koine = with_defaults("--mca mca_base_env_list A=site;B=site")
    assert lines(koine.mpiexec(*SHOW, env={"B": "own"})) == ["site/own/"]


def test_nothing_remains_of_a_flag_that_is_given_again(with_defaults):
    koine = with_defaults("-map-by slot:PE=2")

    def cpus(*flags, **env):
        plan = koine.mpiexec("--dry-run", "-n", 1, "-bind-to", "core", *flags, "true",
                             env={"HWLOC_SYNTHETIC": "package:1 core:4 pu:1", **env})
        return planned(plan)[0][1]
    assert cpus() == "0-1"
    assert cpus("-map-by", "slot") == cpus(OMPI_MCA_rmaps_base_mapping_policy="slot") == "0"


def test_default_hosts(with_defaults, tmp_path):
    (tmp_path / "hosts").write_text("a\nb\n")
    koine = with_defaults(f"-default-hostfile {tmp_path}/hosts")
    assert (hosts_of(koine), hosts_of(koine, "-H", "c")) == ("a b", "c")


def test_their_place_is_shown(with_defaults):
    koine = with_defaults("-timeout 99 -x 'A=a b' -fan-out=4")
    place = f"{koine.build}/etc/koine.conf:2"
    line = f"defaults from {place}: -x 'A=a b' -fan-out=4\n"
    assert koine.mpiexec("--dry-run", "-timeout", 9, "true").stdout.startswith(line)
    assert koine.mpiexec("-explain", "-timeout", 9, "true").stderr == f"mpiexec: {line}"
    assert any("MPIEXEC_FLAGS" in row and place in row for row in info(koine).stdout.splitlines())


@pytest.mark.parametrize("flags, words", [
    ("-bindto core", "did you mean -bind-to?"), ("-timeout soon", "-timeout needs a number"),
    ("-timeout", "-timeout needs a value"), ("-n 4", "-n is for one program"),
    ("-l true", '"true" is not a flag'), ("-app file", "-app belongs on the command line"),
    ("-x 'A", "no partner"), ("'-l", "a quote is not closed"),
])
def test_mistake_is_named_with_its_line_and_can_be_passed_by(with_defaults, flags, words):
    koine = with_defaults(flags)
    assert_refused(koine.mpiexec("true"), "etc/koine.conf:2: ", words)
    assert lines(koine.mpiexec("-no-default", "all", "-n", 1, "echo", "ran")) == ["ran"]


def test_unknown_name_to_drop(koine):
    assert_refused(koine.mpiexec("-no-default", "bind-it", "true"), '"bind-it"')
