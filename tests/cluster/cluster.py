"""A real Slurm and ssh cluster on one machine: the hosts of hosts.py, with munged, and slurmctld
on `head` or slurmd on the others. TEST_SLURM_PREFIX names a Slurm to use in the system's place.

As root, `PYTHONPATH=tests python3 -m cluster.cluster [--nodes N] [COMMAND]` runs a shell on `head`.
"""

import argparse
import os
import re
import subprocess
import sys
import time

from cluster.hosts import MOST_NODES, PATH, Hosts, missing_requirement
from harness import clean_environment

COMMANDS = "slurmctld slurmd srun munged"
# What other programs say at times on a healthy job's standard error.
NOISE = re.compile("^(" + "|".join([
    # In a step of a user other than root, it cannot decode an answer from another node.
    r"slurmstepd\S*: error: (Munge decode failed|slurm_receive_msgs)",
    # Slurm has yet to release what the last job or step held.
    r"srun: job \d+ (queued and waiting for|has been allocated) resources",
    r"srun: (Job \d+ step creation|Step created for|Requested nodes are busy)",
    # Open MPI's mpirun loses a harmless race with its own ssh.
    r".*Warning: setpgid",
]) + ").*\n+", re.MULTILINE)
CPUS = 4

SLURM_CONF = """\
ClusterName=koine
SlurmctldHost=head
SlurmUser=root
AuthType=auth/munge
StateSaveLocation=/run/slurmd
SlurmdSpoolDir=/run/slurmd
TmpFS=/run/tmp
MpiDefault=none
ProctrackType=proctrack/{proctrack}
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,bf_interval=1,sched_interval=1,sched_min_interval=0
KillWait=2
ReturnToService=2
GresTypes=gpu
NodeName=n[1-{nodes}] NodeAddr=10.77.0.[2-{last_address}] CPUs={cpus} RealMemory=1024 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""

# Any device file will do for a GPU.
GRES_CONF = "".join(f"Name=gpu File=/dev/{name}\n" for name in "full random urandom zero".split())

USE_PREFIX = """
    mount --bind /etc/slurm "$1/etc"
    for command in "$1"/bin/* "$1"/sbin/*; do
        own=$(command -v "${command##*/}") && mount --bind "$command" "$own"
    done
    true"""

DAEMONS = """
    mkdir /run/munge /run/slurmd
    munged --foreground --force --seed-file=/run/munge/seed &
    until munge --no-input >/dev/null 2>&1; do sleep 0.02; done
    [ "$(uname -n)" != head ] || exec slurmctld -D -c
    until scontrol ping >/dev/null 2>&1; do sleep 0.05; done
    exec slurmd -D"""


def without_noise(output):
    if isinstance(output, bytes):
        return without_noise(output.decode("latin-1")).encode("latin-1")
    return NOISE.sub("", output)


class Cluster(Hosts):
    """Like the proctrack/cgroup of real sites, pgid signals a step's tasks and not the process
    groups that they start. linuxproc signals every process."""

    def __init__(self, nodes=3, proctrack="pgid"):
        super().__init__(nodes)
        self.proctrack = proctrack

    def settings(self):
        return {
            **super().settings(),
            "slurm/slurm.conf": SLURM_CONF.format(nodes=len(self.nodes), cpus=CPUS,
                                                  proctrack=self.proctrack,
                                                  last_address=len(self.nodes) + 1),
            "slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\n",
            "slurm/gres.conf": GRES_CONF,
            "munge/munge.key": os.urandom(64).hex(),
        }

    def start(self):
        (self.folder / "etc/munge/munge.key").chmod(0o600)
        for node in self.inits:
            if prefix := os.environ.get("TEST_SLURM_PREFIX"):
                result = self.run("sh", "-ec", USE_PREFIX, "sh", prefix, node=node,
                                  env={"PATH": PATH})
                assert not result.returncode, result.stderr
            self.start_script(node, DAEMONS)
        self.wait_until_idle()

    def run(self, *argv, **options):
        result = super().run(*argv, **options)
        result.stderr = without_noise(result.stderr)
        return result

    def wait_until_idle(self):
        """Fails unless every node is, or soon becomes, free of jobs."""
        deadline = time.monotonic() + 60
        while self.run("sinfo", "-ht", "idle", "-o", "%D %t").stdout != f"{len(self.nodes)} idle\n":
            assert time.monotonic() < deadline, "the cluster is not idle:\n" + self.logs()
            time.sleep(0.05)

    def cancel_jobs(self):
        if self.run("squeue", "-h").stdout:
            self.run("scancel", "--partition=all")
            self.wait_until_idle()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=3)
    parser.add_argument("--proctrack", choices=["pgid", "linuxproc"], default="pgid")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not 0 < options.nodes <= MOST_NODES:
        parser.error(f"--nodes must be from 1 to {MOST_NODES}")
    if reason := missing_requirement(COMMANDS):
        sys.exit(f"no cluster: {reason}")
    with Cluster(options.nodes, options.proctrack) as started:
        status = subprocess.call(started.enter() + (options.command or ["bash"]),
                                 env=clean_environment())
    sys.exit(status)
