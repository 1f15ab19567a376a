"""The commands on stored state, and the routes on the same state."""

import json
from contextlib import closing

import pytest
import yaml
from click.testing import CliRunner
from fastapi.testclient import TestClient

from monitor.cli import cli
from monitor.config.load import load_config
from monitor.daemon.http import create_app
from monitor.engine.engine import Engine
from monitor.state.directory import StateDirectory
from tests.support.engine import HOUR, NOW, at
from tests.support.incidents import SETTINGS, make_reference, traffic

ROUTE = "/api/v1/models/m"
WRITER = {"Authorization": "Bearer a-long-enough-secret"}


@pytest.fixture
def config(tmp_path, bench, monkeypatch):
    """That of a stopped daemon, whose model has had one break and is in a second."""
    monkeypatch.setenv("WRITER", "a-long-enough-secret")
    settings = SETTINGS | {"task": "binary", "reference": make_reference(tmp_path)}
    server = {"tokens": [{"secret": {"env": "WRITER"}, "can": ["write"]}]}
    path = tmp_path / "config.yaml"
    path.write_text(yaml.safe_dump({"state_dir": "state", "server": server, "models": {"m": settings}}))
    made = bench(backtest=False, **settings).play(*traffic(0, 78, (12, 30), (66, 99)))
    made.commit()
    with (directory := StateDirectory(tmp_path / "state")).locked(), closing(directory.open_store()) as store:
        for key, value in made.store.committed_items(b"", b"\xff"):
            store.put(key, value)
        store.commit()
    return path


def run(config, command, *arguments, status=0):
    result = CliRunner().invoke(cli, [command, str(config), *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout if status == 0 else result.stderr


class AtOnce:
    """Calls without the engine's thread."""

    write_statuses = None

    def __init__(self, engine):
        self._engine = engine

    async def ask_model(self, name, function):
        return function(self._engine.models[name])

    change_model = ask_model


def test_commands_and_routes_agree_and_forget_reaches_the_examples(config):
    listed = json.loads(run(config, "incidents", "m", "--json"))["incidents"]
    assert ["end" in each for each in listed] == [True, False]
    first = json.loads(run(config, "incidents", "m", "1", "--json"))
    told = run(config, "incidents", "m", "1")
    assert told.index("amount: ") < told.index("What to do next") < told.index("Before and during")
    assert "no incident 9" in run(config, "incidents", "m", "9", status=2)

    run(config, "forget", "m", "--id", first["rows"].pop(0)["id"])
    run(config, "mute", "m", "--column", "amount", "--for", "3d", "--why", "known", "--who", "ana")
    run(config, "note", "m", "--from", at(11 * HOUR), "--to", at(30 * HOUR), "release 7", "--exclude")
    overview = run(config, "incidents")
    assert "by ana: known" in overview
    assert "excluded from baselines" in overview
    assert "still open" not in overview
    shown = json.loads(run(config, "incidents", "m", "1", "--json"))
    assert shown["rows"] == first["rows"]

    loaded = load_config(config)
    directory = StateDirectory(loaded.state_dir)
    with directory.locked(), closing(directory.open_store()) as store:
        engine = Engine(loaded, store, lambda _: None, NOW.wall - 10**15)
        app = create_app(loaded, lambda: engine.snapshot(0), AtOnce(engine), lambda: None, lambda: None)
        client = TestClient(app)
        assert client.get(f"{ROUTE}/incidents/1").json() == shown
        assert client.get(f"{ROUTE}/incidents/9").status_code == 404
        assert client.delete(f"{ROUTE}/mutes?column=amount").status_code == 401
        assert client.delete(f"{ROUTE}/mutes?column=amount", headers=WRITER).json()["who"] == "ana"
        assert "end" not in client.get(f"{ROUTE}/incidents").json()["incidents"][-1]
        mute = {"column": "amount", "for": "1h", "why": "again"}
        assert client.post(f"{ROUTE}/mutes", json=mute | {"for": "x"}, headers=WRITER).status_code == 400
        assert client.post(f"{ROUTE}/mutes", json=mute, headers=WRITER).json()["why"] == "again"
        note = client.post(f"{ROUTE}/notes", json={"from": at(0), "text": "deploy"}, headers=WRITER).json()
        assert (note["id"], note["start"], note["end"]) == (2, at(0), at(0))
        client.delete(f"{ROUTE}/notes/1", headers=WRITER)
        assert client.get(f"{ROUTE}/notes").json() == {"notes": [note]}
        assert '<h3 id="input_drift">' in client.get("/runbook").text
        engine.close()
