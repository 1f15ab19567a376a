import math

import msgspec
import pytest

from monitor.events import limits
from monitor.events.decoder import Decoder
from tests.support.decoding import (
    MICROS,
    NOW,
    RECORD_TIME,
    STAMP,
    column,
    decode,
    prediction,
    reasons,
    records,
    rows,
    wanting,
)

# The same rules hold on the quick path and on the mapped one.
either_path = pytest.mark.parametrize("layout", [{}, {"id": "id"}], ids=["default", "mapped"])


def nested(depth):
    return b'{"id":"b","features":{"x":' + b"[" * depth + b"]" * depth + b"}}"


@either_path
def test_a_prediction(layout):
    decoded = decode([prediction(model="m", version=2.0, unknown=1)], wanting(layout=layout))
    assert rows(decoded) == [
        {
            "id": "a",
            "time": MICROS,
            "record": 0,
            "version": "2",
            "features": {"x": 1},
            "score": 0.5,
            "prediction": None,
        }
    ]


@either_path
def test_a_tombstone_is_counted_nowhere(layout):
    decoded = decode([prediction("a"), None, prediction("b")], wanting(layout=layout))
    assert (column(decoded, "record"), decoded.rejects, decoded.ignored) == ([0, 2], [], 0)
    assert decode([], wanting(layout=layout)) == decode([None], wanting(layout=layout))


def test_ids_have_one_spelling():
    ids = [7, "7", 7.0, True, "True", 10**30]
    assert column(decode(list(map(prediction, ids))), "id") == ["7", "7", "7", "true", "true", str(10**30)]
    assert column(decode([prediction("FALSE")]), "id") == ["false"]


def test_a_model_without_outcomes_needs_no_id():
    assert column(
        decode([prediction(None), prediction([1]), prediction(3)], wanting(needs_id=False)), "id"
    ) == [None, None, "3"]


