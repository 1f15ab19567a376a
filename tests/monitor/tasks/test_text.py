import csv
import gzip
import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from detectors import codec
from detectors.text.scorer import Scorer
from monitor.cli import cli
from monitor.common.errors import InputError
from sinks.page.render import render_report
from tests.support.data import dataset
from tests.support.engine import HOUR, NOW, START, Bench, assert_same, by_id, outcome, prediction

NAMES = {"BLEU": "bleu", "chrF": "chrf", "TER": "ter", "WER": "wer", "CER": "cer"}
NAMES |= {"ROUGE-1": "rouge1", "ROUGE-2": "rouge2", "ROUGE-L": "rouge_l"}
CHRF = {"task": "text", "text": {"metrics": ["chrf"]}}


def translation():
    folder = dataset("translation")
    sides = [
        gzip.decompress((folder / f"{side}.jsonl.gz").read_bytes()) for side in ("predictions", "outcomes")
    ]
    return [[json.loads(line) | {"model": "m"} for line in side.splitlines()] for side in sides]


@pytest.mark.parametrize("version", ["Lan-Bridge", "LT22"])
@pytest.mark.slow
def test_wmt22_matches_its_reference_figures(tmp_path, version):
    expected = json.loads((dataset("translation") / "expected.json").read_text())["versions"][version]
    events = [[each for each in side if each["id"].startswith(version.lower())] for side in translation()]
    totals = Bench(tmp_path, task="text", text={"metrics": list(NAMES.values())}).play(*events).finish()
    assert totals["matched"] == expected["segments"]
    for name, key in NAMES.items():
        assert totals["metrics"][key] == pytest.approx(expected[name], abs=1e-9), name


@pytest.mark.slow
def test_a_worse_system_alerts_within_a_day_and_not_before(tmp_path):
    bench = Bench(tmp_path, **CHRF, learn_for="992m").play(*translation())
    bench.finish()
    first = bench.lines("alert")[0]
    assert (first["name"], first["state"]) == ("performance", "firing")
    assert "2025-01-02T09:04:00Z" < first["time"] <= "2025-01-03T09:04:00Z"
    assert first["summary"].startswith("loss: sentence chrF is below")


