"""The admin commands, against real servers."""

import contextlib
import hashlib
import json
import stat
import subprocess

import grpc
import pytest

from tests.e2e import certificates, harness
from tests.e2e.harness import Server, penstock, wait_until
from tests.e2e.valkey import Valkey

# Periods are so long that nothing refills during a test.
POLICY = """
domain: api
plans: {small: 2/day, large: 5/day}
default_plan: small
keys:
  sk_alpha: {label: alpha, workspace: acme}
  sk_beta: {label: twin, workspace: acme}
  sk_gamma: {label: twin}
rules:
  - {name: key, per: [key], limit: plan}
  - {name: team, per: [workspace], limit: 100/year}
  - {name: everyone, per: [], limit: 1000/year}
  - {name: ip, per: [ip], limit: 50/year}
  - {name: import, per: [key], concurrent: 1, lease: 1h, when: {endpoint: POST /import}}
"""

DESCRIPTORS = """
domain: edge
descriptors:
  - key: user
    rate_limit: {name: daily, unit: day, requests_per_unit: 1, algorithm: sliding_log}
"""


@pytest.fixture
def server():
    with Server(POLICY) as running:
        yield running


def run(server, *args):
    return penstock(*args, "--state-dir", server.state_dir, "--timeout", "60s")


def text(server, *args):
    result = run(server, *args)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def ask(server, *args):
    return json.loads(text(server, *args, "--json"))


def passes(server, key, calls, **fields):
    return sum(server.allows(key=key, **fields) for _ in range(calls))


def remaining(server, *args):
    return {each["rule"]: each["remaining"] for each in ask(server, "usage", *args)["buckets"]}


def fingerprint(key):
    return hashlib.sha256(key.encode()).hexdigest()[:12]


@contextlib.contextmanager
def valkey():
    with Valkey() as process:
        yield process, {"store": process.url, "store_timeout": "10s"}


def test_a_key_changes_plan_at_run_time_and_keeps_it_after_a_crash(server):
    assert passes(server, "sk_new", 3) == 2
    text(server, "override", "--key", "sk_new", "--plan", "large", "--reason", "Upgraded")
    assert passes(server, "sk_new", 4) == 3
    (line,) = wait_until(lambda: server.logged("Override set"))
    assert (line["fingerprint"], line["change"]) == (fingerprint("sk_new"), "plan large")
    assert line["reason"] == "Upgraded"
    assert "sk_new" not in str(server.log) + (server.state_dir / "overrides").read_text()

    server.kill()
    server.start()
    assert server.check(key="sk_new").limit == 5
    assert ask(server, "override", "--fingerprint", fingerprint("sk_new"), "--clear")["cleared"]
    assert server.check(key="sk_new").limit == 2


def test_a_ban_holds_on_every_worker_at_once(server):
    text(server, "override", "--label", "alpha", "--ban")
    request = harness.envoy_request("api", {"key": "sk_alpha"})
    own_connection = [("grpc.use_local_subchannel_pool", 1)]
    with contextlib.ExitStack() as held:
        for _ in range(4):
            server.channel = held.enter_context(grpc.insecure_channel(server.grpc, own_connection))
            answer = server.ask_envoy(request)
            assert answer.overall_code == harness.OVER_LIMIT
            assert json.loads(answer.raw_body)["error"] == "key_banned"
        assert server.allows(key="sk_beta")


def test_an_override_expires(server):
    text(server, "override", "--key", "sk_alpha", "--ban", "--for", "1h")
    assert not server.allows(key="sk_alpha")
    assert "alpha" in text(server, "override", "--list")
    text(server, "override", "--key", "sk_alpha", "--ban", "--for", "50ms")
    wait_until(lambda: server.allows(key="sk_alpha"))
    assert ask(server, "override", "--list")["keys"] == []


def test_a_key_gets_limits_of_its_own(server):
    digest = "sha256:" + hashlib.sha256(b"sk_new").hexdigest()
    text(server, "override", "--key", digest, "--limit", "1/day", "--burst", "4")
    assert passes(server, "sk_new", 5) == 4
    text(server, "override", "--key", "sk_two", "--limit", "9/day", "--limit", "3/week")
    assert passes(server, "sk_two", 5) == 3
    text(server, "override", "--key", "sk_two", "--limit", "unlimited")
    assert passes(server, "sk_two", 20) == 20


def test_a_key_has_one_spelling_in_commands_and_calls(server):
    text(server, "override", "--key", "Bearer sk_alpha", "--ban")
    assert not any(server.allows(key=key) for key in ["sk_alpha", "Token sk_alpha"])
    assert "(alpha)" in text(server, "usage", "--key", "token  sk_alpha")
    text(server, "override", "--key", "sk_alpha", "--clear")
    assert server.allows(key="Bearer sk_alpha")


