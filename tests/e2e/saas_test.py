"""examples/saas behind a real Envoy with signed tokens, and paid plans at the other doors."""

import concurrent.futures
import json
import pathlib
import re
import subprocess
import sys
import types
import uuid

import pytest
import yaml

from tests.e2e import harness
from tests.e2e.envoy_proxy import Client, example_envoy
from tests.e2e.harness import Server, penstock, wait_until
from tests.e2e.valkey import Valkey
from tests.e2e.web import bearer, fetch

EXAMPLE = pathlib.Path("examples/saas").absolute()
POLICY = EXAMPLE / "policy.yaml"


def ignored(server, attribute, reason):
    labels = f'domain="api",attribute="{attribute}",reason="{reason}"'
    return server.metrics()[f"penstock_ignored_attributes_total{{{labels}}}"]


def sign(directory, **claims):
    command = [sys.executable, EXAMPLE / "make_token.py", *map("=".join, claims.items())]
    return subprocess.check_output(command, cwd=directory, text=True).strip()


def fresh():
    return uuid.uuid4().hex


@pytest.fixture(scope="module")
def saas(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saas")
    sign(directory)
    edits = {"filename: jwks.json": f"filename: {directory}/jwks.json"}
    with (
        Server(POLICY) as server,
        example_envoy(server.grpc, example=EXAMPLE / "envoy.yaml", edits=edits) as (port, upstream),
    ):
        yield types.SimpleNamespace(
            server=server,
            port=port,
            upstream=upstream,
            token=lambda **claims: sign(directory, **claims),
        )


def credits_left(server, key, **attributes):
    flags = [f"--attribute={name}={value}" for name, value in attributes.items()]
    shown = penstock(
        "usage", "--key", key, *flags, "--rule=credits", "--json", "--state-dir", server.state_dir
    )
    assert shown.returncode == 0, shown.stderr
    return int(json.loads(shown.stdout)["buckets"][0]["remaining"])


def limit_of(response):
    return int(response.headers["X-RateLimit-Limit"])


def test_the_claims_pick_the_plan_and_the_workspace_shares_its_credits(saas):
    client, team = Client(saas.port), fresh()
    assert limit_of(client.send(saas.token(sub=fresh(), plan="enterprise"))) == 6000
    for _ in range(2):
        saas.upstream.imports_to_end.release()
        token = saas.token(sub=fresh(), plan="pro", workspace=team)
        assert limit_of(client.send(token, "/v1/search", "POST")) == 600
        assert saas.upstream.imports_begun.acquire(timeout=harness.PATIENCE)
    assert credits_left(saas.server, "anyone", plan="pro", workspace=team) == 499_990


def test_a_new_token_of_one_user_gets_no_new_limit(saas):
    client, user = Client(saas.port), fresh()
    for _ in range(3):
        client.send(saas.token(sub=user, plan="pro", jti=fresh()))
    assert credits_left(saas.server, user, plan="pro") == 499_997


@pytest.mark.parametrize("claims", [{}, {"plan": "free"}])
def test_a_client_cannot_supply_or_replace_a_claim(saas, claims):
    client, user, victim = Client(saas.port), fresh(), fresh()
    forged = {"x_plan": "enterprise", "x_workspace": victim, "x_user": victim}
    response = client.send(saas.token(sub=user, **claims), x_billing_anchor="soon", **forged)
    assert limit_of(response) == 60
    assert credits_left(saas.server, user) == 999
    assert credits_left(saas.server, victim, workspace=victim) == 1000
    assert ignored(saas.server, "billing_anchor", "malformed") == 0


def test_a_token_with_an_unknown_plan_or_no_subject_is_still_limited(saas):
    client = Client(saas.port)
    assert limit_of(client.send(saas.token(sub=fresh(), plan="gold"))) == 60
    assert ignored(saas.server, "plan", "unknown_plan") == 1
    assert limit_of(client.send(saas.token())) == 60


def test_only_the_health_check_needs_no_valid_token(saas, tmp_path):
    address = f"127.0.0.1:{saas.port}"
    assert fetch(address, "/v1/links", [bearer(sign(tmp_path, sub="a", plan="pro"))]).status == 401
    assert fetch(address, "/v1/links").status == 401
    health = fetch(address, "/healthz")
    assert (health.status, health.headers["X-RateLimit-Limit"]) == (200, None)


def test_an_import_holds_its_workspaces_slot_until_it_ends(saas):
    team = fresh()
    first, second = (saas.token(sub=fresh(), workspace=team) for _ in range(2))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(Client(saas.port).send, first, "/v1/import", "POST")
        assert saas.upstream.imports_begun.acquire(timeout=harness.PATIENCE)
        assert Client(saas.port).send(second, "/v1/import", "POST").status == 429
        saas.upstream.imports_to_end.release()
        assert running.result().status == 200
    asked = {"key": fresh(), "endpoint": "POST /v1/import", "attributes": {"workspace": team}}
    wait_until(lambda: saas.server.allows(**asked, peek=True), "the release")


HEADERS = """
domain: api
trust: {plan: X-Plan, tenant: X-Tenant}
plans: {free: {limits: {credits: 10/year}}, pro: {limits: {credits: 20/year}}}
default_plan: free
costs: [{when: {endpoint: /search}, cost: 5}]
rules: [{name: credits, per: [tenant], limit: plan.credits}]
"""


def test_forward_auth_and_our_api_share_one_count_across_a_fleet():
    def search(server, *headers):
        return fetch(server.http, "/auth/api", [("X-Forwarded-Uri", "/search"), *headers])

    tenant, pro = ("X-Tenant", "a"), ("X-Plan", "pro")
    with (
        Valkey() as store,
        Server(HEADERS, store=store.url, store_timeout="10s") as one,
        Server(HEADERS, store=store.url, store_timeout="10s") as two,
    ):
        assert search(one, tenant, pro).headers["X-RateLimit-Remaining"] == "15"
        assert search(two, tenant).headers["X-RateLimit-Remaining"] == "0"
        assert search(one, tenant).status == 429
        attributes = {"tenant": "a", "plan": "pro", "workspace": "w"}
        answer = two.check(endpoint="/search", attributes=attributes)
        assert (answer.remaining, answer.cost) == (5, 5)
        assert ignored(two, "workspace", "untrusted") == 1

        assert search(one, tenant, pro, ("X-Plan", "free")).status == 400
        assert "X-RateLimit-Limit" not in fetch(one.http, "/sandbox/api/a", [tenant, pro]).headers


def test_simulate_prices_calls_and_names_the_source_of_the_plan(tmp_path):
    (tmp_path / "rules.yaml").write_text(HEADERS)
    rows = [f"{1_800_000_000 + i},k,/search,a,pro" for i in range(6)]
    (tmp_path / "calls.csv").write_text("\n".join(["time,key,path,tenant,plan", *rows]))
    shown = penstock("simulate", "--config=rules.yaml", "calls.csv", cwd=tmp_path).stdout
    assert re.search(r"pro \(from the caller\) +credits +2 ", shown), shown


def test_the_guide_builds_the_example_and_shows_its_real_output():
    guide = pathlib.Path("docs/pricing.md").read_text()
    parts = "".join(re.findall(r"```yaml\n(.*?)```", guide, re.DOTALL))
    assert yaml.safe_load(parts) == yaml.safe_load(POLICY.read_text())
    call = ["--key=ada", "--attribute=plan=pro", "--endpoint=POST /v1/search"]
    explained = penstock("explain", "--config", POLICY, *call).stdout
    assert "The call costs 5." in explained
    assert explained in guide

    validated = penstock("validate", POLICY).stdout
    assert "warning" not in validated
    assert "free: requests 60/minute; credits 1000/day; imports 1 at once" in validated
    assert "5 when endpoint is POST /v1/search" in validated
