"""What is never stored, and what `forget` deletes."""

import json

import numpy as np
import pandas as pd
import pytest

from monitor.common.errors import InputError
from monitor.config.load import build_config
from monitor.daemon.control import Forget
from monitor.daemon.forgetting import forget
from monitor.engine.views import final_snapshot
from sinks.page.render import render_report
from tests.support.engine import HOUR, assert_same, at, outcome, prediction
from tests.support.fleet import Fleet, batches

FEATURES = {"salary": "numeric", "customer": "categorical", "country": "categorical"}
SETTINGS = {"task": "binary", "learn_for": "4h", "step": "30m", "min_count": 10, "outcome_horizon": "6h"}
COUNTRIES = ["Ruritania", "Freedonia", "Genovia"]
SALARY = 81_234.5


def traffic(hours=12, broken_from=None, **more):
    """Sixty rows an hour. From `broken_from`, everybody is from Latveria and earns the same."""
    random, predictions, outcomes = np.random.default_rng(1), [], []
    for n in range(hours * 60):
        features = {
            "salary": round(float(random.lognormal(10, 0.3)), 1),
            "customer": f"customer-{random.integers(8):04}",
            "country": COUNTRIES[random.integers(3)],
        } | {name: value(n) for name, value in more.items()}
        if broken_from is not None and n >= broken_from * 60:
            features |= {"country": "Latveria", "salary": SALARY}
        score = round(float(random.random()), 3)
        predictions.append(prediction(f"request-{n:05}", n * 60, features, score=score))
        outcomes.append(outcome(f"request-{n:05}", n * 60 + 900, label=int(random.random() < score)))
    return predictions, outcomes


def write_reference(folder):
    rows = [
        each["features"] | {"score": each["score"], "timestamp": at(-n * 900)}
        for n, each in enumerate(traffic()[0])
    ]
    pd.DataFrame(rows).to_csv(folder / "reference.csv", index=False)
    return "reference.csv"


@pytest.mark.parametrize("known_by", ["features", "reference"])
def test_an_undeclared_field_is_counted_but_never_stored(tmp_path, known_by):
    known = {"features": FEATURES} if known_by == "features" else {"reference": write_reference(tmp_path)}
    events = traffic(
        14, email=lambda n: f"person{n}@example.com" if n > 500 else None, blob=lambda n: "z" * 20_000
    )
    with Fleet(tmp_path, {"m": SETTINGS | known | {"review": True}}) as fleet:
        fleet.play(batches(*events, ["m"]))
        stored = fleet.stored_bytes()
    assert (b"@example.com" in stored, b"z" * 100 in stored, b"Ruritania" in stored) == (False, False, True)
    assert "@example.com" not in json.dumps(fleet.results)
    assert fleet.results_of("m", "quality")[-1]["high_cardinality_columns"] == ["email"]


def test_a_long_value_is_cut_before_it_is_queued(tmp_path):
    events = [
        prediction(n, n, {"note": f"{n}" + "z" * 900_000, "list": ["y" * 900_000]}, score=0.5)
        for n in range(5)
    ]
    with Fleet(tmp_path, {"m": SETTINGS}) as fleet:
        fleet.feed("predictions", events)
        assert sum(len(value) for _, value in fleet.store.committed_items(b"", b"\xff")) < 50_000


def test_a_field_that_becomes_a_feature_is_not_taken_for_missing(tmp_path):
    predictions, _ = traffic()
    two = {name: FEATURES[name] for name in ("salary", "customer")}
    settings = SETTINGS | {"reference": write_reference(tmp_path), "lateness": "2h"}
    with Fleet(tmp_path, {"m": settings | {"features": two}}) as fleet:
        fleet.feed("predictions", predictions[:300])
    with Fleet(tmp_path, {"m": settings | {"features": FEATURES}}) as fleet:
        fleet.feed("predictions", predictions[300:])
    lines = fleet.results_of("m", "drift")
    assert {each["columns"]["country"]["missing_share"] for each in lines if each["columns"]} == {0}
    assert {each["count"] for each in lines} == {60}


@pytest.mark.slow
@pytest.mark.parametrize("declared", [True, False])
def test_private_columns_are_monitored_and_their_values_appear_nowhere(tmp_path, declared):
    settings = SETTINGS | {"reference": write_reference(tmp_path), "segments": ["country"], "review": True}
    settings |= {"features": FEATURES} if declared else {}
    models = {"m": settings | {"private": ["Country", "salary"]}}
    events = traffic(broken_from=7)
    kafka = {"output_topic": "results", "dead_letter_topic": "dead", "review_topic": "review"}
    with Fleet(tmp_path, models, kafka=kafka) as fleet:
        fleet.play(batches(*events, ["m"]))
        fleet.feed(
            "predictions", [b'{"features": {"country": "Latveria", ', events[0][0] | {"features": "Latveria"}]
        )
        snapshot = fleet.snapshot
        report = render_report(
            type(snapshot)(snapshot.version, 0, (final_snapshot(fleet.engine.models["m"]),))
        )
        stored = fleet.stored_bytes()
    shown = json.dumps(fleet.results) + report + repr(fleet.rejects)
    for value in (*COUNTRIES, "Latveria", "81,234", "81234.5"):
        assert value not in shown
        assert value.encode() not in stored
    assert np.float64(SALARY).tobytes() not in stored
    alerts = [each for each in fleet.results if each["kind"] == "alert" and each["state"] == "firing"]
    assert {"country", "salary"} <= {column for each in alerts for column in each["columns"]}

    with Fleet(tmp_path, {"m": settings}, state_dir="open") as open_fleet:
        open_fleet.play(batches(*events, ["m"]))
    for hidden, plain in zip(*(each.results_of("m", "drift") for each in (fleet, open_fleet)), strict=True):
        for column, scores in (("country", ["psi"]), ("salary", ["psi", "ks"])):
            assert_same(
                *([each["columns"][column][name] for name in scores] for each in (hidden, plain)), 1e-6
            )