@either_path
@pytest.mark.parametrize(
    ("bad", "reason", "said"),
    [
        (b"", "malformed", "not JSON"),
        (b'{"id":"b"', "malformed", "not JSON"),
        (b'{"id":"b"}\n{"id":"c"}', "malformed", "Extra data"),
        (b'{"id":"\xe9"}', "malformed", "utf-8"),
        (b"\0\0\0\0\1abc", "malformed", "set `format`"),
        (
            {"request_id": 1, "a.b": 2},
            "missing_id",
            "`id` found nothing: the message has the keys request_id, 'a.b'",
        ),
        (prediction(""), "missing_id", "`id` is empty"),
        (prediction(["b"]), "bad_id", "['b']"),
        (prediction("b" * (limits.MAX_ID_LENGTH + 1)), "bad_id", "1,024"),
        (prediction(timestamp="03-04-2025"), "bad_timestamp", "timestamp_format"),
        (prediction(timestamp="2100-01-01T00:00:00Z"), "future_timestamp", "2100-01-01T00:00:00Z"),
        (prediction(features=[1, 2]), "bad_features", "feature_names"),
        (prediction(features=dict.fromkeys(range(limits.MAX_FEATURES + 1))), "too_many_features", "10,000"),
        (nested(limits.MAX_NESTING - 1), "too_deep", "64"),
        (nested(100_000), "too_deep", "64"),
        (prediction(padding=" " * limits.MAX_MESSAGE_BYTES), "too_large", "16,777,216"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_explained_and_costs_only_itself(layout, bad, reason, said):
    decoded = decode([prediction("first-id"), bad, prediction("third-id")], wanting(layout=layout))
    (reject,) = decoded.rejects
    assert (reject.model, reject.reason, reject.record) == ("m", reason, 1)
    assert said in reject.detail
    assert len(reject.detail) < 400
    assert column(decoded, "id") == ["first-id", "third-id"]


@either_path
def test_messages_at_the_limits_are_read(layout):
    wide = prediction("b" * limits.MAX_ID_LENGTH, features=dict.fromkeys(range(limits.MAX_FEATURES)))
    assert len(rows(decode([wide, nested(limits.MAX_NESTING - 2)], wanting(layout=layout)))) == 2


def test_a_message_must_be_an_object():
    decoded = decode([b"[1]", b"null", b"7"], wanting(needs_id=False))
    assert reasons(decoded) == ["malformed"] * 3
    assert "rows: ." in decoded.rejects[0].detail


def test_two_broken_messages_do_not_make_a_whole_one():
    assert reasons(decode([b'{"id":"a","features":', b'{"x":1}}'])) == ["malformed"] * 2


@either_path
def test_an_odd_value_costs_that_value_alone(layout):
    odd = b'{"id":"NaN","score":NaN,"features":{"a":-Infinity,"b":1e999,"c":%d,'
    odd += b'"d\\ud800":"x\\udc00","e":[{}],"f":2}}'
    (row,) = rows(decode([b"\xef\xbb\xbf" + odd % 2**70], wanting(layout=layout)))
    assert row["id"] == "NaN"
    assert math.isnan(row["score"])
    assert row["features"] == {
        "a": -math.inf,
        "b": math.inf,
        "c": str(2**70),
        "d\ufffd": "x\ufffd",
        "e": [{}],
        "f": 2,
    }
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(row["features"])) == row["features"]


def test_the_record_time_stands_in_for_a_missing_timestamp():
    messages = [{"id": 1}, {"id": 2, "timestamp": math.nan}, {"id": 3, "timestamp": STAMP}]
    assert column(decode(messages), "time") == [RECORD_TIME, RECORD_TIME, MICROS]
    decoder = Decoder([wanting()])
    assert reasons(decoder.decode(records(messages, time=None), NOW)) == ["missing_timestamp"] * 2
    assert reasons(decoder.decode(records(messages, time=2 * NOW), NOW)) == ["future_timestamp"] * 2


def test_max_future_is_inclusive():
    decoded = decode([prediction(timestamp=NOW + 5), prediction(timestamp=NOW + 6)], wanting(max_future=5))
    assert (column(decoded, "record"), reasons(decoded)) == ([0], ["future_timestamp"])


def test_other_models_are_ignored_whatever_they_hold():
    decoded = decode([prediction(model="other"), {"model": "other", "timestamp": "?"}, prediction()])
    assert (decoded.ignored, decoded.rejects, column(decoded, "record")) == (2, [], [2])


def test_many_models_on_one_topic():
    subscriptions = [wanting(model=str(n)) for n in range(100)]
    subscriptions[7] = wanting(model="7", timezone="Europe/Paris")
    messages = [prediction(n, model=n % 100, timestamp="2025-04-03 11:00:00") for n in range(300)]
    decoded = decode([*messages, prediction(), b"?", prediction(None, model="5")], *subscriptions)
    assert [column(decoded, "record", model=str(n)) for n in range(100)] == [
        [n, n + 100, n + 200] for n in range(100)
    ]
    assert column(decoded, "time", model="7") == [MICROS] * 3 != column(decoded, "time", model="8")
    found = [(reject.model, reject.reason) for reject in decoded.rejects]
    assert found == [("", "missing_model"), ("", "malformed"), ("5", "missing_id")]


def test_both_sides_on_one_topic_are_told_apart_by_their_fields():
    messages = [prediction("p"), {"id": "o", "label": 0}, prediction("both", label=1), {"id": "neither"}]
    decoded = decode(messages, wanting(), wanting("outcomes"))
    assert column(decoded, "id") == ["p", "both"]
    assert column(decoded, "id", "outcomes") == ["o", "both", "neither"]
    assert column(decoded, "features", "outcomes") == [{}] * 3


def test_a_task_may_ask_for_any_field():
    decoded = decode([prediction(**{"gen_ai.tokens": 3})], wanting(fields=("gen_ai.tokens", "version")))
    assert column(decoded, "gen_ai.tokens") == [3]
