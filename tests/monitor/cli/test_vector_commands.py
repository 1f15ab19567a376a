"""Vector features in the commands, on the page and in the metrics."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

from monitor.checking.findings import CheckOutput
from monitor.checking.model import ModelCheck
from monitor.cli import cli
from monitor.config.load import build_config
from monitor.daemon.page import answer
from monitor.drill.vector_kinds import VECTOR_KINDS
from sinks.page.address import Address
from sinks.page.render import render_page
from sinks.prometheus.exposition import render
from tests.support.engine import NOW
from tests.support.vectors import embeddings, vector_events, write_vector_reference


def run(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def test_init_declares_a_vector_and_check_describes_it(tmp_path):
    text = run("init", "--reference", tmp_path / write_vector_reference(tmp_path, 300))
    assert "emb: vector  # 24 dimensions" in text
    (tmp_path / "config.yaml").write_text(text)
    assert "emb (24 dimensions)" in run("check", tmp_path / "config.yaml", "--offline")


def test_check_names_vectors_in_messages_that_could_not_be_scored(tmp_path):
    config = build_config(
        {"models": {"m": {"task": "binary", "features": {"emb": "vector"}}}}, tmp_path / "c"
    )
    check = ModelCheck(report := CheckOutput(), "m", config.models["m"], {})
    for values in ([[0.5] * 24, "[" + "0.5," * 23 + "1]", None], [[0.5] * 12], [[0.5] * 5000], ["red"]):
        check._vectors("emb", values, 24)
    assert not report.warnings
    for error, words in zip(report.errors, ("12 dimensions", "limit is 4,096", "not vectors"), strict=True):
        assert words in error


def test_backtest_finds_zero_vectors_in_a_csv_file(tmp_path):
    vectors = embeddings(240, 2)
    vectors[120:] = 0
    events = pd.DataFrame(vector_events(vectors)).drop(columns="features").assign(emb=vectors.tolist())
    events.to_csv(tmp_path / "log.csv", index=False)
    reference = tmp_path / write_vector_reference(tmp_path, 600)
    lines = map(
        json.loads, run("backtest", tmp_path / "log.csv", "--reference", reference, "--json").splitlines()
    )
    assert "of vectors are all zeros" in next(each for each in lines if each["kind"] == "alert")["summary"]


def test_the_page_draws_the_map_and_the_metrics_have_each_column(bench, tmp_path):
    live = bench(write_vector_reference(tmp_path, 300), outcomes_topic=None)
    events = vector_events(embeddings(100, 2))
    events[0]["id"] = "<b>"
    live.play(events).commit()
    snapshot, address = live.engine.snapshot(NOW.wall), Address(model="m", column="emb")
    html = render_page(snapshot, address, answer(live.model, address))
    drawing = html.partition('<svg class="map"')[2].partition("</svg>")[0]
    assert drawing.count("<circle") == 300 + answer(live.model, address).column.count
    assert "&lt;b&gt;: topic" in drawing
    metrics = render(snapshot, 10_000).decode()
    assert all(f'column="emb{part}"' in metrics for part in ("", ".topic", ".norm", ".status"))


@pytest.mark.slow
def test_a_drill_breaks_the_vectors(tmp_path):
    reference = write_vector_reference(tmp_path, 3000)
    events = vector_events(embeddings(24 * 8 * 8, 2), rate=8)
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, events)))
    model = f"{{task: binary, reference: {reference}, outcomes_topic: null, window: 1d, step: 1h}}"
    (tmp_path / "config.yaml").write_text(f"models:\n  m: {model}")
    output = run("drill", tmp_path / "config.yaml", "--predictions", tmp_path / "p.jsonl", "--json")
    caught = {
        each["break"]: each["caught"] for each in map(json.loads, output.splitlines()) if each.get("column")
    }
    assert caught.keys() == {"null", *(kind.name for kind in VECTOR_KINDS)}
    assert all(caught[name] for name in caught.keys() - {"mix"})
