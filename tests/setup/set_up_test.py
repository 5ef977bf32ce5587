"""The set-up script, with the real micromamba, against a mirror on loopback."""

import functools
import hashlib
import http.server
import io
import json
import os
import pathlib
import shutil
import signal
import subprocess
import tarfile
import threading

import pytest

PATIENCE = 120
# All that the script may expect of a machine.
HOST_PROGRAMS = "bash chmod curl cut dirname flock grep mkdir mv rm sed sha256sum touch".split()
PACKAGE = "/channel/linux-64/greeting-1-0.tar.bz2"


def released_micromamba():
    """The binary as packaged, which its makers release unchanged. Installing it rewrites paths."""
    [record] = pathlib.Path(os.environ["PENSTOCK_TOOLS"]).glob("conda-meta/micromamba-*.json")
    return pathlib.Path(json.loads(record.read_text())["extracted_package_dir"], "bin/micromamba")


MICROMAMBA = released_micromamba()


def publish(channel, versions):
    """Writes a channel whose one package, `greeting`, installs a file that holds its version."""
    packages = {}
    for subdir in ["linux-64", "noarch"]:
        (channel / subdir).mkdir(parents=True)
    for version in versions:
        index = {"name": "greeting", "version": version, "build": "0", "build_number": 0}
        files = {"info/index.json": json.dumps(index), "info/files": "hello\n", "hello": version}
        path = channel / f"linux-64/greeting-{version}-0.tar.bz2"
        with tarfile.open(path, "w:bz2") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        packages[path.name] = {**index, "sha256": digest, "size": path.stat().st_size}
    (channel / "linux-64/repodata.json").write_text(json.dumps({"packages": packages}))
    (channel / "noarch/repodata.json").write_text(json.dumps({"packages": {}}))


class Mirror(http.server.ThreadingHTTPServer):
    """Serves a directory. Stops halfway through the file `stall_on` until `resume` is set."""

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), functools.partial(Handler, directory=directory))
        self.directory = directory
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.downloads = []
        self.stall_on = None
        self.stalled, self.resume = threading.Event(), threading.Event()


class Handler(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        content = source.read()
        self.server.downloads.append(self.path)
        output.write(content[: len(content) // 2])
        if self.path == self.server.stall_on:
            self.server.stalled.set()
            self.server.resume.wait(PATIENCE)
        output.write(content[len(content) // 2 :])


class Machine:
    """Has an empty cache, no installer, and a checkout with one pin file."""

    def __init__(self, directory, mirror):
        self.bin = directory / "bin"
        self.bin.mkdir()
        for program in HOST_PROGRAMS:
            (self.bin / program).symlink_to(shutil.which(program, path=os.defpath))
        self.script = shutil.copy("bazel/env/ensure.sh", directory)
        self.pins = directory / "tiny.txt"
        self.pins.write_text("# A comment.\ngreeting=1\n")
        self.cache = directory / "cache"
        self.env = {
            "HOME": str(directory),
            "PATH": str(self.bin),
            "PENSTOCK_CACHE": str(self.cache),
            "PENSTOCK_CHANNEL": f"{mirror.url}/channel",
            "PENSTOCK_MICROMAMBA_URL": f"{mirror.url}/micromamba",
        }

    def start(self):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([self.script, "tiny"], env=self.env, process_group=0, **pipes)

    def set_up(self, process=None):
        """Returns the environment's directory."""
        process = process or self.start()
        output, progress = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0, progress
        return pathlib.Path(output.strip())

    def fail(self):
        """Returns the message."""
        process = self.start()
        output, message = process.communicate(timeout=PATIENCE)
        assert (process.returncode, output) == (1, "")
        return message


@pytest.fixture
def mirror(tmp_path):
    publish(tmp_path / "mirror/channel", ["1", "2"])
    shutil.copy(MICROMAMBA, tmp_path / "mirror")
    with Mirror(tmp_path / "mirror") as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.resume.set()
        server.shutdown()


@pytest.fixture
def machine(tmp_path, mirror):
    return Machine(tmp_path, mirror)


def test_downloads_micromamba_and_installs_once(machine, mirror):
    prefix = machine.set_up()
    assert (prefix / "hello").read_text() == "1"
    assert prefix.is_relative_to(machine.cache)
    assert "/micromamba" in mirror.downloads

    mirror.downloads.clear()
    assert machine.set_up() == prefix
    assert mirror.downloads == []


def test_uses_an_installer_on_the_path(machine, mirror):
    (machine.bin / "micromamba").symlink_to(MICROMAMBA)
    assert (machine.set_up() / "hello").exists()
    assert "/micromamba" not in mirror.downloads


def test_refuses_a_download_with_another_checksum(machine, mirror):
    with open(mirror.directory / "micromamba", "ab") as binary:
        binary.write(b"\0")
    assert "pinned SHA-256" in machine.fail()
    assert list(machine.cache.glob("micromamba*")) == []

    shutil.copy(MICROMAMBA, mirror.directory)
    assert (machine.set_up() / "hello").exists()


def test_says_what_to_do_when_the_download_fails(machine, mirror):
    (mirror.directory / "micromamba").unlink()
    assert "put micromamba, mamba or conda on PATH" in machine.fail()


def test_a_failed_install_is_not_taken_for_a_finished_one(machine):
    machine.pins.write_text("greeting=3\n")
    assert "could not install" in machine.fail()
    assert "could not install" in machine.fail()


@pytest.mark.parametrize("download", ["/micromamba", PACKAGE])
def test_recovers_from_being_killed(machine, mirror, download):
    mirror.stall_on = download
    with machine.start() as process:
        assert mirror.stalled.wait(PATIENCE)
        os.killpg(process.pid, signal.SIGKILL)
    mirror.stall_on = None
    assert (machine.set_up() / "hello").read_text() == "1"


def test_replaces_a_half_written_environment(machine):
    prefix = machine.set_up()
    (prefix / ".ready").unlink()
    (prefix / "hello").unlink()
    assert (machine.set_up() / "hello").read_text() == "1"


def test_a_second_set_up_waits_for_the_first(machine, mirror):
    mirror.stall_on = PACKAGE
    first = machine.start()
    assert mirror.stalled.wait(PATIENCE)
    second = machine.start()
    assert "waiting" in second.stderr.readline()
    mirror.resume.set()
    assert machine.set_up(first) == machine.set_up(second)
    assert mirror.downloads.count(PACKAGE) == 1


def test_a_new_pin_makes_a_new_environment_and_a_comment_does_not(machine):
    first = machine.set_up()
    machine.pins.write_text("# Another comment.\n\ngreeting=1\n")
    assert machine.set_up() == first
    machine.pins.write_text("greeting=2\n")
    assert (machine.set_up() / "hello").read_text() == "2"
    assert (first / "hello").read_text() == "1"
