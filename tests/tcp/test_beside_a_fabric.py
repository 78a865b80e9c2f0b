"""A job on a fabric does not need the TCP connection with which its nodes monitor each other."""

from harness import assert_healthy
from tcp.network import Network
from wireup.jobs import assert_stopped, at_once

# 6 is TCP: a minimal system has no /etc/protocols. Table 8 leads to the host itself, where nothing
# listens on that address, and table 9 to nobody.
OUTGOING = "rule add ipproto 6 dport 5000"
ANSWERS = "rule add ipproto 6 sport 5000"
AWAIT_CONNECTION = "until ss -Htn state established | grep -qw 5000; do sleep 0.2; done; sleep 1"


def run(koine, fabric, rules, *argv, **settings):
    network = Network(koine)
    network.cable("eth0", a="10.0.0.1/24", b="10.0.0.2/24")
    for host in "ab":
        network.drop(host, "eth0", "10.0.0.9")
        network.ip(host, "route add local default dev lo table 8",
                   "route add default via 10.0.0.9 table 9", *rules.get(host, []))
    return network.run(*argv, env={
        "KOINE_TRANSPORTS": f"shm,{fabric},tcp", "KOINE_TCP_INTERFACES": "eth0",
        "KOINE_TCP_PORTS": "5000", "UCX_NET_DEVICES": "eth0", "UCX_TLS": "tcp",
        "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eth0", **settings})


def on_both(rule):
    return {"a": [rule], "b": [rule]}


def test_blocked_tcp(koine, namespaces):
    lasting = koine.program("fabric/lasting")
    later = f'({AWAIT_CONNECTION}; ip {OUTGOING} table 9; ip {ANSWERS} table 9) & exec "$0" 13'
    one_way = f'[ $PMI_RANK = 0 ] && exec "$0" 13; {later}'
    cases = [
        ("ucx", on_both(f"{OUTGOING} prohibit"), [lasting, 4], {}),
        ("ofi", on_both(f"{OUTGOING} table 8"), [lasting, 4], {}),
        ("ucx", {"a": [f"{OUTGOING} prohibit"]}, [lasting, 4], {}),
        ("ofi", {"b": [f"{OUTGOING} prohibit"]}, [lasting, 4], {}),
        ("ucx", on_both(f"{OUTGOING} table 9"), [lasting, 13], {"KOINE_CONNECT_TIME": "9s"}),
        ("ucx", {}, ["sh", "-c", one_way, lasting], {"KOINE_SILENCE_TIME": "1s"}),
        ("ofi", {}, ["sh", "-c", later, lasting], {"KOINE_SILENCE_TIME": "1s"}),
    ]
    for result in at_once(lambda case: run(koine, *case[:2], *case[2], **case[3]), cases):
        assert_healthy(result)


def test_a_node_that_is_cut_off_from_both_still_ends_the_job(koine, namespaces):
    cut = f'({AWAIT_CONNECTION}; ip rule add ipproto 6 table 9) & exec "$0" stall'
    result = run(koine, "ofi", {}, "sh", "-c", cut, koine.program("wireup/job"),
                 KOINE_SILENCE_TIME="1s")
    assert_stopped(result, "has answered nothing", "does not answer over ofi either")
