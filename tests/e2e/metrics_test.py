"""/metrics and the log of a running server."""

import concurrent.futures
import hashlib
import subprocess

import pytest
import urllib3

from tests.e2e import harness
from tests.e2e.web import bearer, fetch

KEY = "sk-very-secret"
POLICY = f"""
domain: api
keys:
  {KEY}: {{label: Acme}}
rules:
  - {{name: key, per: [key], limit: 100/day}}
  - {{name: trial, per: [key], limit: 1/day, shadow: true}}
"""
DESCRIPTORS = r"""
domain: "edge \"1\""
descriptors:
  - key: api_key
    rate_limit: {unit: year, requests_per_unit: 1, name: twin}
  - key: path
    detailed_metric: true
    rate_limit: {unit: year, requests_per_unit: 1, name: twin}
"""


@pytest.fixture
def server(tmp_path):
    (tmp_path / "api.yaml").write_text(POLICY)
    (tmp_path / "edge.yaml").write_text(DESCRIPTORS)
    with harness.Server(tmp_path, metrics="127.0.0.1:0") as running:
        yield running


def lint(text):
    command = ["go", "run", "-C", "tests/observe/promlint", "."]
    return subprocess.run(command, input=text, text=True, capture_output=True)


def test_prometheuss_linter_accepts_the_page_and_no_key_is_on_it(server):
    server.check(domain="api", key=KEY)
    for path in ['/a"b\\c\nd', "/é"]:
        server.ask_envoy(harness.envoy_request('edge "1"', {"api_key": KEY}, {"path": path}))
    page = fetch(server.http, "/metrics")
    assert page.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert r'over_limit{domain="edge \"1\"",key1="api_key"} 1' in page.text
    assert r'total_hits{domain="edge \"1\"",key1="path_/a\"b\\c\nd"} 1' in page.text
    assert KEY not in page.text

    linted = lint(page.text)
    assert linted.returncode == 0, linted.stderr
    assert "_total" in lint("# HELP a A.\n# TYPE a counter\na 1\n").stderr


def test_every_workers_calls_add_up_exactly(server):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: fetch(server.http, "/auth/api", [bearer(KEY)]), range(150)))
    server.check(domain="api", key=KEY)
    server.ask_envoy(harness.envoy_request("nope", {"a": "b"}))

    metrics = server.metrics()
    assert metrics['penstock_decisions_total{domain="api",verdict="allowed"}'] == 100
    assert metrics['penstock_rule_decisions_total{domain="api",rule="key",verdict="refused"}'] == 51
    assert metrics['penstock_rule_near_limit_total{domain="api",rule="key"}'] == 20
    assert metrics['penstock_rule_shadow_refusals_total{domain="api",rule="trial"}'] == 150
    assert metrics['penstock_rejected_requests_total{reason="unknown_domain"}'] == 1
    assert metrics["penstock_decision_duration_seconds_count"] in (10, 11)
    assert metrics["penstock_buckets"] == 2
    assert metrics["penstock_evictions_total"] == 0


def test_the_metrics_listener_gives_metrics_at_any_path(server):
    address = server.logged("Serving")[0]["metrics"]
    for path in ["/metrics", "/stats/prometheus", "/auth/api"]:
        assert 'decisions_total{domain="api",verdict="allowed"} 0' in fetch(address, path).text


def test_the_page_is_compressed_for_a_scraper_that_asks(server):
    page = urllib3.request(
        "GET", f"http://{server.http}/metrics", headers={"Accept-Encoding": "gzip"}
    )
    assert page.headers["Content-Encoding"] == "gzip"
    assert b"\npenstock_buckets 0\n" in page.data


def test_reloads_are_counted_and_keep_the_counters():
    with harness.Server(POLICY) as server:
        server.check(key=KEY)
        server.reload(POLICY.replace("100/day", "100/dya"))
        assert server.metrics()["penstock_config_last_load_successful"] == 0
        server.reload(POLICY.replace("100/day", "200/day"))
        metrics = server.metrics()
        assert metrics["penstock_config_last_load_successful"] == 1
        assert metrics['penstock_config_loads_total{result="error"}'] >= 1
        assert metrics['penstock_decisions_total{domain="api",verdict="allowed"}'] == 1


def test_refusals_are_logged_by_fingerprint(server):
    server.check(domain="api", key=KEY, cost=100)
    for _ in range(50):
        server.check(domain="api", key=KEY)
    server.stop()

    lines = server.logged("Refused a call")
    assert 1 <= len(lines) < 50
    assert lines[0] | {"time": "", "retry_after_seconds": 0} == {
        "time": "",
        "level": "info",
        "message": "Refused a call",
        "domain": "api",
        "rule": "key",
        "limit": "100/day",
        "caller": hashlib.sha256(KEY.encode()).hexdigest()[:12],
        "label": "Acme",
        "retry_after_seconds": 0,
    }
    assert server.logged("shadow rule")[0]["rule"] == "trial"
    assert KEY not in str(server.log)
