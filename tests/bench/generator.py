"""Runs loadgen, which checks every verdict against the limit."""

import json
import random
import subprocess
import time
from dataclasses import replace

from tests.bench.report import Run, calls
from tests.bench.servers import ON_GENERATOR_CORE, Server
from tests.bench.work import Work

DAY_SECONDS = 86400


class WrongVerdicts(Exception):
    pass


class Generator:
    """Hands out key numbers too, since a verdict can be foretold only for a key of known past."""

    def __init__(self) -> None:
        # Peers outlive the driver, and remember the keys of its earlier runs.
        self.next_key = random.randrange(1, 400_000_000)

    def take_keys(self, count: int) -> int:
        self.next_key += count
        return self.next_key - count

    def introduce(self, server: Server, work: Work, first_key: int) -> Run:
        """Makes one call for each key, in order."""
        quickest = "batch" if work.keys >= 1_000_000 and not server.api else work.api
        each_once = replace(work, api=quickest, spread="new", rate=0)
        return self.run(server, each_once, first_key, calls=work.keys)

    def measure(self, server: Server, work: Work, first_key: int, seconds: float) -> Run:
        """A timed run, in which one key also goes past its limit."""
        flags = {}
        if server.counts and work.runaway_cost:
            flags = {"runaway_key": self.take_keys(1), "runaway_cost": work.runaway_cost}
        if work.unused:
            first_key = self.take_keys(work.keys)
        if work.spread == "new":
            first_key = self.next_key
        # A fixed window that ended during the run would admit more than is expected.
        if (left := -time.time() % DAY_SECONDS) < seconds + 10:
            time.sleep(left)
        run = self.run(server, work, first_key, seconds=seconds, **flags)
        if work.spread == "new":
            self.take_keys(int(calls(run)))
        return run

    def run(self, server: Server, work: Work, first_key: int, **extra: float) -> Run:
        flags = {
            "address": server.http_address if work.api in ("auth", "json") else server.address,
            "tls_ca": server.tls_ca,
            "pids": ",".join(map(str, server.pids)),
            "api": server.api or work.api,
            "first_key": first_key,
            "seed": random.getrandbits(32),
        }
        names = "domain limits limit endpoints spread keys connections streams rate".split()
        flags |= {name: getattr(work, name) for name in names} | extra
        command = ["tests/bench/loadgen", *(f"--{name}={value}" for name, value in flags.items())]
        done = subprocess.run(ON_GENERATOR_CORE + command, capture_output=True, text=True)
        if done.returncode != 0:
            error = WrongVerdicts if done.stdout else RuntimeError
            raise error(f"{' '.join(command)}\n{done.stdout}{done.stderr}")
        run: Run = json.loads(done.stdout)
        return run
