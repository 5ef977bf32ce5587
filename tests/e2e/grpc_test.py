"""Both gRPC services, under both transports."""

import concurrent.futures
import json
import subprocess
import time

import grpc
import pytest

from tests.e2e import harness
from tests.e2e.harness import OK, OVER_LIMIT, envoy_request

POLICY = """
domain: api
rules:
  - {name: key, per: [key], when: {endpoint: /key}, limit: 3/day}
  - {name: slots, per: [key], when: {endpoint: /slots}, concurrent: 1, lease: 1h}
  - {name: tokens, per: [key], when: {endpoint: /chat}, limit: 1000/day, meter: tokens}
  - {name: narrow, per: [key], when: {endpoint: /race}, limit: 100/month}
  - {name: wide, per: [key], when: {endpoint: /race}, limit: 150/year}
  - name: paced
    per: [key]
    when: {endpoint: /paced}
    limit: 1/2s
    algorithm: leaky_bucket
    queue: 100
"""


@pytest.fixture(scope="module", params=harness.TRANSPORTS)
def server(request):
    with harness.Server(POLICY, transport=request.param) as running:
        yield running


def grpcurl(*args):
    command = ["grpcurl", "-plaintext", *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_grpcurl_needs_no_proto_files(server):
    assert {
        "envoy.service.ratelimit.v3.RateLimitService",
        "grpc.health.v1.Health",
        "penstock.v1.RateLimiter",
    } <= set(grpcurl(server.grpc, "list").split())

    def ask(method, request):
        return json.loads(grpcurl("-d", json.dumps(request), server.grpc, method))

    native = ask("penstock.v1.RateLimiter/ShouldRateLimit", {"key": "curl", "endpoint": "/key"})
    assert (native["verdict"], native["remaining"]) == ("VERDICT_ALLOW", "2")
    entries = [{"key": "key", "value": "curl"}, {"key": "path", "value": "/key"}]
    envoy = ask(
        "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
        {"domain": "api", "descriptors": [{"entries": entries}]},
    )
    assert (envoy["overall_code"], envoy["statuses"][0]["limit_remaining"]) == ("OK", 1)
    for name in ["", "ratelimit"]:
        assert ask("grpc.health.v1.Health/Check", {"service": name}) == {"status": "SERVING"}


def test_envoys_official_stubs_get_the_same_answers(server):
    for _ in range(4):
        native = server.check(key="native", endpoint="GET /key")
        envoy = server.ask_envoy(envoy_request("api", {"key": "envoy"}, {"path": "/key"}))
        headers = {header.key: header.value for header in envoy.response_headers_to_add}
        assert (envoy.overall_code == OK) == (native.verdict == 1)
        assert [status.limit_remaining for status in envoy.statuses] == [native.remaining] * 2
        assert headers["X-RateLimit-Remaining"] == native.headers["X-RateLimit-Remaining"]
        assert headers.keys() - {"Content-Type"} == set(native.headers)
    assert envoy.overall_code == OVER_LIMIT
    assert json.loads(envoy.raw_body)["message"] == native.message
    assert envoy.dynamic_metadata["rule"] == native.rule == "key"


def test_a_compressed_call_is_decided_too(server):
    request = envoy_request("api", {"key": "z" * 2000, "path": "/key"})
    for remaining, compression in [(2, grpc.Compression.Gzip), (1, grpc.Compression.NoCompression)]:
        answer = server.ask_envoy(request, compression=compression)
        assert answer.statuses[0].limit_remaining == remaining


def test_batch_lease_report_and_refund(server):
    batch = server.call("ShouldRateLimitBatch", requests=[{"key": "b", "endpoint": "/key"}] * 4)
    assert [answer.verdict for answer in batch.responses] == [1, 1, 1, 2]
    assert server.call("Refund", key="b", endpoint="/key", amount=2).remaining == 2

    lease_id = server.check(key="b", endpoint="/slots").lease_id
    assert not server.allows(key="b", endpoint="/slots")
    assert server.call("Renew", lease_id=lease_id).lease_ttl.seconds == 3600
    assert server.call("Release", lease_id=lease_id).released
    assert server.allows(key="b", endpoint="/slots")

    server.call("Report", key="b", endpoint="/chat", meter="tokens", amount=1500)
    assert not server.allows(key="b", endpoint="/chat")


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"domain": "nowhere"}, grpc.StatusCode.NOT_FOUND),
        ({"ip": "10.0.0"}, grpc.StatusCode.INVALID_ARGUMENT),
        ({"attributes": {str(i): "" for i in range(129)}}, grpc.StatusCode.RESOURCE_EXHAUSTED),
    ],
)
def test_a_bad_request_has_its_status_and_charges_nothing(server, fields, code):
    with pytest.raises(grpc.RpcError) as failure:
        server.check(key="bad", endpoint="/key", **fields)
    assert failure.value.code() == code
    assert server.check(key="bad", endpoint="/key", peek=True).remaining == 3


def test_envoy_waits_for_its_turn_unless_that_is_past_its_deadline(server):
    request = envoy_request("api", {"key": "paced", "path": "/paced"})
    began = time.monotonic()
    assert [server.ask_envoy(request).overall_code for _ in range(2)] == [OK, OK]
    assert time.monotonic() - began >= 2

    server.call("ShouldRateLimitBatch", requests=[{"key": "paced", "endpoint": "/paced"}] * 50)
    assert server.ask_envoy(request, timeout=20).overall_code == OVER_LIMIT
    assert server.allows(key="paced", endpoint="/paced")


def test_64_clients_are_admitted_exactly_the_limit(server):
    calls = [{"key": "race", "endpoint": "/race"}] * 10

    def client(_):
        answers = server.call("ShouldRateLimitBatch", requests=calls).responses
        return sum(answer.verdict == 1 for answer in answers)

    with concurrent.futures.ThreadPoolExecutor(64) as pool:
        assert sum(pool.map(client, range(1000))) == 100
