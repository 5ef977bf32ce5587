"""Runs a real Envoy."""

import contextlib
import json
import os
import subprocess

from tests.e2e import harness


@contextlib.contextmanager
def running_envoy(config, port):
    """`config` is a bootstrap as a dict, and `port` one that it listens on."""
    command = [os.environ["ENVOY_BIN"], "--config-yaml", json.dumps(config)]
    command += ["--disable-hot-restart", "--concurrency", "2", "--log-level", "error"]
    with subprocess.Popen(command) as envoy:
        try:
            harness.wait_until(lambda: envoy.poll() is not None or harness.is_listening(port))
            assert envoy.poll() is None, "Envoy did not start"
            yield
        finally:
            envoy.kill()
