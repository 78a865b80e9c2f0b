"""Runs seeded random jobs, a fifth of them with a fault, and judges how each ends.

    sudo PYTHONPATH=tests python3 -m soak.soak --first 0 --jobs 1000

A seed fixes the job and its fault, but not the timing. See docs/limits.md.
"""

import argparse
import json
import os
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from hard.jobs import LOOPBACK, started, traffic
from hard.lan import HOSTS, Lan, missing_requirement
from harness import SOURCE, Koine, assert_healthy
from mpiexec.jobs import HOST

FAULTS = ["kill rank", "kill agent", "kill mpiexec", "cut", "brief cut"]
IMPATIENT = {"KOINE_SILENCE_TIME": "3s", "KOINE_CONNECT_TIME": "3s"}
# Longer than the proof of a deadlock takes.
LONG_PAUSE = 9


@dataclass
class Plan:
    seed: int
    layout: str
    counts: list
    threads: int
    rounds: int
    spin_time: str
    pause: int
    fault: str
    victim: int
    delay: float
    # KOINE_ENDPOINTS; empty leaves the choice to the library.
    endpoints: str

    @classmethod
    def of(cls, seed):
        dice = random.Random(seed)
        fault = FAULTS[seed // 5 % len(FAULTS)] if seed % 5 == 0 else "none"
        layout = "lan" if "cut" in fault else dice.choice(["shm", "shm", "tcp", "lan"])
        counts = ([dice.randint(1, 3) for _ in range(dice.randint(2, len(HOSTS)))]
                  if layout == "lan" else [dice.choice([1, 2, 2, 3, 4, 5, 8, 13])])
        threads = dice.choice([1, 1, 1, 2, 3])
        return cls(seed, layout, counts, threads,
                   rounds=dice.randint(20, 100) // threads,
                   spin_time=dice.choice(["0", "50us", "1ms"]),
                   pause=LONG_PAUSE if seed % 25 == 1 else 0, fault=fault,
                   victim=dice.randrange(sum(counts)), delay=dice.uniform(0, 0.1),
                   endpoints=dice.choice(["", "", "1", "2", "4"]))

    def host_of(self, rank):
        hosts = [host for host, count in zip(HOSTS, self.counts) for _ in range(count)]
        return hosts[rank] if self.layout == "lan" else HOST


def strike(plan, job, lan):
    """Returns the exit status that is due, and a pattern that every message must match."""
    host = plan.host_of(plan.victim)
    if plan.fault == "kill rank":
        os.kill(job.ranks[plan.victim], signal.SIGKILL)
        return 137, f"mpiexec: rank {plan.victim} on {host} was killed by signal 9"
    if plan.fault == "kill agent":
        os.kill(job.agents[plan.victim], signal.SIGKILL)
        return 1, f"mpiexec: lost the ranks on {host}"
    if plan.fault == "kill mpiexec":
        job.process.kill()
        return -signal.SIGKILL, None
    lan.cut(host)
    return 1, r"koine: rank \d+ on .: rank \d+ (on . has answered nothing|cannot be reached)"


def run_job(koine, plan, lan, folder):
    """Returns the seconds from a fatal fault until no process was left."""
    program = traffic(koine, plan.seed, plan.rounds, plan.threads, plan.pause)
    words = lan.place(plan.counts, *program) if lan else ["-n", *plan.counts, *program]
    env = {"KOINE_SPIN_TIME": plan.spin_time, "KOINE_ENDPOINTS": plan.endpoints, "TMPDIR": folder,
           **({"KOINE_TRANSPORTS": "tcp", **LOOPBACK} if plan.layout == "tcp" else {}),
           **(IMPATIENT if plan.fault == "cut" else {})}
    with started(sum(plan.counts), koine.command("mpiexec"), *words, env=env) as job:
        if plan.fault != "none":
            time.sleep(plan.delay)
        if plan.fault == "brief cut":
            lan.cut(plan.host_of(plan.victim))
            time.sleep(10 * plan.delay)
            lan.restore(plan.host_of(plan.victim))
        if plan.fault in ("none", "brief cut"):
            assert_healthy(job.finish())
            return None
        status, pattern = strike(plan, job, lan)
        struck = time.monotonic()
        result = job.await_end()
    lines = result.stderr.splitlines()
    assert result.returncode == status and bool(lines) == bool(pattern), result
    assert all(re.match(pattern, line) for line in lines), result
    return round(time.monotonic() - struck, 2)


def judge(koine, seed):
    plan = Plan.of(seed)
    try:
        with tempfile.TemporaryDirectory() as folder, \
                Lan() if plan.layout == "lan" else nullcontext() as lan:
            seconds = run_job(koine, plan, lan, folder)
            assert not os.listdir(folder), "files were left"
        return {**asdict(plan), "failure": None, "seconds_to_end": seconds}
    except AssertionError as failure:
        return {**asdict(plan), "failure": str(failure), "seconds_to_end": None}


def summarize(records):
    for record in records:
        if record["failure"]:
            print("FAILED", record)
    for key in "layout", "threads", "endpoints", "pause", "fault":
        print(f"{key}: {dict(Counter(record[key] for record in records))}")
    for fault in FAULTS:
        times = [record["seconds_to_end"] for record in records
                 if record["fault"] == fault and record["seconds_to_end"] is not None]
        if times:
            print(f"{fault}: ended in {median(times):.2f} s, at most {max(times):.2f} s")
    passed = sum(not record["failure"] for record in records)
    print(f"{passed} of {len(records)} jobs passed")
    return passed == len(records)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build-dir", type=Path, default=SOURCE / "build")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--at-once", type=int, default=4)
    parser.add_argument("--log", type=Path,
                        help="add a line of JSON for each job, and sum up all that the file holds")
    options = parser.parse_args()
    if reason := missing_requirement():
        sys.exit(f"no network namespaces: {reason}")
    koine = Koine(options.build_dir.resolve())
    with ThreadPoolExecutor(options.at_once) as pool:
        records = list(pool.map(lambda seed: judge(koine, seed),
                                range(options.first, options.first + options.jobs)))
    if options.log:
        with options.log.open("a") as log:
            log.writelines(json.dumps(record) + "\n" for record in records)
        records = [json.loads(line) for line in options.log.read_text().splitlines()]
    sys.exit(not summarize(records))


if __name__ == "__main__":
    main()
