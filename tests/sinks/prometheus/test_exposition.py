import re
import subprocess
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from sinks.page.health import main_metric
from sinks.prometheus import exposition
from sinks.prometheus.collector import MAX_DESCRIBED_CAUSES, MAX_SUMMARY_CHARACTERS
from sinks.prometheus.declaration import METRICS, Rank
from sinks.prometheus.exposition import Exposition, render
from sinks.prometheus.metrics import RESERVED_LABELS
from sinks.snapshot import AlertCause, ModelSnapshot, Snapshot
from tests.support.programs import require
from tests.support.snapshots import (
    ALERT_KINDS,
    CAUSE,
    NOW,
    SENTENCE,
    alerts,
    rich_model,
    rich_snapshot,
    weighted_model,
)

EVERYTHING = rich_snapshot(weighted_model("flights"), missing_topics=("outcomes",))
AWKWARD = 'a"b\\n\\\n} 1\n# %s{é}'


def samples(snapshot, max_series=50_000):
    families = text_string_to_metric_families(render(snapshot, max_series).decode())
    return [
        sample for family in families for sample in family.samples if sample.name.startswith("tidegauge_")
    ]


def named(snapshot, name, max_series=50_000):
    return [sample for sample in samples(snapshot, max_series) if sample.name == f"tidegauge_{name}"]


@pytest.mark.parametrize(
    ("name", "labels", "value"),
    [
        ("predictions_total", {}, 1000),
        ("outcomes_total", {}, 900),
        ("matched_total", {}, 800),
        ("duplicates_total", {}, 7),
        ("rejected_total", {"reason": "no_id"}, 0),
        ("drift_score", {"column": "distance", "method": "psi"}, 1 / 4),
        ("missing_ratio", {"column": "distance"}, 1 / 3),
        ("performance", {"metric": "accuracy"}, 1 / 7),
        ("label_coverage_ratio", {}, 0.8),
        ("changes_total", {"detector": "ddm", "level": "warning"}, 1),
        ("alert_firing", {"alert": "input_drift", "severity": "warning"}, 1),
        ("alert_firing", {"alert": "performance", "severity": "critical"}, 0),
        ("alert_cause", {"alert": "input_drift", "column": "distance"}, 1),
        ("model_info", {"task": "binary", "team": "ops"}, 1),
        ("watermark_timestamp_seconds", {}, NOW - 5),
        ("outcome_watermark_timestamp_seconds", {}, NOW - 9),
        ("confusion_pairs", {"actual": "0", "predicted": "1"}, 60),
        ("reliability_predicted_ratio", {"bin": "0.1"}, 0.05),
    ],
)
def test_a_figure_has_its_public_name_and_labels(name, labels, value):
    wanted = {"model": "flights", **labels}
    assert [sample.value for sample in named(EVERYTHING, name) if sample.labels == wanted] == [value]


def test_every_declared_metric_is_rendered():
    assert {sample.name for sample in samples(EVERYTHING)} == {metric.name for metric in METRICS}


def test_promtool_finds_no_fault():
    text = render(rich_snapshot(rich_model(), rich_model(AWKWARD), missing_topics=("t",)), 50_000)
    checked = subprocess.run(
        [require("promtool", "prometheus"), "check", "metrics"], input=text, capture_output=True
    )
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_undefined_figures_and_the_daemon_are_left_out():
    names = {
        each.name for each in samples(Snapshot("1", NOW, (ModelSnapshot("m", "binary", "learning", 60),)))
    }
    assert "tidegauge_predictions_total" in names
    assert not [name for name in names if re.search("coverage|watermark|drift|performance|broker", name)]


def test_numpy_numbers_are_plain_numbers():
    model = rich_model(label_coverage=np.float64(0.25), pending=np.int64(3))
    assert named(rich_snapshot(model), "label_coverage_ratio")[0].value == 0.25
    assert named(rich_snapshot(model), "pending_predictions")[0].value == 3


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.text('"\\\n{},=%# né', min_size=1, max_size=8) | st.just(AWKWARD))
def test_users_text_stays_text(text):
    model = rich_model(
        text, labels={"team": text}, alerts=alerts(drift_threshold=[AlertCause(text, text, NOW)])
    )
    [cause] = named(rich_snapshot(model), "alert_cause_start_timestamp_seconds")
    assert [cause.labels[name] for name in ("model", "team", "column", "summary")] == [text] * 4


def test_a_lone_surrogate_does_not_fail_the_scrape():
    assert named(rich_snapshot(rich_model("a\ud800")), "model_info")[0].labels["model"] == "a?"


