"""Switching the checker on, what it prints, and the programs that it works with."""

import re

import pytest

from abi.rivals import EACH_RIVAL
from check.cases import RANKS, run_checked
from harness import LOOPBACK, SOURCE, assert_healthy

PROGRAMS = SOURCE / "tests/check/programs"
FAULT = "check (type): MPI_Send sends 4 MPI_INT, but MPI_Recv receives 4 MPI_FLOAT"


def mismatch(koine):
    return koine.program("check/messages"), "other_type"


def assert_names_the_marked_lines(koine, folder, source, *command):
    result, findings = run_checked(koine, folder, "-n", 2, *command)
    assert (result.returncode, result.stderr, findings) == (0, "", [])
    result, [finding] = run_checked(koine, folder, "-n", 2, *command, "faulty")
    marked = [number for number, line in enumerate(source.read_text().splitlines(), 1)
              if re.search(r"SIDE( \*/)?$", line)]
    assert [(side["rank"], side["call"].replace("_c", ""), side["file"], side["line"])
            for side in finding["sides"]] == [(0, "MPI_Send", str(source), marked[0]),
                                              (1, "MPI_Recv", str(source), marked[1])]
    assert (result.returncode, finding["kind"]) == (1, "type")
    return result


@EACH_RIVAL
def test_binaries_of_other_abis(koine, tmp_path, rival):
    source = PROGRAMS / "mismatch.c"
    assert_names_the_marked_lines(koine, tmp_path, source,
                                  rival.build(tmp_path / "program", source, "-g"))


def test_fortran(koine, tmp_path):
    source = PROGRAMS / "mismatch.f90"
    assert_healthy(koine.run(koine.command("mpifort"), "-g", source, "-o", "program", cwd=tmp_path))
    result = assert_names_the_marked_lines(koine, tmp_path, source, tmp_path / "program")
    # The changed exit status loses none of the run-time library's buffered output.
    assert result.stdout == "went on\n" * 2


def test_python(koine, tmp_path):
    source = PROGRAMS / "mismatch.py"
    assert_names_the_marked_lines(koine, tmp_path, source, "/usr/bin/python3", source)


def test_nothing_is_checked_unless_asked(koine):
    assert_healthy(koine.mpiexec("-n", RANKS, *mismatch(koine)))


@pytest.mark.parametrize("flag", ["--check", "-check_mpi"])
def test_flag(koine, flag):
    result = koine.mpiexec(flag, "-n", RANKS, *mismatch(koine))
    assert result.returncode == 1 and FAULT in result.stderr


def test_setting_under_another_launcher(koine):
    result = koine.run("mpiexec.mpich", "-n", RANKS, *mismatch(koine), env={"KOINE_CHECK": "1"})
    assert result.returncode != 0 and FAULT in result.stderr


def test_rank_0_decides_for_all(koine):
    checked = ["-env", "KOINE_CHECK", "on", *mismatch(koine)]
    result = koine.mpiexec("-n", 1, *checked, ":", "-n", 2, *mismatch(koine))
    assert result.returncode == 1 and FAULT in result.stderr
    assert_healthy(koine.mpiexec("-n", 1, *mismatch(koine), ":", "-n", 2, *checked))


def test_ignored_kinds(koine):
    assert_healthy(koine.mpiexec("--check-ignore", "leak, TYPE", "-n", RANKS, *mismatch(koine)))
    assert_healthy(koine.mpiexec("--check-ignore", "buffering", "-n", RANKS,
                                 koine.program("check/messages"), "both_send_first"))
    result = koine.mpiexec("--check-ignore", "leak", "-n", RANKS, *mismatch(koine))
    assert FAULT in result.stderr


def test_bad_settings(koine, tmp_path):
    result = koine.mpiexec("--check-ignore", "leaks", "-n", RANKS, *mismatch(koine))
    assert result.returncode == 1
    assert "KOINE_CHECK_IGNORE names 'leaks'; the kinds are type, collective," in result.stderr
    result = koine.mpiexec("--check-json", tmp_path / "no/file", "-n", RANKS, *mismatch(koine))
    assert result.returncode == 1 and "no/file', which cannot be written" in result.stderr


@pytest.mark.parametrize("hosts, nodes", [("a:3", 1), ("a:1,b:2", 2)])
def test_a_finding_comes_once_on_each_node(koine, tmp_path, hosts, nodes):
    (tmp_path / "findings.json").write_text("from an earlier job\n")
    result, findings = run_checked(koine, tmp_path, "-launcher", "fork", "-hosts", hosts, "-n",
                                   RANKS, koine.program("check/handles"), "datatypes", env=LOOPBACK)
    assert len(findings) == result.stderr.count("check (leak)") == nodes


def test_job_goes_on_after_relying_on_buffering(koine, tmp_path):
    result, [finding] = run_checked(koine, tmp_path, "-n", RANKS, koine.program("check/messages"),
                                    "both_send_first")
    assert (result.returncode, finding["kind"]) == (1, "buffering")
    assert "exited with status 1" in result.stderr


@pytest.mark.parametrize("transport", ["shm", "tcp"])
@pytest.mark.parametrize("program", [
    "coll/test_random", "coll/test_threads", "comm/test_constructors", "comm/test_topologies",
    "datatype/test_random_types", "io/test_sharing", "object/test_attributes",
    "p2p/test_buffered", "p2p/test_random_traffic", "p2p/test_synchronous",
    "runtime/test_sessions"])
def test_correct_programs_draw_nothing(koine, tmp_path, program, transport):
    assert_healthy(koine.mpiexec("--check", "-n", 3, koine.program(program), cwd=tmp_path,
                                 env=koine.over(transport)))


def test_odd_and_large_correct_programs(koine, tmp_path):
    assert_healthy(koine.mpiexec("--check", "-n", 2, koine.program("check/correct"), cwd=tmp_path))
