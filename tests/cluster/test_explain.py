"""KOINE_EXPLAIN, koine info and koine doctor on the cluster, with faults in its real network."""

import json
from contextlib import contextmanager

import pytest

from cluster.hosts import PATH, USER
from explain.machines import copy_of, findings
from mpiexec.jobs import wait_for, with_rising_time_limit


@pytest.fixture
def doctor(cluster, koine):
    def run(*flags, before=(), command=koine.command("koine"), **env):
        return cluster.run(*before, command, "doctor", "--json", *flags, env=env, timeout=120)
    return run


def transports(result):
    return [link["transport"] for link in json.loads(result.stdout)["links"]]


@contextmanager
def planted(cluster, node, fault, cure):
    def run(script):
        result = cluster.run("sh", "-ec", script, node=node, env={"PATH": PATH})
        assert result.returncode == 0, result.stderr
    run(fault)
    try:
        yield
    finally:
        run(cure)


def throttled(cluster, node, device, limits):
    return planted(cluster, node, f"tc qdisc add dev {device} root tbf {limits} latency 100ms",
                   f"tc qdisc del dev {device} root")


@pytest.mark.parametrize("launcher, title, protocol", [
    ("srun -w n1,n2 --ntasks-per-node=2 --mpi=pmix", "srun", "pmix"),
    ("srun -w n1,n2 --ntasks-per-node=2 --mpi=pmi2", "srun", "pmi"),
    ("srun -w n1,n2 --ntasks-per-node=2", "srun", "slurm"),
    ("mpiexec.mpich -hosts n1:2,n2:2 -n 4", "Hydra's mpiexec", "pmi"),
    ("mpirun.openmpi --allow-run-as-root -x KOINE_EXPLAIN -bind-to none -H n1:2,n2:2",
     "Open MPI's mpirun", "pmix"),
])
def test_one_report_under_any_launcher(cluster, koine, launcher, title, protocol):
    result = cluster.run(*launcher.split(), koine.program("abi/hello"),
                         env={"KOINE_EXPLAIN": "json"})
    report = json.loads(result.stderr)
    assert (result.returncode, report["launcher"], report["protocol"]) == (0, title, protocol)
    assert [(kind["first_hosts"], kind["ranks"]) for kind in report["placement"]] == [
        (["n1", "n2"], 2)]
    assert [pairing["transport"] for pairing in report["between_nodes"]] == ["tcp"]
    assert report["transports"]["tcp"][0]["device"] == "eth0" and len(report["first_cpus"]) == 2


def test_info_lists_the_plugins_of_slurm(cluster, koine):
    report = json.loads(cluster.run(koine.command("koine"), "info", "--json").stdout)
    assert {"none", "pmi2", "pmix"} <= set(report["slurm_plugins"])


@pytest.mark.parametrize("before, flags", [("", "--hosts n[1-3]"), ("salloc -Q -N3", "")])
def test_healthy_cluster_draws_no_finding(doctor, before, flags):
    def attempt(_):
        """A link may really be slow for a moment on a loaded machine."""
        result = doctor(*flags.split(), before=before.split())
        assert findings(result) == []
        assert transports(result) == 3 * ["tcp"]

    with_rising_time_limit(attempt)


@pytest.mark.parametrize("hosts, culprits, words", [
    ("n[1-3]", "n3", "every link of n3 is slow"),
    ("n2,n3", "n2 n3", "the link between n2 and n3 is slow"),
])
def test_slow_link(cluster, doctor, hosts, culprits, words):
    with throttled(cluster, "n3", "eth0", "rate 40mbit burst 4k"):
        result = doctor("--hosts", hosts)
    assert findings(result) == [("fault", "slow-link", culprits)] and words in result.stdout
    assert ("where others have" in result.stdout) == (culprits == "n3")
    # Only one direction is held to 5 MB/s, and the figure is the mean of both.
    assert json.loads(result.stdout)["links"][-1]["megabytes_per_second"] < 12


def test_dead_link_leaves_the_others_measured(cluster, doctor):
    def attempt(factor):
        result = doctor("--hosts", "n[1-3]", KOINE_CONNECT_TIME=f"{2 * factor}s")
        assert findings(result) == [("fault", "dead-link", "n1 n3")]
        assert transports(result) == ["tcp", None, "tcp"]

    with planted(cluster, "n3", "ip route add blackhole 10.77.0.2",
                 "ip route del blackhole 10.77.0.2"):
        with_rising_time_limit(attempt)


def test_link_that_drops_only_long_frames(cluster, doctor):
    def attempt(factor):
        result = doctor("--hosts", "n1,n2", KOINE_TCP_INTERFACES="side",
                        KOINE_CONNECT_TIME=f"{factor}s")
        assert findings(result) == [("fault", "dead-link", "n1 n2")]
        assert "stop arriving" in result.stdout

    cluster.ip("n1", f"link add side type veth peer name side netns {cluster.inits['n2'].pid}")
    try:
        for number in 1, 2:
            cluster.ip(f"n{number}", f"address add 10.78.0.{number}/24 dev side",
                       "link set side up")
        wait_for(lambda: all("state UP" in cluster.run("ip", "l", "show", "side", node=node).stdout
                             for node in ("n1", "n2")))
        with throttled(cluster, "n1", "side", "rate 1gbit burst 1000"):
            with_rising_time_limit(attempt)
    finally:
        cluster.ip("n1", "link del side")


def test_settings_files_that_differ(cluster, doctor, koine):
    moved = copy_of(koine, cluster.shared / "moved")
    (moved.build / "etc/koine.conf").symlink_to("/run/koine.conf")
    with planted(cluster, "n2", "echo spin_time=5us >/run/koine.conf", "rm /run/koine.conf"):
        result = doctor("--hosts", "n[1-3]", command=moved.command("koine"))
    assert findings(result) == [("warning", "nodes-differ", "n2")]
    assert "none on n1, n3; KOINE_SPIN_TIME=5us on n2" in result.stdout


def test_srun_offers_a_protocol_that_the_nodes_lack(doctor):
    result = doctor(before=["salloc", "-Q", "-N2"], SLURM_MPI_TYPE="pmix",
                    KOINE_PMIX_LIBRARY="/missing")
    assert findings(result) == [("fault", "launcher-mismatch", "")]
    assert "under srun" in result.stdout and "/missing" in result.stdout


def test_srun_offers_pmix_and_the_nodes_do_without(cluster, public_koine):
    """Only root could find the copy that Slurm has loaded."""
    folder = cluster.shared / "broken-pmix"
    folder.mkdir()
    (folder / "libpmix.so.2").touch()
    prolog = folder / "prolog"
    prolog.write_text(f"#!/bin/sh\necho export LD_LIBRARY_PATH={folder}\n")
    prolog.chmod(0o755)
    env = {"SLURM_MPI_TYPE": "pmix", "SLURM_TASK_PROLOG": str(prolog)}
    result = cluster.run("salloc", "-Q", "-N2", public_koine.command("koine"), "doctor", "--json",
                         user=USER, env=env)
    assert findings(result) == [("warning", "launcher-mismatch", "")]


def test_srun_doctor_is_told_the_right_command(doctor):
    result = doctor(before=["srun", "-N2"])
    assert result.returncode == 2 and "inside salloc or sbatch, and without srun" in result.stderr
