"""The manual and the shell completion agree with the commands."""

import re
import shutil

import pytest

from harness import SOURCE, assert_healthy
from mpiexec.jobs import hosts_of, lines, planned

MANUAL = (SOURCE / "docs/placement.md").read_text()


def rows_under(heading):
    table = MANUAL.partition(f"| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    assert table
    return [[cell.strip(" `") for cell in row.strip("|").split("|")] for row in table]


def flags_in_help(koine, command):
    text = koine.run(koine.command(command), "--help").stdout.partition("The compiler's own")[0]
    columns = re.findall(r"^  (-\S+(?: \S+)*)", text, re.M)
    return {word.rstrip(",") for column in columns for word in column.split() if word[0] == "-"}


@pytest.mark.parametrize("pages, commands", [
    (["mpiexec", "placement"], ["mpiexec"]), (["compiling"], ["mpicc", "mpicxx", "mpifort"])])
def test_manual_lists_exactly_the_flags(koine, pages, commands):
    if not (koine.build / "bin" / commands[-1]).exists():
        pytest.skip("THIS BUILD HAS NO FORTRAN")
    texts = [(SOURCE / f"docs/{page}.md").read_text() for page in pages]
    sections = "".join(text.partition("\n## Flags")[2].partition("\n## ")[0] for text in texts)
    cells = re.findall(r"^\| (`-.*?) \|", sections, re.M)
    listed = {flag for cell in cells for flag in re.findall(r"`(-[^ `]+)", cell)}
    assert listed == set().union(*(flags_in_help(koine, command) for command in commands))


@pytest.mark.parametrize("flags, hosts", rows_under("With `-hosts a:2,b:2`"))
def test_examples_of_placement(koine, flags, hosts):
    words = flags.removeprefix("nothing more").split()
    assert hosts_of(koine, "-hosts", "a:2,b:2", *words) == hosts


@pytest.mark.parametrize("flags, cores", rows_under("On 2 packages of 4 cores"))
def test_examples_of_binding(koine, flags, cores):
    plan = planned(koine.mpiexec("--dry-run", *flags.split(), "true",
                                 env={"HWLOC_SYNTHETIC": "package:2 core:4 pu:1"}))
    assert ", ".join(cpus for _, cpus, _ in plan) == cores


@pytest.mark.parametrize("variables, cpus",
                         rows_under("With 3 ranks on 2 packages of 2 cores, each of 2 CPUs"))
def test_examples_of_pinning(koine, variables, cpus):
    env = dict(word.split("=", 1) for word in variables.split())
    plan = planned(koine.mpiexec("--dry-run", "-n", 3, "true",
                                 env={"HWLOC_SYNTHETIC": "package:2 core:2 pu:2", **env}))
    assert ", ".join(cpus for _, cpus, _ in plan) == cpus


def test_example_of_a_host_file(koine, tmp_path):
    (tmp_path / "hosts").write_text(re.search(r"```\n(n1 slots.*?)```", MANUAL, re.S)[1])
    hosts = hosts_of(koine, "-f", tmp_path / "hosts", "-ppn", 1, env={"LSB_HOSTS": "first"})
    assert hosts == "n1 n2 n3 gpu08-ib gpu09-ib gpu10-ib gpu11-ib n4 fd00::5 first n7"


@pytest.mark.skipif(not shutil.which("groff"), reason="GROFF IS NOT INSTALLED")
@pytest.mark.parametrize("command", ["mpirun", "mpicc"])
def test_manual_page_is_typeset_with_every_flag(koine, command):
    result = koine.run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n",
                       koine.build / f"share/man/man1/{command}.1")
    assert_healthy(result)
    assert flags_in_help(koine, command) <= set(re.split(r"[\s,]+", result.stdout))


def completions(koine, line, cwd=None):
    script = """. "$0"; COMP_LINE=$1 COMP_POINT=${#1}; read -ra spec <<<"$(complete -p "${1%% *}")"
                "${spec[-2]}" "${1%% *}" "${1##*[ :]}"; printf '%s\\n' "${COMPREPLY[@]}" """
    file = koine.build / "share/bash-completion/completions" / line.split()[0]
    result = koine.run("bash", "-c", script, file, line, cwd=cwd,
                       env={"PATH": f"{koine.build}/bin:/usr/bin:/bin"})
    return set(lines(result)) - {""}


@pytest.mark.parametrize("line, expected", [
    ("mpiexec --hostf", "--hostfile"),
    ("mpirun -n 2 -H a:2 --mca a b -genv A=1 -tag", "-tag-output"),
    ("mpiexec -bind-to n", "none numa"),
    ("mpiexec --launcher-exec dirnam", "dirname"),
    ("mpiexec -launcher s", "ssh slurm sge"),
    ("mpiexec -wdir in", "inner"),
    ("mpiexec -n 2 printen", "printenv"),
    ("mpiexec ./program -tag", ""),
    ("mpiexec ./program : -tag", "-tag-output"),
    ("mpicc -ec", "-echo"),
    ("mpic++ -cx", "-cxx="),
    ("mpicc -showme:lib", "libdirs libs"),
    ("mpicc in", ""),
])
def test_completion(koine, tmp_path, line, expected):
    (tmp_path / "inner").mkdir()
    (tmp_path / "input").touch()
    assert completions(koine, line, tmp_path) == set(expected.split())


def test_completion_offers_every_flag(koine):
    assert completions(koine, "mpiexec -") == flags_in_help(koine, "mpiexec")
