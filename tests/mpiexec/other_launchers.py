"""Asks other MPIs' launchers where they put ranks, on hosts and machines that do not exist.

A job runs in a network namespace with no way out. Its hosts are loopback addresses, reached by a
script in place of ssh. hwloc is given a made-up machine, and a preloaded library notes the CPUs
that each process is bound to instead of telling the kernel.
"""

import functools
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tcp.network import PATH, PRIVATE

PRETENDER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
static long cpus(void) { return atol(getenv("PRETENDED_CPUS")); }
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set) {
    if ((long)size * 8 < cpus()) return errno = EINVAL, -1;
    CPU_ZERO_S(size, set);
    for (long cpu = 0; cpu < cpus(); cpu++) CPU_SET_S(cpu, size, set);
    return 0;
}
int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *set) {
    char path[4096];
    snprintf(path, sizeof path, "%s/cpus.%d", getenv("HOME"), pid ? pid : getpid());
    FILE *file = fopen(path, "w");
    for (size_t cpu = 0; cpu < size * 8; cpu++)
        if (CPU_ISSET_S(cpu, size, set)) fprintf(file, "%zu,", cpu);
    return fclose(file);
}
/* Intel's launcher has two more ways to count CPUs. */
long sysconf(int name) {
    if (name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF) return cpus();
    return ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name);
}
long pretend(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");
long pretend(long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_sched_setaffinity) return sched_setaffinity(0, b, (void *)c);
    if (number == SYS_sched_getaffinity) return sched_getaffinity(0, b, (void *)c) ? -1 : b;
    return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
}
"""
LOGIN = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
export ON_HOST=$1 TMPDIR=$HOME/$1
shift; mkdir -p "$TMPDIR"; exec sh -c "$*"
"""
# Before 2021.15 or so, Intel's launcher leaves the binding to the library, in a variable.
RANK = """#!/bin/sh
cpus=$I_MPI_PIN_INFO
[ ! -f "$HOME/cpus.$$" ] || read -r cpus <"$HOME/cpus.$$"
echo "$1 $ON_HOST $cpus" >"$HOME/rank.${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"
[ -z "$LINGER" ] || sleep "$LINGER"
"""
# Open MPI 5's daemons will not use the loopback interface.
NETWORK = """ip -batch - <<END
link set lo up
link add near type veth peer name far
address add 10.0.0.1/24 dev near
link set near up
link set far up
END
exec timeout -s KILL 10 unshare --pid --fork --kill-child --mount-proc "$@"
"""


@dataclass(frozen=True)
class Launcher:
    family: str  # "openmpi", "hydra" or "intel"
    version: tuple
    command: str

    def __str__(self):
        return f"{self.family}-{'.'.join(map(str, self.version))}"

    def words(self, login):
        if self.family != "openmpi":
            return [self.command, "-launcher", "ssh", "-launcher-exec", login,
                    "-localhost", "127.0.0.1"]
        if self.version < (5,):
            return [self.command, "--allow-run-as-root", "--mca", "plm_rsh_agent", login]
        # It often hangs if a rank ends at once.
        return [self.command, "--allow-run-as-root", "--prtemca", "plm_ssh_agent", login,
                "-x", "LINGER=0.3", "--prefix", Path(self.command).parents[1]]


def identify(command):
    text = subprocess.run([command, "--version"], capture_output=True, text=True).stdout
    family = "intel" if "Intel" in text[:20] else "hydra" if "HYDRA" in text else "openmpi"
    version = re.search(r"(\d+)\.(\d+)", text)
    return Launcher(family, (int(version[1]), int(version[2])), command)


@functools.cache
def launchers():
    """Debian's, and those of the installations in TEST_LAUNCHER_PREFIXES."""
    prefixes = filter(None, os.environ.get("TEST_LAUNCHER_PREFIXES", "").split(":"))
    commands = [*filter(shutil.which, ["mpirun.openmpi", "mpiexec.hydra"]),
                *(f"{prefix}/bin/mpiexec" for prefix in prefixes)]
    return [identify(command) for command in commands]


def make_tools(folder):
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "pretender.so", "-xc", "-", "-ldl"],
                   input=PRETENDER, text=True, check=True)
    for name, script in ("login", LOGIN), ("rank", RANK):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    return folder


def placement(koine, launcher, tools, words, env, cpu_count, folder):
    """(program's argument, host, CPUs) for each rank, or what the launcher said if it failed."""
    env = {**env, "PATH": PATH, "HOME": str(folder), "TMPDIR": str(folder),
           "HWLOC_THISSYSTEM": "1", "HWLOC_PLUGINS_PATH": "/dev/null",
           "PRETENDED_CPUS": str(cpu_count)}
    result = koine.run(*PRIVATE, NETWORK, "-", "env", f"LD_PRELOAD={tools}/pretender.so",
                       *launcher.words(tools / "login"), *words, env=env, cwd=folder)
    files = sorted(folder.glob("rank.*"), key=lambda file: int(file.suffix[1:]))
    if result.returncode or not files:
        return f"status {result.returncode}: {result.stderr}"
    ranks = [file.read_text().split(" ") for file in files]
    return [(program, host, set(map(int, re.findall(r"\d+", cpus))) or set(range(cpu_count)))
            for program, host, cpus in ranks]
