"""A small compressed request that inflates hugely, at every gRPC listener."""

import pathlib
import re

import grpc
import pytest

from tests.e2e import harness

# It compresses to under 64 KiB, which every listener accepts as sent.
BOMB = bytes(60 << 20)
DECISIONS = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
REFLECTION = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
HEALTH = "/grpc.health.v1.Health/"
ADMIN = "/penstock.v1.Admin/ListOverrides"
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


def peak_mebibytes(server):
    status = pathlib.Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10


def send(channel, method, request, compression=grpc.Compression.Gzip):
    """Returns the status code, and how many messages came back."""
    call = channel.unary_stream(method)(request, harness.PATIENCE, compression=compression)
    try:
        replies = len(list(call))
    except grpc.RpcError as error:
        return error.code(), 0
    return call.code(), replies


def padded(size):
    """A message with nothing but a field that no request has, which compresses well."""
    return b"\xc0\x3e\x00" * (size // 3)


@pytest.mark.parametrize("transport", harness.TRANSPORTS)
def test_the_decision_port_refuses_it_before_it_takes_memory(transport):
    with harness.Server(transport=transport) as server:
        assert send(server.channel, HEALTH + "Check", padded(3000)) == (grpc.StatusCode.OK, 1)
        before = peak_mebibytes(server)
        assert send(server.channel, DECISIONS, BOMB, grpc.Compression.Deflate)[0] == EXHAUSTED
        for method in [DECISIONS, HEALTH + "Check", HEALTH + "Watch"]:
            assert send(server.channel, method, BOMB)[0] == EXHAUSTED, method
        for method in [REFLECTION, "/no.Such/Method"]:
            assert send(server.channel, method, BOMB)[1] == 0, method
        assert peak_mebibytes(server) - before < 50


def test_the_admin_service_refuses_it_before_it_takes_memory():
    with (
        harness.Server() as server,
        grpc.insecure_channel(f"unix:{server.state_dir}/admin.sock") as channel,
    ):
        assert send(channel, ADMIN, padded(60_000)) == (grpc.StatusCode.OK, 1)
        before = peak_mebibytes(server)
        assert send(channel, ADMIN, BOMB)[0] == EXHAUSTED
        assert send(channel, REFLECTION, BOMB)[1] == 0
        assert peak_mebibytes(server) - before < 50
