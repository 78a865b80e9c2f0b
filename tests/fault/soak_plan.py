"""What a seed makes of a job of the soak run: its ranks, its transports and its faults."""

import random
from dataclasses import dataclass

from hard.lan import HOSTS

# How likely each layout is. See jobs.py.
LAYOUTS = {"shm": 6, "tcp": 2, "ucx": 1, "ofi": 1, "shm,tcp": 6, "shm,ucx": 2, "shm,ofi": 2}
# For each phase of soak.c that can bring on a fault: how often a process may have entered it by
# then, and about how many microseconds it lasts.
PHASES = {"round": (12, 3000), "messages": (3, 500), "collect": (12, 300), "create": (2, 300),
          "window": (2, 500), "file": (1, 500), "agree": (20, 200), "finalize": (1, 1000)}
REPAIR = {"revoke": (1, 40), "shrink": (1, 200)}
REPLACEMENT = {"spawn": (1, 10000), "merge": (1, 300)}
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
    seconds: float = 0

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
            nodes = dice.randint(2, len(HOSTS))
            self.counts = [dice.randint(1, 2 + is_cheap) for _ in range(nodes)]
        else:
            self.counts = [dice.choice([2, 3, 4, 4, 5, *[7, 8, 13] * is_cheap])]
        self.hosts = [host for host, count in zip(HOSTS, self.counts) for _ in range(count)]
        self.threads = dice.choice([1, 1, 1, 2, 3])
        self.rounds = dice.randint(14, 30)
        self.replaces = dice.random() < 0.35
        self.status = dice.choice([0] * 9 + [3])
        self.settings = {"KOINE_SPIN_TIME": dice.choice(["0", "50us", "1ms"]),
                         "KOINE_ENDPOINTS": dice.choice(["", "", "", "1", "2", "4"])}
        # No fault kills this rank, so that there is a result.
        self.spared = dice.randrange(len(self.hosts))
        self.on_lan = "," in self.layout and dice.random() < 0.3
        self.faults = self.choose_faults()

    def fault(self, victim, phases, action, **more):
        phase = self.dice.choice(list(phases))
        entries, microseconds = phases[phase]
        return Fault(str(victim), phase, self.dice.randrange(entries),
                     int(microseconds * self.dice.random() ** 2), action, **more)

    def death(self, phases, silent=False):
        """Of a rank, or of a node that lacks the spared one."""
        ranks = [rank for rank in range(len(self.hosts)) if rank != self.spared]
        elsewhere = [rank for rank in ranks if self.hosts[rank] != self.hosts[self.spared]]
        if silent:
            return self.fault(self.dice.choice(elsewhere), phases, self.dice.choice(SILENT))
        if elsewhere and self.dice.random() < 0.4:
            return self.fault(self.dice.choice(elsewhere), phases,
                              self.dice.choice(["agent", "node"]))
        return self.fault(self.dice.choice(ranks), phases, "kill")

    def choose_faults(self):
        dice = self.dice
        repair = REPAIR | (REPLACEMENT if self.replaces else {})
        # Every process comes to these phases, so one death is certain.
        certain = {name: PHASES[name] for name in dice.choice([["round"]] * 5 + [["agree"]])}
        certain = {name: (min(entries, self.rounds), time)
                   for name, (entries, time) in certain.items()}
        if dice.random() < 0.04:
            certain = {"init": (1, 20000)}
        silent = dice.randrange(2) if self.on_lan else None
        faults = [self.death(certain, silent == 0)]
        for number in range(1, max(dice.choice([1, 2, 2, 3, 3, 4]), (silent or 0) + 1)):
            faults.append(self.death(dice.choice([PHASES, repair]), silent == number))
        if dice.random() < 0.15:
            faults.append(self.death({"finalize": PHASES["finalize"]}))
        if self.replaces and dice.random() < 0.5:
            phases = PHASES | REPAIR | {"init": (1, 10000), "merge": REPLACEMENT["merge"]}
            faults.append(self.fault(f"+{dice.choice([0, 0, 1])}", phases, "kill"))
        if dice.random() < 0.2:
            faults.append(self.fault(dice.randrange(len(self.hosts)), PHASES | repair, "stop",
                                     seconds=dice.choice([0.02, 0.1, 0.3, SILENCE_TIME + 1.5])))
        for fault in faults:
            # The driver cannot tell whether a whole node has got through the start-up exchange.
            fault.action = "kill" if fault.phase == "init" else fault.action
        return faults

    def arguments(self):
        return [self.seed, self.rounds, self.threads, int(self.replaces), self.status,
                *(fault.word() for fault in self.faults)]
