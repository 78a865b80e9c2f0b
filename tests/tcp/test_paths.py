"""TCP finds a path that works, or says within a deadline what it tried."""

import sys

import pytest

from wireup.jobs import assert_stopped, sizes_of

# Accepts connections on port 5000, and answers each with the same bytes or with none.
OTHER_SERVER = """
import socket, sys
listener, sockets = socket.create_server(("", 5000)), []
print(flush=True)
while True:
    sockets.append(listener.accept()[0])
    sockets[-1].sendall(sys.argv[1].encode())
"""
# Runs a rank, and then says over which interfaces its host sent the long messages.
CARRIERS = """"$0" >/dev/null && tr : ' ' </proc/net/dev | awk '$10 + 0 > 300000 { print $1 }'"""


@pytest.fixture
def job(koine):
    return koine.program("wireup/job")


def carriers(network, job, **variables):
    result = network.run("sh", "-c", CARRIERS, job, env=variables)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def test_docker_bridge_with_one_address_everywhere(network, job):
    network.bridge("docker0", a="172.17.0.1/16", b="172.17.0.1/16")
    network.cable("eth0", a="192.168.0.1/24", b="192.168.0.2/24")
    assert carriers(network, job) == ["eth0"] * 2


def test_addresses_with_no_route(network, job):
    network.bridge("private", a="10.1.0.1/24", b="10.2.0.1/24")
    network.cable("eth0", a="192.168.1.1/24", b="192.168.2.1/24")
    network.ip("a", "route add 192.168.2.0/24 dev eth0")
    network.ip("b", "route add 192.168.1.0/24 dev eth0")
    assert carriers(network, job) == ["eth0"] * 2


def test_firewalled_network_and_one_that_leads_nowhere(network, job):
    network.cable("eth0", a="10.0.0.1/24", b="10.0.0.2/24")
    network.drop("a", "eth0", "10.0.0.2")
    network.bridge("virbr0", a="10.1.0.1/24", b="10.1.0.2/24")
    network.cable("eth1", a="10.2.0.1/24", b="10.2.0.2/24")
    assert carriers(network, job) == ["eth1"] * 2


@pytest.mark.parametrize("answer", ["x" * 200, ""], ids=["talks", "is silent"])
def test_address_that_leads_to_a_stranger(network, job, answer):
    network.cable("lab", a="10.0.0.1/24", c="10.0.0.2/24")
    network.bridge("home", b="10.0.0.2/24")
    network.cable("eth0", a="10.1.0.1/24", b="10.1.0.2/24")
    # Only `a` can connect, so it has to get past the other server.
    # 6 is TCP: a minimal system has no /etc/protocols.
    network.ip("b", "rule add ipproto 6 dport 5000 table 9", "route add default dev home table 9")
    network.drop("b", "home", "10.1.0.1")
    network.start_on_c(sys.executable, "-ISc", OTHER_SERVER, answer)
    assert carriers(network, job, KOINE_TCP_PORTS="5000") == ["eth0"] * 2


def test_ipv6_alone(network, job):
    network.cable("eth0", a="fd00::1/64", b="fd00::2/64")
    assert sizes_of(network.run(job)) == [2, 2]


@pytest.mark.parametrize("setting, carrier", [
    ("ib1", "ib1"),
    (" IB*\r\n", "ib1"),
    ("10.1.0.0/16", "ib1"),
    ("fd00::/8", "eth2"),
    ("^eth0,ib1", "eth2"),
    ("wlan0,eth2", "eth2"),
])
def test_setting_names_the_network(network, job, setting, carrier):
    network.cable("eth0", a="10.0.0.1/24", b="10.0.0.2/24")
    network.cable("ib1", a="10.1.0.1/24", b="10.1.0.2/24")
    network.cable("eth2", a="fd00::1/64", b="fd00::2/64")
    assert carriers(network, job, KOINE_TCP_INTERFACES=setting) == [carrier] * 2


def test_setting_that_matches_nothing_lists_the_interfaces(network, job):
    network.cable("eth0", a="10.0.0.1/24", b="10.0.0.2/24")
    assert_stopped(network.run(job, env={"KOINE_TCP_INTERFACES": "eth9"}), "'eth9'", "lo eth0")


def test_no_path_fails_by_the_deadline_and_lists_what_was_tried(network, job):
    network.bridge("docker0", a="172.17.0.1/16", b="172.17.0.1/16")
    network.bridge("private", a="10.1.0.1/24", b="10.2.0.1/24")
    network.cable("eth0", a="10.0.0.1/24", b="10.0.0.2/24")
    network.drop("a", "eth0", "10.0.0.2")
    assert_stopped(network.run(job, env={"KOINE_CONNECT_TIME": "300ms"}),
                   "cannot be reached on TCP port", "(no answer within KOINE_CONNECT_TIME",
                   ".0.1 (Network is unreachable)", "172.17.0.1 (skipped", "KOINE_TCP_INTERFACES")


def test_hosts_with_nothing_but_loopback(network, job):
    assert_stopped(network.run(job), "cannot be reached on TCP port", "127.0.0.1 (refused")
