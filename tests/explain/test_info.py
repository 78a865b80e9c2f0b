"""koine info, and the documents that must keep in step with it."""

import json
import re
import shutil

import pytest

from explain.machines import info, sysfs
from fabric.nics import CONNECTX5
from harness import SOURCE, assert_healthy
from mpiexec.jobs import assert_refused


def report_of(koine, **env):
    result = info(koine, "--json", env=env)
    assert_healthy(result)
    return json.loads(result.stdout)


def test_what_is_installed(koine):
    report = report_of(koine)
    assert report["prefix"] == str(koine.build) and report["slurm_plugins"] == []
    assert [(row["name"], row["usable"]) for row in report["protocols"]] == [
        (name, True) for name in ("pmi", "pmi2", "pmix", "slurm", "alone")]
    assert list(report["libraries"]) == ["PMIx", "UCX", "libfabric", "hwloc"]
    text = info(koine).stdout
    for name, version in report["libraries"].items():
        assert re.search(rf"{name} .*\d\.\d", version) and version in text
    assert {"interface": "lo", "address": "127.0.0.1"} in report["tcp"]


def test_what_is_missing(koine, tmp_path):
    env = {"KOINE_SYSFS": sysfs(tmp_path, CONNECTX5), "KOINE_UCX_LIBRARY": "/missing",
           "KOINE_PMIX_LIBRARY": "/absent", "KOINE_TCP_INTERFACES": "nothing0"}
    report = report_of(koine, **env)
    assert (report["libraries"]["UCX"], report["libraries"]["PMIx"]) == (None, None)
    assert [(nic["device"], nic["network"], nic["gigabits"]) for nic in report["cards"]] == [
        ("mlx5_0", "InfiniBand", 100)]
    assert [row["outcome"] for row in report["fabrics"]] == ["no-library", "no-hardware"]
    assert report["tcp"] == []
    text = info(koine, env=env).stdout
    for words in ("not usable: /absent", "100 Gb/s, ACTIVE", "to use it, install UCX",
                  "'nothing0', which matches no address", "cannot run srun"):
        assert words in text


def test_a_value_stays_text(koine):
    value = 'a"\\\n\t$(b)'
    assert value in [row["value"] for row in report_of(koine, KOINE_CC=value)["settings"]]


def test_mistakes(koine):
    assert_refused(info(koine, "--jsno"), '"--jsno"')
    assert_refused(info(koine, env={"KOINE_SPIN_TIME": "soon"}), "KOINE_SPIN_TIME is 'soon'")
    assert_refused(info(koine, env={"KOINE_SPINTIME": "1"}), "mean KOINE_SPIN_TIME?", status=0)


def test_manual_lists_exactly_the_settings(koine):
    rows = re.findall(r"^\| `(KOINE_\w+)` \| (.*?) ?\| (.*) \|$",
                      (SOURCE / "docs/settings.md").read_text(), re.M)
    assert sorted((name, default.strip("`"), text.replace("`", "")) for name, default, text in rows
                  ) == sorted((row["name"], row["default"] or "", row["help"])
                              for row in report_of(koine)["settings"])


def test_troubleshooting_quotes_real_messages():
    sources = "".join(path.read_text() for folder in ("src", "cmd")
                      for path in (SOURCE / folder).rglob("*.c"))
    literals = re.sub(r'"\s+"', "", sources)
    quotes = re.findall(r"^\| `(.*?)` \|", (SOURCE / "docs/troubleshooting.md").read_text(), re.M)
    assert len(quotes) > 20
    assert [quote for quote in quotes
            if not all(piece.strip() in literals for piece in quote.split("..."))] == []


@pytest.mark.skipif(not shutil.which("groff"), reason="GROFF IS NOT INSTALLED")
def test_manual_page_has_every_command(koine):
    page = koine.run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n",
                     koine.build / "share/man/man1/koine.1")
    assert_healthy(page)
    usages = re.findall(r"^  (koine .*)", koine.run(koine.command("koine"), "-h").stdout, re.M)
    assert usages and all(usage in page.stdout for usage in usages)


@pytest.mark.parametrize("line, expected", [
    ("koine ", "info doctor exec why --help --version"),
    ("koine doctor --host", "--hosts --hostfile"),
    ("koine why --j", "--json --job"),
    ("koine exec printen", "printenv"),
])
def test_completion(koine, line, expected):
    script = """. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                _koine "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    file = koine.build / "share/bash-completion/completions/koine"
    result = koine.run("bash", "-c", script, file, *line.split(" "),
                       env={"PATH": f"{koine.build}/bin:/usr/bin:/bin"})
    assert set(result.stdout.split()) == set(expected.split())
