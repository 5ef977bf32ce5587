"""A real Envoy, configured by examples/envoy.yaml, in front of a small upstream."""

import concurrent.futures
import contextlib
import json

import pytest

from tests.e2e import harness
from tests.e2e.envoy_proxy import Client, example_envoy
from tests.e2e.web import fetch

ANALYTICS = "/v1/analytics/timeseries?interval=second"


@contextlib.contextmanager
def stack(policy, transport="fast"):
    with harness.Server(policy, transport=transport) as server, example_envoy(server.grpc) as envoy:
        yield envoy


def slowed_policy():
    """The example with days for minutes, so that counts do not depend on the machine's speed."""
    policy = harness.EXAMPLE_POLICY.read_text()
    return policy.replace("/minute", "/day").replace("burst_window: 10s", "burst_window: 1h")


@pytest.fixture(scope="module", params=harness.TRANSPORTS)
def proxy(request):
    with stack(slowed_policy(), request.param) as running:
        yield running


def test_the_example_as_it_ships():
    with stack(harness.EXAMPLE_POLICY) as (port, _):
        client = Client(port)
        responses = client.until_refused(lambda _: client.send("demo-pro"), 5000)
        assert responses[0].headers["X-RateLimit-Limit"] == "600"
        assert responses[0].headers["X-RateLimit-Remaining"] == "599"
        assert "Retry-After" not in responses[0].headers
        assert int(responses[-2].headers["X-RateLimit-Remaining"]) < 0

        refusal = responses[-1]
        assert refusal.headers.get_all("Content-Type") == ["application/json"]
        assert json.loads(refusal.body) == {
            "error": "rate_limited",
            "message": "This key has gone over its rate limit",
            "retry_after_seconds": int(refusal.headers["Retry-After"]),
        }
        assert client.send("demo-business").headers["X-RateLimit-Remaining"] == "5999"


def test_analytics_stops_at_60_even_on_business_however_it_is_spelt(proxy):
    client = Client(proxy[0], "127.0.0.2")
    spellings = [
        ANALYTICS,
        "/v1/x/../analytics//timeseries/?a=%zz&interval=hour&interval=%73econd",
        "/v1/analytics/%74imeseries?interval=second",
    ]
    responses = client.until_refused(lambda i: client.send("demo-business", spellings[i % 3]), 99)
    assert len(responses) == 61
    assert client.send("demo-business", "/v1/analytics/timeseries?interval=hour").status == 200


def test_a_sixth_import_waits_for_one_to_end_whatever_its_lease_id(proxy):
    port, upstream = proxy

    def bulk_import(key="demo-business"):
        forged = {"x_penstock_lease": "mine", "x_request_id": "mine"}
        return Client(port, "127.0.0.3").send(key, "/v1/bulk-import", "POST", **forged)

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        running = [pool.submit(bulk_import) for _ in range(5)]
        for _ in running:
            assert upstream.imports_begun.acquire(timeout=harness.PATIENCE)
        # Each refusal is followed by a release, which must not free another's slot.
        for key in ["demo-business", "demo-pro"] * 5:
            refusal = bulk_import(key)
            assert (refusal.status, refusal.headers["X-RateLimit-Limit"]) == (429, "5")

        upstream.imports_to_end.release()
        sixth = pool.submit(harness.wait_until, lambda: bulk_import().status == 200)
        assert upstream.imports_begun.acquire(timeout=harness.PATIENCE)
        assert bulk_import().status == 429
        upstream.imports_to_end.release(5)
        assert sixth.result()
        assert [each.result().status for each in running] == [200] * 5


def test_leaving_out_the_key_and_forging_the_address_escapes_nothing(proxy):
    client = Client(proxy[0], "127.0.0.4")
    responses = client.until_refused(
        lambda i: client.send(None, x_forwarded_for=f"198.51.100.{i}", x_real_ip=f"192.0.2.{i}"),
        200,
    )
    assert len(responses) == 121
    assert Client(proxy[0], "127.0.0.5").send(None).status == 200


def test_two_different_keys_are_refused_and_other_spellings_are_one_key(proxy):
    def send(*values):
        headers = [("Authorization", value) for value in values]
        return fetch(f"127.0.0.1:{proxy[0]}", "/", headers, source="127.0.0.7")

    refusal = send("Bearer spelt", "Bearer other")
    assert (refusal.status, refusal.json()["error"]) == (429, "ambiguous_request")
    spellings = ["Bearer spelt", "Token spelt", "token  spelt", "spelt"]
    left = [send(each).headers["X-RateLimit-Remaining"] for each in spellings]
    assert left == ["59", "58", "57", "56"]


def test_odd_bytes_and_long_values_are_counted(proxy):
    client = Client(proxy[0], "127.0.0.6")
    for key, path in [("\xff\xfe", "/"), ("k" * 50_000, "/"), ("other", "/" + "p" * 50_000)]:
        seen = [client.send(key, path).headers["X-RateLimit-Remaining"] for _ in range(2)]
        assert seen == ["59", "58"]


def test_a_runaway_address_is_stopped_whatever_keys_it_invents():
    policy = slowed_policy().replace("10000/day", "10000/year")
    with stack(policy) as (port, _):
        client = Client(port)
        # Refused calls count against the address too, and need no upstream.
        for i in range(10_000):
            client.send(f"invented-{i // 2000}", ANALYTICS, x_forwarded_for=f"192.0.2.{i % 250}")
        refusal = client.send("demo-business")
        assert (refusal.status, json.loads(refusal.body)["error"]) == (429, "ip_rate_limited")
        assert Client(port, "127.0.0.2").send("demo-business").status == 200
