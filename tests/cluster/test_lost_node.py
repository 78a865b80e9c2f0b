"""A node loses its network in the middle of a job that was started over ssh."""

import re
from contextlib import contextmanager

from hard.jobs import await_a_connection, started, traffic
from mpiexec.jobs import wait_for


@contextmanager
def unplugged(cluster, node):
    cluster.ip("head", f"link set to-{node} nomaster")
    try:
        yield
    finally:
        cluster.ip("head", f"link set to-{node} master eth0")


def test_job_ends_on_both_sides(cluster, koine):
    with started(3, *cluster.enter(), koine.command("mpiexec"), "-H", "n1,n2:2",
                 *traffic(koine, rounds=1, pause=1000), env={"KOINE_SILENCE_TIME": "3s"}) as job:
        await_a_connection(cluster.enter("n2"))
        with unplugged(cluster, "n2"):
            result = job.await_end()
            for pid in job.ranks[1], job.ranks[2]:
                wait_for(lambda: cluster.run("test", "-e", f"/proc/{pid}", node="n2").returncode)
    assert result.returncode == 1, result
    assert re.search(r"on n1: rank [12] on n2 has answered nothing", result.stderr), result
