"""A fleet's bounds with every setting at its default, the store's timeout included."""

import asyncio
import concurrent.futures
import contextlib
import threading

import pytest

from tests.e2e.harness import Server, native_service, penstock, wait_until
from tests.e2e.valkey import Valkey

LIMIT, SIZE = 100, 3
BOUND = 1.2 * LIMIT + SIZE


def rules(limit=LIMIT):
    # A sliding counter over a month forgets nothing while a test runs.
    rule = f"{{name: r, per: [key], limit: {limit}/month, algorithm: sliding_counter}}"
    return f"domain: api\nrules: [{rule}]"


@contextlib.contextmanager
def fleet(url, **flags):
    native_service()
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server(rules(), store=url, **flags)) for _ in range(SIZE)]
        for server in servers:
            wait_until(lambda s=server: s.metrics()["penstock_store_instances"] == SIZE)
        yield servers


def in_turn(servers, calls, key="k", callers=1):
    with concurrent.futures.ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(lambda n: servers[n % len(servers)].allows(key=key), range(calls)))


def await_remaining(store, remaining, key="k"):
    """Asks the store itself, through an instance that has no copy and does not time out."""
    with Server(rules(), store=store.url, store_timeout="20s") as stranger:
        wait_until(lambda: stranger.check(key=key, peek=True).remaining == remaining, remaining)


@contextlib.contextmanager
def delaying_proxy(port, seconds):
    """Yields the URL of a proxy that holds each reply of the store for `seconds`."""
    loop = asyncio.new_event_loop()

    async def relay(reader, writer, delay):
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                loop.call_later(delay, writer.write, data)
        loop.call_later(delay, writer.close)

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(relay(reader, far_writer, 0), relay(far_reader, writer, seconds))

    listener = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"redis://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()


@pytest.mark.parametrize("callers", [1, 24])
def test_a_slow_store_lets_little_more_than_the_limit_through(callers):
    with Valkey() as store, delaying_proxy(store.port, 0.05) as url, fleet(url) as servers:
        passed = in_turn(servers, 1500, callers=callers)
        assert LIMIT * 0.8 <= passed <= BOUND
        assert all(server.metrics()["penstock_store_decided_alone_total"] for server in servers)
        await_remaining(store, LIMIT - passed)


def test_instances_on_different_rules_admit_at_most_the_larger_limit():
    with Valkey() as store, fleet(store.url, store_timeout="20s") as servers:
        servers[0].reload(rules(2 * LIMIT))
        assert in_turn(servers, 1500) == 2 * LIMIT


@pytest.mark.parametrize("fail, heal", [(Valkey.kill, Valkey.start), (Valkey.freeze, Valkey.thaw)])
def test_a_spread_key_stays_within_the_bound_through_an_outage_and_its_end(fail, heal):
    with Valkey() as store, fleet(store.url) as servers:
        passed = in_turn(servers, 21)
        fail(store)
        passed += in_turn(servers, 300)
        heal(store)

        def is_back():
            nonlocal passed
            passed += in_turn(servers, 30)
            return not any(server.metrics()["penstock_store_degraded"] for server in servers)

        wait_until(is_back)
        assert LIMIT * 0.9 <= passed + in_turn(servers, 300) <= BOUND


def test_a_wiped_store_is_restored_and_a_reset_stays():
    with Valkey() as store, fleet(store.url, store_timeout="20s") as servers:
        assert in_turn(servers, 60) + in_turn(servers, 60, "forgiven") == 120
        assert (
            penstock("reset", "--key", "forgiven", "--state-dir", servers[0].state_dir).returncode
            == 0
        )
        store.run("flushall")
        await_remaining(store, 40)
        for server in servers:
            wait_until(lambda s=server: s.logged("has lost data"))
        await_remaining(store, LIMIT, "forgiven")


def test_a_restart_in_an_outage_loses_neither_use_nor_refunds_nor_the_fleets_size():
    with Valkey() as store, fleet(store.url, store_timeout="20s") as servers:
        first = servers[0].check(key="k", cost=10)
        store.run("config", "set", "maxmemory", 1)
        assert in_turn(servers[:1], 5) == 5
        servers[0].call("Refund", key="k", amount=10, charged_at=first.charged_at)
        assert servers[0].stop() == 0
        servers[0].start()
        assert in_turn(servers[:1], 100, "new") == 34
        store.run("config", "set", "maxmemory", 0)
        await_remaining(store, LIMIT - 5)


def test_adding_a_store_adds_up_what_each_instance_had_counted():
    with Valkey() as store, Server(rules()) as a, Server(rules()) as b:
        for server in (a, b):
            assert in_turn([server], 30) == 30
            server.flags["store"] = store.url
            # The second start must not add it again.
            for _ in range(2):
                assert server.stop() == 0
                server.start()
        await_remaining(store, 40)
