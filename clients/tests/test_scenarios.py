"""Runs scenarios.yaml."""

import json
import socket
import time
import uuid
from pathlib import Path

import pytest
import yaml

SCENARIOS = yaml.safe_load(Path("clients/tests/scenarios.yaml").read_text())


@pytest.fixture
def target(name, sidecar, dead_target):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        targets = {"up": sidecar, "down": dead_target}
        targets["silent"] = f"127.0.0.1:{silent.getsockname()[1]}"
        yield targets[SCENARIOS[name].get("sidecar", "up")]


def to_command(step, defaults, key):
    command = step | {"call": {"key": key} | defaults | step.get("call", {})}
    command["calls"] = [command["call"] | call for call in step.get("calls", [])]
    text = json.dumps(command).replace("<id>", key).replace("<unique>", uuid.uuid4().hex)
    text = text.replace("<in 1000 s>", str(int(time.time()) + 1000))
    return json.loads(text.replace("<5MB>", "k" * 5_000_000))


def verify(step, reply, elapsed):
    expected = dict(step.get("expect", {}))
    assert elapsed >= expected.pop("elapsed", 0), step
    for field, value in expected.items():
        assert field in reply, (step, reply)
        if isinstance(value, list) and field != "verdicts":
            assert value[0] <= reply[field] <= value[1], (step, reply)
        else:
            assert reply[field] == value, (step, reply)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, driver, target, key):
    scenario = SCENARIOS[name]
    driver.connect(target, scenario.get("policy", "fail"), scenario.get("timeout", 30))
    start = time.monotonic()
    for step in scenario["steps"]:
        if step["op"] == "sleep":
            time.sleep(step["seconds"])
            continue
        for _ in range(step.get("repeat", 1)):
            reply = driver.run(**to_command(step, scenario.get("call", {}), key))
            verify(step, reply, time.monotonic() - start)
