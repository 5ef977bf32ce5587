"""The stores that people rent: behind proxies, behind one cluster endpoint, and with secrets."""

import concurrent.futures
import contextlib
import itertools
import subprocess

import pytest

from tests.e2e import certificates, valkey
from tests.e2e.envoy_proxy import running_envoy
from tests.e2e.harness import Server, free_port, native_service, penstock, wait_until
from tests.e2e.valkey import Valkey

# A call meets two limits, so that each script has keys that a proxy would place apart.
RULES = """
domain: api
rules:
  - {name: team, per: [team], limit: 10/month, algorithm: sliding_counter}
  - {name: user, per: [user], limit: 1000/month, algorithm: sliding_log}
"""
DEGRADED = "penstock_store_degraded"
SCATTERS = "sends one key to several servers"
fresh_names = map(str, itertools.count())


def instance(url, **flags):
    """With a timeout that a loaded machine does not reach."""
    # Once, before many threads ask for it.
    native_service()
    return Server(RULES, store=url, store_timeout="20s", **flags)


def has_logged(server, text):
    return any(text in str(entry) for entry in server.log)


def assert_exact(*servers):
    """Eight teams race on all the servers, which therefore send them in mixed batches."""
    wait_until(lambda: not any(s.metrics()[DEGRADED] for s in servers), "the store")
    teams = [next(fresh_names) for _ in range(8)]

    def call(n):
        attributes = {"team": teams[n % 8], "user": next(fresh_names)}
        return servers[n // 8 % len(servers)].allows(attributes=attributes)

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        verdicts = list(pool.map(call, range(8 * 40)))
    assert [sum(verdicts[n::8]) for n in range(8)] == [10] * 8


def address(port):
    return {"socket_address": {"address": "127.0.0.1", "port_value": port}}


def envoy_before(shards, port, *, tcp=False, **cluster):
    """Envoy's Redis proxy, or its TCP proxy. `cluster` adds to the settings of the shards."""
    filters = "type.googleapis.com/envoy.extensions.filters.network"
    proxy = {"@type": f"{filters}.tcp_proxy.v3.TcpProxy", "cluster": "shards"}
    if not tcp:
        proxy = {
            "@type": f"{filters}.redis_proxy.v3.RedisProxy",
            "settings": {"op_timeout": "20s", "enable_redirection": True},
            "prefix_routes": {"catch_all_route": {"cluster": "shards"}},
        }
    chain = {"filters": [{"name": "proxy", "typed_config": {"stat_prefix": "store", **proxy}}]}
    endpoints = [{"endpoint": {"address": address(shard.port)}} for shard in shards]
    assignment = {"cluster_name": "shards", "endpoints": [{"lb_endpoints": endpoints}]}
    resources = {
        "listeners": [{"address": address(port), "filter_chains": [chain]}],
        "clusters": [{"name": "shards", "load_assignment": assignment, **cluster}],
    }
    return running_envoy({"static_resources": resources}, port)


@pytest.fixture(scope="module")
def shards():
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Valkey()) for _ in range(3)]


@pytest.fixture(scope="module")
def nodes():
    with valkey.cluster() as started:
        yield started


def test_a_sharding_proxy_is_exact_whether_it_starts_first_or_last(shards):
    port = free_port()
    url = f"redis://127.0.0.1:{port}"
    with instance(url) as early:
        wait_until(lambda: early.metrics()[DEGRADED])
        with envoy_before(shards, port, lb_policy="MAGLEV"), instance(url) as late:
            assert_exact(early, late)


@pytest.mark.parametrize("tcp", [False, True])
def test_an_address_that_scatters_one_key_stops_the_start(shards, tcp):
    port = free_port()
    with envoy_before(shards, port, tcp=tcp, lb_policy="ROUND_ROBIN"):
        result = penstock(
            *["serve", "--config", "examples/policy.yaml", "--state-dir", "off"],
            *["--store", f"redis://127.0.0.1:{port}", "--store-timeout", "20s"],
            *["--grpc", "127.0.0.1:0", "--http", "off", "--dashboard", "off"],
        )
    assert result.returncode != 0
    assert SCATTERS in result.stderr


