"""A single Apache Kafka broker on loopback, for trying the monitor and for tests."""

import base64
import fcntl
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import structlog

from monitor.common.errors import ServiceError

KAFKA_VERSION = "4.4.0"
_HOST = "127.0.0.1"
_START_SECONDS = 180
_STOP_SECONDS = 60
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>tidegauge</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
_JVM_OPTIONS = (
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
_READY = "Kafka Server started"
_ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "log.dirs": "data",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
    "num.network.threads": "2",
    "num.io.threads": "2",
    "background.threads": "2",
    # A restart waits for the last run's session to lapse.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "6000",
}
# Stops the JVM once standard input closes, which happens however the parent ends.
_STOP_WITH_PARENT = 'exec 3<&0; (read -r _ <&3; kill $$) & exec "$@" 3<&- </dev/null'

log = structlog.get_logger()


class LocalBroker:
    """Keeps its data, settings and `broker.log` in `directory`, and may be started on it again.

    `properties` override the broker's settings. Any `listeners` among them are added to its own.
    """

    def __init__(self, directory: Path, port: int, properties: Mapping[str, str] = {}) -> None:
        self.directory = directory.absolute()
        self.port = port
        self.properties = dict(properties)
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{_HOST}:{self.port}"

    def start(self) -> None:
        """Block until the broker serves requests."""
        if self._process:
            return
        java = [_program("java", "Java 17 or later", "default-jre-headless"), *_JVM_OPTIONS]
        java += ["-cp", str(_jars() / "*")]
        self._write_settings()
        if not (self.directory / "data" / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", "server.properties"]
            _run([*java, *tool], self.directory, "format Kafka's storage (it needs Java 17 or later)")
        output = self.directory / "broker.log"
        with output.open("wb") as file:
            self._process = subprocess.Popen(
                ["sh", "-c", _STOP_WITH_PARENT, "sh", *java, "kafka.Kafka", "server.properties"],
                cwd=self.directory,
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_SECONDS
        while _READY not in (text := output.read_text(errors="replace")):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise ServiceError(f"Kafka did not start; see {output}\n{_last_lines(text)}")
            time.sleep(0.05)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            try:
                process.communicate(timeout=_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def create_topic(self, name: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> None:
        """Block until the topic takes writes. One that already exists is left as it is."""
        from confluent_kafka import KafkaError, KafkaException
        from confluent_kafka.admin import AdminClient
        from confluent_kafka.cimpl import NewTopic

        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        try:
            admin.create_topics([NewTopic(name, partitions, config=dict(config or {}))])[name].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise ServiceError(f"cannot create the topic {name}: {error.args[0].str()}") from None
        deadline = time.monotonic() + _START_SECONDS
        while name not in admin.list_topics(timeout=_START_SECONDS).topics:
            if time.monotonic() > deadline:
                raise ServiceError(f"the topic {name} was created but has not appeared")
            time.sleep(0.02)

    def _write_settings(self) -> None:
        try:
            socket.create_server((_HOST, self.port)).close()
        except OSError as error:
            raise ServiceError(f"Kafka cannot listen on {self.address}: {error.strerror}") from None
        controller = f"{_HOST}:{free_port()}"
        listeners = [f"PLAINTEXT://{self.address}", f"CONTROLLER://{controller}"]
        listeners += filter(None, self.properties.get("listeners", "").split(","))
        # A static quorum is not stored with the data, so the controller may take a new port each time.
        addresses = {"listeners": ",".join(listeners), "controller.quorum.voters": f"1@{controller}"}
        settings = _ONE_NODE | self.properties | addresses
        self.directory.mkdir(parents=True, exist_ok=True)
        lines = "".join(f"{key}={value}\n" for key, value in settings.items())
        (self.directory / "server.properties").write_text(lines)


def free_port() -> int:
    """Below the ports that the kernel hands out, so that no connection takes it while a server starts."""
    for port in random.SystemRandom().sample(range(10_000, 32_000), 100):
        with suppress(OSError), socket.create_server((_HOST, port)):
            return port
    raise ServiceError(f"found no free port on {_HOST}")


def _jars() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tidegauge"
    jars = cache / f"kafka-{KAFKA_VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            maven = _program("mvn", "Maven", "maven")
            log.info("fetching Kafka with Maven", version=KAFKA_VERSION, folder=str(jars))
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                Path(scratch, "pom.xml").write_text(_POM)
                goal = ["dependency:copy-dependencies", "-DoutputDirectory=jars"]
                _run([maven, "--batch-mode", "--quiet", *goal], Path(scratch), "fetch Kafka with Maven")
                Path(scratch, "jars").rename(jars)
    return jars


def _program(name: str, product: str, package: str) -> str:
    if path := shutil.which(name):
        return path
    raise ServiceError(
        f"the local broker needs {name}: install {product} (on Debian: apt-get install {package})"
    )


def _run(command: list[str], folder: Path, purpose: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ServiceError(f"cannot {purpose}:\n{_last_lines(done.stdout + done.stderr)}")


def _last_lines(output: str) -> str:
    """The last lines of a Java program's output, without stack frames."""
    return "\n".join([line for line in output.splitlines() if not line.startswith("\t")][-12:])
