"""Each finding of koine doctor, planted. tests/cluster/test_explain.py has those on links."""

import itertools
import json
import os
import pty
import re
import subprocess

import pytest

from explain.machines import copy_of, findings, info, sysfs, unlike_hosts
from fabric.nics import CONNECTX3, CONNECTX5, PORT_DOWN, write_sysfs
from fabric.conftest import standins  # noqa: F401
from fabric.test_registration import monitor  # noqa: F401
from harness import clean_environment
from mpiexec.jobs import HOST, assert_refused, simulated


@pytest.fixture
def doctor(koine, tmp_path):
    def run(*flags, command=koine.command("koine"), **env):
        return koine.run(command, "doctor", "--json", *flags,
                         env={"HOME": str(tmp_path), "KOINE_TCP_INTERFACES": "lo", **env})
    return run


def links_of(result):
    links = json.loads(result.stdout)["links"]
    assert all(link["microseconds"] > 0 and link["megabytes_per_second"] > 0 for link in links)
    return [(*link["hosts"], link["transport"]) for link in links]


def test_healthy_machine(doctor):
    result = doctor()
    assert findings(result) == [] and links_of(result) == [(HOST, HOST, "shm")]


def test_healthy_hosts(doctor):
    result = doctor(*simulated("a,b,c,d"), KOINE_EXPLAIN="1", OMPI_MCA_btl="^openib")
    assert findings(result) == []
    assert links_of(result) == [(*pair, "tcp") for pair in itertools.combinations("abcd", 2)]


def test_healthy_fabric(doctor):
    result = doctor(*simulated("a,b"), KOINE_TRANSPORTS="ucx", UCX_NET_DEVICES="lo")
    assert findings(result) == [] and links_of(result) == [("a", "b", "ucx")]


def test_no_rate_and_no_cache_without_a_fabric(doctor):
    report = json.loads(doctor(*simulated("a,b")).stdout)
    assert report["registration_cache"] == [] and report["links"][0]["nic_gigabits"] is None


def caches_of(result):
    return [(cache["state"], " ".join(cache["hosts"]))
            for cache in json.loads(result.stdout)["registration_cache"]]


@pytest.mark.parametrize("fabric", ["ucx", "ofi"])
def test_state_of_each_registration_cache(doctor, monitor, tmp_path, fabric):  # noqa: F811
    hosts = unlike_hosts(tmp_path, a="", b="export KOINE_REGISTRATION_CACHE=off",
                         c="export KOINE_REGISTRATION_CACHE=64K")
    device = {"UCX_NET_DEVICES" if fabric == "ucx" else "FI_TCP_IFACE": "lo"}
    result = doctor(*hosts, KOINE_TRANSPORTS=fabric, **device)
    assert caches_of(result) == [("works", "a"), ("off", "b"), ("unavailable", "c")]
    assert "leaves it 64 KiB; the network library's own cache serves" in result.stdout


def test_host_that_cannot_be_reached(doctor, tmp_path):
    result = doctor(*unlike_hosts(tmp_path, a="", b="echo No route to host >&2; exit 255"))
    assert findings(result) == [("fault", "job-failed", "")]
    assert "cannot start ranks on b" in result.stdout and "No route to host" in result.stdout


def test_setting_that_stops_every_job(doctor):
    result = doctor(KOINE_TRANSPORTS="tpc")
    assert findings(result) == [("fault", "job-failed", "")] and "'tpc'" in result.stdout


@pytest.mark.parametrize("protocol, words", [("alone", "jobs of 1"), ("pmix", "is 'pmix', but")])
def test_launcher_mismatch(doctor, protocol, words):
    result = doctor(*simulated("a,b"), KOINE_WIREUP=protocol)
    assert findings(result) == [("fault", "launcher-mismatch", "")] and words in result.stdout


def test_port_down_on_one_node(doctor, tmp_path):
    down = f"export KOINE_SYSFS={sysfs(tmp_path, PORT_DOWN)}"
    assert findings(doctor(*unlike_hosts(tmp_path, a="", b=down))) == [("fault", "port-down", "b")]


