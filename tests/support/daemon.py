"""The real command, in processes of its own."""

import json
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import closing

import yaml
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.kafka import KafkaSettings
from monitor.kafka.clients import open_consumer
from tests.support.programs import free_port, wait_for

COMMAND = [sys.executable, "-m", "monitor"]


def tidegauge(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900)
    assert done.returncode == status, done.stderr
    return done


def replay(config_path, predictions, outcomes=None):
    files = ["--predictions", predictions, *(["--outcomes", outcomes] if outcomes else [])]
    return [
        json.loads(line) for line in tidegauge("replay", config_path, *files, "--json").stdout.splitlines()
    ]


def read_topic(address, topic):
    """Every message now in a topic, as (value, headers)."""
    messages = []
    with closing(open_consumer(KafkaSettings(bootstrap_servers=address), [topic], {}, {})) as consumer:

        def read_all():
            for records in consumer.poll(10_000, 0.2)[0]:
                for value, envelope in zip(records.values, records.envelopes, strict=True):
                    messages.append((value, dict(envelope.headers() or ())))
            return set(consumer.progress().lag.values()) == {0}

        wait_for(read_all, f"the end of {topic}")
    return messages


class Daemon:
    """`tidegauge run` on a config written to `folder`. As a context manager it starts and is killed."""

    def __init__(self, folder, config, command=COMMAND):
        self.folder, self.command, self.port = folder, command, free_port()
        self.config_path, self.log_path = folder / "config.yaml", folder / "daemon.log"
        self.process = None
        folder.mkdir(parents=True, exist_ok=True)
        self.configure(config)

    def configure(self, config):
        self.config = {"listen": f"127.0.0.1:{self.port}", "commit_interval": "200ms"} | config
        self.config_path.write_text(yaml.safe_dump(self.config))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def spawn(self):
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen([*self.command, "run", self.config_path], stdout=log, stderr=log)

    def start(self):
        self.spawn()
        self.wait_for(lambda: self.get("/readyz"), "the daemon to be ready")
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    @property
    def log(self):
        return self.log_path.read_text()

    def get(self, path):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
            return response.read().decode()

    def metrics(self):
        """{(name, frozenset of label pairs): value}"""
        families = text_string_to_metric_families(self.get("/metrics"))
        return {
            (each.name, frozenset(each.labels.items())): each.value for f in families for each in f.samples
        }

    def value(self, name, **labels):
        """The sum of `tidegauge_<name>` over the series with these labels; None if there is none."""
        lines = [line for line in self.get("/metrics").split("\n") if line.startswith(f"tidegauge_{name}")]
        values = [
            sample.value
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name == f"tidegauge_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def wait_for(self, condition, what, seconds=180):
        def checked():
            assert self.process.poll() is None, f"the daemon ended:\n{self.log}"
            return condition()

        return wait_for(checked, what, seconds)

    def wait_until(self, name, expected, **labels):
        self.wait_for(lambda: self.value(name, **labels) == expected, f"{name}{labels} to be {expected}")

    def settle(self):
        """Wait until all input is read, all results are delivered, and the figures have stopped moving."""

        def figures():
            moving = ("process_", "python_", "commit", "watermark", "pause", "state_", "snapshot")
            return {
                key: value
                for key, value in self.metrics().items()
                if not any(word in key[0] for word in moving)
            }

        def settled():
            if self.value("lag_offsets") != 0 or self.value("output_backlog_messages"):
                return False
            before, committed = figures(), self.value("last_commit_timestamp_seconds")
            time.sleep(0.6)
            return self.value("last_commit_timestamp_seconds") > committed and figures() == before

        self.wait_for(settled, "the daemon to settle")
