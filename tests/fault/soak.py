"""Runs seeded jobs whose ranks, agents and nodes die, and judges how each ends.

A seed fixes the job and its faults, but not the timing. See docs/testing.md.
"""

import argparse
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from fault.jobs import TOLERANT
from fault.soak_log import Log
from fault.soak_plan import SILENCE_TIME, SILENT, Plan
from hard.jobs import members_of
from hard.lan import HOSTS, Lan, missing_requirement
from harness import LOOPBACK, SOURCE, Koine, clean_environment
from mpiexec.jobs import state_of

# UCX would find the other namespaces through shared memory.
ON_LAN = {name: "eth0" for name in LOOPBACK} | {"UCX_TLS": "tcp"}


def send(pids, signal_number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal_number)


def children_of(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


class Job(ExitStack):
    """A context manager. It runs in `folder`, where its files stay."""

    def __init__(self, koine, plan, folder):
        super().__init__()
        self.plan, self.folder = plan, folder
        self.lan = self.enter_context(Lan()) if plan.on_lan else None
        (folder / "tmp").mkdir(parents=True)
        os.mkfifo(folder / "cues")
        self.cues = self.enter_context(open(folder / "cues", "r+b", buffering=0))
        self.log = self.enter_context(open(folder / "log", "a", buffering=1))
        # For each process that is to stop: for how long, and once it has, until when.
        self.stops, self.resumptions = {}, {}

        settings = {**plan.settings, **(ON_LAN if self.lan else LOOPBACK),
                    "KOINE_TRANSPORTS": plan.layout, "KOINE_SILENCE_TIME": f"{SILENCE_TIME}s",
                    "KOINE_CONNECT_TIME": f"{SILENCE_TIME + 1}s", "TMPDIR": str(folder / "tmp")}
        command = [*map(str, [koine.command("mpiexec"), *TOLERANT, *self.placement(),
                              koine.program("fault/soak"), *plan.arguments()])]
        (folder / "command").write_text(
            shlex.join([*map("=".join, settings.items()), *command]) + "\n")
        with open(folder / "output", "w") as output:
            self.process = subprocess.Popen(
                command, env=clean_environment() | settings, cwd=folder, stdin=subprocess.DEVNULL,
                stdout=output, stderr=output, start_new_session=True)
        self.callback(self.process.wait)
        self.callback(lambda: send(members_of(self.process.pid), signal.SIGKILL))
        self.exit = os.pidfd_open(self.process.pid)
        self.callback(os.close, self.exit)

    def placement(self):
        """On the LAN a script stands in for ssh, so that spawned processes are on a host too."""
        counts = self.plan.counts
        hosts = ["-hosts", ",".join(f"{host}:{count}" for host, count in zip(HOSTS, counts))]
        if self.lan:
            login = self.folder / "login"
            cases = "".join(f"{host}) enter='{shlex.join(self.lan.enter(host))}';;\n"
                            for host in HOSTS)
            login.write_text(f'case $1 in\n{cases}esac\nshift; eval exec "$enter" "$@"\n')
            hosts += ["-launcher-exec", "sh", "-launcher-exec-args", login]
        else:
            hosts = ["-launcher", "fork", *hosts] if len(counts) > 1 else []
        return [*hosts, "-n", sum(counts)]

    def strike(self, number, pid, agent):
        fault = self.plan.faults[number]
        if fault.action == "stop":
            self.stops[pid] = fault.seconds
            return
        # An earlier fault may have ended the agent, and given the rank another parent.
        if state_of(agent) == "Z" or os.getsid(agent) != self.process.pid:
            return
        self.log.write(f"{agent} struck {number}\n")
        if fault.action in SILENT:
            self.lan.cut(self.plan.hosts[int(fault.victim)])
        ranks = children_of(agent) if fault.action in ("node", "freeze") else []
        send([agent, *ranks], signal.SIGSTOP if fault.action in SILENT else signal.SIGKILL)

    def resume_the_stopped(self):
        for pid in [pid for pid in self.stops if state_of(pid) in "TZ"]:
            self.resumptions[pid] = time.monotonic() + self.stops.pop(pid)
        for pid in [pid for pid, due in self.resumptions.items() if due < time.monotonic()]:
            del self.resumptions[pid]
            send({pid} & set(members_of(self.process.pid)), signal.SIGCONT)

    def await_end(self, seconds):
        """Returns mpiexec's status."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"it hangs{self.save_stacks()}"
            pause = 0.01 if self.stops or self.resumptions else 1
            if self.cues in select.select([self.cues, self.exit], [], [], pause)[0]:
                for cue in self.cues.read(4096).splitlines():
                    with suppress(ProcessLookupError):
                        self.strike(*map(int, cue.split()))
            self.resume_the_stopped()
        deadline = time.monotonic() + 10
        while members_of(self.process.pid):
            assert time.monotonic() < deadline, f"processes are left{self.save_stacks()}"
            time.sleep(0.02)
        assert not os.listdir(self.folder / "tmp"), "files are left"
        return self.process.returncode

    def save_stacks(self):
        if not shutil.which("gdb"):
            return ""
        for pid in members_of(self.process.pid):
            with open(self.folder / f"stack.{pid}", "w") as stack:
                subprocess.run(["gdb", "-nx", "-batch", "-p", str(pid), "-ex",
                                "thread apply all backtrace"], stdout=stack, stderr=stack)
        return "; the stacks are saved"


def tally(plan, log):
    """What the job has really tried."""
    counts = Counter({("jobs", plan.layout): 1})
    counts.update(("faults", fault.action) for _, fault in log.fired)
    counts.update(("deaths by phase", log.processes[pid].phase) for pid in log.dead())
    counts["jobs by their deaths", f"{len(log.dead())}:"] = 1
    first = [pid for pid in log.dead() if log.processes[pid].name == "0"]
    counts.update({("seen", "deaths of rank 0"): len(first),
                   ("seen", "of its node"): sum(log.processes[pid].agent in log.struck
                                                for pid in first),
                   ("seen", "agreements"): sum(kind == "decision" for kind, _ in log.decisions),
                   ("seen", "repairs"): max(len(log.teams) - 1, 0),
                   ("seen", "replacements"): len({pid for team in log.teams.values() for pid in team
                                                  if log.processes[pid].name[0] == "+"})})
    return counts


def judge(plan, folder, status):
    log = Log(plan, folder)
    log.judge(status, (folder / "output").read_text(errors="replace"))
    return log


def run_job(koine, plan, folder, seconds):
    """Returns its tally. The folder of a job that has failed is kept."""
    shutil.rmtree(folder, ignore_errors=True)
    with Job(koine, plan, folder) as job:
        status = job.await_end(seconds)
    log = judge(plan, folder, status)
    shutil.rmtree(folder)
    if not log.ended_at_start():
        return tally(plan, log)
    # So every job has a result, and some deaths come just after the start-up exchange.
    plan.faults[0].microseconds = 2 * plan.faults[0].microseconds + 1000
    return run_job(koine, plan, folder, seconds) + Counter({("seen", "starts that failed"): 1})


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build-dir", type=Path, default=SOURCE / "build")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--layouts", nargs="+", help="leave out the seeds of other layouts")
    parser.add_argument("--at-once", type=int, default=3 * len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=60, help="after which a job hangs")
    return parser.parse_args()


def main():
    options = parse_arguments()
    koine = Koine(options.build_dir.resolve())
    plans = [plan for plan in map(Plan, range(options.first, options.first + options.jobs))
             if plan.layout in (options.layouts or [plan.layout])]
    if any(plan.on_lan for plan in plans) and (reason := missing_requirement()):
        sys.exit(f"no network namespaces: {reason}")

    def attempt(plan):
        folder = koine.build / "soak" / str(plan.seed)
        try:
            return run_job(koine, plan, folder, options.seconds)
        except AssertionError as failure:
            print(f"FAILED: seed {plan.seed}, {plan.layout}: {failure}. See {folder}", flush=True)
            return None

    with ThreadPoolExecutor(options.at_once) as pool:
        passed = [counts for counts in pool.map(attempt, plans) if counts]
    counts = sum(passed, Counter())
    for title in dict.fromkeys(title for title, _ in counts):
        print(f"{title}:", ", ".join(f"{name} {count}" for (row, name), count
                                     in sorted(counts.items(), key=str) if row == title))
    print(f"{len(passed)} of {len(plans)} jobs passed")
    sys.exit(len(passed) < len(plans))


if __name__ == "__main__":
    main()
