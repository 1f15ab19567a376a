"""The tutorial and the client's guide, run as they are written."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.data import REPOSITORY
from tests.support.http import call
from tests.support.live import TOKEN, accepting_events
from tests.support.programs import free_port, require, wait_for

TUTORIAL = (REPOSITORY / "docs" / "tutorials" / "going-live.md").read_text()
GUIDE = (REPOSITORY / "docs" / "how-to" / "log-from-a-service.md").read_text()
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "no_proxy": "127.0.0.1",
}


def save_files(page, folder):
    for name, code in re.findall(r"Save this as\s`(.+?)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (folder / name).write_text(code)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_tutorial_ends_in_the_alert_that_it_shows(tmp_path):
    require("curl", "curl")
    page = TUTORIAL.replace("8470", str(free_port()))
    save_files(page, tmp_path)
    with subprocess.Popen(
        ["bash", "-ec", "".join(blocks(page, "sh"))],
        cwd=tmp_path,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            output = shell.communicate(timeout=400)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, output
    for shown in blocks(page, "text"):
        assert shown in output
    assert 'column="income"' not in output


@pytest.fixture
def service(tmp_path):
    """Starts the guide's service, logging to a port, and returns its process and URL."""
    save_files(TUTORIAL + GUIDE, tmp_path)
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, check=True)
    processes, port = [], free_port()

    def start(monitor_port):
        settings = {"TIDEGAUGE_URL": f"http://127.0.0.1:{monitor_port}", "TIDEGAUGE_TOKEN": TOKEN}
        command = [sys.executable, "-m", "uvicorn", "service:app", f"--port={port}", "--no-access-log"]
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT | settings))
        wait_for(lambda: call(f"http://127.0.0.1:{port}", "/openapi.json"), "the service", 180)
        return processes[0], f"http://127.0.0.1:{port}"

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_a_service_logs_through_a_kill_and_prometheus_counts_exactly(service, prometheus, tmp_path):
    model = {"task": "binary", "reference": "reference.csv"}
    daemon = Daemon(tmp_path, accepting_events(tmp_path) | {"models": {"loans": model}})
    process, url = service(daemon.port)

    def serve_loans(count):
        for n in range(count):
            loan = call(url, "/loans", {"amount": 8_000 + n, "income": 40_000}).json
            if n % 2:
                assert call(url, f"/loans/{loan['id']}/outcome?defaulted={n % 3 == 0}", b"").status == 200

    with daemon:
        server = prometheus(daemon.port, rules=True)
        serve_loans(100)
        daemon.wait_for(lambda: daemon.value("predictions_total"), "the first commit")
        serve_loans(100)
        daemon.kill()
        serve_loans(100)
        daemon.spawn()
        serve_loans(100)
        daemon.wait_for(lambda: daemon.get("/readyz"), "the restart")
        # These are still in the client's queue when the service is told to stop.
        serve_loans(10)
        process.terminate()
        process.wait(60)
        daemon.wait_until("matched_total", 205)
        daemon.wait_for(lambda: server.value("tidegauge_matched_total") == 205, "a scrape")
        totals = {"predictions": 410, "outcomes": 205, "duplicates": 0, "late": 0, "rejected": 0}
        assert {name: server.value(f"sum(tidegauge_{name}_total)") for name in totals} == totals
        assert server.query('ALERTS{alertname=~"Tidegauge(Broker|Topic).*"}') == []
