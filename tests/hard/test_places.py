"""In a hard place a job runs, or gets an error that names the limit."""

import os
import re
import shlex
import shutil
import signal
from contextlib import suppress
from pathlib import Path
from threading import Barrier

import pytest

from hard.jobs import LOOPBACK, TCP, members_of, started, traffic
from hard.skipping import skip_loudly
from harness import assert_healthy
from mpiexec.jobs import TIME_LIMIT, simulated, wait_for
from tcp.network import PATH
from wireup.jobs import at_once

LAYOUTS = {"one node": ("-n", 4), "two nodes": simulated("a:2,b:2")}
# The leak checker needs spare descriptors, and cannot stop threads that a fork did not copy.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


@pytest.fixture(params=LAYOUTS)
def mpiexec(koine, request):
    return [koine.command("mpiexec"), *LAYOUTS[request.param]]


def after(script):
    return ["sh", "-ec", f'{script}; exec "$@"', "-"]


def assert_ran(result, ranks=4):
    assert_healthy(result)
    assert len(result.stdout.splitlines()) == ranks


@pytest.mark.parametrize("options", ["size=1m", "ro"])
def test_small_or_read_only_dev_shm(koine, privileges, mpiexec, options):
    assert_ran(koine.run("unshare", "--mount", *after(f"mount -t tmpfs -o {options} none /dev/shm"),
                         *mpiexec, *traffic(koine), env=LOOPBACK))


def test_system_calls_that_containers_forbid(koine, mpiexec):
    calls = "process_vm_readv process_vm_writev pidfd_getfd membarrier mbind".split()
    assert_ran(koine.run(koine.program("hard/forbid"), *calls, "--", *mpiexec, *traffic(koine),
                         env=LOOPBACK))


def test_forbidden_shared_memory_is_named(koine):
    result = koine.mpiexec("-n", 2, koine.program("hard/forbid"), "memfd_create", "--",
                           *traffic(koine))
    assert result.returncode == 1 and "memfd_create" in result.stderr, result


def test_each_rank_in_a_container_of_its_own(koine, privileges, mpiexec):
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--ipc", "--uts",
                 *after("mount -t tmpfs none /dev/shm; hostname box$PMI_RANK")]
    result = koine.run(*mpiexec, *container, *traffic(koine), env=LOOPBACK)
    assert_ran(result)
    assert {line.split()[1] for line in result.stdout.splitlines()} == {"1"}


def test_no_network_and_a_name_that_nobody_knows(koine, privileges):
    isolated = ["unshare", "--net", "--uts", *after("hostname nowhere.invalid"),
                koine.command("mpiexec"), "-n", 4]
    assert_ran(koine.run(*isolated, *traffic(koine)))
    assert_ran(koine.run(*isolated, "-hosts", "nowhere.invalid,localhost", *traffic(koine)))
    result = koine.run(*isolated, *traffic(koine), env={"KOINE_TRANSPORTS": "tcp"})
    assert result.returncode == 1 and "interface" in result.stderr, result


def test_long_and_read_only_tmpdir(koine, privileges, mpiexec, tmp_path):
    folder = tmp_path.joinpath(*["long" * 60] * 15)
    folder.mkdir(parents=True)
    assert_ran(koine.run("unshare", "--mount", *after('mount -t tmpfs -o ro none "$TMPDIR"'),
                         *mpiexec, *traffic(koine),
                         env={"TMPDIR": str(folder), "HOME": str(folder), **LOOPBACK}))


def test_no_locked_memory(koine, mpiexec):
    # Root may lock what it likes.
    unprivileged = ["setpriv", "--bounding-set=-ipc_lock"] * (os.geteuid() == 0)
    assert_ran(koine.run(*unprivileged, *after("ulimit -l 0"), *mpiexec, *traffic(koine),
                         env=LOOPBACK))


@pytest.mark.parametrize("whom, flag, limits", [
    ("ranks", "-n", [*range(5, 14), 24]),
    ("mpiexec", "-n", [*range(6, 24, 2), 64]),
    ("ranks", "-f", [0, 8, 100, 1000, 10_000_000]),
])
def test_low_limit_is_enough_or_is_named(koine, mpiexec, whom, flag, limits):
    def run(limit):
        limited = after(f"ulimit {flag} {limit}")
        start = [*mpiexec, *limited] if whom == "ranks" else [*limited, *mpiexec]
        return koine.run(*start, *traffic(koine, rounds=10), env=LOOPBACK | NO_LEAK_CHECK)

    results = at_once(run, limits)
    for result in results:
        assert result.returncode == 0 or (result.returncode < 128 and re.search(
            f"ulimit -H?{flag[1]}", result.stderr)), result
    assert results[0].returncode != 0
    assert_ran(results[-1])


