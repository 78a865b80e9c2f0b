"""Hosts on a switch, whose cables can be pulled while a job runs.

Each is a network and a host name of its own, with no way out, and ends with this process.
"""

import os
import subprocess

from tcp.network import PATH, missing_requirement as missing_namespaces

HOSTS = "abc"


def missing_requirement():
    return "it needs root" if os.geteuid() != 0 else missing_namespaces()


class Lan:
    """A context manager."""

    def __enter__(self):
        self.holders = {}
        for name in "switch", *HOSTS:
            self.holders[name] = subprocess.Popen(
                ["unshare", "--net", "--uts", "sh", "-ec",
                 f"echo {name} >/proc/sys/kernel/hostname; echo; exec cat"],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert self.holders[name].stdout.readline()
        self.ip("switch", "link add switch up type bridge")
        for number, host in enumerate(HOSTS, 1):
            self.ip("switch", f"link add to-{host} up master switch type veth "
                              f"peer name eth0 netns {self.holders[host].pid}")
            self.ip(host, "link set lo up", f"address add 10.0.0.{number}/24 dev eth0",
                    "link set eth0 up")
        for host in "switch", *HOSTS:
            self.run(host, "sh", "-c", "while ip -o link | grep -v lo: | grep -qv 'state UP'; do "
                                       "sleep 0.05; done")
        return self

    def __exit__(self, *exception):
        for holder in self.holders.values():
            holder.communicate()

    def enter(self, host):
        return ["nsenter", "--target", str(self.holders[host].pid), "--net", "--uts"]

    def run(self, host, *argv, check=True, **options):
        return subprocess.run([*self.enter(host), *argv], env={"PATH": PATH}, text=True,
                              check=check, timeout=60, **options)

    def ip(self, host, *commands):
        self.run(host, "ip", "-batch", "-", input="\n".join(commands))

    def cut(self, host):
        """Its packets vanish, and nobody is told."""
        self.ip("switch", f"link set to-{host} nomaster")

    def restore(self, host):
        self.ip("switch", f"link set to-{host} master switch")

    def place(self, counts, *argv):
        """mpiexec's arguments for that many ranks on each host in turn. The agents stay outside."""
        hosts = list(zip(HOSTS, counts))
        words = ["-launcher", "fork", "-hosts", ",".join(f"{host}:{n}" for host, n in hosts)]
        for host, count in hosts:
            words += ["-n", count, *self.enter(host), *argv, ":"]
        return words[:-1]
