"""A real Apicurio registry on loopback, which keeps its schemas in memory."""

import fcntl
import json
import os
import subprocess
import tarfile
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from tests.support.programs import free_port, require, wait_for

VERSION = "2.3.1.Final"


class Apicurio:
    """Has the methods of `tests.support.registry.Registry` with which schemas are added."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
        self._versions = {}

    def add(self, schema, kind="AVRO", subject=None, references=None):
        """Returns the id. A Protobuf schema is the text of a .proto file; `references` is {name: id}."""
        subject = subject or f"subject-{len(self._versions)}"
        body = {
            "schema": schema if kind == "PROTOBUF" else json.dumps(schema),
            "schemaType": kind,
            "references": [{"name": name, **self._versions[id]} for name, id in (references or {}).items()],
        }
        path = f"subjects/{quote(subject, safe='')}/versions"
        id = self.ask(path, body)["id"]
        self._versions[id] = {"subject": subject, "version": self.ask(path)[-1]}
        return id

    def prefix(self, id):
        return b"\0" + id.to_bytes(4)

    def ask(self, path, body=None):
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        request = urllib.request.Request(f"{self.url}/{path}", body and json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)


@contextmanager
def running_apicurio(folder):
    port = free_port()
    command = [
        require("java", "default-jre-headless"),
        *("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
        *("-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"),
        *("-jar", _unpacked() / f"apicurio-registry-app-{VERSION}-runner.jar"),
    ]
    log = folder / "apicurio.log"
    with log.open("wb") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as jvm:
        registry = Apicurio(port)

        def answers():
            assert jvm.poll() is None, log.read_text()
            return registry.ask("subjects") == []

        try:
            wait_for(answers, "Apicurio to start", 300)
            yield registry
        finally:
            jvm.kill()


def _unpacked():
    """Fetched with Maven on first use, into the folder that also holds Kafka."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tidegauge"
    folder = cache / f"apicurio-{VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "apicurio.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
                goal = ["dependency:copy", artifact, f"-DoutputDirectory={scratch}"]
                subprocess.run(
                    [require("mvn", "maven"), "--batch-mode", "--quiet", *goal], cwd=scratch, check=True
                )
                with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                    archive.extractall(Path(scratch, "unpacked"), filter="data")
                Path(scratch, "unpacked").rename(folder)
    return folder