def stream(hours=8):
    """Each text has a word that occurs nowhere else. Outcomes come in parts, with corrections and gaps."""
    rng = np.random.default_rng(0)
    predictions, outcomes = [], []
    for row in range(hours * 30):
        time, words = row * 120, " ".join(rng.choice(["ab", "cd", "ef"], 5))
        text = f"quokka {words}"
        predictions.append(
            prediction(row, time, text=text, input="quokka?", group=row // 3, samples=[text, "x"])
        )
        parts = [{"references": ["quokka ab ab"]}, {"label": row % 2}, {"references": [f"{words} quokka"]}]
        parts += [{"edited": "quokka cd"}]
        for place, part in enumerate(parts[: 0 if row % 45 == 7 else 1 + row % 4]):
            outcomes.append((time + 600 + 1000 * place, row, part))
    return predictions, [
        outcome(row, time, **part) for time, row, part in sorted(outcomes, key=lambda each: each[:2])
    ]


def test_results_do_not_depend_on_cuts_or_restarts(tmp_path):
    settings = {"task": "text", "text": {"metrics": ["chrf", "hter", "rouge_l"]}, "learn_for": "2h"}
    whole = Bench(tmp_path / "whole", **settings).play(*stream())
    cut = Bench(tmp_path / "cut", **settings).play(*stream(), seed=2, restarts=6)
    whole.finish(), cut.finish()
    assert_same(by_id(cut.results), by_id(whole.results))
    assert whole.results[-1]["metrics"].keys() == {"chrf", "hter", "rouge_l", "label_mean", "truncated_share"}


def test_a_correction_leaves_nothing_behind(tmp_path):
    said = [prediction(1, 0, text="the cat sat")]
    final = {"references": ["the cat sat down"], "edited": "a cat sat", "label": True}
    parts = [outcome(1, 5, references="dogs", label=0)]
    parts += [outcome(1, 600 * place, **{key: final[key]}) for place, key in enumerate(final, 1)]
    expected = Bench(tmp_path / "once", task="text").play(said, [outcome(1, 5, **final)]).finish()["metrics"]
    assert Bench(tmp_path / "parts", task="text").play(said, parts, seed=0).finish()["metrics"] == expected
    assert (expected["hter"], expected["label_mean"]) == (pytest.approx(100 / 3), 1)


def test_each_pair_is_scored_once(tmp_path, monkeypatch):
    calls, statistics = [], Scorer.statistics
    monkeypatch.setattr(Scorer, "statistics", lambda *given: calls.append(given[1]) or statistics(*given))
    bench = Bench(tmp_path, **CHRF, learn_for="1h", segments=["x"]).play(
        [prediction(row, row * 60, {"x": "a"}, text=f"text {row}") for row in range(300)],
        [outcome(row, row * 60 + 5, references="text") for row in range(300)],
    )
    bench.finish()
    assert bench.model.performance.alerter.baseline is not None
    assert len(calls) == 300


def test_no_text_is_shown_or_outlives_the_join(tmp_path):
    bench = Bench(tmp_path, backtest=False, **CHRF, learn_for="2h", outcome_horizon="1h").play(*stream())
    bench.commit()
    page = render_report(bench.engine.snapshot(NOW.wall))
    assert all(word in page for word in ("chrF", "Self consistency", "text_length"))
    assert "quokka" not in page + json.dumps(bench.results)
    cohorts, library = bench.model.performance.cohorts, bench.model.context.references
    kept = [cohorts.contents(each) for each in cohorts.between()]
    kept += [library.pairs(library.current), library.rows(library.current)]
    assert b"chrf" in codec.encode(kept)
    assert b"quokka" not in codec.encode(kept)


def test_measures_of_the_text_alone_are_reported_as_means(tmp_path):
    events = [
        {"text": '{"answer": 4}', "logprobs": [math.log(0.5)] * 3, "group": "sum"},
        {"text": "I cannot help with that.", "logprobs": [None, {"logprob": math.log(0.25)}], "group": "sum"},
        {"text": " ", "samples": ["so 1, or 4", "4.", 4, "it is 4", "5"], "logprobs": [0.9]},
        {"text": "4, says a@example.org", "group": "sum", "samples": "4"},
        {"text": ["parts"]},
    ]
    text = {"patterns": {"braces": r"^\{"}, "answer": r"(\d+)"}
    bench = Bench(tmp_path, task="text", outcomes_topic=None, text=text)
    totals = bench.play([prediction(row, row, **each) for row, each in enumerate(events)]).finish()
    quarters = ("empty", "valid_json", "refusal", "personal_data", "matches_braces", "paraphrase_agreement")
    expected = dict.fromkeys(quarters, 0.25) | {
        "length": 14.75,
        "repetition": 0,
        "perplexity": 3,
        "self_consistency": 0.8,
    }
    assert totals["outputs"] == pytest.approx({f"text_{name}": value for name, value in expected.items()})
    assert totals["invalid_values"] == {"text": 1, "logprobs": 1, "samples": 1}


def test_a_wave_of_refusals_alerts(tmp_path):
    texts = ["Here is the list for you", "I cannot help with that."]
    events = [prediction(row, row * 30, text=texts[row > 1440 and row % 3 == 0]) for row in range(1800)]
    bench = Bench(tmp_path, task="text", outcomes_topic=None, learn_for="6h").play(events)
    (alert,) = bench.lines("alert")
    assert (alert["name"], alert["columns"]) == ("prediction_drift", ["text_refusal"])
    assert alert["time"].startswith(("2025-01-01T12", "2025-01-01T13"))


@pytest.mark.parametrize("quality", ["label", "wer"])
def test_the_chosen_score_feeds_the_alert_though_few_outcomes_have_it(tmp_path, quality):
    def answer(row):
        bad = row > 720 or row % 30 == 0
        own = (
            {"label": "down" if bad else "up"}
            if quality == "label"
            else {"references": "x y" if bad else "a b"}
        )
        return own if row % 3 == 0 else {"edited": "a"}

    bench = Bench(
        tmp_path, task="text", text={"metrics": ["wer"]}, quality=quality, positive_label="up", learn_for="6h"
    )
    bench.play(
        [prediction(row, row * 60, text="a b") for row in range(1200)],
        [outcome(row, row * 60 + 5, **answer(row)) for row in range(1200)],
    )
    (alert,) = bench.lines("alert")
    assert alert["summary"].startswith(
        "loss: label is below 1" if quality == "label" else "loss: WER is above 0"
    )
    assert alert["time"] > "2025-01-01T12"


def test_long_texts_are_cut_and_counted_and_bad_outcomes_are_not_quoted(tmp_path):
    bench = Bench(tmp_path, task="text", text={"metrics": ["cer"], "max_length": 4}).play(
        [prediction(1, 0, text="abcd"), prediction(2, 0, text="abcd" + "x" * 100)],
        [outcome(row, 9, references=["abcd", " "]) for row in (1, 2)]
        + [outcome(1, 20, **each) for each in ({"label": "quokka"}, {"references": [["quokka"]]}, {})],
    )
    assert bench.finish()["metrics"] == {"cer": 0, "truncated_share": 0.5}
    assert len(bench.rejects) == 3
    assert "quokka" not in str(bench.rejects)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_files_keep_texts_as_they_are_and_init_reads_them(tmp_path, kind):
    texts = ["null", " 3.0", "", '{"a": 1}', "True", "[1] cited"] * 7
    rows = [
        {"id": row, "timestamp": START + row * HOUR // 60, "input": f"quokka {row % 2}", "text": text}
        | {"references": [text or "x", "other"], "latency": 0.5}
        for row, text in enumerate(texts)
    ]
    table, path = pd.DataFrame(rows), tmp_path / f"chat.{kind}"
    if kind == "csv":
        table.assign(references=table.references.map(json.dumps)).to_csv(
            path, index=False, quoting=csv.QUOTE_ALL
        )
    else:
        table.to_parquet(path) if kind == "parquet" else table.to_json(path, orient="records", lines=True)

    def run(*arguments):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    config = tmp_path / "config.yaml"
    config.write_text(run("init", "--reference", path) + f"    text: {{cider_corpus: {path.name}}}\n")
    assert "text_length" in run("check", config, "--offline")
    files = ("--predictions", path, "--outcomes", path)
    *lines, totals = map(json.loads, run("replay", config, *files, "--json").splitlines())
    assert totals["outputs"]["text_length"] == pytest.approx(np.mean(list(map(len, texts))))
    assert (totals["metrics"]["cer"], totals["serving"]["latency_p99"]) == (pytest.approx(1 / 29), 0.5)
    assert totals["metrics"]["cider"] > 0
    columns = next(each for each in lines if each["kind"] == "drift")["columns"]
    assert columns["text_length"]["psi"] == columns["serving_latency"]["psi"] == 0
    assert all(name.startswith(("text_", "serving_")) for name in columns)
    assert all(word in run("replay", config, *files) for word in ("chrf", "text_empty", "latency_p95"))


@pytest.mark.slow
def test_without_the_extra_only_references_are_refused(tmp_path):
    (tmp_path / "config.yaml").write_text("models: {m: {task: text}}")
    (tmp_path / "events.jsonl").write_text(json.dumps(prediction(1, 0, text="hi", references=["hi"])))
    hide = "import sys; sys.modules.update(dict.fromkeys(['sacrebleu', 'jiwer', 'nltk', 'rouge_score']))"
    command = [sys.executable, "-c", f"{hide}; from monitor.cli import main; main()", "replay", "config.yaml"]

    def replay(*files):
        return subprocess.run([*command, *files], cwd=tmp_path, capture_output=True, text=True)

    assert "text_length" in replay("--predictions", "events.jsonl").stdout
    refused = replay("--predictions", "events.jsonl", "--outcomes", "events.jsonl")
    assert (refused.returncode, "tidegauge[text]" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text": {"metrics": ["blue"]}}, "blue is not one of bleu"),
        ({"text": {"metrics": ["cider"]}}, "cider needs cider_corpus"),
        ({"text": {"cider_corpus": "absent.csv"}}, "absent.csv"),
        ({"text": {"metrics": ["wer"]}, "quality": "chrf"}, "chrf is not one of wer, label"),
        ({"text": {"patterns": {"twice": r"(a)\1"}}}, "no backreferences"),
        ({"missing_outcome": "negative"}, "does not apply to a text model"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        Bench(tmp_path, task="text", **settings)
