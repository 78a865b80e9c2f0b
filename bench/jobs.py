"""Runs the entrants' jobs, which take short turns so that a host's drift treats all alike."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import report
from entrants import RECOVERY, Entrant
from groups import Group

# Ample for a rival that spins to start and end an oversubscribed job.
GRACE_SECONDS = 60
# As in main.c.
REQUEST_BYTES = 64


class Job:
    """A launcher and its ranks, in a folder of their own."""

    def __init__(self, stack: ExitStack, entrant: Entrant, mode: str, ranks: int):
        self.stack, self.ranks = stack, ranks
        self.title = f"{entrant.name} ({mode}, {ranks} ranks)"
        self.launcher, self.variables = entrant.launch(mode, ranks)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.mkfifo(self.folder / "turns")
        self.turns = stack.enter_context(open(self.folder / "turns", "r+b", buffering=0))
        self.output = ""
        self.missed_turn = False

    def start(self, *command: str | Path) -> None:
        self.process = self.stack.enter_context(subprocess.Popen(
            [*self.launcher, *command], env=os.environ | self.variables, cwd=self.folder, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        self.stack.callback(self.process.terminate)

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        """subprocess's own timeouts poll, which would blur the time of an empty job."""
        watchdog = threading.Timer(GRACE_SECONDS + seconds, self.process.terminate)
        watchdog.start()
        try:
            yield
        finally:
            watchdog.cancel()

    def request(self, text: str) -> None:
        if len(text.encode()) >= REQUEST_BYTES:
            raise ValueError(f"the name of a case is too long: {text!r}")
        # With nobody to read it, the pipe would fill.
        if not self.missed_turn:
            self.turns.write(text.encode().ljust(REQUEST_BYTES, b"\0") * self.ranks)

    def take_turn(self, case: str, seconds: float) -> dict[str, float | None]:
        """As report.parse_results; empty if the job has failed."""
        self.request(f"{seconds:g} {case}")
        return self.read_results(seconds)

    def read_results(self, seconds: float) -> dict[str, float | None]:
        with self.deadline(seconds):
            for line in self.process.stdout or ():
                if results := report.parse_results(line):
                    return results
                self.output += line
        self.missed_turn = True
        return {}

    def finish(self, status_counts: bool = True) -> bool:
        """Waits for its end. False, after saying why, if it failed."""
        self.request("")
        with self.deadline(0):
            self.output += "".join(self.process.stdout or ())
            status = self.process.wait()
        failed = (status_counts and status != 0) or self.missed_turn
        if failed:
            print(f"FAILED with status {status}: {' '.join(self.launcher)}\n{self.output}",
                  file=sys.stderr)
        return not failed


def in_turn(entrants: list[Entrant], round_number: int) -> list[Entrant]:
    """Every other round runs backwards, so that no entrant always follows the same one."""
    return entrants[::-1] if round_number % 2 else entrants


@dataclass
class Runner:
    programs: dict[str, Path]
    seconds: float
    recovery_programs: dict[str, Path] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def finish(self, job: Job, status_counts: bool = True) -> bool:
        succeeded = job.finish(status_counts)
        self.failures += [] if succeeded else [job.title]
        return succeeded

    def time_empty_job(self, entrant: Entrant, row: report.Row) -> None:
        ranks = int(row.case.partition(":")[2])
        with ExitStack() as stack:
            job = Job(stack, entrant, "oversubscribed" if ranks > 2 else "shm", ranks)
            start = time.perf_counter()
            job.start(self.programs[entrant.name])
            if self.finish(job):
                row.add(entrant.name, (time.perf_counter() - start) * 1e6)

    def time_recovery(self, entrant: Entrant, row: report.Row) -> None:
        if entrant.name not in self.recovery_programs:
            return row.add(entrant.name, None)
        with ExitStack() as stack:
            job = Job(stack, entrant, RECOVERY, int(row.case.partition(":")[2]))
            job.start(self.recovery_programs[entrant.name])
            for microseconds in job.read_results(0).values():
                row.add(entrant.name, microseconds)
            # Ranks that hang in MPI_Finalize end by an alarm.
            self.finish(job, status_counts=False)

    def start(self, stack: ExitStack, entrant: Entrant, group: Group) -> Job:
        """A job that has started, and sleeps until its turn."""
        mode = group.mode or group.name
        job = Job(stack, entrant, mode, group.ranks)
        job.start(self.programs[entrant.name], *["--threads"] * (mode == "threads"), "turns")
        job.take_turn("barrier", 1e-6)
        return job

    def play_round(self, group: Group, jobs: dict[str, Job], rows: list[report.Row]) -> None:
        for index, row in enumerate(rows):
            easier = rows[:index] if group.gets_harder else []
            row.skipped |= {name for name in jobs for other in easier if other.is_hopeless(name)}
            turns = [(name, job, row.case) for name, job in jobs.items()
                     if name not in row.skipped and not row.is_hopeless(name)]
            if row.case in group.floors:
                turns.insert(1, (report.FLOOR, turns[0][1], group.floors[row.case]))
            for name, job, case in turns:
                for microseconds in job.take_turn(case, self.seconds).values():
                    row.add(name, microseconds)

    def compare(self, group: Group, entrants: list[Entrant], rounds: int) -> list[report.Row]:
        rows = [report.Row(case) for case in group.cases]
        time_job = {"startup": self.time_empty_job, RECOVERY: self.time_recovery}.get(group.name)
        if time_job:
            for number in range(rounds):
                for row in rows:
                    for entrant in in_turn(entrants, number):
                        if not row.is_hopeless(entrant.name):
                            time_job(entrant, row)
            return rows
        with ExitStack() as stack:
            jobs = {entrant.name: self.start(stack, entrant, group) for entrant in entrants}
            for number in range(rounds):
                self.play_round(group, {entrant.name: jobs[entrant.name]
                                        for entrant in in_turn(entrants, number)}, rows)
            for job in jobs.values():
                self.finish(job)
        return rows


def usable_cores() -> list[int]:
    """One CPU of each core that this process may run on."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text(), cpu)
    if len(cores) < 2:
        raise ValueError("the benchmark needs two cores, and only one is available")
    return list(cores.values())


def keep_to_two_cores() -> None:
    os.sched_setaffinity(0, usable_cores()[:2])
