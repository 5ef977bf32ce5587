"""The test environment holds tools that run."""

import os
import subprocess


def test_envoy_runs():
    version = subprocess.check_output([os.environ["ENVOY_BIN"], "--version"], text=True)
    assert "version:" in version