def test_causes_of_one_column_share_a_flag_and_keep_their_sentences():
    snapshot = rich_snapshot(
        rich_model(alerts=alerts(drift_threshold=[CAUSE, CAUSE, replace(CAUSE, summary="ks")]))
    )
    described = named(snapshot, "alert_cause_start_timestamp_seconds")
    assert len(named(snapshot, "alert_cause")) == 1
    assert [(each.labels["summary"], each.value) for each in described] == [
        (SENTENCE, NOW - 600),
        ("ks", NOW - 600),
    ]


def test_only_the_newest_causes_are_described_and_briefly():
    causes = [AlertCause(f"c{age}", "x" * 5000, NOW - age) for age in range(200)]
    snapshot = rich_snapshot(rich_model(alerts=alerts(input_drift=causes)))
    described = named(snapshot, "alert_cause_start_timestamp_seconds")
    assert len(named(snapshot, "alert_cause")) == 200
    assert {each.labels["column"] for each in described} == {f"c{age}" for age in range(MAX_DESCRIBED_CAUSES)}
    assert {len(each.labels["summary"]) for each in described} == {MAX_SUMMARY_CHARACTERS}


def test_a_series_with_a_models_own_labels_has_only_reserved_ones_beside_them():
    labelled = [each for each in samples(EVERYTHING) if "team" in each.labels]
    assert {label for each in labelled for label in each.labels} - RESERVED_LABELS == {"team"}


@pytest.mark.parametrize("max_series", [220, 333, 700, 1000, 50_000])
def test_the_cap_holds_and_counts_what_it_drops(max_series):
    snapshot = rich_snapshot(rich_model("a", 100), rich_model("b", 5))
    lines = [line for line in render(snapshot, max_series).splitlines() if not line.startswith(b"#")]
    [dropped] = named(snapshot, "series_dropped", max_series)
    assert len(lines) <= max_series
    assert dropped.value == len(samples(snapshot)) - len(samples(snapshot, max_series))
    assert dropped.value == 0 or len(lines) >= max_series - 6


def test_counters_and_alerts_outlast_any_cap():
    essential = {metric.name for metric in METRICS if metric.rank is Rank.ESSENTIAL}
    assert {
        metric.name for metric in METRICS if metric.kind == "counter" or "alert" in metric.name
    } - essential == {"tidegauge_alert_evidence_ratio"}, "it has a series for every column, firing or not"
    assert {sample.name for sample in samples(EVERYTHING, 1)} == essential
    assert len(named(EVERYTHING, "alert_firing", 1)) == len(ALERT_KINDS)


def test_wide_models_share_the_loss_and_spare_a_narrow_one():
    snapshot = rich_snapshot(rich_model("a", 200), rich_model("b", 200), rich_model("narrow", 5))
    scores = named(snapshot, "drift_score", 1500)
    kept = Counter(sample.labels["model"] for sample in scores)
    assert kept["narrow"] == 5 * 7
    assert abs(kept["a"] - kept["b"]) <= 1
    assert sum(sample.labels["method"] == "psi" for sample in scores) == 405
    assert not named(snapshot, "confusion_pairs", 1500)


def test_a_snapshot_is_collected_once_and_a_removed_model_leaves_nothing(monkeypatch):
    collected, collect = [], exposition.collect_model
    monkeypatch.setattr(
        exposition, "collect_model", lambda model: collected.append(model.name) or collect(model)
    )
    cached, both = Exposition(50_000), rich_snapshot(rich_model("a"), rich_model("b"))
    assert b'model="b"' in cached.render(both)
    assert b'model="b"' in cached.render(both)
    assert b'model="b"' not in cached.render(rich_snapshot(rich_model("a")))
    assert collected == ["a", "b", "a"]


def test_psi_evidence_and_the_main_metric_outlast_every_other_gauge():
    snapshot = rich_snapshot(rich_model("a", 20), rich_model("b", 20))

    def main(max_series):
        wanted = [{"method": "psi"}, {"metric": main_metric(snapshot.models[0])}, {}]
        return [
            sum(labels.items() <= each.labels.items() for each in named(snapshot, name, max_series))
            for name, labels in zip(
                ("drift_score", "performance", "alert_evidence_ratio"), wanted, strict=True
            )
        ]

    everything = main(50_000)
    just_enough = len(samples(snapshot, 1)) + 6 + sum(everything)
    assert all(everything)
    assert main(just_enough) == everything
    assert not named(snapshot, "reference_performance", just_enough)


def test_a_model_that_has_not_changed_is_not_collected_again(monkeypatch):
    cached, same = Exposition(50_000), rich_model("a")
    before = cached.render(rich_snapshot(same, rich_model("b")))
    collected, collect = [], exposition.collect_model
    monkeypatch.setattr(
        exposition, "collect_model", lambda model: collected.append(model.name) or collect(model)
    )
    after = cached.render(rich_snapshot(same, rich_model("b")))
    assert collected == ["b"]
    assert after.split(b"# HELP process")[0] == before.split(b"# HELP process")[0]
