"""TLS and mutual TLS on the decision port, under both transports."""

import shutil
import socket
import ssl
import string
import subprocess
import urllib.error
import urllib.request

import grpc
import pytest
import yaml
from envoy.service.ratelimit.v3 import rls_pb2_grpc

from tests.e2e import certificates, harness
from tests.e2e.envoy_proxy import running_envoy

POLICY = "{domain: api, rules: [{name: all, per: [], limit: 2/month}]}"

ENVOY = """
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: $PORT}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": $TYPES.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: edge
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      rate_limits: [{actions: [{generic_key: {descriptor_value: any}}]}]
                      routes: [{match: {prefix: /}, route: {cluster: upstream}}]
                http_filters:
                  - name: ratelimit
                    typed_config:
                      "@type": $TYPES.filters.http.ratelimit.v3.RateLimit
                      domain: api
                      timeout: 60s
                      failure_mode_deny: true
                      rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: penstock}}}
                  - name: router
                    typed_config: {"@type": $TYPES.filters.http.router.v3.Router}
  clusters:
    - name: upstream
      load_assignment:
        cluster_name: upstream
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $HTTP}}}
    - name: penstock
      http2_protocol_options: {}
      load_assignment:
        cluster_name: penstock
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $GRPC}}}
      transport_socket:
        name: tls
        typed_config:
          "@type": $TYPES.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            validation_context: {trusted_ca: {filename: $PKI/ca.crt}}
            tls_certificates:
              - certificate_chain: {filename: $PKI/client.crt}
                private_key: {filename: $PKI/client.key}
"""


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """A directory of NAME.crt and NAME.key."""
    directory = tmp_path_factory.mktemp("pki")
    issuers = {"ca": None, "server": "ca", "client": "ca"}
    issuers |= {"other-ca": None, "other-server": "other-ca", "other-client": "other-ca"}
    for name, issuer in issuers.items():
        certificates.issue(directory, name, issuer=issuer)
    return directory


@pytest.fixture(params=harness.TRANSPORTS)
def serve(request, pki, tmp_path):
    """Starts a server whose own pair is in tmp_path."""
    for suffix in ["crt", "key"]:
        shutil.copy(pki / f"server.{suffix}", tmp_path)
    pair = {"tls_cert": tmp_path / "server.crt", "tls_key": tmp_path / "server.key"}
    return lambda **flags: harness.Server(POLICY, transport=request.param, **pair, **flags)


def secure_channel(server, pki, trusting="ca", client=None):
    files = [f"{trusting}.crt"] + ([f"{client}.key", f"{client}.crt"] if client else [])
    credentials = grpc.ssl_channel_credentials(*[(pki / file).read_bytes() for file in files])
    return grpc.secure_channel(server.grpc, credentials, [("grpc.use_local_subchannel_pool", 1)])


def answers(channel, value="k"):
    request = harness.envoy_request("api", {"key": value})
    try:
        rls_pb2_grpc.RateLimitServiceStub(channel).ShouldRateLimit(request, harness.PATIENCE)
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.UNAVAILABLE:
            raise
        return False
    return True


def handshake(server, pki, alpn, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context(cafile=pki / "ca.crt")
    context.set_alpn_protocols(alpn)
    context.maximum_version = newest
    host, port = server.grpc.split(":")
    plain = socket.create_connection((host, int(port)), timeout=harness.PATIENCE)
    with context.wrap_socket(plain, server_hostname=host) as secure:
        return secure.version(), secure.selected_alpn_protocol()


def test_tls_carries_every_service_and_nothing_in_plain_text(serve, pki):
    with serve() as server, secure_channel(server, pki) as channel:
        assert answers(channel)
        assert answers(channel, "k" * 3_000_000)
        command = ["grpcurl", "-cacert", pki / "ca.crt", server.grpc, "list"]
        assert b"grpc.health.v1.Health" in subprocess.check_output(command)
        assert not answers(server.channel)
        harness.wait_until(lambda: server.metrics()["penstock_tls_handshake_failures_total"])


def test_versions_and_alpn(serve, pki):
    with serve() as server:
        assert handshake(server, pki, ["http/1.1", "h2"]) == ("TLSv1.3", "h2")
        assert handshake(server, pki, ["h2"], ssl.TLSVersion.TLSv1_2) == ("TLSv1.2", "h2")
        with pytest.raises(ssl.SSLError, match="application protocol"):
            handshake(server, pki, ["http/1.1"])
        command = f"openssl s_client -tls1_1 -cipher ALL:@SECLEVEL=0 -connect {server.grpc}"
        old = subprocess.run(command.split(), input="", capture_output=True, text=True, check=False)
        assert "alert protocol version" in old.stderr


def test_mutual_tls_admits_only_clients_of_the_ca(serve, pki):
    with serve(tls_client_ca=pki / "ca.crt") as server:
        for client, admitted in [("client", True), ("other-client", False), (None, False)]:
            with secure_channel(server, pki, client=client) as channel:
                assert answers(channel) == admitted, client


def test_a_changed_pair_is_loaded_once_it_matches(serve, pki, tmp_path):
    def trusted_by(ca):
        with secure_channel(server, pki, trusting=ca) as channel:
            return answers(channel)

    with serve() as server, secure_channel(server, pki) as established:
        assert answers(established)
        shutil.copy(pki / "other-server.crt", tmp_path / "server.crt")
        harness.wait_until(lambda: server.metrics()["penstock_tls_reload_failures_total"])
        assert trusted_by("ca")

        shutil.copy(pki / "other-server.key", tmp_path / "server.key")
        harness.wait_until(lambda: trusted_by("other-ca"))
        assert not trusted_by("ca")
        assert answers(established)


@pytest.mark.parametrize(
    ("cert", "key", "cause"),
    [
        ("absent.crt", "server.key", "absent.crt as the TLS certificate: No such file"),
        ("server.crt", "client.key", "client.key as the TLS key: key values mismatch"),
        ("server.key", "server.crt", "server.key as the TLS certificate"),
    ],
)
def test_a_bad_pair_stops_start_up(pki, tmp_path, cert, key, cause):
    flags = ["--config", harness.EXAMPLE_POLICY, "--state-dir", tmp_path]
    flags += ["--grpc", "127.0.0.1:0", "--http", "off", "--dashboard", "off"]
    result = harness.penstock("serve", *flags, "--tls-cert", pki / cert, "--tls-key", pki / key)
    assert result.returncode != 0
    assert cause in result.stderr


def test_envoy_limits_over_mutual_tls(serve, pki):
    def status():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/healthcheck").status
        except urllib.error.HTTPError as refusal:
            return refusal.status

    port = harness.free_port()
    with serve(tls_client_ca=pki / "ca.crt") as server:
        config = string.Template(ENVOY).substitute(
            PORT=port,
            GRPC=server.grpc.split(":")[1],
            HTTP=server.http.split(":")[1],
            PKI=pki,
            TYPES="type.googleapis.com/envoy.extensions",
        )
        with running_envoy(yaml.safe_load(config), port):
            assert [status() for _ in range(3)] == [200, 200, 429]
