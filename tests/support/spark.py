"""`tidegauge spark` on a real cluster of two executor processes, all on loopback."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.daemon import COMMAND, Daemon, read_topic
from tests.support.engine import assert_same
from tests.support.kafka import write
from tests.support.programs import wait_for
from tests.support.staged import LOSSES, comparable

TWO_EXECUTORS = "local-cluster[2,1,1024]"
SIDES = ("predictions", "outcomes")
# Short runs are over before the optimising compiler pays for itself.
_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
CONF = {
    "spark.ui.enabled": False,
    "spark.sql.shuffle.partitions": 2,
    "spark.driver.extraJavaOptions": _QUICK_START,
    "spark.executor.extraJavaOptions": _QUICK_START,
}
# What tells of the process, of the job, or of the comparison of versions.
_NOT_OF_THE_EVENTS = ("spark", "comparison", "series")


class SparkJob:
    """As a context manager it starts, and is killed with everything that it started."""

    def __init__(self, config_path, *arguments, command=(*COMMAND, "spark")):
        self.command = [*command, config_path, *arguments]
        self.folder = Path(config_path).parent
        self.log_path, self.process = self.folder / "job.log", None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        import pyspark

        # A local cluster launches its executors from SPARK_HOME, and works in it.
        home = self.folder / "spark"
        if not home.exists():
            home.mkdir()
            for name in ("bin", "jars", "python"):
                (home / name).symlink_to(Path(pyspark.__file__).parent / name)
        own = {"SPARK_HOME": home, "SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_DIRS": self.folder / "scratch"}
        own |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": COMMAND[0]}
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=os.environ | own, start_new_session=True
            )
        return self

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def events(self, name):
        lines = (json.loads(line) for line in self.log.splitlines() if line.startswith('{"'))
        return [line for line in lines if line.get("event") == name]

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            own = psutil.Process(self.process.pid)
            return [own, *own.children(recursive=True)]
        return []

    def executors(self):
        found = []
        for each in self.processes():
            with suppress(psutil.Error):
                found += [each] if "ExecutorBackend" in " ".join(each.cmdline()) else []
        return found

    def wait_for(self, condition, what, seconds=900):
        def checked():
            assert self.process.poll() is None, f"the job ended:\n{self.log[-8000:]}"
            return condition()

        return wait_for(checked, what, seconds)

    def stop(self):
        started = self.processes()
        self.process.terminate()
        try:
            assert self.process.wait(120) == 0, self.log[-8000:]
            wait_for(lambda: not any(map(_is_alive, started)), "the job's processes to end")
        finally:
            _kill(started)

    def kill(self):
        if self.process is not None and self.process.poll() is None:
            _kill(self.processes())
            self.process.wait()


class Pair:
    """One daemon on a model's events, and another on the summaries of a job that reads the same."""

    def __init__(self, folder, broker, topic, models, partitions=1, kafka=None, **spark):
        self.broker, self.topics, self.daemons = broker, {}, []
        own = {}
        for name, settings in models.items():
            self.topics[name] = {f"{side}_topic": topic(partitions) for side in SIDES}
            own[name] = settings | self.topics[name] | {"idle_after": "1d"}
        section = {"summaries_topic": topic(), "batch_interval": "1s", "conf": CONF} | spark
        on_spark = {name: each | {"spark": section | {"checkpoint": name}} for name, each in own.items()}
        for place, chosen in (("single", own), ("merging", on_spark)):
            access = {"bootstrap_servers": broker.address, "output_topic": topic()} | (kafka or {})
            self.daemons.append(Daemon(folder / place, {"kafka": access, "models": chosen}))
        self.single, self.merging = self.daemons

    def __enter__(self):
        for daemon in self.daemons:
            daemon.start()
        return self

    def __exit__(self, *_):
        for daemon in self.daemons:
            daemon.kill()

    def write(self, model, side, events, partition=0):
        values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in events]
        write(self.broker, self.topics[model][f"{side}_topic"], values, partition)

    def catch_up(self, job, model):
        """Wait until the job has got as far as the single daemon."""
        names = (
            "outcomes_total",
            "predictions_total",
            "watermark_timestamp_seconds",
            "outcome_watermark_timestamp_seconds",
        )

        def is_level():
            time.sleep(1)
            # Both are read anew, since the single daemon may still be at work too.
            return self.single.value("predictions_total", model=model) and all(
                self.merging.value(name, model=model) == self.single.value(name, model=model)
                for name in names
            )

        job.wait_for(is_level, "the job to catch up")

    def assert_same(self):
        """Returns the results."""
        results, series = [], []
        for daemon in (self.merging, self.single):
            daemon.settle()
            messages = read_topic(self.broker.address, daemon.config["kafka"]["output_topic"])
            results.append(comparable(json.loads(value) for value, _ in messages))
            series.append({key: value for key, value in daemon.metrics().items() if _is_of_events(*key)})
        assert_same(*results)
        assert_same(*series)
        assert self.merging.value("alert_firing", alert="spark") == 0
        return list(results[0].values())


def _is_of_events(name, labels):
    labels = dict(labels)
    is_other = any(word in name for word in _NOT_OF_THE_EVENTS) or labels.get("alert") in ("spark", *LOSSES)
    # The times of those alerts also decide how incidents are numbered.
    is_other |= name == "tidegauge_alert_incident_id"
    return "model" in labels and not is_other


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _kill(processes):
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            each.send_signal(signal.SIGKILL)
