import json

import pytest
from pydantic import ValidationError

from monitor.common.errors import InputError
from monitor.config.layout import Layout, RegistrySettings
from monitor.events.decoder import Decoder
from monitor.events.limits import MAX_ROWS
from tests.support.decoding import (
    MICROS,
    RECORD_TIME,
    STAMP,
    column,
    decode,
    prediction,
    reasons,
    rows,
    wanting,
)
from tests.support.encodings import message

BODY = {
    "id": "a",
    "out": {"p": [0.1, 0.9], "a.b": 1, "with space": 2, "none": None},
    "packed": json.dumps({"inner": json.dumps([3])}),
    "tags": [{"key": "x.y", "value": 4}, 5, {"key": 6, "value": 7}],
}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("out.p[1]", 0.9),
        ("$.out.p[-2]", 0.1),
        ('out."a.b"', 1),
        ("out['a.b']", 1),
        ("out.with space", 2),
        ("packed.inner[0]", 3),
        ("packed.inner", "[3]"),
        ("packed.inner | json", [3]),
        ("tags[key=x.y].value", 4),
        ("tags[key=6].value", 7),
        ("$key.n", 8),
        ("$headers.x-score", "0.5"),
        (["out.gone", "out.none", "out.p[0]"], 0.1),
        ("out.none.deeper", None),
    ],
)
def test_paths(path, value):
    decoded = decode([message(BODY, '{"n": 8}', {"x-score": "0.5"})], wanting(layout={"score": path}))
    assert column(decoded, "score") == [value]


@pytest.mark.parametrize(
    ("layout", "reason", "said"),
    [
        (
            {"id": "out.id"},
            "missing_id",
            "`out.id` found nothing: out has the keys p, 'a.b', 'with space', none",
        ),
        ({"id": "$headers.id"}, "missing_id", "$headers has the keys trace"),
        ({"id": "$key"}, "missing_id", "`$key` is null"),
        ({"score": "out.p[2]"}, "missing_fields", "score: `out.p[2]` found nothing: out.p is a list of 2"),
        ({"score": "packed.p"}, "missing_fields", "packed has the keys inner"),
        ({"timestamp": "at"}, "missing_timestamp", "the message has the keys id, out, packed, tags"),
        ({"rows": "out"}, "bad_rows", "`out` has the keys p"),
        ({"features": "out.p", "feature_names": ["a"]}, "bad_features", "`out.p` is a list of 2"),
    ],
)
def test_a_wrong_path_is_explained_with_what_was_there(layout, reason, said):
    (reject,) = decode([message(BODY, headers={"trace": "1"})], wanting(layout=layout)).rejects
    assert (reject.model, reject.reason) == ("m", reason)
    assert said in reject.detail


@pytest.mark.parametrize(
    ("layout", "features"),
    [
        ({"features": "out.p", "feature_names": ["no", "yes"]}, {"no": 0.1, "yes": 0.9}),
        ({"features": {"first": "out.p[0]", "gone": "out.q"}}, {"first": 0.1}),
        ({"features": "packed"}, {"inner": "[3]"}),
        ({"features": ".", "score": "out.p[1]", "where": {"tags[1]": 5}}, {"packed": BODY["packed"]}),
    ],
)
def test_features(layout, features):
    assert column(decode([BODY], wanting(layout=layout)), "features") == [features]


def test_a_flat_message_does_not_give_its_label_as_a_feature():
    layout = {"features": "."}
    flat = {"id": 1, "x": 2, "score": 0.5, "label": 1}
    decoded = decode([flat], wanting(layout=layout), wanting("outcomes", layout))
    assert (column(decoded, "features"), column(decoded, "label", "outcomes")) == ([{"x": 2}], [1])


@pytest.mark.parametrize(
    "layout", [{"scores": "out.p", "class_names": [0, 1]}, {"scores": {0: "out.p[0]", 1: "out.p[1]"}}]
)
def test_scores_from_a_list(layout):
    assert column(decode([BODY], wanting(layout=layout, fields=("scores",))), "scores") == [
        {"0": 0.1, "1": 0.9}
    ]


def test_the_key_and_the_record_may_carry_all_but_the_label():
    layout = {"id": "$key", "label": ".", "timestamp": ["at", "$time"]}
    (row,) = rows(decode([message(1, "a")], wanting("outcomes", layout)), "outcomes")
    assert (row["id"], row["label"], row["time"]) == ("a", 1, RECORD_TIME)


def test_further_fields():
    subscription = wanting(layout={"fields": {"latency": "tags[1]"}}, fields=("latency",))
    assert column(decode([BODY], subscription), "latency") == [5]


def test_rows_take_what_they_lack_from_their_message():
    batch = {"id": "b", "timestamp": STAMP, "version": 3, "items": [{"id": "own"}, {}], "p": [0.1, 0.2]}
    messages = [
        batch,
        batch | {"items": [{}]},
        batch | {"items": []},
        batch | {"items": [0] * (MAX_ROWS + 1)},
    ]
    decoded = decode(messages, wanting(layout={"rows": "items", "score": "$.p[row]"}))
    found = [(row["id"], row["record"], row["score"], row["time"], row["version"]) for row in rows(decoded)]
    assert found == [("own", 0, 0.1, MICROS, "3"), ("b:1", 0, 0.2, MICROS, "3"), ("b", 1, 0.1, MICROS, "3")]
    assert (decoded.ignored, reasons(decoded)) == (1, ["too_many_rows"])