def test_making_a_column_private_drops_what_was_stored_of_it(tmp_path):
    with Fleet(tmp_path, {"m": SETTINGS}) as fleet:
        fleet.play(batches(*traffic(broken_from=7), ["m"]))
    with Fleet(tmp_path, {"m": SETTINGS | {"private": ["country"]}}) as fleet:
        assert not any(b"Latveria" in value for _, value in fleet.store.committed_items(b"", b"\xff"))
        assert fleet.model("m").counts.predictions == 720


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"predictions": {"preset": "kserve"}}, "wait on disk as they came"),
        ({"data_quality": {"formats": {"email": ".*"}}}, "email is private"),
        ({"spark": {"summaries_topic": "s", "checkpoint": "c"}}, "nor with private"),
    ],
)
def test_a_setting_that_would_store_private_values_is_refused(tmp_path, settings, words):
    with pytest.raises(InputError, match=words):
        build_config(
            {"models": {"m": {"task": "binary", "private": ["email"]} | settings}}, tmp_path / "c.yaml"
        )


RICH = SETTINGS | {
    "segments": ["customer"],
    "review": {"random_share": 0.5, "show_cases": True, "other_outcomes": True},
}
KAFKA = {"output_topic": "results", "review_topic": "review", "dead_letter_topic": "dead"}


def forgetting(fleet, *request, **named):
    return forget(fleet.state, Forget(*request, **named), fleet.work)


def test_forgetting_ids_deletes_their_bytes_and_leaves_the_rest(tmp_path):
    predictions, outcomes = traffic(14, broken_from=7)
    chosen = [f"request-{n:05}" for n in range(0, 720, 3)]
    with Fleet(tmp_path, {"m": RICH, "other": SETTINGS}, kafka=KAFKA) as fleet:
        fleet.play(batches(predictions[:720], outcomes[:700], ["m"]))
        assert sum(name.encode() in fleet.stored_bytes() for name in chosen[::40]) == 6
        answer = forgetting(fleet, "m", [*chosen, "never-seen"])
        stored = fleet.stored_bytes()
        assert [name for name in chosen if name.encode() in stored] == []
        assert b"request-00601" in stored
        assert f"name {len(chosen)} predictions" in answer
        assert "1 of the ids were not stored" in answer
        counts = fleet.play(batches(predictions[720:], outcomes[700:], ["m"], 1)).model("m").counts
    forgotten_before_their_outcomes = len(range(702, 720, 3))
    assert (counts.predictions, counts.matched) == (840, 840 - forgotten_before_their_outcomes)


@pytest.mark.slow
@pytest.mark.parametrize("private", [[], ["customer"]])
def test_forgetting_a_value_deletes_its_rows_and_its_name(tmp_path, private):
    predictions, outcomes = traffic(14, broken_from=7)
    own = [each["id"] for each in predictions[:720] if each["features"]["customer"] == "customer-0003"]
    with Fleet(tmp_path, {"m": RICH | {"private": private}}, kafka=KAFKA) as fleet:
        fleet.play(batches(predictions[:720], outcomes[:700], ["m"]))
        forgetting(fleet, "m", column="Customer", value="customer-0003")
        stored = fleet.stored_bytes()
        assert [text for text in ("customer-0003", *own) if text.encode() in stored] == []
        assert (b"customer-0004" in stored) == (not private)
        fleet.play(batches(predictions[720:], outcomes[700:], ["m"], 1))
        assert fleet.model("m").status == "monitoring"
        with pytest.raises(InputError, match="has a feature custmer"):
            forgetting(fleet, "m", column="custmer", value="customer-0003")


def test_a_model_carries_on_after_every_row_is_forgotten(tmp_path):
    predictions, outcomes = traffic(20, broken_from=14)
    with Fleet(tmp_path, {"m": RICH}) as fleet:
        fleet.play(batches(predictions[:720], outcomes[:700], ["m"]))
        forgetting(fleet, "m", [each["id"] for each in predictions[:720]])
        fleet.play(batches(predictions[720:], outcomes[700:], ["m"]))
        assert fleet.model("m").counts.predictions == 1200
        assert fleet.results_of("m", "drift")[-1]["start"] >= at(17 * HOUR)


@pytest.mark.parametrize("still_configured", [True, False])
def test_forgetting_a_model_leaves_nothing_of_it_and_all_of_the_others(tmp_path, still_configured):
    models = {"m": RICH, "other": SETTINGS}
    with Fleet(tmp_path, models, kafka=KAFKA) as fleet:
        fleet.play(batches(*traffic(), ["m"]))
        fleet.feed("predictions", [prediction("kept-id", 0, model="other", score=0.5)])
    with Fleet(tmp_path, models if still_configured else {"other": SETTINGS}, kafka=KAFKA) as fleet:
        forgetting(fleet, "m")
        stored = fleet.stored_bytes()
        assert [text in stored for text in (b"request-0", b"Ruritania", b"kept-id")] == [False, False, True]
        counts = {each.name: each.counts.predictions for each in fleet.work().snapshot.models}
        assert counts == {"other": 1} | ({"m": 0} if still_configured else {})
        with pytest.raises(InputError, match="there is no model nope"):
            forgetting(fleet, "nope")
