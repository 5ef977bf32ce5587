"""Measurements of Penstock alone that are not a comparison of runs. Each returns its figures."""

import os
import signal
import subprocess
import threading
import time
import urllib.request
from dataclasses import replace
from pathlib import Path
from statistics import median

from tests.bench.generator import Generator
from tests.bench.report import calls, values
from tests.bench.scenarios import SAVE_OFTEN
from tests.bench.servers import PATIENCE_SECONDS, Server, Servers
from tests.bench.work import AMPLE, Work

Figures = dict[str, float]


class Unmet(Exception):
    """A promise about memory or totals that did not hold."""


def idle(_: Generator, seconds: float = 5) -> Figures:
    """Starts the example policy five times, on every core, and watches the last at rest."""
    ready_ms = []
    with Servers() as servers:
        for _start in range(5):
            servers.close()
            began = time.monotonic()
            server = servers.penstock(Path("examples/policy.yaml"), pinned=False)
            _get(server, "/healthcheck")
            ready_ms.append(1000 * (time.monotonic() - began))
        time.sleep(0.5)
        before = sum(_thread_seconds(server).values())
        time.sleep(seconds)
        return {
            "ms to ready, median": median(ready_ms),
            "resident MiB": _memory_mib(server, "VmRSS"),
            "CPU %": 100 * (sum(_thread_seconds(server).values()) - before) / seconds,
        }


def spread(generator: Generator, seconds: float = 1) -> Figures:
    """Gives four threads four connections, as an Envoy with four workers would."""
    work = Work(connections=4)
    with Servers() as servers:
        server = servers.penstock(_write(servers, work), "--threads", "4")
        before = _thread_seconds(server)
        generator.measure(server, work, generator.take_keys(work.keys), seconds)
        used = [t - before.get(thread, 0) for thread, t in _thread_seconds(server).items()]
    busiest = sorted(used, reverse=True)[:4]
    return {f"thread {n + 1}, % of CPU": 100 * t / sum(busiest) for n, t in enumerate(busiest)}


def flood(generator: Generator, seconds: float = 5) -> Figures:
    """Sends 20 million distinct keys at 64 MiB, after spending one."""
    work = Work(limit=100)
    with Servers() as servers:
        server = servers.penstock(_write(servers, work), "--max-memory", "64MiB")
        first = generator.take_keys(work.keys)
        generator.introduce(server, work, first)
        normal = generator.measure(server, work, first, seconds)

        hot, spent = replace(work, keys=1), generator.take_keys(1)
        generator.run(server, hot, spent, calls=2 * work.limit)
        many = replace(work, keys=20_000_000)
        generator.introduce(server, many, generator.take_keys(many.keys))
        flooded = generator.measure(server, replace(work, spread="new"), 0, seconds)
        # The flood is over long before the spent key has earned a call, at 100 a day.
        generator.run(server, hot, spent, calls=10, limit=0)
        peak_mib = _memory_mib(server, "VmHWM")
    if peak_mib > 128:
        raise Unmet(f"Resident memory reached {peak_mib:.0f} MiB")
    before, during = values([normal, flooded], "per_cpu_second")
    return {
        "peak resident MiB": peak_mib,
        "decisions per CPU-second, normal": before,
        "decisions per CPU-second, flooded": during,
        "flooded, % of normal": 100 * during / before,
    }


