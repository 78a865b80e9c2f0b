"""mpiexec --explain. tests/cluster/test_explain.py has the other launchers."""

import json
import os
import re

import pytest

from explain.machines import sysfs, unlike_hosts
from fabric.nics import CONNECTX5
from harness import assert_healthy
from mpiexec.jobs import HOST, simulated

CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture
def explain(koine):
    def run(*flags, **env):
        result = koine.mpiexec(*flags, koine.program("abi/hello"),
                               env={"KOINE_TCP_INTERFACES": "lo", **env})
        assert result.returncode == 0, result.stderr
        return result.stderr
    return run


def test_one_node(explain):
    report = json.loads(explain("--explain-json", "-n", 3, "-bind-to", f"user:{CPUS[-1]}x3"))
    assert (report["ranks"], report["nodes"], report["abi"]) == (3, 1, "standard")
    assert (report["launcher"], report["protocol"]) == ("Koine's mpiexec", "pmi")
    assert report["first_cpus"] == [{"rank": rank, "cpus": str(CPUS[-1])} for rank in range(3)]
    assert report["placement"] == [{"nodes": 1, "first_hosts": [HOST], "ranks": 3, "rank_cpus": 1,
                                    "node_cpus": os.cpu_count()}]
    assert (report["within_nodes"], report["between_nodes"]) == ("shm", [])
    assert {name: kinds[0]["outcome"] for name, kinds in report["transports"].items()} == {
        "shm": "open", "ucx": "not-needed", "ofi": "not-needed", "tcp": "not-needed"}


def test_no_launcher(koine):
    report = koine.run(koine.program("abi/hello"), env={"KOINE_EXPLAIN": "1"}).stderr
    assert report.startswith("koine: a job of 1 rank on 1 node\n")
    assert "none; protocol: alone" in report and "within nodes" not in report
    assert "pmi turned down, because neither PMI_FD nor PMI_PORT is set" in report


def test_many_unlike_nodes_fit_a_screen(explain):
    hosts = ",".join(f"n{node}:{1 + node % 5 if node < 10 else 1}" for node in range(40))
    report = explain("--explain", *simulated(hosts))
    assert report.startswith("koine: a job of 60 ranks on 40 nodes\n")
    assert report.count("koine:") == 1 and report.count("\n") <= 24
    assert "n0, n5, n10 and 29 more: 1 rank per node" in report
    assert "otherwise on 4 more nodes" in report and "open, on lo" in report
    assert "between nodes  tcp\n" in report and "KOINE_TCP_INTERFACES=lo\n" in report


def test_mixed_transports(explain, tmp_path):
    fabric = "export KOINE_TRANSPORTS=ucx,tcp UCX_NET_DEVICES=lo"
    flags = unlike_hosts(tmp_path, a=fabric, b="", c=fabric)
    report = explain("--explain", *flags)
    assert "tcp for 2 pairs, such as a and b\n" in report and "ucx for a and c\n" in report
    assert re.search(r"a, c: open, with UCX 1\.\d+.*, on .*lo", report), report
    assert "b: turned down, because this node has no NIC for it" in report


def test_fault_comes_with_its_remedy(explain, tmp_path):
    broken = f"export KOINE_SYSFS={sysfs(tmp_path, CONNECTX5)} KOINE_UCX_LIBRARY=/missing"
    text = explain("--explain-json", *unlike_hosts(tmp_path, a="", b=broken))
    report, = (json.loads(line) for line in text.splitlines() if line.startswith("{"))
    _, ucx = report["transports"]["ucx"]
    assert (ucx["first_hosts"], ucx["outcome"]) == (["b"], "no-library")
    assert "/missing" in ucx["why"] and "KOINE_UCX_LIBRARY" in ucx["mend"]


def test_only_some_ranks_are_asked(explain, koine):
    first = "-env", "KOINE_EXPLAIN", "1", "-n", 1, koine.program("abi/hello")
    report = explain(*simulated("a:2,b"), *first, ":", "-n", 2)
    assert "1 node without KOINE_EXPLAIN" in report


def test_other_values(koine):
    def run(value):
        return koine.mpiexec("-n", 2, koine.program("abi/hello"), env={"KOINE_EXPLAIN": value})
    assert_healthy(run("No"))
    assert run("all").stderr.count("KOINE_EXPLAIN is 'all'; give 1, 0 or json") == 1
