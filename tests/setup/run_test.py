"""What `./bazelw run` starts: //:serve and //:penstock."""

import json
import os
import pathlib
import subprocess

import pytest

ROOT = pathlib.Path.cwd()
ANY_PORT = "127.0.0.1:0"


@pytest.fixture
def caller(tmp_path):
    """The environment of `./bazelw run`, typed in a directory that holds mine.yaml."""
    (tmp_path / "mine.yaml").write_text("domain: api\nrules: [{name: a, per: [], limit: 7/day}]\n")
    directories = {"BUILD_WORKSPACE_DIRECTORY": str(ROOT), "BAZELW_CALLER_DIRECTORY": str(tmp_path)}
    return {**os.environ, **directories}


@pytest.mark.parametrize(("flags", "limit"), [([], 600), (["--config", "mine.yaml"], 7)])
def test_serves_the_example_unless_given_other_rules(caller, tmp_path, flags, limit):
    command = ["./serve", "serve", "--state-dir", "state", "--admin", "off", "--drain", "0s"]
    command += ["--grpc", ANY_PORT, "--http", "off", "--dashboard", "off", "--log-format", "json"]
    with subprocess.Popen(command + flags, env=caller, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(json.loads(line)["grpc"] for line in server.stderr if "Serving" in line)
            check = ["./penstock", "check", "--grpc", address, "--key", "demo-pro", "--json"]
            answer = json.loads(subprocess.check_output(check, env=caller))
        finally:
            server.terminate()
    assert int(answer["limit"]) == limit
    assert (tmp_path / "state").is_dir()
    assert server.returncode == 0
