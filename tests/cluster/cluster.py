"""A real Slurm and ssh cluster on one machine: `head`, and the compute nodes n1, n2 and n3.

Each node has its own network, host name, processes, /run and /dev/shm, and runs munged, sshd, and
slurmctld or slurmd. The rest of the file system is shared. The namespaces have no names and no
route out, so clusters do not meet, and each ends with the process that started it.

As root, `PYTHONPATH=tests python3 -m cluster.cluster [--nodes N] [COMMAND]` runs a shell on `head`.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Koine, clean_environment

USER, USER_ID = "alice", 4242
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
# All networks share the kernel's room for 1,024 neighbours, and the addresses are one /24.
MOST_NODES_WITH_ARP, MOST_NODES = 16, 253
PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
NAMESPACES = ["--net", "--mount", "--uts", "--ipc"]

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
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
KillWait=2
ReturnToService=2
GresTypes=gpu
NodeName=n[1-{nodes}] NodeAddr=10.77.0.[2-{last_address}] CPUs={cpus} RealMemory=1024 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""

# Any device file will do for a GPU.
GRES_CONF = "".join(f"Name=gpu File=/dev/{name}\n" for name in "full random urandom zero".split())

SSHD_CONFIG = """\
HostKey /etc/ssh/host_key
UsePAM no
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
KexAlgorithms curve25519-sha256
MaxStartups 100
SetEnv TMPDIR=/run/tmp
"""


def missing_requirement():
    """Why no cluster can be started here, or None."""
    if os.geteuid() != 0:
        return "it needs root"
    for command in "slurmctld slurmd srun munged sshd ssh ip unshare nsenter".split():
        if not shutil.which(command, path=PATH):
            return f"{command} is not installed"
    trial = subprocess.run(["unshare", *NAMESPACES, "--pid", "--fork", "sh", "-ec",
                            "mount -t proc proc /proc; ip link add type veth"],
                           env={"PATH": PATH}, capture_output=True, text=True)
    return f"namespaces are not allowed: {trial.stderr.strip()}" if trial.returncode else None


def without_noise(output):
    if isinstance(output, bytes):
        return without_noise(output.decode("latin-1")).encode("latin-1")
    return NOISE.sub("", output)


def hardware_address(number):
    return f"02:00:00:00:00:{number:02x}"


def make_key(path):
    """Returns the public half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


