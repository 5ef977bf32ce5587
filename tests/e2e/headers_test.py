"""The header formats as a client gets them, through a real Envoy and through forward auth."""

import json
import os
import subprocess

import pytest

from tests.e2e import envoy_proxy, harness
from tests.e2e.web import bearer, fetch

POLICY = r"""
domain: api
headers: [ietf, openai, anthropic]
refusal_headers:
  Access-Control-Allow-Origin: "*"
  X-Note: '%REQ(:path)% $uri "quoted"'
rules:
  - {name: 'a "b"\, ü;q=9 100%', per: [key], limit: [1/hour, 1000/month]}
  - {name: tokens, per: [key], limit: 6000/minute, meter: tokens}
"""
NAME = 'a "b"\\, %C3%BC;q=9 100%25'

PARSE = """
const list = require(process.argv[1]).parseList(process.argv[2]);
console.log(JSON.stringify(list.map(([name, fields]) => [name, Object.fromEntries(fields)])));
"""


def parse_list(field):
    """Reads a structured field with the npm package structured-headers."""
    library = os.path.dirname(os.path.realpath(os.environ["STRUCTURED_HEADERS"])) + "/cjs/index.cjs"
    return json.loads(subprocess.check_output(["node", "-e", PARSE, library, field]))


@pytest.fixture(params=["envoy", "forward auth"])
def ask(request):
    with harness.Server(POLICY) as server:
        if request.param == "forward auth":
            yield lambda: fetch(server.http, "/auth/api", [bearer("k")])
            return
        with envoy_proxy.example_envoy(server.grpc) as (port, _):
            yield lambda: fetch(f"127.0.0.1:{port}", "/v1/links", [bearer("k")])


def test_a_client_can_read_each_format(ask):
    allowed = ask()
    assert allowed.status == 200
    assert parse_list(allowed.headers["RateLimit-Policy"]) == [
        [NAME + "#1", {"q": 1, "w": 3600}],
        [NAME + "#2", {"q": 1000, "w": 30 * 86400}],
        ["tokens", {"q": 6000, "w": 60}],
    ]
    hour, month, tokens = parse_list(allowed.headers["RateLimit"])
    assert hour == [NAME + "#1", {"r": 0, "t": 3600}]
    assert (month[1]["r"], tokens[1]["r"]) == (999, 6000)
    assert allowed.headers["x-ratelimit-reset-requests"] == "1h0m0s"
    assert allowed.headers["anthropic-ratelimit-tokens-remaining"] == "6000"
    for name in ["X-RateLimit-Limit", "X-Note", "Retry-After"]:
        assert name not in allowed.headers

    refused = ask()
    assert refused.status == 429
    wait = parse_list(refused.headers["RateLimit"])[0][1]["t"]
    assert wait == int(refused.headers["Retry-After"])
    assert refused.headers["x-should-retry"] == "false"
    assert refused.headers["Access-Control-Allow-Origin"] == "*"
    assert refused.headers["X-Note"] == '%REQ(:path)% $uri "quoted"'