def soak(generator: Generator, seconds: float = 30) -> Figures:
    """Reloads, saves and reconnects under load, while one key slowly spends a yearly budget."""
    steady = Work(keys=10_000, limit=AMPLE)
    passing = Work(spread="new", limit=1, period="second", rate=20_000)
    budget = Work(keys=1, limit=100_000, period="year", algorithm="fixed_window")
    with Servers() as servers:
        config = _write(servers, steady, passing, budget)
        server = servers.penstock(config, *SAVE_OFTEN)
        first, spender = generator.take_keys(steady.keys), generator.take_keys(1)
        left, runs, resident = budget.limit, [], []
        began = time.monotonic()
        while (elapsed := time.monotonic() - began) < seconds or left:
            reload = threading.Timer(0.3, _edit_and_reload, (server, config))
            reload.start()
            runs.append(generator.measure(server, steady, first, 0.6))
            reload.join()
            runs.append(generator.measure(server, passing, 0, 0.6))
            # The budget runs out two thirds of the way through.
            due = int(1.5 * budget.limit * elapsed / seconds) - (budget.limit - left)
            runs.append(generator.run(server, budget, spender, calls=max(due, 1), limit=left))
            left -= int(runs[-1]["admitted"])
            # Usage history fills for an hour, up to its share of --max-memory.
            history_mib = _metric(server, "penstock_history_memory_bytes") / 2**20
            resident.append(_memory_mib(server, "VmRSS") - history_mib)
        counted = _metric(server, "penstock_decisions_total")
    total = sum(map(calls, runs))
    third = max(len(resident) // 3, 1)
    middle, end = median(resident[-2 * third :][:third]), median(resident[-third:])
    if counted != total:
        raise Unmet(f"The metrics count {counted:.0f} decisions of {total:.0f}")
    if end > 1.1 * middle:
        raise Unmet(f"Resident memory grew from {middle:.0f} to {end:.0f} MiB")
    return {
        "seconds": elapsed,
        "decisions, all as expected": total,
        "reloads": len(resident),
        "connections": len(runs) * steady.connections,
        "resident MiB less history, middle third": middle,
        "resident MiB less history, last third": end,
        "history MiB, at the end": history_mib,
    }


def table(generator: Generator, seconds: float = 1) -> Figures:
    """Imports a million keys, alone and in a fleet. Each has a label and an anchored workspace."""
    count, work = 1_000_000, Work(listed=1)
    first = generator.take_keys(count)
    with Servers() as servers:
        config, few, many = _write(servers, work), *(servers.directory() / n for n in "ab")
        for file, rows in (few, 10), (many, count):
            row = "key-{0:09},paid,team-{0:09},user-{0:09},2027-01-31\n"
            lines = map(row.format, range(first, first + rows))
            file.write_text("key,plan,workspace,label,billing_anchor\n" + "".join(lines))
        small, large = servers.penstock(config), servers.penstock(config)
        for server in small, large:
            _admin(server, "keys", "import", str(few))
        before = _memory_mib(large, "VmRSS")
        figures = {"seconds to import": _timed_import(large, many)}
        figures["bytes a key"] = (_memory_mib(large, "VmRSS") - before) * 2**20 / count

        for server in small, large:
            generator.introduce(server, work, first)
        runs = [
            generator.measure(s, work, first, seconds) for _ in range(5) for s in (small, large)
        ]
        with_ten, with_all = (median(values(runs[n::2], "cpu_us")) for n in (0, 1))
        figures["% of a decision's cost with ten keys"] = 100 * with_all / with_ten

        store = f"redis://{servers.valkey().address}"
        writer, follower = (servers.penstock(config, "--store", store, pinned=False) for _ in "ab")
        figures["seconds to import in a fleet"] = _timed_import(writer, many)
        waits = []
        for n in range(11):
            began = time.monotonic()
            _admin(writer, "keys", "set", "--key", f"new-{n}", "--plan", "paid", "--label", "found")
            while "(found)" not in _admin(follower, "explain", "--key", f"new-{n}"):
                if time.monotonic() - began > PATIENCE_SECONDS:
                    raise Unmet("A key never reached the second instance")
            waits.append(1000 * (time.monotonic() - began))
        # The first change waits for the follower to read the import.
        figures["ms for a change to reach the fleet, longest of ten"] = max(waits[1:])
    bounds = [10, 100, 115, 10, 1000]
    if any(value > most for value, most in zip(figures.values(), bounds, strict=True)):
        raise Unmet(f"{figures} exceeds {bounds}")
    return figures


TRIALS = {trial.__name__: trial for trial in (idle, spread, flood, soak, table)}


def _write(servers: Servers, *works: Work) -> Path:
    directory = servers.directory()
    for work in works:
        (directory / f"{work.domain}.yaml").write_text(work.rule_file(first_key=0))
    return directory


def _admin(server: Server, *arguments: str) -> str:
    command = ["service/penstock", *arguments, "--state-dir", server.state_dir]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


def _timed_import(server: Server, file: Path) -> float:
    began = time.monotonic()
    _admin(server, "keys", "import", str(file))
    return time.monotonic() - began


def _edit_and_reload(server: Server, directory: Path) -> None:
    rule = f"{{name: r{time.monotonic_ns()}, per: [key], limit: 1/day}}"
    (directory / ".other").write_text(f"domain: other\nrules: [{rule}]\n")
    (directory / ".other").rename(directory / "other.yaml")
    os.kill(server.pids[0], signal.SIGHUP)


def _get(server: Server, path: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{server.http_address}{path}") as reply:
        return str(reply.read(), "utf-8")


def _metric(server: Server, name: str) -> float:
    """The sum of its series."""
    lines = _get(server, "/metrics").splitlines()
    return sum(float(x.split()[-1]) for x in lines if x.startswith((name + "{", name + " ")))


def _memory_mib(server: Server, name: str) -> float:
    status = Path(f"/proc/{server.pids[0]}/status").read_text()
    return int(status.partition(f"{name}:")[2].split()[0]) / 1024


def _thread_seconds(server: Server) -> dict[str, float]:
    threads = Path(f"/proc/{server.pids[0]}/task").iterdir()
    return {each.name: int((each / "schedstat").read_text().split()[0]) / 1e9 for each in threads}