@pytest.mark.parametrize("tcp", [False, True])
def test_an_address_that_scatters_one_key_and_comes_late_is_an_outage(shards, tcp):
    port = free_port()
    with instance(f"redis://127.0.0.1:{port}") as server:
        wait_until(lambda: server.metrics()[DEGRADED])
        with envoy_before(shards, port, tcp=tcp, lb_policy="ROUND_ROBIN"):
            wait_until(lambda: has_logged(server, SCATTERS), "the cause")
            assert server.metrics()[DEGRADED]


def test_a_cluster_is_one_store_by_any_node_and_any_url(nodes):
    with (
        instance(nodes[0].url) as first,
        instance(nodes[3].url) as by_replica,
        instance(f"redis+cluster://{nodes[1].address}") as told,
    ):
        assert_exact(first, by_replica, told)
    assert all(int(node.run("dbsize")) > 0 for node in nodes[:3])


def test_a_proxy_before_a_cluster_is_exact_whether_it_starts_first_or_last(nodes):
    port = free_port()
    url = f"redis://127.0.0.1:{port}"
    discovery = {
        "lb_policy": "CLUSTER_PROVIDED",
        "cluster_type": {
            "name": "envoy.clusters.redis",
            "typed_config": {"@type": "type.googleapis.com/google.protobuf.Struct", "value": {}},
        },
    }
    with instance(url) as early, instance(f"redis+cluster://{nodes[0].address}") as direct:
        wait_until(lambda: early.metrics()[DEGRADED])
        with envoy_before(nodes[:1], port, **discovery), instance(url) as late:
            assert_exact(early, late, direct)


def test_an_eviction_policy_is_named_where_config_is_barred():
    with Valkey("maxmemory-policy volatile-lru", 'rename-command CONFIG ""') as store:
        with instance(store.url) as server:
            assert_exact(server)
        assert len(server.logged("volatile-lru")) == 1


def test_the_documented_rights_are_enough():
    rights = "+eval +evalsha +time +ping +select +del +pexpire +@string +@list +@hash"
    with Valkey(f"user app on >secret ~penstock:* {rights}") as store:
        url = f"redis://app:secret@{store.address}/2"
        with instance(url) as a, instance(url) as b:
            assert_exact(a, b)
            wait_until(lambda: a.logged("does not tell its eviction policy"))


def test_an_intermediate_authority_is_trusted_and_a_new_certificate_is_read(tmp_path):
    certificates.issue(tmp_path, "root")
    command = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=mid"
    command += " -CA root.crt -CAkey root.key -keyout mid.key -out mid.crt"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    store_cert, store_key = certificates.issue(tmp_path, "store", issuer="mid")
    clients, _ = certificates.issue(tmp_path, "clients")
    cert, key = certificates.issue(tmp_path, "client")
    port = free_port()
    tls = [f"tls-port {port}", f"tls-cert-file {store_cert}", f"tls-key-file {store_key}"]
    url = f"rediss://127.0.0.1:{port}?ca={tmp_path / 'mid.crt'}&cert={cert}&key={key}"
    with Valkey(*tls, f"tls-ca-cert-file {clients}"), instance(url) as a, instance(url) as b:
        wait_until(lambda: a.metrics()[DEGRADED] and b.metrics()[DEGRADED], "the refusal")
        certificates.issue(tmp_path, "client", issuer="clients")
        assert_exact(a, b)


@pytest.mark.parametrize("sentinel_password", ["", "watch"])
def test_sentinels_take_their_own_password_or_the_primarys(sentinel_password):
    with Valkey("requirepass secret") as primary:
        settings = [
            f"sentinel monitor main 127.0.0.1 {primary.port} 1",
            "sentinel auth-pass main secret",
            f"requirepass {sentinel_password or 'secret'}",
        ]
        with Valkey(*settings, sentinel=True) as sentinel:
            url = f"redis+sentinel://:secret@{sentinel.address}/main"
            env = {"PENSTOCK_STORE_SENTINEL_PASSWORD": sentinel_password}
            with instance(url, env=env) as a, instance(url, env=env) as b:
                assert_exact(a, b)
