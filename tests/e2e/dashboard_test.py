"""The dashboard, in a real browser."""

import hashlib
import os
import pathlib
import subprocess

import pytest

from tests.e2e import harness
from tests.e2e.browser import launch
from tests.e2e.web import fetch

KEY = "sk-very-secret"
FINGERPRINT = hashlib.sha256(KEY.encode()).hexdigest()[:12]
LABEL = "<img src=x> & Co"
POLICY = f"""
domain: api
keys:
  {KEY}: {{label: "{LABEL}"}}
rules:
  - {{name: key, per: [key], limit: 5/day}}
"""
DESCRIPTORS = """
domain: edge
descriptors:
  - key: token
    rate_limit: {unit: year, requests_per_unit: 9}
"""

# For each of the chart's columns of pixels, whether any has the colour of that CSS variable.
COLUMNS_WITH = """
const canvas = document.querySelector("#chart canvas");
const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
const hex = getComputedStyle(document.body).getPropertyValue(arguments[0]).slice(1);
const columns = new Array(canvas.width).fill(0);
for (let i = 0; i < data.length; i += 4) {
  const colour = data[i] << 16 | data[i + 1] << 8 | data[i + 2];
  if (colour === parseInt(hex, 16)) columns[i / 4 % canvas.width] = 1;
}
return columns.join("");
"""


@pytest.fixture(scope="module")
def firefox():
    with launch() as browser:
        yield browser


@pytest.fixture
def server(tmp_path):
    (tmp_path / "api.yaml").write_text(POLICY)
    (tmp_path / "edge.yaml").write_text(DESCRIPTORS)
    with harness.Server(tmp_path) as running:
        for _ in range(4):
            running.check(domain="api", key=KEY)
        for _ in range(7):
            running.check(domain="api", ip="192.0.2.1")
        running.ask_envoy(harness.envoy_request("edge", {"token": KEY + "-2"}))
        yield running


@pytest.fixture
def browser(firefox):
    firefox.open("about:blank")
    firefox.complaints()
    return firefox


def bars(browser, colour):
    return ("0" + browser.run(COLUMNS_WITH, colour)).count("01")


def test_a_runaway_loop_is_plain_to_see_in_light_and_dark(browser):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["tests/observe/dashboard_demo"], text=True, **pipes) as demo:
        browser.open(demo.stdout.readline().strip())
        browser.wait_for("#caller-name", "billing-sync")
        assert browser.texts("#caller-limit") == ["600/minute"]
        browser.wait_for("#accuracy", "Exact")
        for scheme in ["dark", "light"]:
            browser.prefer(scheme)
            harness.wait_until(lambda: bars(browser, "--allowed") == 61, "an hour of bars")
            harness.wait_until(lambda: bars(browser, "--refused") in (17, 18), "the refusals")
            outputs = pathlib.Path(os.environ["TEST_UNDECLARED_OUTPUTS_DIR"])
            (outputs / f"dashboard-{scheme}.png").write_bytes(browser.screenshot())
        assert browser.complaints() == []


def test_it_shows_callers_refusals_and_rules_as_text(browser, server):
    browser.open(f"http://{server.dashboard}/")
    browser.wait_for("#caller-name", "192.0.2.1")
    callers = browser.texts("#callers tbody tr")
    assert callers[:2] == ["192.0.2.1 5/day 5 2", f"{LABEL} {FINGERPRINT} 5/day 4 0"]
    assert callers[2].startswith("token ")
    assert browser.texts("#refusals tbody tr") == ["key in api 2"]
    assert browser.texts("#rules tbody tr")[0] == "api key 5/day per key 9 2"

    browser.click("#callers tbody tr:nth-child(2) button")
    browser.wait_for("#caller-name", LABEL)
    assert browser.texts("#caller-allowed") == ["4"]
    assert KEY not in browser.run("return document.documentElement.outerHTML")
    assert browser.complaints() == []


def test_the_page_runs_no_inline_script_and_the_browser_complains(browser, server):
    browser.open(f"http://{server.dashboard}/")
    browser.run("""const image = document.createElement("div");
        image.innerHTML = '<img src="/missing" onerror="document.title = 1">';""")
    seen = []

    def complained_of_both():
        seen.extend(browser.complaints())
        return "script-src" in str(seen) and "/missing: 404" in str(seen)

    harness.wait_until(complained_of_both, "the blocked script and the missing image")
    assert browser.run("return document.title") != "1"


def test_a_key_is_looked_up_without_entering_a_url(browser, server):
    origin = f"http://{server.dashboard}/"
    browser.open(origin)
    browser.wait_for("#caller-name", "192.0.2.1")
    browser.submit("#find-text", KEY)
    browser.wait_for("#caller-about", FINGERPRINT)
    assert browser.run("return document.querySelector('#find-text').value") == ""
    browser.submit("#find-text", "never-seen")
    browser.wait_for("#found", "No calls")

    urls = browser.run(
        "return [location.href, ...performance.getEntriesByType('resource').map((e) => e.name)]"
    )
    assert origin + "api/find" in urls
    assert all(url.startswith(origin) and KEY not in url for url in urls)


@pytest.mark.parametrize(
    "mistake",
    [
        POLICY.replace("label", "lable"),
        POLICY.replace("keys:", f"keys:\n  {KEY}: {{}}"),
        POLICY.replace(f"  {KEY}", KEY),
        POLICY.replace("{label", "{plan: gold, label"),
    ],
    ids=["misspelt", "duplicate", "unindented", "unknown-plan"],
)
def test_a_reload_error_is_shown_without_the_key(browser, mistake):
    with harness.Server(POLICY) as server:
        server.reload(mistake)
        browser.open(f"http://{server.dashboard}/")
        browser.wait_for("#reload-error", "rules.yaml:")
        assert len(browser.texts("#rules tbody tr")) == 1
        assert KEY not in browser.texts("body")[0]


def test_the_last_good_rules_are_shown_as_such(browser):
    with harness.Server(POLICY) as server:
        assert server.stop() == 0
        server.config.write_text("rules: [")
        server.start()
        browser.open(f"http://{server.dashboard}/")
        browser.wait_for("#saved-rules", "rules.yaml:")
        assert len(browser.texts("#rules tbody tr")) == 1


def test_a_caller_is_found_by_any_of_its_names(server):
    def find(text):
        callers = fetch(server.dashboard, "/api/find", body=text).json()["callers"]
        return [(caller["kind"], caller["allowed"]) for caller in callers]

    digest = hashlib.sha256(KEY.encode()).hexdigest()
    for name in [KEY, f" {KEY}\n", FINGERPRINT, digest, f"sha256:{digest}", LABEL]:
        assert find(name) == [("key", 4)], name
    assert find("192.0.2.1") == [("address", 5)]
    assert find(f"token={KEY}-2") == [("descriptor", 1)]
    assert find("") == []
    assert fetch(server.dashboard, "/api/history", body="nonsense").status == 400
    assert fetch(server.dashboard, f"/api/find?{KEY}").status == 404


def test_on_loopback_only_loopback_names_are_served(server):
    def status(host):
        return fetch(server.dashboard, "/api/overview/hour", [("Host", host)]).status

    for host in ["localhost", "LOCALHOST:6070", "127.0.0.1:9", "[::1]:6070"]:
        assert status(host) == 200, host
    for host in ["rebound.example", "localhost.example:6070", "127.0.0.1.example"]:
        assert status(host) == 403, host
    assert "default-src 'none'" in fetch(server.dashboard, "/").headers["Content-Security-Policy"]