def test_nic_without_its_library_and_nodes_that_differ(doctor, tmp_path):
    odd = f"export KOINE_SYSFS={sysfs(tmp_path, CONNECTX5)} KOINE_UCX_LIBRARY=/missing"
    result = doctor(*unlike_hosts(tmp_path, a=odd, b="", c=""))
    assert findings(result) == [("fault", "no-library", "a")] + 2 * [
        ("warning", "nodes-differ", "a")]
    assert "in UCX: none on a; UCX 1." in result.stdout
    assert "ports: InfiniBand at 100 Gb/s on a; none on b, c" in result.stdout


@pytest.fixture
def nic(koine, tmp_path):
    env = {"KOINE_SYSFS": sysfs(tmp_path, CONNECTX5.but(name="mlx5_99"))}
    if "locked-memory" in info(koine, "--json", env=env).stdout:
        pytest.skip("NICS ARE NOT TESTED: that needs ulimit -Hl of 256 MiB, or CAP_IPC_LOCK")
    return env


def test_nic_that_the_library_cannot_open(doctor, nic):
    result = doctor(*simulated("a,b"), **nic)
    assert findings(result) == [("fault", "failed", "a b")] and "mlx5_99" in result.stdout


def test_nic_that_a_setting_rules_out(doctor, nic, standins):  # noqa: F811
    result = doctor(**nic, **standins, STANDIN_NICS="mlx5_99:1", UCX_TLS="tcp")
    assert findings(result) == [("fault", "ruled-out", HOST)] and "UCX_TLS=tcp" in result.stdout


def test_nic_that_carries_nothing(doctor, nic, standins):  # noqa: F811
    result = doctor(*simulated("a,b"), **nic, **standins, STANDIN_NICS="mlx5_99:1",
                    STANDIN_DEAF="1")
    assert findings(result) == [("fault", "dead-path", "a b")]
    assert json.loads(result.stdout)["links"][0]["transport"] == "tcp"


def test_faster_nic_that_is_down(doctor, nic, standins, tmp_path):  # noqa: F811
    result = doctor(KOINE_SYSFS=write_sysfs(tmp_path / "both", CONNECTX3, PORT_DOWN), **standins,
                    STANDIN_NICS="mlx4_0:1")
    assert findings(result) == [("warning", "port-down", HOST)] and "mlx5_0" in result.stdout


@pytest.fixture
def two_rates(nic, standins, tmp_path):  # noqa: F811
    """Node a has two ports of 200 Gb/s, and b two of 100. The library does not drive mlx5_10."""
    ports = [CONNECTX5, CONNECTX5.but(name="mlx5_1")]
    fast = [port.but(rate="200 Gb/sec (4X HDR)") for port in ports]
    roots = {"a": write_sysfs(tmp_path / "fast", *fast),
             "b": write_sysfs(tmp_path / "slow", *ports, CONNECTX5.but(name="mlx5_10"))}
    variables = f"KOINE_UCX_LIBRARY={standins['KOINE_UCX_LIBRARY']}"
    return unlike_hosts(tmp_path, **{
        host: f"export KOINE_SYSFS={root} {variables} STANDIN_NICS='mlx5_0:1 mlx5_1:1'"
        for host, root in roots.items()})


def test_rate_is_the_slower_ends(doctor, two_rates):
    link, = json.loads(doctor(*two_rates).stdout)["links"]
    assert (link["transport"], link["nic_gigabits"], link["nic_ports"]) == ("ucx", 100, 2)


def test_text_sets_the_bandwidth_beside_the_rate(koine, two_rates):
    text = koine.run(koine.command("koine"), "doctor", *two_rates,
                     env={"KOINE_TCP_INTERFACES": "lo"}).stdout
    megabytes, share = re.search(r"([\d.]+) MB/s +(\d+)% of 2 x 100 Gb/s", text).groups()
    assert int(share) == pytest.approx(float(megabytes) / 250, abs=0.51)
    assert re.search(r"cache +the registration cache .*\n +on +a, b\n", text)


