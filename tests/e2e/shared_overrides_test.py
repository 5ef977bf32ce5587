"""Overrides and bans in a fleet: through outages, restarts, upgrades and a change of store."""

import pathlib

import pytest

from tests.e2e import valkey
from tests.e2e.harness import Server, free_port, penstock, wait_until
from tests.e2e.valkey import Valkey

POLICY = """
domain: api
plans: {small: 2/hour, large: 5/hour}
default_plan: small
rules: [{name: key, per: [key], limit: plan}]
"""
# HGETALL of the hash in which release 1 had banned `banned`, moved `promoted` to the large plan,
# given `special` 7/hour, and banned and then cleared `forgiven`.
FORMAT_1 = pathlib.Path("tests/upgrade/shared_overrides_v1").read_text().splitlines()


def instance(url):
    return Server(POLICY, store=url, store_timeout="20s")


def override(server, key, *change):
    """Tries again while the instance is still finding the store."""
    command = ["override", "--state-dir", server.state_dir, "--timeout", "60s", "--key", key]
    wait_until(lambda: penstock(*command, *change).returncode == 0, "the override")


def is_banned(server, key):
    return server.check(key=key, peek=True).error == "key_banned"


def restart(server, **flags):
    server.kill()
    server.flags.update(flags)
    server.start()


def test_an_instance_that_restarts_in_an_outage_has_its_bans_and_repairs_the_store():
    with Valkey() as store, instance(store.url) as server:
        with instance(store.url) as other:
            override(other, "cleared", "--ban")
            override(other, "cleared", "--clear")
            override(other, "k", "--ban")
        # This returns only when the changes before it are saved.
        override(server, "own", "--ban")
        store.kill()
        restart(server)
        assert [is_banned(server, key) for key in ["k", "own", "cleared"]] == [True, True, False]
        store.start()
        with instance(store.url) as newcomer:
            wait_until(lambda: is_banned(newcomer, "k") and is_banned(newcomer, "own"))


@pytest.mark.parametrize("wiped", [False, True])
def test_an_old_copy_does_not_bring_back_a_cleared_ban(wiped):
    with Valkey() as store, instance(store.url) as current, instance(store.url) as old:
        override(old, "k", "--ban")
        old.kill()
        override(current, "k", "--clear")
        if wiped:
            current.kill()
            store.run("flushall")
        old.start()
        if wiped:
            current.start()
        override(old, "later", "--ban")
        wait_until(lambda: is_banned(current, "later"))
        assert not is_banned(current, "k")
        wait_until(lambda: not is_banned(old, "k"))


def test_overrides_move_to_a_store_that_is_added_and_stay_when_it_is_removed():
    port = free_port()
    url = f"redis://127.0.0.1:{port}"
    with Server(POLICY) as server, Server(POLICY) as second:
        for each in server, second:
            override(each, "both", "--ban")
        override(server, "k", "--ban")
        restart(server, store=url)
        restart(server)
        assert is_banned(server, "k")
        with Valkey(port=port), instance(url) as newcomer:
            wait_until(lambda: is_banned(newcomer, "k"))
            override(server, "both", "--clear")
            restart(second, store=url)
            wait_until(lambda: is_banned(second, "k") and not is_banned(second, "both"))
        restart(server, store="memory")
        assert [is_banned(server, "k"), is_banned(server, "both")] == [True, False]


def test_a_copy_is_not_given_to_a_fleet_with_another_prefix():
    with Valkey() as store, instance(store.url) as server:
        override(server, "k", "--ban")
        restart(server, store=f"{store.url}?prefix=other:")
        assert not is_banned(server, "k")


def assert_takes_over(url, node, name):
    node.run("-c", "hset", name, *FORMAT_1)
    before = node.run("-c", "hgetall", name)
    with instance(url) as server:
        wait_until(lambda: is_banned(server, "banned"))
        limits = [server.check(key=key).limit for key in ["promoted", "special", "forgiven"]]
        assert limits == [5, 7, 2]
        override(server, "banned", "--clear")
        with instance(url) as later:
            override(later, "last", "--ban")
            wait_until(lambda: is_banned(server, "last"))
            assert not is_banned(later, "banned") and not is_banned(server, "banned")
    assert node.run("-c", "hgetall", name) == before


def test_the_overrides_of_format_1_are_taken_over_once():
    with Valkey() as store:
        assert_takes_over(store.url, store, "penstock:1:map:overrides-1")


def test_the_overrides_of_format_1_are_taken_over_on_a_cluster():
    with valkey.cluster() as nodes:
        url = f"redis+cluster://{nodes[0].address}"
        assert_takes_over(url, nodes[0], "penstock:1:{10}map:overrides-1")