@pytest.mark.skipif(not shutil.which("strace"), reason="STRACE IS NOT INSTALLED")
def test_last_descriptor_goes_to_a_peer_whose_hello_is_late(koine):
    def run(limit):
        program = koine.program("hard/one_message")
        slowly = ["strace", "-o/dev/null", "-e", "inject=sendto:delay_enter=10000"]
        return koine.mpiexec("-n", 1, *after(f"ulimit -n {limit}"), program, ":",
                             "-n", 1, *slowly, program, env=TCP | NO_LEAK_CHECK)

    results = at_once(run, [*range(6, 18), 24])
    for result in results:
        assert result.returncode == 0 or "ulimit -n" in result.stderr, result
    assert results[0].returncode != 0
    assert_healthy(results[-1])


@pytest.fixture
def half_a_cpu():
    """A new control group below this process's own."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    legacy = next((groups[names] for names in groups if "cpu" in names.split(",")), None)
    own = f"/sys/fs/cgroup/cpu{legacy}" if legacy else f"/sys/fs/cgroup{groups.get('')}"
    group = Path(own) / f"koine-test-{os.getpid()}"
    try:
        group.mkdir()
        (group / ("cpu.cfs_quota_us" if legacy else "cpu.max")).write_text("50000")
    except OSError as error:
        if group.exists():
            group.rmdir()
        skip_loudly(f"no CPU quota can be set: {error}")
    yield group
    wait_for(lambda: not (group / "cgroup.procs").read_text())
    group.rmdir()


def test_cpu_quota(koine, half_a_cpu):
    """A rank that kept spinning would use up the quota in each of 30 periods."""
    limited = after(f"echo $$ >{half_a_cpu}/cgroup.procs")
    assert_ran(koine.run(*limited, koine.command("mpiexec"), "-n", 2, *traffic(koine)), 2)

    def throttled_periods():
        return int(re.search(r"nr_throttled (\d+)", (half_a_cpu / "cpu.stat").read_text())[1])

    before = throttled_periods()
    assert_ran(koine.run(*limited, koine.command("mpiexec"), "-n", 2,
                         *traffic(koine, rounds=1, pause=3), env={"KOINE_SPIN_TIME": "10s"}), 2)
    assert throttled_periods() - before < 22


@pytest.mark.parametrize("layout", [("-n", 9), simulated("a:5,b:4"), simulated("a:1,b:8")])
def test_waiting_rank_leaves_its_core_alone(koine, layout):
    result = koine.mpiexec(*layout, koine.program("hard/idle"), env=LOOPBACK)
    assert_ran(result, 8)
    assert max(map(float, result.stdout.split())) < 0.05


def test_fork_system_and_a_nested_mpiexec(koine, mpiexec):
    program = shlex.join(map(str, traffic(koine, rounds=5)))
    command = f"{program} && {shlex.quote(str(koine.command('mpiexec')))} -n 3 {program}"
    result = koine.run(*mpiexec, koine.program("hard/children"), command,
                       env=LOOPBACK | NO_LEAK_CHECK)
    assert_healthy(result)
    assert sorted(line.split()[0] for line in result.stdout.splitlines()) == list("0012")


def test_fifty_jobs_at_once(koine):
    """They all run until the last has started."""
    def start(seed):
        with started(2, koine.command("mpiexec"), "-n", 2, *traffic(koine, seed, rounds=2),
                     env=TCP if seed % 2 else {}) as job:
            everyone.wait()
            return job.finish()

    everyone = Barrier(50, timeout=TIME_LIMIT)
    for result in at_once(start, range(50)):
        assert_healthy(result)


def test_nothing_is_left_after_sigkill(koine, privileges, mpiexec, tmp_path):
    shm, temporary = tmp_path / "shm", tmp_path / "tmp"
    shm.mkdir()
    temporary.mkdir()
    with started(4, "unshare", "--mount", *after(f"mount --bind {shm} /dev/shm"), *mpiexec,
                 *traffic(koine), env={"TMPDIR": str(temporary), "PATH": PATH, **LOOPBACK}) as job:
        everyone = members_of(job.process.pid)
        # Nobody gets the chance to clear up.
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in everyone:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        assert job.await_end().returncode == -signal.SIGKILL
    assert [*shm.iterdir(), *temporary.iterdir()] == []
