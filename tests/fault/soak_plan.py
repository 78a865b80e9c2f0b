"""What a seed makes of a job of the soak run: its ranks, its transports and its faults."""

import random
from dataclasses import dataclass

from hard.lan import HOSTS

# How likely each layout is. See jobs.py.
LAYOUTS = {"shm": 6, "tcp": 2, "ucx": 1, "ofi": 1, "shm,tcp": 6, "shm,ucx": 2, "shm,ofi": 2}
# For each phase of soak.c that can bring on a fault: how often a process may have entered it by
# then, and about how many microseconds it lasts.
PHASES = {"round": (12, 3000), "messages": (3, 500), "collect": (12, 300), "create": (2, 300),
          "window": (2, 500), "file": (1, 500), "agree": (14, 200), "revoke": (2, 60),
          "shrink": (1, 200), "spawn": (1, 10000), "merge": (1, 300), "init": (1, 15000),
          "finalize": (1, 1000)}
MOVES = ["round", "messages", "collect", "create", "window", "file", "agree"]
# `agent` kills only a node's agent, and `node` its ranks too. `freeze` pulls the node's cable and
# stops all its processes. `cut` does the same, but its ranks go on.
SILENT = ["freeze", "cut"]
SILENCE_TIME = 2


@dataclass
class Fault:
    # A rank of the first job, or after a + one of any spawned job.
    victim: str
    phase: str
    nth: int
    microseconds: int
    action: str
    # Of a stop.
    seconds: float

    def word(self):
        return f"{self.victim},{self.phase},{self.nth},{self.microseconds},{self.action}"


class Plan:
    def __init__(self, seed):
        self.seed = seed
        dice = self.dice = random.Random(seed)
        self.layout = dice.choices(list(LAYOUTS), list(LAYOUTS.values()))[0]
        # Each process takes long to open a fabric's library.
        is_cheap = not self.layout.endswith(("ucx", "ofi"))
        if "," in self.layout:
            nodes = dice.choice([2, len(HOSTS), len(HOSTS)])
            self.counts = [dice.randint(1, 2 + is_cheap) for _ in range(nodes)]
        else:
            self.counts = [dice.choice([2, 3, 4, 5, 6, *[7, 8, 13] * is_cheap])]
        self.hosts = [host for host, count in zip(HOSTS, self.counts) for _ in range(count)]
        self.threads = dice.choice([1, 1, 1, 2, 3])
        self.rounds = dice.randint(14, 30)
        self.replaces = dice.random() < 0.35
        self.status = dice.choice([0] * 9 + [3])
        self.settings = {"KOINE_SPIN_TIME": dice.choice(["0", "50us", "1ms"]),
                         "KOINE_ENDPOINTS": dice.choice(["", "", "", "1", "2", "4"])}
        # No fault kills this rank, so that there is a result.
        self.spared = dice.randrange(len(self.hosts))
        self.on_lan = "," in self.layout and dice.random() < 0.35
        self.faults = []
        self.choose_faults()

    def add(self, victim, phases, action, seconds=0):
        phase = self.dice.choice(phases)
        entries, microseconds = PHASES[phase]
        self.faults.append(Fault(str(victim), phase, self.dice.randrange(entries),
                                 int(microseconds * self.dice.random() ** 2), action, seconds))

    def add_death(self, phases):
        """Of a rank that has none yet, and at times of its node, if that lacks the spared one."""
        taken = {str(self.spared), *(fault.victim for fault in self.faults)}
        ranks = [rank for rank in range(len(self.hosts)) if str(rank) not in taken]
        if not ranks:
            return
        rank = self.dice.choice(ranks)
        actions = ["kill"] * 3
        if self.hosts[rank] != self.hosts[self.spared] and "init" not in phases:
            actions += ["agent", "node"] + SILENT * 4 * self.on_lan
        self.add(rank, phases, self.dice.choice(actions))

    def choose_faults(self):
        dice = self.dice
        # Every process comes to these, so one death is certain.
        self.add_death(dice.choices(["round", "agree", "init"], [20, 5, 1]))
        repair = ["revoke", "shrink", *["spawn", "spawn", "merge"] * self.replaces]
        for _ in range(dice.choice([0, 1, 1, 2, 2, 3, 4])):
            self.add_death(dice.choice([MOVES, repair, repair]))
        if dice.random() < 0.3:
            self.add_death(["finalize"])
        if self.replaces and dice.random() < 0.6:
            self.add(f"+{dice.choice([0, 0, 0, 1])}",
                     dice.choice([MOVES, ["init", "merge", "shrink", "finalize"]]), "kill")
        if dice.random() < 0.2:
            self.add(dice.choice([self.spared, dice.randrange(len(self.hosts))]), MOVES + repair,
                     "stop", seconds=dice.choice([0.02, 0.1, 0.3, SILENCE_TIME + 2]))

    def arguments(self):
        return [self.seed, self.rounds, self.threads, int(self.replaces), self.status,
                *(fault.word() for fault in self.faults)]