class Cluster:
    """A context manager. Node number i (`head` is 0) is 10.77.0.<i + 1>.

    Like the proctrack/cgroup of real sites, pgid signals a step's tasks and not the process groups
    that they start. linuxproc signals every process."""

    def __init__(self, nodes=3, proctrack="pgid"):
        self.proctrack = proctrack
        self.nodes = [f"n{i + 1}" for i in range(nodes)]
        self.folder = Path(tempfile.mkdtemp(prefix="koine-cluster-"))
        # The default working directory, in which every user may write.
        self.shared = self.folder / "shared"
        self.inits = {}

    def __enter__(self):
        try:
            self._write_files()
            for name in ["head", *self.nodes]:
                self._start_node(name)
            if len(self.nodes) > MOST_NODES_WITH_ARP:
                self._do_without_arp()
            self.wait_until_idle()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for init in self.inits.values():
            init.communicate()
        shutil.rmtree(self.folder)

    def home(self, user):
        return self.folder / "home" / user

    def enter(self, node="head", user="root", cwd=None):
        """The words that run a command on that node."""
        pid = self.inits[node].pid
        identity = [] if user == "root" else ["--setuid", str(USER_ID), "--setgid", str(USER_ID)]
        return ["nsenter", "--target", str(pid), *NAMESPACES,
                f"--pid=/proc/{pid}/ns/pid_for_children", *identity,
                "env", "-C", str(cwd or self.shared), f"HOME={self.home(user)}", f"USER={user}",
                f"LOGNAME={user}", "TMPDIR=/run/tmp"]

    def run(self, *argv, node="head", user="root", cwd=None, timeout=60, **options):
        """Like Koine.run(), on that node."""
        result = Koine(self.folder).run(*self.enter(node, user, cwd), *argv, timeout=timeout,
                                        **options)
        result.stderr = without_noise(result.stderr)
        return result

    def ip(self, node, *commands):
        """Runs `ip` commands in that node's network."""
        subprocess.run(["nsenter", "--target", str(self.inits[node].pid), "--net", "ip", "-batch",
                        "-"], input="\n".join(commands), text=True, env={"PATH": PATH}, check=True)

    def wait_until_idle(self):
        """Fails unless every node is, or soon becomes, free of jobs."""
        deadline = time.monotonic() + 60
        while self.run("sinfo", "-ht", "idle", "-o", "%D %t").stdout != f"{len(self.nodes)} idle\n":
            assert time.monotonic() < deadline, "the cluster is not idle:\n" + "".join(
                log.read_text()[-2000:] for log in sorted(self.folder.glob("log/*")))
            time.sleep(0.05)

    def cancel_jobs(self):
        if self.run("squeue", "-h").stdout:
            self.run("scancel", "--partition=all")
            self.wait_until_idle()

    def _write_files(self):
        self.folder.chmod(0o755)
        (self.folder / "log").mkdir()
        self.shared.mkdir()
        self.shared.chmod(0o1777)
        etc = self.folder / "etc"
        hosts = "".join(f"10.77.0.{i + 1} {name}\n" for i, name in enumerate(["head", *self.nodes]))
        files = {
            "hosts": "127.0.0.1 localhost\n" + hosts,
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "passwd": self._add_user("root", 0) + self._add_user(USER, USER_ID)
            + "sshd:*:100:100::/run/sshd:/bin/false\n",
            "group": f"root:x:0:\n{USER}:x:{USER_ID}:\n",
            "slurm/slurm.conf": SLURM_CONF.format(nodes=len(self.nodes), cpus=CPUS,
                                                  proctrack=self.proctrack,
                                                  last_address=len(self.nodes) + 1),
            "slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\n",
            "slurm/gres.conf": GRES_CONF,
            "munge/munge.key": os.urandom(64).hex(),
            "ssh/sshd_config": SSHD_CONFIG,
            "ssh/ssh_config": "CheckHostIP no\n",
            "ssh/ssh_known_hosts": "* " + make_key(etc / "ssh/host_key"),
        }
        for name, text in files.items():
            (etc / name).parent.mkdir(exist_ok=True)
            (etc / name).write_text(text)
        (etc / "munge/munge.key").chmod(0o600)

    def _add_user(self, name, uid):
        """Returns the line for /etc/passwd."""
        home = self.home(name)
        (home / ".ssh/authorized_keys").write_text(make_key(home / ".ssh/id_ed25519"))
        for path in [home, *home.rglob("*")]:
            os.chown(path, uid, uid)
        return f"{name}:*:{uid}:{uid}::{home}:/bin/sh\n"

    def _start_node(self, name):
        self.inits[name] = init = subprocess.Popen(
            ["unshare", *NAMESPACES, "--pid", "--fork", "--kill-child",
             Path(__file__).with_name("node.sh"), self.folder, name],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={"PATH": PATH},
            start_new_session=True)
        assert init.stdout.readline() == "ready\n", f"{name} did not start"
        if name == "head":
            self.ip(name, "link add eth0 type bridge")
        else:
            self.ip("head", f"link add to-{name} type veth peer name eth0 netns {init.pid}",
                    f"link set to-{name} master eth0 up")
        number = len(self.inits)
        # In a large cluster, IPv6's announcements would drown a count of packets.
        quiet = " addrgenmode none" * (len(self.nodes) > MOST_NODES_WITH_ARP)
        self.ip(name, "link set lo up", f"address add 10.77.0.{number}/24 dev eth0",
                f"link set eth0 address {hardware_address(number)}{quiet}", "link set eth0 up")
        print(file=init.stdin, flush=True)

    def _do_without_arp(self):
        for name in self.inits:
            self.ip(name, *(f"neighbour replace 10.77.0.{i} lladdr {hardware_address(i)} dev eth0"
                            for i in range(1, len(self.inits) + 1)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=3)
    parser.add_argument("--proctrack", choices=["pgid", "linuxproc"], default="pgid")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not 0 < options.nodes <= MOST_NODES:
        parser.error(f"--nodes must be from 1 to {MOST_NODES}")
    if reason := missing_requirement():
        sys.exit(f"no cluster: {reason}")
    with Cluster(options.nodes, options.proctrack) as started:
        status = subprocess.call(started.enter() + (options.command or ["bash"]),
                                 env=clean_environment())
    sys.exit(status)