def test_library_that_crashes(doctor, tmp_path):
    subprocess.run(["cc", "-shared", "-o", tmp_path / "crash.so", "-xc", "-"], text=True,
                   input="__attribute__((constructor)) void crash(void) { __builtin_trap(); }",
                   check=True)
    result = doctor(KOINE_OFI_LIBRARY=str(tmp_path / "crash.so"))
    assert findings(result) == [("fault", "failed", HOST)] and "crashes" in result.stdout


def test_low_limit_on_locked_memory(koine, tmp_path):
    """Root may lock any amount, unless it gives up the right."""
    drop = ["setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock"] * (os.geteuid() == 0)
    result = koine.run("prlimit", "--memlock=65536", *drop, koine.command("koine"), "doctor",
                       "--json", env={"KOINE_SYSFS": sysfs(tmp_path, CONNECTX5)})
    assert findings(result) == [("fault", "locked-memory", HOST)] and "64 KiB" in result.stdout


def test_low_limit_on_open_files(doctor, tmp_path):
    result = doctor(*unlike_hosts(tmp_path, a="", b="ulimit -n 200"))
    assert findings(result) == [("warning", "open-files", "b")]


@pytest.mark.parametrize("env, words", [
    ({"UCX_TLS": "rc,sm"}, "UCX_TLS=rc,sm chooses a network"),
    ({"FI_PROVIDER": 'psm2\t"\n'}, r"FI_PROVIDER=psm2 \u0022  chooses a network"),
    ({"OMPI_MCA_pml": "cm"}, "OMPI_MCA_pml=cm chooses a network"),
    ({"KOINE_TRANSPORTS": "ucx", "UCX_NET_DEVICES": "mlx4_0:1", "UCX_TLS": "tcp,self"},
     "UCX_NET_DEVICES=mlx4_0:1 leaves nothing usable"),
])
def test_stale_variable(doctor, env, words):
    result = doctor(**env)
    assert findings(result) == [("warning", "stale-setting", HOST)] and words in result.stdout


def test_stale_line_in_the_file_of_open_mpi(doctor, tmp_path):
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("# pml = cm\r\nbtl=^tcp\r\nmtl = psm2\r\n")
    result = doctor(*simulated("a,b"))
    assert findings(result) == [("warning", "stale-setting", "a b")]
    assert f"mtl = psm2 at {tmp_path}/.openmpi/mca-params.conf:3" in result.stdout


def test_unknown_setting(doctor, koine, tmp_path):
    moved = copy_of(koine, tmp_path)
    (tmp_path / "etc/koine.conf").write_text("transport = tcp\n")
    result = doctor(command=moved.command("koine"))
    assert findings(result) == [("warning", "unknown-setting", HOST)]
    assert "koine.conf:1: TRANSPORT" in result.stdout and "write KOINE_TRANSPORTS" in result.stdout


def test_text_has_the_worst_first_and_fits_a_terminal(koine, tmp_path):
    env = {**clean_environment(), "HOME": str(tmp_path), "KOINE_EXPLIAN": "1",
           "KOINE_SYSFS": sysfs(tmp_path, PORT_DOWN)}
    screen, terminal = pty.openpty()
    subprocess.run(["stty", "cols", "50"], stdin=terminal, check=True)
    status = subprocess.call([koine.command("koine"), "doctor", *simulated("a,b")], env=env,
                             stdout=terminal, stderr=terminal, timeout=120)
    text = ""
    while not text.endswith("1 fault and 1 warning.\r\n"):
        assert status == 1 and "No findings" not in text
        text += os.read(screen, 1).decode()
    os.close(screen)
    os.close(terminal)
    assert "Measuring links: 1 of 1" in text and "MB/s" in text
    assert text.index("FAULT") < text.index("check its cable") < text.index("warning")
    assert max(map(len, text[text.index("FAULT"):].splitlines())) < 50


@pytest.mark.parametrize("flags, words", [
    (["n1"], "--hosts"), (["-oversubscribe", "false"], "--hosts"), (["--hsots", "a"], "hsots")])
def test_wrong_use(doctor, flags, words):
    assert_refused(doctor(*flags), words, status=2)