@pytest.mark.parametrize("change", [["--clear"], ["--plan", "large"]])
def test_a_ban_that_was_stored_with_its_scheme_holds_until_it_is_changed(server, change):
    text(server, "override", "--key", "sha256:" + hashlib.sha256(b"Token k").hexdigest(), "--ban")
    assert not server.allows(key="Token k")
    assert ask(server, "usage", "--key", "Token k")["identity"]["key_override"]["change"]["ban"]
    text(server, "override", "--key", "Token k", *change)
    assert server.allows(key="Token k")


def test_an_override_can_be_cleared_after_its_domain_is_gone(server):
    text(server, "override", "--key", "sk_alpha", "--ban")
    server.reload(DESCRIPTORS)
    (listed,) = ask(server, "override", "--list")["keys"]
    text(server, "override", "--domain", "api", "--key", listed["key_override"]["key"], "--clear")
    assert ask(server, "override", "--list")["keys"] == []


def test_bad_requests_name_their_cause_and_change_nothing(server):
    for command, cause in [
        ("override --key k --plan larg", "did you mean 'large'?"),
        ("override --key k --limit 1,000/day", "not a whole number"),
        ("override --key k --limit 5/day --queue 3", "leaky_bucket"),
        ("override --key k --ban --for 0", "above zero"),
        ("override --key k --ban --plan large", "give one of"),
        ("override --key k --ban --domain apj", "did you mean 'api'?"),
        ("override --ban", "give a key"),
        ("override --key alpha --ban", "that is the label"),
        (f"override --key {fingerprint('sk_alpha')} --ban", "that is the fingerprint"),
        ("override --key sha256:12 --ban", "hex digits"),
        ("override --label twin --ban", "2 keys have that label"),
        ("override --fingerprint 0123456789ab --ban", "no known key"),
        ("reset", "nothing to reset"),
        ("reset --key k --rule taem", "did you mean 'team'?"),
        ("reset --key k --rule ip", "give all that it counts by"),
        ("usage --ip 192.0.2", "not an IPv4 or IPv6 address"),
        ("top --domain other", "no domain 'other'"),
    ]:
        result = run(server, *command.split())
        assert (result.returncode, cause in result.stderr) == (2, True), (command, result.stderr)
    assert ask(server, "override", "--list")["keys"] == []


def test_usage_top_and_explain_charge_nothing(server):
    assert passes(server, "sk_unlisted", 5) == 2
    assert passes(server, "sk_alpha", 1) == 1
    callers = ask(server, "top")["callers"]
    assert [(c["name"], c["label"], c["allowed"], c["refused"]) for c in callers] == [
        (fingerprint("sk_unlisted"), "", 2, 3),
        (fingerprint("sk_alpha"), "alpha", 1, 0),
    ]
    assert len(ask(server, "top", "--refused")["callers"]) == 1
    minutes = ask(server, "usage", "--fingerprint", callers[0]["name"])["minutes"]
    assert sum(minute["refused"] for minute in minutes) == 3

    shown = [text(server, command, "--key", "sk_alpha") for command in ["explain", "usage"]]
    assert all("(alpha)" in each and "sk_alpha" not in each for each in shown)
    assert fingerprint("sk_alpha") in text(server, "top")
    expected = {"key": 1, "team": 99, "everyone": 997, "import": 1}
    assert remaining(server, "--label", "alpha") == expected
    assert ask(server, "top")["callers"] == callers


def test_explain_gives_the_same_without_a_server(server):
    call = ["explain", "--key", "sk_alpha", "--endpoint", "GET /%ff"]
    answer = ask(server, *call)
    assert [(rule["name"], rule["limit"]) for rule in answer["rules"] if rule["applies"]] == [
        ("key", "2/day"),
        ("team", "100/year"),
        ("everyone", "1000/year"),
    ]
    assert "only when endpoint is POST /import" in answer["rules"][-1]["reason"]
    assert json.loads(penstock(*call, "--config", server.config, "--json").stdout) == answer


def test_reset_spares_what_others_share_unless_it_is_named(server):
    assert server.allows(key="sk_alpha", ip="192.0.2.1", endpoint="POST /import")
    caller = ["--key", "sk_alpha", "--ip", "192.0.2.1"]
    text(server, "reset", "--key", "sk_alpha")
    assert remaining(server, *caller) == {
        "key": 2,
        "team": 99,
        "everyone": 999,
        "ip": 49,
        "import": 0,
    }
    text(server, "reset", "--ip", "192.0.2.1")
    text(server, "reset", "--key", "sk_alpha", "--rule", "team")
    text(server, "reset", "--key", "sk_alpha", "--rule", "import")
    assert remaining(server, *caller) == {
        "key": 2,
        "team": 100,
        "everyone": 999,
        "ip": 50,
        "import": 1,
    }


def test_reset_reaches_every_rule_of_a_large_policy():
    rules = "".join(f"- {{name: r{i}, per: [key], limit: 1/day}}\n" for i in range(50))
    with Server("domain: api\nrules:\n" + rules) as server:
        assert passes(server, "k", 2) == 1
        assert len(ask(server, "reset", "--key", "k")["buckets"]) == 50
        assert passes(server, "k", 2) == 1