def test_a_bad_row_costs_only_itself():
    batch = [prediction("a"), 5, prediction("b", model="other"), prediction("c")]
    decoded = decode([batch], wanting(layout={"rows": "."}))
    assert (column(decoded, "id"), reasons(decoded), decoded.ignored) == (["a", "c"], ["missing_id"], 1)


def test_filter():
    layout = {"where": {"kind": ["p", 7], "$headers.shadow": [None, False]}}
    messages = [
        message(prediction("a", kind="p")),
        message(prediction("b", kind="7"), headers={"shadow": "false"}),
        message(prediction("c", kind="p"), headers={"shadow": "true"}),
        message(prediction("d")),
        message(b"?", headers={"shadow": "true"}),
        message(b"?"),
    ]
    decoded = decode(messages, wanting(layout=layout))
    assert (column(decoded, "id"), decoded.ignored, reasons(decoded)) == (["a", "b"], 3, ["malformed"])


def test_filters_tell_sides_and_models_apart():
    subscriptions = [
        wanting(layout={"where": {"type": "scored"}}),
        wanting("outcomes", {"where": {"type": "judged"}, "label": "verdict"}),
        wanting(layout={"where": {"type": "ranked"}}, model="n"),
    ]
    messages = [
        {"type": kind, "id": kind, "score": 1, "verdict": 0}
        for kind in ("scored", "judged", "ranked", "other")
    ]
    decoded = decode([*messages, b"?", {"type": "judged"}], *subscriptions)
    assert {key: events.ids for key, events in decoded.events.items()} == {
        ("m", "predictions"): ["scored"],
        ("m", "outcomes"): ["judged"],
        ("n", "predictions"): ["ranked"],
    }
    assert decoded.ignored == 1
    assert [(reject.model, reject.reason) for reject in decoded.rejects] == [
        ("", "malformed"),
        ("m", "missing_id"),
    ]


def test_a_message_counts_once_among_models_with_different_layouts():
    subscriptions = [wanting(), wanting(layout={"model": "$headers.model", "id": "ref"}, model="n")]
    messages = [
        prediction(model="m"),
        message({"ref": 1, "score": 1}, headers={"model": "n"}),
        prediction(model="other"),
        prediction(),
        message(b"?", headers={"model": "n"}),
    ]
    decoded = decode(messages, *subscriptions)
    assert (column(decoded, "record"), column(decoded, "record", model="n"), decoded.ignored) == ([0], [1], 1)
    assert [(reject.model, reject.reason) for reject in decoded.rejects] == [
        ("", "missing_model"),
        ("n", "malformed"),
    ]


def test_sides_with_different_layouts_and_no_filter():
    subscriptions = [wanting(), wanting("outcomes", {"id": "ref", "label": "truth"})]
    decoded = decode([prediction(), {"ref": "a", "truth": 1}, {"id": "?"}], *subscriptions)
    assert (column(decoded, "record"), column(decoded, "record", "outcomes")) == ([0], [1])
    assert (reasons(decoded), decoded.ignored) == (["missing_fields"], 0)


def test_models_may_share_every_message():
    subscriptions = [wanting("outcomes", {"model": False}, model) for model in "mn"]
    decoded = decode([{"id": 1, "model": "Boeing 737", "label": 1}], *subscriptions)
    assert [column(decoded, "label", "outcomes", model) for model in "mn"] == [[1], [1]]


@pytest.mark.parametrize(
    ("settings", "key", "said"),
    [
        ({"scroe": "a"}, ("scroe",), "Extra"),
        ({"score": "a..b"}, ("score",), "is not a path"),
        ({"score": [0]}, ("score",), "in quotes"),
        ({"score": ""}, ("score",), "is not a path"),
        ({"id": "$header.x"}, ("id",), "$headers"),
        ({"features": {"x": "a[*]"}}, ("features",), "is not a path"),
        ({"where": {"a": {"b": 1}}}, ("where", "a"), "list of such values"),
        ({"format": "xml"}, ("format",), "avro"),
        ({"feature_names": ["a", "a"]}, ("feature_names",), "twice"),
        ({"id": "$event.id"}, (), "id uses $event"),
        ({"fields": {"score": "a"}}, (), "score has a key of its own"),
        ({"decimals": {"a": 2}}, (), "decimals needs"),
        ({"preset": "kserve", "format": "avro"}, (), "remove format"),
    ],
)
def test_a_mistake_in_a_layout_is_refused_by_key(settings, key, said):
    with pytest.raises(ValidationError) as raised:
        Layout.model_validate(settings)
    (error,) = raised.value.errors()
    assert error["loc"] == key
    assert said in error["msg"]


@pytest.mark.filterwarnings("error")
def test_a_layout_survives_being_written_out():
    layout = Layout.model_validate({"where": {"a": [1, None]}, "model": False, "scores": {0: ["a", "b"]}})
    assert Layout.model_validate_json(layout.model_dump_json()) == layout


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"url": "registry:8081"}, "write a URL"),
        ({"url": "https://me:hunter2@registry"}, "credentials"),
        ({"url": "https://registry", "username": "me"}, "go together"),
        ({"url": "https://registry", "token": "hunter2"}, "env: NAME"),
        ({"url": "http://registry", "tls": {}}, "https"),
    ],
)
def test_a_mistake_in_the_registrys_settings_is_refused(settings, said):
    with pytest.raises(ValidationError, match=said) as raised:
        RegistrySettings.model_validate(settings)
    assert "hunter2" not in str(raised.value)


def test_a_registry_format_needs_a_registry():
    with pytest.raises(InputError, match=r"models\.m\.predictions\.format is avro.*schema_registry"):
        Decoder([wanting(layout={"format": "avro"})])
