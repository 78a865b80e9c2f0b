"""Judges a job of the soak run by its log, which soak_faults.h describes."""

from collections import defaultdict
from dataclasses import dataclass, field

from fault.jobs import CRASH
from fault.soak_plan import SILENT

ITEMS = 64


def known_total(plan):
    total = 0
    for first in range(plan.seed, plan.seed + plan.rounds * ITEMS, ITEMS):
        total = (total * 31 + sum(item**3 for item in range(first, first + ITEMS))) % 2**64
    return total


@dataclass
class Process:
    name: str
    agent: int
    # Its last, and so the one in which it died.
    phase: str
    said: dict = field(default_factory=dict)
    # The fault that was to end it.
    fate: object = None


class Log:
    def __init__(self, plan, folder):
        self.plan = plan
        self.processes, self.fired, self.struck, self.silent = {}, [], {}, set()
        # For each agreement or team, what each process was told.
        self.decisions = defaultdict(dict)
        self.teams, self.unreplaced, self.wrongly_declared = {}, set(), set()
        for line in (folder / "log").read_text().splitlines():
            pid, kind, *words = line.split()
            if kind == "start":
                phase = (folder / f"at.{pid}").read_text().rstrip("\0")
                self.processes[int(pid)] = Process(words[0], int(words[1]), phase)
            elif kind == "struck":
                self.note_strike(int(pid), plan.faults[int(words[0])])
            # Ranks that are cut off take the others for dead, and may go on by themselves.
            elif self.processes[int(pid)].agent not in self.silent:
                self.read(int(pid), kind, words)

    def note_strike(self, agent, fault):
        self.struck.setdefault(agent, fault)
        self.silent |= {agent} if fault.action in SILENT else set()

    def fate_of(self, pid):
        return self.processes[pid].fate or self.struck.get(self.processes[pid].agent)

    def read(self, pid, kind, words):
        process = self.processes[pid]
        process.said[kind] = words
        if kind == "fault":
            fault = self.plan.faults[int(words[0])]
            self.fired.append((pid, fault))
            process.fate = process.fate or (fault if fault.action == "kill" else None)
        elif kind in ("decision", "team"):
            self.decisions[kind, words[0]][pid] = words[1]
            if kind == "team":
                self.teams[int(words[0])] = list(map(int, words[1].split(",")))
                self.check_gone(set(self.teams.get(int(words[0]) - 1, []))
                                - set(self.teams[int(words[0])]))
        elif kind == "declared":
            self.check_gone({int(words[0])})
        elif kind == "unreplaced":
            self.unreplaced.add(words[0])

    def check_gone(self, pids):
        """A process of another job may have left through MPI_Finalize."""
        self.wrongly_declared |= {pid for pid in pids if not self.fate_of(pid)
                                  and "finalizing" not in self.processes[pid].said}

    def dead(self):
        return [pid for pid, process in self.processes.items()
                if self.fate_of(pid) and "end" not in process.said]

    def ended_at_start(self):
        """A rank that dies before the start-up exchange ends the job."""
        return not self.teams and any(self.processes[pid].phase == "init" for pid in self.dead())

    def judge(self, status, output):
        assert not CRASH.search(output) and "deadlock" not in output, "a process has crashed"
        if self.ended_at_start():
            assert status != 0 and output, "the job has ended with no message"
            return
        assert not self.wrongly_declared, f"{self.wrongly_declared} were alive, but declared dead"
        for (kind, name), told in self.decisions.items():
            assert len(set(told.values())) == 1, f"they differ on the {kind} {name}: {told}"
        assert self.teams, "the job never started"
        self.judge_ends(self.teams[max(self.teams)], status)

    def judge_ends(self, last_team, status):
        dead, total = self.dead(), [str(known_total(self.plan))]
        joined = {pid for team in self.teams.values() for pid in team}
        for pid, process in self.processes.items():
            # mpiexec ends the rest of a spawn that has failed.
            may_be_ended = pid not in joined and self.unreplaced
            assert "end" in process.said or pid in dead or may_be_ended, f"{pid} has not ended"
            assert process.said.get("result", total) == total, f"{pid} has the wrong result"
            assert "result" in process.said or pid in dead or pid not in joined, f"{pid} lacks it"
        assert any("result" in process.said for process in self.processes.values()), "no result"

        deaths = [(pid, fault) for pid, fault in self.fired if fault.action != "stop"]
        assert deaths, "no fault came"
        for pid, fault in deaths:
            assert fault.phase == "finalize" or pid not in last_team, f"{fault} came too late"
        assert len(self.unreplaced) <= len(dead), "a spawn has failed for no reason"

        # Its status counts only if it was left to exit.
        leader = last_team[0]
        due = {0} if leader in dead else {self.plan.status, 0 if self.fate_of(leader) else None}
        assert status in due, f"mpiexec's status is {status}"
