"""Hosts on one machine, which reach each other by ssh: `head`, and the compute nodes n1, n2, ...

Each has its own network, host name, processes, /run and /dev/shm. The rest of the file system is
shared. The namespaces have no names and no route out, so sets of hosts do not meet, and each ends
with the process that started it.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import Koine

USER, USER_ID = "alice", 4242
# All networks share the kernel's room for 1,024 neighbours, and the addresses are one /24.
MOST_NODES_WITH_ARP, MOST_NODES = 16, 253
PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
NAMESPACES = ["--net", "--mount", "--uts", "--ipc"]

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


def missing_requirement(commands=""):
    """Why no hosts with those commands can be started here, or None."""
    if os.geteuid() != 0:
        return "it needs root"
    for command in f"{commands} sshd ssh ip unshare nsenter".split():
        if not shutil.which(command, path=PATH):
            return f"{command} is not installed"
    trial = subprocess.run(["unshare", *NAMESPACES, "--pid", "--fork", "sh", "-ec",
                            "mount -t proc proc /proc; ip link add type veth"],
                           env={"PATH": PATH}, capture_output=True, text=True)
    return f"namespaces are not allowed: {trial.stderr.strip()}" if trial.returncode else None


def hardware_address(number):
    return f"02:00:00:00:00:{number:02x}"


def make_key(path):
    """Returns the public half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


class Hosts:
    """A context manager. Node number i (`head` is 0) is 10.77.0.<i + 1>.

    A subclass adds a batch system through settings() and start()."""

    def __init__(self, nodes=3):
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
            self.start()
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
        return Koine(self.folder).run(*self.enter(node, user, cwd), *argv, timeout=timeout,
                                      **options)

    def ip(self, node, *commands):
        """Runs `ip` commands in that node's network."""
        subprocess.run(["nsenter", "--target", str(self.inits[node].pid), "--net", "ip", "-batch",
                        "-"], input="\n".join(commands), text=True, env={"PATH": PATH}, check=True)

    def settings(self):
        """The files that the nodes have in /etc, by name."""
        hosts = "".join(f"10.77.0.{i + 1} {name}\n" for i, name in enumerate(["head", *self.nodes]))
        return {
            "hosts": "127.0.0.1 localhost\n" + hosts,
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "passwd": self._add_user("root", 0) + self._add_user(USER, USER_ID)
            + "sshd:*:100:100::/run/sshd:/bin/false\n",
            "group": f"root:x:0:\n{USER}:x:{USER_ID}:\n",
            "ssh/sshd_config": SSHD_CONFIG,
            "ssh/ssh_config": "CheckHostIP no\n",
            "ssh/ssh_known_hosts": "* " + make_key(self.folder / "etc/ssh/host_key"),
        }

    def start(self):
        """Called when the nodes are up."""

    def start_script(self, node, script, *arguments):
        """Runs a shell script in the background on that node, with its output in the node's log."""
        # A shell's background command ignores SIGINT, and the jobs of a newer Slurm would too.
        self.run("sh", "-c", 'env --default-signal sh "$@" >>"$0" 2>&1 </dev/null &',
                 self.folder / "log" / node, "-ec", f"PATH={shlex.quote(PATH)}; {script}", "sh",
                 *arguments, node=node)

    def logs(self):
        return "".join(log.read_text()[-2000:] for log in sorted(self.folder.glob("log/*")))

    def _write_files(self):
        self.folder.chmod(0o755)
        (self.folder / "log").mkdir()
        self.shared.mkdir()
        self.shared.chmod(0o1777)
        for name, text in self.settings().items():
            path = self.folder / "etc" / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)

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
