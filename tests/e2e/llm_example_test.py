"""examples/llm, with a real Envoy and OpenAI's own SDK."""

import concurrent.futures
import contextlib
import json
import os
import pathlib
import socket
import subprocess
import sys
import threading

import pytest

from examples.llm.chat_api import ChatApi
from tests.e2e import harness, web
from tests.e2e.envoy_proxy import example_stack
from tests.e2e.harness import Server, wait_until
from tests.e2e.valkey import Valkey

POLICY = pathlib.Path("examples/llm/policy.yaml")
CHAT = "/v1/chat/completions"
SETTLED = 'penstock_operations_total{operation="release"}'
ASKED = {"model": "echo", "messages": [{"role": "user", "content": "one two three"}]}
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


def chat(envoy, key="demo-free", **fields):
    headers = [web.bearer(key), ("Content-Type", "application/json")]
    return web.fetch(envoy, CHAT, headers, body=json.dumps(ASKED | fields))


def estimate(most, **fields):
    return len(json.dumps(ASKED | fields)) + most


def spent(server, settled, key="demo-free"):
    """What the month's budget has lost, once that many requests have been settled."""
    wait_until(lambda: server.metrics()[SETTLED] == settled, "the settlements")
    usage = server.check(key=key, endpoint=f"POST {CHAT}", peek=True, all_limits=True)
    (budget,) = (limit for limit in usage.limits if limit.rule == "budget")
    return budget.limit - budget.remaining


def policy_with(old, new):
    assert old in POLICY.read_text()
    return POLICY.read_text().replace(old, new)


@contextlib.contextmanager
def held_api():
    """A chat API that answers only once `go` is set."""

    class Held(ChatApi):
        go, begun = threading.Event(), threading.Semaphore(0)

        def complete(self, *args):
            self.begun.release()
            self.go.wait(harness.PATIENCE)
            with contextlib.suppress(ConnectionError):
                super().complete(*args)

    try:
        yield Held
    finally:
        Held.go.set()


def test_a_request_is_charged_what_its_ending_shows():
    unbounded = {"stream": True}
    bounded = {"stream": True, "max_completion_tokens": 50, "n": 2}
    endings = [
        ({}, 200, 6),
        (STREAMED, 200, 6),
        ({"max_completion_tokens": 1}, 200, 4),
        ({"messages": "none"}, 400, 0),
        (unbounded, 200, estimate(4096, **unbounded)),
        (bounded, 200, estimate(100, **bounded)),
        ({"n": 1000}, 429, 0),
    ]
    with Server(POLICY) as server, example_stack("llm", ChatApi, server.grpc) as envoy:
        total = 0
        for count, (fields, status, tokens) in enumerate(endings, 1):
            assert chat(envoy, **fields).status == status, fields
            total += tokens
            assert spent(server, count) == total, fields


def test_each_plan_is_told_its_limits():
    with Server(POLICY) as server, example_stack("llm", ChatApi, server.grpc) as envoy:
        for key, requests, tokens in [("demo-free", "20", "20000"), ("demo-pro", "600", "400000")]:
            headers = chat(envoy, key).headers
            assert headers["x-ratelimit-limit-requests"] == requests
            assert headers["x-ratelimit-limit-tokens"] == tokens


@pytest.mark.parametrize("shared", [False, True])
def test_parallel_requests_cannot_overspend_the_budget(shared):
    policy = policy_with("budget: 90_000_000/month", "budget: 13_000/month")
    with contextlib.ExitStack() as stack:
        store = (
            {"store": stack.enter_context(Valkey()).url, "store_timeout": "30s"} if shared else {}
        )
        server = stack.enter_context(Server(policy, **store))
        threads = stack.enter_context(concurrent.futures.ThreadPoolExecutor(20))
        api = stack.enter_context(held_api())
        envoy = stack.enter_context(example_stack("llm", api, server.grpc))
        calls = [threads.submit(chat, envoy, "demo-pro") for _ in range(20)]
        wait_until(lambda: sum(call.done() for call in calls) == 17, "the refusals")
        assert spent(server, 17, "demo-pro") == 3 * estimate(4096)
        api.go.set()
        responses = [call.result() for call in calls]
        assert sorted(response.status for response in responses) == [200] * 3 + [429] * 17
        errors = {response.json()["error"] for response in responses if response.status == 429}
        assert errors == {"insufficient_quota"}
        assert spent(server, 20, "demo-pro") == 3 * 6


def test_a_client_that_hangs_up_pays_the_estimate():
    body = json.dumps(ASKED)
    head = f"POST {CHAT} HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer demo-free\r\n"
    with (
        Server(POLICY) as server,
        held_api() as api,
        example_stack("llm", api, server.grpc) as envoy,
    ):
        with socket.create_connection(envoy.split(":")) as client:
            client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            assert api.begun.acquire(timeout=harness.PATIENCE)
        assert spent(server, 1) == estimate(4096)


def test_openais_sdk_is_refused_waits_and_succeeds(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    install += ["--cache-dir", f"{os.environ['PENSTOCK_CACHE']}/clients/pip", "--target", tmp_path]
    subprocess.run([*install, "--requirement", "tests/e2e/openai_requirements.txt"], check=True)
    with Server(POLICY) as server, example_stack("llm", ChatApi, server.grpc) as envoy:
        output = subprocess.check_output(
            [sys.executable, "tests/e2e/openai_caller.py", f"http://{envoy}/v1"],
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
        )
        answers, responses = json.loads(output).values()
        assert set(answers) == {"one two three"}
        assert spent(server, len(responses)) == 6 * len(answers)
    refusals = [at for at, response in enumerate(responses) if response["status"] == 429]
    assert refusals and refusals[0] >= 20
    for at in refusals:
        refusal, retry = responses[at : at + 2]
        assert refusal["headers"]["x-ratelimit-remaining-requests"] == "0"
        told = refusal["headers"].get("retry-after-ms") or 1000 * int(
            refusal["headers"]["retry-after"]
        )
        assert retry["at"] - refusal["at"] >= int(told) / 1000
        assert retry["status"] == 200
