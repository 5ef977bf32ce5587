"""Real valkey-server processes on loopback: alone, as a cluster, or under sentinels."""

import contextlib
import pathlib
import signal
import subprocess
import tempfile

from tests.e2e.harness import PATIENCE, free_port, is_listening, wait_until


class Valkey:
    """One server, as a context manager. `settings` are lines of its configuration."""

    def __init__(self, *settings, port=None, sentinel=False):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"redis://{self.address}"
        self._scratch = tempfile.TemporaryDirectory()
        config = pathlib.Path(self._scratch.name, "valkey.conf")
        usual = ["bind 127.0.0.1", f"port {self.port}", "loglevel warning"]
        if not sentinel:
            usual += ['save ""', "repl-diskless-sync-delay 0"]
        config.write_text("\n".join([*usual, *settings]))
        self._command = ["valkey-server", str(config)] + ["--sentinel"] * sentinel
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, cwd=self._scratch.name)
        wait_until(lambda: is_listening(self.port), "Valkey to start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def run(self, *words):
        command = ["valkey-cli", "-h", "127.0.0.1", "-p", str(self.port), *map(str, words)]
        return subprocess.check_output(command, text=True, timeout=PATIENCE).strip()

    def wait_for(self, text, *words):
        def says_so():
            # A sentinel disconnects every client of a server whose role it changes.
            with contextlib.suppress(subprocess.CalledProcessError):
                return text in self.run(*words)

        wait_until(says_so, f"'{text}' in {words}")

    def some_slots_in_use(self):
        return {self.run("cluster", "keyslot", key) for key in self.run("keys", "*").split()[:9]}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._scratch.cleanup()


@contextlib.contextmanager
def replicated():
    """A primary and its replica."""
    with Valkey() as primary, Valkey(f"replicaof 127.0.0.1 {primary.port}") as replica:
        replica.wait_for("master_link_status:up", "info", "replication")
        yield primary, replica


@contextlib.contextmanager
def sentinels(primary):
    """Three sentinels that are ready to replace `primary`, which they know as `main`."""
    settings = [
        f"sentinel monitor main 127.0.0.1 {primary.port} 2",
        "sentinel down-after-milliseconds main 2000",
        "sentinel failover-timeout main 4000",
    ]
    with contextlib.ExitStack() as stack:
        watchers = [stack.enter_context(Valkey(*settings, sentinel=True)) for _ in range(3)]
        for watcher in watchers:
            watcher.wait_for("slaves=1,sentinels=3", "info", "sentinel")
        yield watchers


@contextlib.contextmanager
def cluster():
    """Three primaries, and then a replica of the first."""
    with contextlib.ExitStack() as stack:
        nodes, buses = [], []
        for epoch in range(1, 5):
            buses.append(free_port())
            settings = ["cluster-enabled yes", "cluster-node-timeout 3000"]
            nodes.append(stack.enter_context(Valkey(*settings, f"cluster-port {buses[-1]}")))
            nodes[-1].run("cluster", "set-config-epoch", epoch)
        for n, node in enumerate(nodes[:3]):
            node.run("cluster", "addslotsrange", n * 16384 // 3, (n + 1) * 16384 // 3 - 1)
        for node in nodes[1:]:
            node.run("cluster", "meet", "127.0.0.1", nodes[0].port, buses[0])
        nodes[3].wait_for("OK", "cluster", "replicate", nodes[0].run("cluster", "myid"))
        nodes[3].wait_for("master_link_status:up", "info", "replication")
        for node in nodes:
            node.wait_for("cluster_state:ok", "cluster", "info")
            node.wait_for("slave", "cluster", "nodes")
        yield nodes


def move_slot(slot, giver, taker, meanwhile):
    """Reshards as `valkey-cli --cluster reshard` does, and calls `meanwhile` halfway."""
    taker_id = taker.run("cluster", "myid")
    taker.run("cluster", "setslot", slot, "importing", giver.run("cluster", "myid"))
    giver.run("cluster", "setslot", slot, "migrating", taker_id)
    meanwhile()
    while key := giver.run("cluster", "getkeysinslot", slot, 1):
        giver.run("migrate", "127.0.0.1", taker.port, key, 0, PATIENCE * 1000)
    for node in (taker, giver):
        node.run("cluster", "setslot", slot, "node", taker_id)
