"""Timed runs, for a quiet machine: the figures in docs/clients.md."""

import bisect
import os

LIMIT, PERIOD = 600, 60


def test_pool(drivers, sidecar, key):
    """Eight workers in every language at once, each language with a key of its own."""
    for name, driver in drivers.items():
        driver.connect(sidecar)
        assert driver.run(op="check", call={})["allowed"]
        driver.send(op="pool", call={"key": name + key, "endpoint": "/pool"}, workers=8, each=80)

    results = []
    print(f"\n{'client':16}{'use of 600/minute':>20}{'most in any minute':>20}")
    for name, driver in drivers.items():
        times = sorted(driver.receive()["times"])
        use = (len(times) - 1) / (times[-1] - times[0]) * PERIOD / LIMIT
        most = max(bisect.bisect(times, start + PERIOD) - i for i, start in enumerate(times))
        print(f"{name:16}{use:20.2%}{most:20}")
        results.append((use, most))
    assert all(use >= 0.99 and most <= LIMIT for use, most in results)


def test_bench(drivers, sidecar, key):
    """Sequential checks, after as many to warm up."""
    each = int(os.environ.get("CHECKS", "20000"))
    call = {"key": key, "ip": "192.0.2.1", "endpoint": "GET /bench"}
    print(f"\n{'client':16}{'checks a second':>20}")
    for name, driver in drivers.items():
        driver.connect(sidecar)
        rates = [driver.run(op="bench", call=call, each=each)["per_second"] for _ in range(2)]
        print(f"{name:16}{rates[1]:20,.0f}")
        assert driver.run(op="check", call=call)["rule"] == "bench"
