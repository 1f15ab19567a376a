"""A fleet in the real daemon: its first start, a scrape, its idle time and a restart."""

import re
import shutil
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from urllib.error import HTTPError

from confluent_kafka import Producer

from benchmarks.speed.measure import cpu_seconds, peak_megabytes
from benchmarks.speed.traffic import Traffic
from tests.support.daemon import Daemon

PARTITIONS = 64
TOPICS = ("predictions", "outcomes")
_PREDICTIONS_OF_A_MODEL = 4 * PARTITIONS
_HOURS = 3
# Past the default `idle_after`, and the minutes in which silence then closes the traffic's last steps.
_SETTLING_SECONDS = 240
_IDLE_SECONDS = 120
_KEPT = {
    "alerts": r'alert_firing\{model="(\w+)"',
    "psi": r'drift_score\{model="(\w+)",column="\w+",method="psi"',
    "evidence": r'alert_evidence_ratio\{model="(\w+)"',
    "headline": r'performance\{model="(\w+)",metric="roc_auc"',
}


def fleet(folder, checkout, address, references):
    models = {f"m{n}": {"task": "binary", "reference": str(path)} for n, path in enumerate(references)}
    config = {"kafka": {"bootstrap_servers": address}, "commit_interval": "5s", "models": models}
    return Daemon(folder, config, ["env", f"PYTHONPATH={checkout}", sys.executable, "-P", "-m", "monitor"])


def send_traffic(address, models):
    """Every model's events reach every partition. Returns how many there are."""
    count = models * _PREDICTIONS_OF_A_MODEL
    traffic, sent = Traffic(count, models=models, per_hour=count // _HOURS), Counter()
    producer = Producer({"bootstrap.servers": address, "linger.ms": 50, "log_level": 0})
    for number, (side, _, value) in enumerate(traffic.messages(), 1):
        sent[own := (side, re.search(r'"model":"(\w+)"', value)[1])] += 1
        producer.produce(TOPICS[side], value, partition=sent[own] % PARTITIONS)
        if number % 40_000 == 0:
            producer.flush()
    producer.flush()
    return traffic.events


def start(daemon):
    """Until it is ready, while another thread keeps asking for the probe and the page."""
    began, answers, ready = time.monotonic(), [], threading.Event()

    def ask():
        while not ready.wait(2 if answers else 0.05):
            for path in ("/healthz", "/"):
                with suppress(OSError):
                    asked = time.monotonic()
                    daemon.get(path)
                    now = time.monotonic()
                    answers.append((now - began, now - asked, cpu_seconds(daemon.process.pid)))

    def is_ready():
        time.sleep(0.2)
        with suppress(HTTPError):
            return daemon.get("/readyz")

    daemon.spawn()
    (asking := threading.Thread(target=ask, daemon=True)).start()
    daemon.wait_for(is_ready, "the daemon to be ready", 3600)
    figures = {"cpu": cpu_seconds(daemon.process.pid), "seconds": time.monotonic() - began}
    ready.set()
    asking.join()
    figures["peak MB"] = peak_megabytes(daemon.process.pid)
    if answers:
        figures |= {"first answer": answers[0][0], "slowest answer": max(each[1] for each in answers)}
        figures["cpu at the first answer"] = answers[0][2]
    return figures


def first_start(daemon):
    try:
        return start(daemon)
    finally:
        daemon.kill()
        shutil.rmtree(daemon.folder)


def whole_life(daemon, events):
    """Yields each stage's name and figures."""
    try:
        yield "first start", start(daemon)
        while _total(daemon.get("/metrics"), "(?:predictions|outcomes)_total") < events:
            time.sleep(5)
        time.sleep(_SETTLING_SECONDS)
        before = cpu_seconds(daemon.process.pid)
        time.sleep(_IDLE_SECONDS)
        yield "idle", {"percent of a core": 100 * (cpu_seconds(daemon.process.pid) - before) / _IDLE_SECONDS}
        yield "scrape", _scrape(daemon)
        daemon.kill()
        yield "restart", start(daemon)
    finally:
        daemon.kill()
        shutil.rmtree(daemon.folder)


def _scrape(daemon):
    """Scrapes are far enough apart that each renders a new snapshot."""
    seconds = []
    for _ in range(3):
        time.sleep(15)
        began = time.monotonic()
        text = daemon.get("/metrics")
        seconds.append(time.monotonic() - began)
    figures = {"slowest": max(seconds), "series": text.count("\ntidegauge_")}
    figures["dropped"] = _total(text, "series_dropped")
    for name, pattern in _KEPT.items():
        series = Counter(re.findall(f"\ntidegauge_{pattern}", text))
        figures |= {f"models with {name}": len(series), f"least {name}": min(series.values(), default=0)}
    return figures


def _total(text, name):
    return sum(map(float, re.findall(rf"^tidegauge_{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))
