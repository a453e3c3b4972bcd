"""Runs Apache Kafka on loopback from its Maven artifacts, for `make kafka` and the tests."""

import argparse
import base64
import fcntl
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

STATE = Path(__file__).resolve().parent.parent / ".kafka"
LIBS = STATE / "libs"
START_SECONDS = 180

LEAN_JVM = (
    "-Xms256m",
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)
"""Starts quickly and spends little on compiling, at some cost in peak speed."""


def fetch() -> None:
    """Downloads the jars, once."""
    STATE.mkdir(exist_ok=True)
    with (STATE / "fetch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if LIBS.exists():
            return
        partial = STATE / "libs.partial"
        pom = Path(__file__).with_name("pom.xml")
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
        subprocess.run(
            ["mvn", "-q", "-B", "-f", pom, *goal, f"-DoutputDirectory={partial}"], check=True
        )
        partial.rename(LIBS)


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


class Cluster:
    """KRaft nodes, each both broker and controller. Their data stays in `folder`.

    `listeners` adds listeners beside the plain one, by name and security protocol, and `settings`
    adds broker properties. `plugins` is a folder of compiled classes that the settings may name.
    """

    def __init__(
        self,
        folder: Path,
        nodes: int = 1,
        *,
        port: int | None = None,
        listeners: Mapping[str, str] | None = None,
        settings: Mapping[str, object] | None = None,
        jvm: tuple[str, ...] = LEAN_JVM,
        plugins: Path | None = None,
    ) -> None:
        self.folder = folder
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._settings = settings or {}
        self._java = ["java", *jvm, "-cp", f"{LIBS}/*" + (f":{plugins}" if plugins else "")]
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        spare = iter(free_ports(nodes * len(self._protocols)))
        self.ports = {
            node: {name: next(spare) for name in self._protocols} for node in range(1, nodes + 1)
        }
        if port is not None:
            self.ports[1]["PLAINTEXT"] = port

    def address(self, listener: str = "PLAINTEXT") -> str:
        return ",".join(f"127.0.0.1:{ports[listener]}" for ports in self.ports.values())

    def data(self, node: int) -> Path:
        return self.folder / f"data-{node}"

    def __enter__(self) -> "Cluster":
        self.folder.mkdir(parents=True, exist_ok=True)
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        try:
            for node in self.ports:
                self._configure(node, cluster_id)
            self.start(*self.ports)
        except BaseException:
            self.kill(*self.running())
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill(*self.running())

    def start(self, *nodes: int) -> None:
        """All are launched before any is awaited, since none is ready without a quorum."""
        for node in nodes:
            with self._log(node).open("wb") as log:
                self._processes[node] = subprocess.Popen(
                    [*self._java, "-Dlog4j2.level=INFO", "kafka.Kafka", self._properties(node)],
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    stdin=subprocess.DEVNULL,
                )
        deadline = time.monotonic() + START_SECONDS
        for node in nodes:
            while "Kafka Server started" not in (said := self._log(node).read_text()):
                if self._processes[node].poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Kafka did not start. {self._log(node)}:\n{said[-2000:]}")
                time.sleep(0.1)

    def running(self) -> list[int]:
        return list(self._processes)

    def kill(self, *nodes: int) -> None:
        for node in nodes:
            process = self._processes.pop(node)
            process.kill()
            process.wait()

    def wait(self) -> None:
        """Until the nodes end. An interrupt shuts them down in good order."""
        with suppress(KeyboardInterrupt):
            for process in self._processes.values():
                process.wait()
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)

    def _log(self, node: int) -> Path:
        return self.folder / f"broker-{node}.log"

    def _properties(self, node: int) -> Path:
        return self.folder / f"broker-{node}.properties"

    def _configure(self, node: int, cluster_id: str) -> None:
        replicas = min(3, len(self.ports))
        in_sync = replicas // 2 + 1
        urls = {name: f"{name}://127.0.0.1:{port}" for name, port in self.ports[node].items()}
        properties = {
            "process.roles": "broker,controller",
            "node.id": node,
            "controller.quorum.voters": ",".join(
                f"{voter}@127.0.0.1:{ports['CONTROLLER']}" for voter, ports in self.ports.items()
            ),
            "listeners": ",".join(urls.values()),
            "advertised.listeners": ",".join(urls.values()),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "log.dirs": self.data(node),
            "default.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": in_sync,
            "transaction.state.log.num.partitions": replicas,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 32 * 2**20,
            **self._settings,
        }
        path = self._properties(node)
        path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        if not (self.data(node) / "meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", path]
            subprocess.run([*self._java, *tool], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["fetch", "start"])
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, default=STATE / "broker", help="kept between starts")
    args = parser.parse_args()
    needed = ["java"] if LIBS.exists() else ["java", "mvn"]
    if missing := [program for program in needed if not shutil.which(program)]:
        sys.exit(f"Kafka needs Java 17 or newer, and Maven to fetch it; not found: {missing[0]}")
    fetch()
    if args.action == "start":
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            data, synced = args.data.resolve(), {"log.flush.interval.messages": 1}
            with Cluster(data, port=args.port, jvm=("-Xmx1g",), settings=synced) as cluster:
                print(f"Kafka is up. Try --ledger kafka://{cluster.address()}/demo", flush=True)
                cluster.wait()
        except RuntimeError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