def test_a_descriptor_is_explained_shown_and_reset():
    with Server(DESCRIPTORS) as server:

        def allows(user):
            answer = server.ask_envoy(harness.envoy_request("edge", {"user": user}))
            return answer.overall_code == harness.OK

        assert allows("a") and allows("b")
        assert ask(server, "explain", "--descriptor", "user=a")["rules"][0]["name"] == "daily"
        assert remaining(server, "--descriptor", "user=a") == {"daily": 0}
        text(server, "reset", "--descriptor", "user=a")
        assert [allows("a"), allows("a"), allows("b")] == [True, False, False]
        assert "descriptor file" in run(server, "override", "--key", "a", "--ban").stderr


def test_one_counter_is_reset_for_the_whole_fleet():
    rules = "domain: api\nrules: [{name: key, per: [key], limit: 1/hour}]"
    with valkey() as (_, store), Server(rules, **store) as a, Server(rules, **store) as b:
        for key in ["k1", "k2"]:
            assert passes(a, key, 2) + passes(b, key, 2) == 1
        text(a, "reset", "--key", "k1")
        wait_until(lambda: b.allows(key="k1"))
        assert passes(a, "k1", 2) + passes(b, "k1", 2) == 0
        assert passes(a, "k2", 2) + passes(b, "k2", 2) == 0


def test_overrides_live_in_the_shared_store():
    with valkey() as (process, store), Server(POLICY, **store) as a, Server(POLICY, **store) as b:
        text(a, "override", "--key", "sk_alpha", "--ban")
        assert a.check(key="sk_alpha").error == "key_banned"
        wait_until(lambda: b.check(key="sk_alpha", peek=True).error == "key_banned")
        assert not (a.state_dir / "overrides").exists()
        with Server(POLICY, **store) as newcomer:
            wait_until(lambda: newcomer.check(key="sk_alpha", peek=True).error == "key_banned")

        process.kill()
        assert run(b, "override", "--key", "sk_beta", "--ban").returncode == 2
        assert run(b, "reset", "--key", "sk_beta").returncode == 2
        assert b.check(key="sk_alpha").error == "key_banned"


def services(*target):
    listed = subprocess.run(["grpcurl", "-plaintext", *target, "list"], capture_output=True)
    return listed.stdout.decode().split()


def test_only_the_owners_socket_serves_it(server):
    socket = server.state_dir / "admin.sock"
    assert stat.S_IMODE(socket.stat().st_mode) == 0o600
    assert "penstock.v1.Admin" in services(f"unix://{socket}")
    assert "penstock.v1.RateLimiter" in services(server.grpc)
    assert "penstock.v1.Admin" not in services(server.grpc)
    assert "does not offer this service" in run(server, "top", "--admin", server.grpc).stderr


def test_tcp_needs_the_token(tmp_path):
    for name in ["right", "wrong"]:
        (tmp_path / name).write_text(name * 4)
    (tmp_path / "notepad").write_text("right" * 4 + "\r\n", encoding="utf-8-sig")
    with Server(POLICY, admin="127.0.0.1:0", admin_token_file=tmp_path / "notepad") as server:
        ban = ["override", "--key", "k", "--ban", "--admin", server.logged("Serving")[0]["admin"]]
        for token in [[], ["--admin-token-file", tmp_path / "wrong"]]:
            assert "token is missing or wrong" in run(server, *ban, *token).stderr
        assert server.allows(key="k")
        text(server, *ban, "--admin-token-file", tmp_path / "right")
        assert not server.allows(key="k")


def test_tcp_without_a_good_token_does_not_start(tmp_path):
    (tmp_path / "token").write_text("short")
    serve = ["serve", "--config", harness.EXAMPLE_POLICY, "--state-dir", "off"]
    serve += ["--grpc", "127.0.0.1:0", "--http", "off", "--dashboard", "off"]
    serve += ["--admin", "127.0.0.1:0"]
    assert "needs --admin-token-file" in penstock(*serve).stderr
    for file, cause in [
        (tmp_path / "token", "one word of 16"),
        (tmp_path, "Is a directory"),
        ("/dev/zero", "is over"),
    ]:
        assert cause in penstock(*serve, "--admin-token-file", file).stderr


def test_tcp_takes_client_certificates(tmp_path):
    own, operator, stranger = (certificates.issue(tmp_path, name) for name in "abc")
    tls = {"tls_cert": own[0], "tls_key": own[1], "admin_tls_client_ca": operator[0]}
    with Server(POLICY, admin="127.0.0.1:0", **tls) as server:
        top = ["top", "--admin", server.logged("Serving")[0]["admin"], "--tls-ca", own[0]]
        for (cert, key), exit_code in [(operator, 0), (stranger, 2)]:
            assert run(server, *top, "--tls-cert", cert, "--tls-key", key).returncode == exit_code
        assert run(server, *top).returncode == 2


def test_a_state_directory_too_deep_for_a_socket_still_serves(tmp_path):
    with Server(POLICY, state_dir=tmp_path / ("x" * 120)) as server:
        assert server.allows(key="k")
        assert server.logged("The admin service is off")
