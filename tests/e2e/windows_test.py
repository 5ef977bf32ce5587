"""Time zones and billing anchors in the real server and its commands."""

import datetime
import json
import os
import time

import pytest

from tests.e2e import harness, valkey

DAY = 86400


def policy(anchor, workspace="acme"):
    return f"""
domain: api
keys:
  k: {{workspace: {workspace}, billing_anchor: {anchor}}}
  other: {{workspace: {workspace}}}
rules:
  - {{name: year, per: [workspace], limit: 100/year}}
"""


def penstock(*arguments):
    # No zone file of the host can be found.
    env = {**os.environ, "TZDIR": "/nonexistent"}
    result = harness.penstock(*arguments, env=env)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(params=["memory", "valkey"])
def store(request):
    if request.param == "memory":
        yield {}
        return
    with valkey.Valkey() as shared:
        yield {"store": shared.url, "store_timeout": "30s"}


def test_the_short_window_survives_a_reload_and_a_restart(store):
    with harness.Server(policy(int(time.time()) + DAY), **store) as server:
        # On a machine that is too slow to call before the end, another workspace has a later one.
        for seconds in [2, 10, 25]:
            end, workspace = int(time.time()) + seconds, f"w{seconds}"
            server.reload(policy(end, workspace))
            if server.check(key="k", cost=100).reset_at.seconds == end:
                break
        server.reload(policy(end + 93 * DAY, workspace))
        harness.wait_until(lambda: time.time() > end)
        server.stop()
        server.start()
        answer = server.check(key="other")
        assert (answer.limit, answer.remaining) == (100, 24)
        assert answer.reset_at.seconds == end + 93 * DAY

        shown = penstock("usage", "--key", "other", "--state-dir", server.state_dir)
        anchor = datetime.datetime.fromtimestamp(end + 93 * DAY, datetime.UTC)
        assert f"billing anchor {anchor:%Y-%m-%d}" in shown
        assert f"100/year, billing_anchor {anchor:%Y-%m-%dT%H:%M:%SZ}" in shown


def test_explain_and_simulate_follow_the_zone_and_the_anchor(tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text("""
domain: api
timezone: America/New_York
keys: {k: {billing_anchor: 2027-01-31}}
rules:
  - {name: day, per: [key], limit: 1/day, when: {endpoint: /day}}
  - {name: month, per: [key], limit: 1/month, when: {endpoint: /month}, timezone: UTC}
""")
    explain = ["explain", "--config", rules, "--key", "k", "--endpoint"]
    assert "1/day, timezone America/New_York" in penstock(*explain, "/day")
    assert "1/month, billing_anchor 2027-01-31" in penstock(*explain, "/month")

    days = ["03-14T04:59:59", "03-14T05:00:00", "03-15T03:59:59", "03-15T04:00:00"]
    months = [f"{day}T00:00:00" for day in ["02-01", "02-27", "02-28", "03-30", "03-31"]]
    for path, times, refused in [("/day", days, 1), ("/month", months, 2)]:
        calls = tmp_path / "calls.csv"
        calls.write_text("time,key,path\n" + "".join(f"2027-{at}Z,k,{path}\n" for at in times))
        report = json.loads(penstock("simulate", "--config", rules, calls, "--json"))
        assert (report["allowed"], report["refused"]) == (3, refused)
