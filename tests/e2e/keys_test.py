"""The key table, and overrides of workspaces and ranges, alone and in a fleet."""

import json

import pytest

from tests.e2e.harness import Server, free_port, penstock, wait_until
from tests.e2e.valkey import Valkey

POLICY = """
domain: api
plans: {free: 2/year, pro: 5/year, business: 9/year}
default_plan: free
keys:
  sk_filed: {plan: pro, label: filed, workspace: acme}
rules:
  - {name: key, per: [workspace], limit: plan}
  - {name: strangers, per: [key], limit: 1/year, when: {listed: false, endpoint: GET /members}}
"""
HEADER = "key,plan,workspace,label,billing_anchor\n"


@pytest.fixture
def server():
    with Server(POLICY) as running:
        yield running


def run(server, *args, **options):
    return penstock(*args, "--state-dir", server.state_dir, "--timeout", "60s", **options)


def ask(server, *args, **options):
    result = run(server, *args, "--json", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def error(server, *args, **options):
    result = run(server, *args, **options)
    assert result.returncode == 2 and result.stdout == ""
    assert "sk_" not in result.stderr
    return result.stderr


def limits(server, *keys):
    return [server.check(key=key, peek=True).limit for key in keys]


def listed(server):
    keys = ask(server, "keys", "list", "--count", "0")["keys"]
    return sorted((key["label"], key["plan"], key["workspace"]) for key in keys)


def many(count, plan):
    return "key,plan\n" + "".join(f"sk_{n},{plan}\n" for n in range(count))


def restart(server, **flags):
    server.kill()
    server.flags.update(flags)
    server.start()


def test_a_key_is_set_changed_and_deleted_and_keeps_its_use(server):
    assert server.allows(key="sk_new")
    assert ask(server, "keys", "set", "--key", "Bearer sk_new", "--plan", "pro", "--label", "new")
    assert server.check(key="Token sk_new").remaining == 3
    ask(server, "keys", "set", "--key", "sk_new", "--plan", "business")
    restart(server)
    assert listed(server) == [("new", "business", "")]
    identity = ask(server, "usage", "--label", "new")["identity"]
    assert (identity["listed"], identity["plan"]) == (True, "business")
    assert all(server.allows(key="sk_new", endpoint="GET /members") for _ in range(2))
    wait_until(lambda: [c["label"] for c in ask(server, "top")["callers"]] == ["new"])

    assert ask(server, "keys", "delete", "--label", "new")["deleted"]
    assert not ask(server, "keys", "delete", "--key", "sk_new")["deleted"]
    assert limits(server, "sk_new") == [2] and listed(server) == []
    stored = b"".join(f.read_bytes() for f in server.state_dir.iterdir() if f.is_file())
    assert b"sk_new" not in stored and "sk_new" not in str(server.log)


def test_the_table_beats_the_file_and_an_override_beats_the_table(server):
    identity = ask(server, "keys", "set", "--key", "sk_filed", "--plan", "business")["identity"]
    assert [identity[field] for field in ["plan", "label", "workspace"]] == [
        "business",
        "filed",
        "acme",
    ]
    ask(server, "override", "--key", "sk_filed", "--plan", "free")
    assert limits(server, "sk_filed") == [2]
    ask(server, "override", "--key", "sk_filed", "--clear")
    assert limits(server, "sk_filed") == [9]
    server.reload(POLICY.replace(", business: 9/year", ""))
    assert limits(server, "sk_filed") == [5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator, ending", [(",", "\n"), (";", "\r\n"), ("\t", "\r")])
def test_a_file_is_read_as_a_spreadsheet_saves_it(server, encoding, separator, ending):
    rows = [
        ["Customers in January", "", "", ""],
        ["", "", "", ""],
        ["Label", "API Key", "Notes", "PLAN"],
        ['"Müller, 🙂 ""A"""', " sk_a ", "", "Pro"],
        ["", "", "", ""],
        ["b", "sk_b", "late", "business"],
    ]
    file = server.directory / "keys.csv"
    file.write_bytes(ending.join(map(separator.join, rows)).encode(encoding))
    assert ask(server, "keys", "import", file)["added"] == 2
    assert listed(server) == [('Müller, 🙂 "A"', "pro", ""), ("b", "business", "")]
    assert limits(server, "sk_a", "sk_b") == [5, 9]


def test_an_import_with_an_error_names_its_line_and_changes_nothing(server):
    ask(server, "keys", "set", "--key", "sk_old", "--plan", "pro", "--label", "old")
    # Enough rows for several requests.
    good = HEADER + "".join(f"sk_{n},pro,w{n},,2027-01-31\n" for n in range(3000))
    for row, message in [
        ("sk_x,buisness,,,", "did you mean 'business'"),
        ("pro,sk_x,,,", "no such plan"),
        (",pro,,,", "the key is missing"),
        ("sk_x,,,,", "the plan is missing"),
        ("sk_x,pro,,,sk_y", "billing_anchor must be"),
        ("sk_x,pro,w7,,2027-01-30", "line 9 gives this one another"),
        ("sk_7,free,,,", "also on line 9"),
        ("1.23457E+15,pro,,,", "rounded"),
        (f"sk_x,pro,,{'x' * 256},", "at most 255 bytes"),
        ('"sk_x,pro,,,', "quoted cell"),
        ("sk_x,pro", "this row has 2"),
    ]:
        text = error(server, "keys", "import", "--replace", "-", input=good + row)
        assert "line 3002: " in text and message in text
    for text, message in [
        ("sk_x,pro\n", "no header"),
        ("key,plan,worksapce\nsk_x,pro,w\n", "did you mean 'workspace'"),
        (HEADER, "--allow-empty"),
    ]:
        assert message in error(server, "keys", "import", "--replace", "-", input=text)
    assert listed(server) == [("old", "pro", "")]


def test_replace_drops_the_rest_and_a_list_has_every_key_once(server):
    ask(server, "keys", "import", "-", input=many(5000, "pro"))
    keys = ask(server, "keys", "list", "--count", "0")["keys"]
    assert len(keys) == len({key["key"] for key in keys}) == 5000
    counts = ask(server, "keys", "import", "--replace", "-", input=many(2, "pro") + "sk_z,business")
    assert [counts[n] for n in ["added", "unchanged", "deleted", "total"]] == [1, 2, 4998, 3]
    restart(server)
    assert limits(server, "sk_1", "sk_2", "sk_z") == [5, 2, 9]
    assert len(ask(server, "keys", "list", "--plan", "pro")["keys"]) == 2


def test_a_workspace_has_one_anchor(server):
    in_team = ["keys", "set", "--plan", "pro", "--workspace", "team", "--key"]
    ask(server, *in_team, "sk_a", "--billing-anchor", "2027-01-31")
    ask(server, *in_team, "sk_b", "--billing-anchor", "2027-01-31")
    assert "have 2027-01-31" in error(server, *in_team, "sk_b", "--billing-anchor", "2027-02-01")
    both = HEADER + "sk_a,pro,team,,2027-02-01\nsk_b,pro,team,,2027-02-01\n"
    assert ask(server, "keys", "import", "-", input=both)["changed"] == 2
    assert ask(server, *in_team, "sk_c")["identity"]["billing_anchor"] == "2027-02-01"
    ask(server, "override", "--workspace", "team", "--billing-anchor", "2027-03-03")
    assert ask(server, "usage", "--key", "sk_a")["identity"]["billing_anchor"] == "2027-03-03"
    assert "workspace" in error(
        server, "override", "--key", "sk_a", "--billing-anchor", "2027-03-03"
    )


def test_a_workspace_is_overridden_and_a_key_beats_it(server):
    ask(server, "keys", "set", "--key", "sk_a", "--plan", "free", "--workspace", "acme")
    ask(server, "override", "--workspace", "acme", "--plan", "business", "--reason", "trial")
    ask(server, "override", "--key", "sk_a", "--limit", "7/year")
    restart(server)
    assert limits(server, "sk_filed", "sk_a", "acme") == [9, 7, 2]
    for command in "usage", "explain":
        shown = run(server, command, "--key", "sk_filed").stdout
        assert "Override of workspace acme: plan business until cleared (trial)" in shown
    assert "workspace acme" in run(server, "override", "--list").stdout
    ask(server, "override", "--workspace", "acme", "--ban")
    assert server.check(key="sk_a").error == "key_banned"
    assert ask(server, "override", "--workspace", "acme", "--clear")["cleared"]
    assert limits(server, "sk_filed") == [5]


def test_a_range_is_banned(server):
    ask(server, "override", "--ip", "203.0.113.9/24", "--ban")
    ask(server, "override", "--ip", "::/0", "--ban")
    restart(server)
    for ip in "203.0.113.200", "::ffff:203.0.113.1", "64:ff9b::203.0.113.1", "[2001:db8::1]:80":
        assert server.check(key="sk_filed", ip=ip).error == "key_banned"
    assert server.allows(key="sk_filed", ip="203.0.114.1")
    assert "203.0.113.0/24: banned" in run(server, "explain", "--ip", "203.0.113.7").stdout
    assert len(ask(server, "override", "--list")["ips"]) == 2
    assert ask(server, "override", "--ip", "203.0.113.0/24", "--clear")["cleared"]
    assert server.allows(ip="203.0.113.200")
    assert "banned or exempt" in error(server, "override", "--ip", "10.0.0.0/8", "--plan", "pro")
    assert "not an address" in error(server, "override", "--ip", "10.0.0.0/33", "--ban")
    assert "for one key" in error(server, "override", "--ip", "::1", "--key", "k", "--ban")


def test_an_address_is_exempt_inside_a_banned_range_unless_its_key_is_banned(server):
    ask(server, "override", "--ip", "203.0.113.0/24", "--ban")
    ask(server, "override", "--ip", "203.0.113.7", "--exempt")
    ask(server, "override", "--key", "sk_leaked", "--ban")
    assert all(server.allows(key="sk_a", ip="203.0.113.7") for _ in range(3))
    assert server.check(key="sk_a", ip="192.0.2.1").remaining == 1
    assert not server.allows(key="sk_a", ip="203.0.113.8")
    assert not server.allows(key="sk_leaked", ip="203.0.113.7")


NAMED = """
domain: api
trust: [plan, workspace]
plans:
  free: {limits: {requests: 2/year, credits: 3/year, imports: 1}}
  pro: {limits: {requests: 20/year, credits: 30/year, imports: 5}}
default_plan: free
rules:
  - {name: requests, per: [key], limit: plan.requests}
  - {name: credits, per: [workspace], limit: plan.credits}
  - {name: imports, per: [workspace], concurrent: plan.imports}
"""


def test_named_limits_of_a_key_and_of_its_workspace_add_up():
    def sizes(*caller):
        buckets = ask(server, "usage", "--key", "sk_a", *caller)["buckets"]
        return [int(bucket["remaining"]) for bucket in buckets]

    with Server(NAMED) as server:
        ask(server, "keys", "set", "--key", "sk_a", "--plan", "pro", "--workspace", "acme")
        assert sizes("--attribute", "plan=free") == [2, 3, 1]
        ask(server, "override", "--workspace", "acme", "--limit", "credits=1_000/year")
        ask(
            server,
            "override",
            "--key",
            "sk_a",
            "--limit",
            "requests=7/year",
            "--limit",
            "imports=2",
        )
        restart(server)
        assert sizes() == [7, 1000, 2]
        assert sizes("--attribute", "workspace=other") == [7, 30, 2]
        assert "limit imports=2, requests=7/year" in run(server, "override", "--list").stdout
        for limit, message in [
            ("credit=5/day", "did you mean 'credits'"),
            ("imports=5/day", "calls at once"),
            ("5/day", "Name the limit"),
        ]:
            assert message in error(server, "override", "--key", "sk_a", "--limit", limit)


def instance(url):
    return Server(POLICY, store=url, store_timeout="20s")


def change(server, *args, **options):
    """Tries again while the instance is still finding the store."""
    wait_until(lambda: run(server, "keys", *args, **options).returncode == 0, "the change")


def total(server):
    return ask(server, "keys", "list", "--count", "1")["total"]


def test_a_fleet_shares_its_keys_through_an_outage_and_a_wipe():
    with Valkey() as store, instance(store.url) as a, instance(store.url) as b:
        # Over a megabyte, which takes many calls to write and to read.
        change(a, "import", "-", input=many(50_000, "pro"))
        assert wait_until(lambda: total(b)) == 50_000
        change(a, "delete", "--key", "sk_1")
        change(b, "set", "--key", "sk_2", "--plan", "business")
        wait_until(lambda: limits(a, "sk_0", "sk_1", "sk_2") == [5, 2, 9])
        a.kill()
        change(b, "delete", "--key", "sk_3")

        store.kill()
        restart(b)
        assert limits(b, "sk_0", "sk_1", "sk_2", "sk_3") == [5, 2, 9, 2]
        assert "unavailable" in error(b, "keys", "set", "--key", "sk_4", "--plan", "free")
        store.start()
        a.start()
        with instance(store.url) as newcomer:
            for each in newcomer, a, b:
                wait_until(lambda each=each: total(each) == 49_998)
                wait_until(lambda each=each: limits(each, "sk_2", "sk_3", "sk_4") == [9, 2, 5])


def test_keys_move_to_a_store_that_is_added_and_stay_when_it_is_removed():
    port = free_port()
    url = f"redis://127.0.0.1:{port}"
    with Server(POLICY) as server, Valkey(port=port), instance(url) as other:
        change(server, "set", "--key", "sk_a", "--plan", "pro")
        change(other, "set", "--key", "sk_b", "--plan", "business")
        restart(server, store=url)
        wait_until(lambda: limits(other, "sk_a", "sk_b") == [5, 9])
        change(server, "set", "--key", "sk_c", "--plan", "pro")
        restart(server, store="memory")
        assert limits(server, "sk_a", "sk_b", "sk_c") == [5, 9, 5]
