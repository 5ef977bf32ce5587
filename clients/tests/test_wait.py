"""Pacing and outages. Each bound on time is one that a loaded machine cannot break."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.e2e import harness


@pytest.fixture
def failing_sidecar():
    """Starts a server that fails with the given codes in turn, and notes when it is asked."""
    server = grpc.server(ThreadPoolExecutor(1))

    def start(*codes):
        times = []

        def fail(request, context):
            times.append(time.monotonic())
            context.abort(grpc.StatusCode[codes[len(times) - 1]], "as planned")

        methods = {"ShouldRateLimit": grpc.unary_unary_rpc_method_handler(fail)}
        service = grpc.method_handlers_generic_handler("penstock.v1.RateLimiter", methods)
        server.add_generic_rpc_handlers([service])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        return f"127.0.0.1:{port}", times

    yield start
    server.stop(0).wait()


def test_a_pool_runs_at_the_sustained_rate(driver, sidecar, key):
    driver.connect(sidecar)
    call = {"key": key, "endpoint": "/every-100ms/1"}
    times = sorted(driver.run(op="pool", call=call, workers=6, each=5)["times"])

    # The bucket would let all thirty through at once.
    assert len(times) == 30
    assert all(moment >= 0.1 * index for index, moment in enumerate(times)), times
    # Lateness is caught up, so some run of ten calls takes no longer than at 99% of the rate.
    assert min(last - first for first, last in zip(times, times[10:], strict=False)) <= 1 / 0.99


def test_wait_backs_off_exponentially(driver, failing_sidecar):
    target, times = failing_sidecar(*["UNAVAILABLE"] * 4, "NOT_FOUND")
    driver.connect(target)
    assert driver.run(op="wait", call={}) == {"error": "NOT_FOUND"}
    pauses = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert all(pause >= least for pause, least in zip(pauses, [0.05, 0.1, 0.2, 0.4], strict=True))


def test_no_other_failure_passes_for_an_outage(driver, failing_sidecar):
    codes = ["INTERNAL", "UNKNOWN", "UNIMPLEMENTED", "FAILED_PRECONDITION", "PERMISSION_DENIED"]
    driver.connect(failing_sidecar(*codes)[0], policy="allow")
    assert [driver.run(op="check", call={}) for _ in codes] == [{"error": code} for code in codes]


def test_wait_gets_through_once_the_sidecar_starts(driver, socket_path, key):
    target = f"unix://{socket_path}"
    driver.connect(target)
    assert driver.run(op="check", call={}) == {"error": "UNAVAILABLE"}
    driver.send(op="wait", call={"key": key})
    with harness.Server(grpc=f"unix:{socket_path}", http="off", dashboard="off"):
        reply = driver.receive()
    assert reply.get("remaining") == 59, reply
