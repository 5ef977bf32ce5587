"""The runner must find no difference where there is none, and find one where there is."""

from contextlib import contextmanager

from tests.differential.compare import Server, compare
from tests.e2e import harness


class CountsEachValueApart(Server):
    def write(self, name, text):
        super().write(name, text.replace("share_threshold: true", "share_threshold: false"))


@contextmanager
def serving(directory, kind=Server, **flags):
    directory.mkdir()
    (directory / "empty.yaml").write_text("domain: empty\ndescriptors: []\n")
    # Threads take up new rules in turn, and the library spreads one connection's calls over them.
    with harness.Server(directory, dynamic_metadata=True, threads=1, **flags) as server:
        yield kind(server.grpc, directory)


def test_both_transports_agree(tmp_path):
    with serving(tmp_path / "a") as a, serving(tmp_path / "b", transport="grpc") as b:
        totals = compare([a, b], seed=1, files=10, calls_per_file=100)
    assert totals["differences"] == 0
    assert totals["calls"] == 1000
    assert totals["calls admitted"] > 100
    assert totals["calls refused"] > 100


def test_a_server_that_ignores_one_key_differs(tmp_path):
    with serving(tmp_path / "a") as a, serving(tmp_path / "b", CountsEachValueApart) as b:
        assert compare([a, b], seed=1, files=10, calls_per_file=100)["differences"] > 0
