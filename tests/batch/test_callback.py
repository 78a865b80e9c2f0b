"""The port on which mpiexec waits for agents whose launcher does not carry their streams."""

import sys

from mpiexec.jobs import assert_refused, lines, running, sh, wait_for
from wireup.jobs import assert_one_job

# Both get the words of pbsdsh -n INDEX -- mpiexec FLAG HOST PORT TICKET SOURCE.
STRANGERS = """
import socket, sys
address = sys.argv[6], int(sys.argv[7])
silent = [socket.create_connection(address) for _ in range(20)]
for greeting in bytes(32), b"x":
    with socket.create_connection(address) as stranger:
        stranger.sendall(greeting)
        assert stranger.recv(1) == b""
"""
FALSE_PARENT = """
import os, socket, sys
with socket.create_server(("127.0.0.1", 0)) as server:
    if not os.fork():
        os.execv(sys.argv[4], [*sys.argv[4:6], *map(str, server.getsockname()), *sys.argv[8:]])
    for _ in range(3):
        agent = server.accept()[0]
        agent.sendall(agent.recv(32)[16:])
sys.exit(os.wait()[1] >> 8)
"""


def test_only_the_jobs_own_agent_is_admitted_and_only_once(pbs):
    job = pbs.without_ssh().replacing("pbsdsh", f"""set -e
        {sys.executable} -c '{STRANGERS}' "$@"
        PBS_JOBCOOKIE=guess "$4" "$5" "$6" "$7" "$8" "$9" 2>refusals || :
        "$4" "$5" "$6" "$7" 1 "$9" 2>>refusals || :
        exec "$STANDIN/pbsdsh" "$@"
        """)
    assert lines(job.run(job.mpiexec, "-H", "n2", "uname", "-n")) == ["n2"]
    assert job.run("grep", "-c", "has not proved", "refusals").stdout == "2\n"


def test_agent_takes_no_orders_from_a_stranger(pbs):
    job = pbs.without_ssh().replacing("pbsdsh", f"""{sys.executable} -c '{FALSE_PARENT}' "$@" """)
    assert_refused(job.run(job.mpiexec, "-H", "n2", "true"),
                   "has not proved that it belongs to this job")


def test_port_is_closed_once_the_agents_are_there_and_is_then_free_for_a_rank(pbs, koine):
    job = pbs.without_ssh().replacing(
        "pbsdsh", '[ "$7" = 50000 ] && sleep 0.3 && exec "$STANDIN/pbsdsh" "$@"')
    flags = "-port-range", "50000:50000", "-ppn", 1, "-fan-out", 1
    assert_one_job(job.run(job.mpiexec, *flags, koine.program("wireup/job")), "n1 n2 n3")
    assert lines(job.run(job.mpiexec, *flags, "ss", "-Hlt", "sport = 50000")) == []


def test_ssh_takes_over_if_the_agent_cannot_connect(pbs):
    job = pbs.replacing("pbsdsh", '"$STANDIN/pbsdsh" -n "$2" -- "$4" "$5" nowhere "$7" "$8" "$9"')
    result = job.run(job.mpiexec, "-H", "n2", *sh("echo ${SSH_CLIENT:+ssh}"))
    assert (result.returncode, result.stdout) == (0, "ssh\n") and "through ssh" in result.stderr


def test_job_outlasts_a_launcher_that_a_warning_signal_kills(sge):
    with running(*sge.hosts.enter("n1"), sge.mpiexec, "-H", "n2", *sh("echo up; cat"),
                 env=sge.env) as process:
        assert process.stdout.readline() == "up\n"
        assert sge.run("sh", "-c", "kill -USR2 $(pidof qrsh)").returncode == 0
        assert process.communicate("more\n") == ("more\n", "") and process.returncode == 0


def test_both_sides_give_up_a_silent_connection(pbs):
    # pbsdsh passes on no variables, so the agent has only mpiexec's word for the setting.
    with running(*pbs.hosts.enter("n1"), pbs.mpiexec, "-x", "KOINE_SILENCE_TIME=1s", "-H", "n2",
                 *sh("echo $$; exec sleep 1000"), env=pbs.env) as process:
        rank = process.stdout.readline().strip()
        pbs.hosts.ip("head", "link set to-n2 nomaster")
        try:
            wait_for(lambda: pbs.hosts.run("test", "-e", f"/proc/{rank}", node="n2").returncode)
            errors = process.communicate(timeout=60)[1]
        finally:
            pbs.hosts.ip("head", "link set to-n2 master eth0")
    assert process.returncode == 1
    assert "lost the ranks on n2: it has answered nothing within KOINE_SILENCE_TIME" in errors


def test_job_with_fault_tolerance_outlives_an_agent_that_has_connected(pbs, koine):
    job = pbs.without_ssh()
    result = job.run(job.mpiexec, "--with-ft", "ulfm", koine.program("fault/respawn"),
                     "replace_host")
    assert_refused(result, "ranks 4-5 on n3 died", "the connection to its agent", status=0)
    assert (result.stdout.count("a child is on"), result.stdout.count("on n3")) == (6, 0)
