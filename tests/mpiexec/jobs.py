"""What the tests of mpiexec share. Most ranks here are shell scripts."""

import os
import re
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Timer

from crash.reports import without_stacks
from harness import assert_healthy, clean_environment

HOST = os.uname().nodename
TIME_LIMIT = 60

# `ask LINE...` sends a PMI request and prints the reply; `join` and `leave` stand for MPI_Init and
# MPI_Finalize.
PMI = """
tell() { printf '%s\\n' "$@" >&$PMI_FD; }
ask() { tell "$@"; read -r reply <&$PMI_FD; echo "$reply"; }
join() { ask 'cmd=init pmi_version=1 pmi_subversion=1' >/dev/null; }
leave() { ask cmd=finalize >/dev/null; }
barrier() { ask cmd=barrier_in >/dev/null; }
value() { ask cmd=get_my_kvsname >/dev/null; set -- "$1" $reply; ask "cmd=get $3 key=$1"; }
"""


def sh(script):
    return "sh", "-c", PMI + script


def simulated(hosts):
    """Flags that give each host an agent on this machine."""
    return "-launcher", "fork", "-hosts", hosts


def remote_shell(folder, before=""):
    """Flags that reach other hosts by a script, which runs the agent here with bare variables."""
    login = folder / "login"
    login.write_text(f'#!/bin/sh\nshift; eval exec env -i {before} "$@"\n')
    login.chmod(0o755)
    return "-launcher-exec", login


def lines(result):
    """The output of a healthy job, whose ranks write in any order."""
    assert_healthy(result)
    return sorted(result.stdout.splitlines())


def assert_refused(result, *words, status=1):
    """It failed with one line beside any stack, which has all of the words."""
    said = without_stacks(result)
    assert (result.returncode, said.count("\n")) == (status, 1), result
    assert all(word in said for word in words), result.stderr


def planned(result):
    """(host, CPUs, command) for each rank in the output of --dry-run."""
    assert_healthy(result)
    return re.findall(r"^rank \d+ on (\S+): (?:CPUs )?([^:]*): (.*)$", result.stdout, re.M)


def hosts_of(koine, *flags, **options):
    """The host of each rank, separated by spaces."""
    plan = planned(koine.mpiexec("--dry-run", *flags, "true", **options))
    return " ".join(host for host, _, _ in plan)


def wait_for(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + TIME_LIMIT
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def with_rising_time_limit(attempt):
    """For a test that waits out a time limit, which a loaded machine may pass for other reasons.
    Calls attempt(factor), which multiplies its limit by that, until no assertion fails."""
    for factor in 1, 4:
        with suppress(AssertionError):
            return attempt(factor)
    return attempt(16)


FAST_CLOCK = """
#include <signal.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    int rc = syscall(SYS_clock_gettime, clock, time);
    *time = (struct timespec){time->tv_sec * 1000 + time->tv_nsec / 1000000,
                              time->tv_nsec % 1000000 * 1000};
    return rc;
}
int epoll_wait(int fd, struct epoll_event *events, int count, int ms) {
    return epoll_pwait(fd, events, count, ms > 0 ? 1 : ms, NULL);
}
"""


def fast_clock(folder):
    """Variables with which mpiexec's clock runs up to 1,000 times as fast."""
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "fast.so", "-xc", "-"],
                   input=FAST_CLOCK, text=True, check=True)
    return {"LD_PRELOAD": f"{folder}/fast.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}


def count_signals(folder, ranks, send):
    """For a job of signals.c: calls send(), and lets the job end once doubles would have come."""
    wait_for(lambda: len(list(folder.glob("ready.*"))) == ranks)
    send()
    wait_for(lambda: len(list(folder.glob("signalled.*"))) == ranks)
    time.sleep(0.6)
    (folder / "stop").touch()


def state_of(pid):
    """The letter that ps shows, with "Z" for a process that is gone."""
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


@contextmanager
def running(*argv, env=None, **options):
    """A process to talk to, which is killed if it outlasts the test or its time limit."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               "text": True, "start_new_session": True, **options}
    # Tests that run in the background or under nohup inherit ignored signals.
    with subprocess.Popen(["env", "--default-signal", *map(str, argv)],
                          env={**clean_environment(), **(env or {})}, **options) as process:
        watchdog = Timer(TIME_LIMIT, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()
