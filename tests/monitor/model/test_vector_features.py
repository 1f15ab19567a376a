"""Vector features through the engine."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from monitor.common.errors import InputError
from monitor.common.vectors import lengths
from monitor.config.load import build_config
from monitor.engine.forget import Eraser, Selection
from monitor.engine.mutes import mute_column
from monitor.engine.periods import column_detail, period_figures
from monitor.engine.periods.rows import sampled_rows
from monitor.engine.rebaseline import rebaseline_on_period
from sinks.figures_json import column_as_json
from sinks.row_files import encode_rows
from tests.support.engine import HOUR, NOW, START, Bench, assert_same, by_id
from tests.support.vectors import embeddings, vector_events, write_vector_reference

COLUMNS = {"emb", "emb.topic", "emb.norm", "emb.status", "score"}
USUAL = embeddings(240, 3)
NEW_SUBJECT = embeddings(240, 3, (0.3, 0.2, 0.1, 0.1, 0.3))
MICROS = 1_000_000


@pytest.fixture
def model(bench, tmp_path):
    def make(rows=1000, columns=None, **settings):
        reference = write_vector_reference(tmp_path, rows, **columns or {})
        return bench(reference, outcomes_topic=None, **settings)

    return make


def after_two_hours(vectors):
    return vector_events(embeddings(120, 2)) + vector_events(vectors, 2 * HOUR)


def firing(run):
    return run.lines("alert", state="firing")


@pytest.mark.parametrize(
    ("vectors", "words", "critical"),
    [
        (NEW_SUBJECT, "looks like a new subject", None),
        (embeddings(240, 3, (0.1, 0.1, 0.1, 0.7, 0)), "a new mix of the reference's topics", False),
        (USUAL * 2, "100% of vectors have a norm other than 1, normally 0%", True),
        (USUAL[:, :12], "100% of vectors have a length other than 24 dimensions", True),
        (USUAL * 0, "100% of vectors are all zeros", True),
        (USUAL * (np.arange(240) % 3 > 0)[:, None], "of vectors are all zeros", True),
        (USUAL[[0] * 240], "100% of vectors repeat another", True),
        ([None] * 240, "100% of vectors are missing", True),
        ([[1.0, None] * 12] * 240, "are not lists of finite numbers", True),
    ],
)
def test_each_break_is_one_cause_under_the_features_name(model, vectors, words, critical):
    run = model().play(after_two_hours(vectors))
    assert {alert["name"] for alert in firing(run)} == {"input_drift"}
    assert firing(run)[0]["time"] > "2025-01-01T02:05"
    [cause] = run.model.context.alerts.causes("input_drift")
    assert cause.column == "emb"
    assert words in cause.summary
    assert critical in (None, cause.broken)


def test_healthy_vectors_are_scored_and_raise_nothing_even_when_rounded(model):
    run = model().play(after_two_hours(USUAL.round(2)))
    assert not firing(run)
    assert run.lines("drift")[-1]["columns"].keys() == COLUMNS
    [view] = [each for each in run.snapshot().alerts if each.name == "input_drift"]
    assert view.evidence.keys() == {"emb"}
    assert not view.blind_spots


def test_the_references_own_vectors_raise_nothing(model):
    assert not firing(model().play(vector_events(embeddings(1000, 1))))


def test_free_norms_that_grow_are_named_and_the_alert_ends_with_the_break(model):
    def scaled(vectors):
        return vectors * np.random.default_rng(len(vectors)).uniform(8, 12, (len(vectors), 1))

    run = model(columns={"emb": list(scaled(embeddings(1000, 1)))})
    run.play(vector_events([*scaled(USUAL[:120]), *2 * scaled(USUAL), *scaled(embeddings(400, 5))]))
    assert "norm" in firing(run)[0]["summary"]
    assert "a change of scaling" in firing(run)[0]["summary"]
    assert not run.model.context.alerts.standing()


@pytest.mark.parametrize("learned", [False, True])
def test_results_do_not_depend_on_batches_or_restarts(bench, model, learned):
    events = after_two_hours([*NEW_SUBJECT[:120], *USUAL[:30] * 0, *USUAL[:30, :5], "text", None, 3, {}])
    whole, cut = (bench(outcomes_topic=None, learn_for="2h") if learned else model() for _ in range(2))
    whole.play(events).finish()
    cut.play(events, seed=1, cuts=6, restarts=2).finish()
    assert whole.lines("drift")[-1]["columns"].keys() == COLUMNS
    assert firing(whole)
    assert whole.model.state.counts.invalid_values == {"emb": 33}
    assert_same(by_id(cut.results), by_id(whole.results))


def test_a_learned_reference_survives_a_refit_and_a_period_can_replace_it(bench):
    run = bench(outcomes_topic=None, learn_for="2h").play(after_two_hours(NEW_SUBJECT))
    run.restart(timezone="Europe/Paris")
    assert run.model.drift.inputs.kinds == {"emb": "vector"}
    assert period_figures(run.model, (START + 3 * HOUR) * MICROS).spreads["emb"].max > 0.3
    rebaseline_on_period(run.model, (START + 2 * HOUR) * MICROS, (START + 5 * HOUR) * MICROS)
    run.results.clear()
    run.play(vector_events(embeddings(180, 6, (0.3, 0.2, 0.1, 0.1, 0.3)), 6 * HOUR))
    assert not firing(run)
    assert run.lines("drift")[-1]["columns"]["emb"]["ks"] < 0.25


def test_long_vectors_keep_the_state_bounded(bench, tmp_path):
    reference = write_vector_reference(tmp_path, 300, dimensions=4096)
    whole, cut = (bench(reference, outcomes_topic=None) for _ in range(2))
    events = vector_events(embeddings(60, 2, dimensions=4096))
    whole.play(events).finish()
    cut.play(events, seed=1, cuts=3).finish()
    [kept, same] = (each.model.drift.history.windows[START * MICROS].sample for each in (whole, cut))
    assert kept.id.tolist() == same.id.tolist()
    assert lengths(kept.features["emb"]).tolist() == [4096] * 25
    assert whole.lines("drift")[0]["count"] == 60
    references = whole.model.context.references
    assert references.rows(references.current).features["emb"].dtype == float
    assert whole.model.drift.inputs.vectors["emb"].space.anchors["vector"].nbytes == 4 << 20


def test_vectors_past_the_limit_are_refused_in_a_file_and_visibly_unwatched_in_a_stream(bench, tmp_path):
    with pytest.raises(InputError, match="4,097 dimensions, and the limit is 4,096"):
        Bench(tmp_path, reference=write_vector_reference(tmp_path, 5, dimensions=4097))
    run = bench(outcomes_topic=None, features={"emb": "vector"}, learn_for="1h", min_count=3)
    totals = run.play(vector_events([[0.5] * 4097] * 12, rate=4)).finish()
    assert "the limit is 4,096" in totals["blind_spots"]["input_drift"]["emb"]
    assert run.model.state.counts.invalid_values["emb"] == 8
    assert column_detail(run.model, "emb").map is None


def test_the_columns_view_has_a_map_on_which_a_new_subject_lies_apart(model):
    run = model().play(after_two_hours(NEW_SUBJECT))
    hours = [(START + hour * HOUR) * MICROS for hour in (0, 2, 6)]
    detail = column_detail(run.model, "emb", *hours[1:])
    assert (detail.kind, detail.map.dimensions, len(detail.map.reference)) == ("vector", 24, 400)
    assert detail.parts.keys() == COLUMNS - {"emb", "score"}
    new = np.array([(each.x, each.y) for each in detail.map.period if each.distance > 0.33])
    assert 0.2 < len(new) / len(detail.map.period) < 0.4
    assert np.median(np.linalg.norm(new[:, None] - detail.map.reference, axis=2).min(1)) > 0.1
    furthest = max(detail.map.period, key=lambda each: each.distance)
    assert detail.rows.columns["id"][0] == furthest.id
    assert json.loads(json.dumps(column_as_json(detail)))["map"]["period"][0].keys() >= {"id", "x", "y"}
    assert len(column_detail(run.model, "emb", *hours[1:], compare=hours[:2]).map.reference) == 120


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_an_export_holds_the_vectors_and_serves_as_a_reference(bench, model, tmp_path, form):
    run = model().play(vector_events(USUAL[:100]))
    run.finish()
    (tmp_path / f"export.{form}").write_bytes(data := encode_rows(sampled_rows(run.model), form))
    table = pd.read_parquet(io.BytesIO(data)) if form == "parquet" else pd.read_csv(io.BytesIO(data))
    found = [json.loads(each) if form == "csv" else each for each in table["emb"]]
    assert np.array_equal(np.array(found, np.float32), USUAL[:100])
    assert bench(f"export.{form}").model.drift.inputs.kinds == {"emb": "vector"}


def test_a_private_vector_is_scored_alike_and_never_stored(model):
    events = after_two_hours([*USUAL[:120] * (np.arange(120) % 2)[:, None], *NEW_SUBJECT[:120]])
    plain, hidden = model().play(events), model(private=["emb"]).play(events)
    for mine, theirs in zip(hidden.lines("drift"), plain.lines("drift"), strict=True):
        assert mine["columns"]["emb"]["ks"] == pytest.approx(theirs["columns"]["emb"]["ks"], abs=0.02)
    assert "all zeros" in firing(hidden)[0]["summary"]
    assert "emb" not in sampled_rows(hidden.model).columns
    for run, is_stored in ((plain, True), (hidden, False)):
        run.commit()
        stored = b"".join(data for _, data in run.store.committed_items(b"", b"\xff" * 8))
        for vectors in (NEW_SUBJECT[:20], embeddings(1000, 1)[:20]):
            assert any(each[:2].tobytes() in stored for each in vectors) == is_stored


def test_forgetting_a_prediction_deletes_its_vector_from_a_learned_reference(bench):
    run = bench(outcomes_topic=None, learn_for="2h").play(after_two_hours(USUAL[:60]))
    run.commit()
    vector = embeddings(120, 2)[7].tobytes()
    assert vector in run.model.drift.inputs.vectors["emb"].space.anchors["vector"].tobytes()
    Eraser(Selection({"0-7"})).erase(run.engine.runner("m").space)
    run.commit()
    assert not any(vector in data for _, data in run.store.committed_items(b"", b"\xff" * 8))


def test_a_vector_or_one_of_its_columns_can_be_silenced(model):
    mix = after_two_hours(embeddings(240, 3, (0.1, 0.1, 0.1, 0.7, 0)))
    assert not firing(model(never_alert_on=["emb.topic"]).play(mix))
    zeros = after_two_hours(USUAL[:60] * 0)
    limit = {"score": "psi", "above": 2}
    assert not firing(model(never_alert_on=["emb"], thresholds=[limit]).play(zeros))
    muted = model()
    mute_column(muted.model, "emb", "1d", "a migration", "me", NOW.wall)
    assert not firing(muted.play(zeros))


def test_zeros_in_one_small_segment_are_named_there(model):
    countries = ["FR" if row % 20 == 0 else "DE" for row in range(4200)]
    run = model(4200, {"country": countries}, segments=["country"])
    vectors = embeddings(900, 2) * (np.array(countries[:900]) != "FR")[:, None]
    run.play(vector_events(vectors, rate=150, country=countries))
    summaries = [alert["summary"] for alert in run.lines("alert", name="segment_drift")]
    assert "country=FR: emb: 100% of vectors are all zeros" in summaries[0]
    assert not run.model.analyses.faults


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"spark": {"summaries_topic": "s", "checkpoint": "c"}, "reference": "r.csv"},
            "features.emb: vector",
        ),
        ({"segments": ["emb"]}, "emb is a vector"),
        ({"data_quality": {"ranges": {"emb": {"min": 0}}}}, "emb is a vector"),
        ({"features": {"emb": "vector", "emb.norm": "numeric"}}, "emb.norm is a column of the vector emb"),
    ],
)
def test_what_cannot_work_is_refused_by_name(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        build_config(
            {"models": {"m": {"task": "binary", "features": {"emb": "vector"}} | keys}}, tmp_path / "c"
        )
