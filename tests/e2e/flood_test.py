"""What a flood of new callers costs the others, in a small --max-memory."""

from tests.e2e import harness

POLICY = """
domain: api
keys: [customer]
rules:
  - {name: quota, per: [key], when: {endpoint: /data}, limit: 1000/year, algorithm: sliding_log}
  - {name: login, per: [ip], when: {endpoint: /login}, limit: 5/day, algorithm: token_bucket}
"""


def flood(server, count, make_request):
    before = server.metrics()["penstock_evictions_total"]
    for start in range(0, count, 1000):
        requests = [make_request(number) for number in range(start, start + 1000)]
        server.call("ShouldRateLimitBatch", requests=requests)
    assert server.metrics()["penstock_evictions_total"] > before


def remaining(server, **call):
    return server.check(**call, peek=True).remaining


def test_floods_spare_other_rules_lock_outs_and_listed_keys_across_a_restart():
    locked_out = [f"192.0.2.{host}" for host in range(100)]
    with harness.Server(POLICY, max_memory="1MiB") as server:
        for key in ["customer", "stranger"]:
            assert server.allows(key=key, endpoint="/data")
        logins = [{"ip": ip, "endpoint": "/login"} for ip in locked_out]
        server.call("ShouldRateLimitBatch", requests=logins * 5)
        assert server.stop() == 0
        server.start()

        flood(server, 40_000, lambda n: {"ip": f"10.0.{n >> 8}.{n & 255}", "endpoint": "/login"})
        assert remaining(server, key="stranger", endpoint="/data") == 999

        flood(server, 20_000, lambda n: {"key": f"invented-{n}", "endpoint": "/data"})
        assert remaining(server, key="stranger", endpoint="/data") == 1000
        assert remaining(server, key="customer", endpoint="/data") == 999
        assert not any(server.allows(**login) for login in logins)
