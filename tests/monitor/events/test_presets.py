import base64
import json

import pandas as pd
import pytest

from monitor.common.units import HOUR, MINUTE, SECOND
from monitor.events.decoder import Decoder
from monitor.events.presets import pairing
from monitor.state.store import Store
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
from tests.support.encodings import change, cloudevent, kserve_half, message, tensor

KSERVE = {"preset": "kserve", "score": "response"}


def test_cloudevents_in_both_modes_on_one_topic():
    data = {"score": 0.5}
    encoded = base64.b64encode(json.dumps(data).encode()).decode()
    messages = [
        cloudevent(data, id="binary", time=STAMP),
        cloudevent(data, False, id="structured"),
        cloudevent(None, False, id="base64", data_base64=encoded),
        cloudevent(b"?", id="filtered", type="other"),
        cloudevent(None, False, id="no data"),
        cloudevent(None, False, id="bad", data_base64="é"),
        prediction(),
    ]
    decoded = decode(messages, wanting(layout={"preset": "cloudevents", "where": {"$event.type": "flight"}}))
    found = [(row["id"], row["time"], row["score"]) for row in rows(decoded)]
    assert found == [("binary", MICROS, 0.5), ("structured", RECORD_TIME, 0.5), ("base64", RECORD_TIME, 0.5)]
    assert (decoded.ignored, reasons(decoded)) == (2, ["bad_envelope"] * 2)


def debezium(messages, **layout):
    return decode(messages, wanting("outcomes", {"preset": "debezium", **layout}))


def test_a_debezium_update_is_a_later_outcome_and_a_delete_is_none():
    row, millis = {"id": 7, "timestamp": STAMP, "label": 0}, MICROS // 1000
    messages = [
        change("r", row, millis),
        change("u", row | {"label": 1}, millis + 5, row),
        change("d", None, millis + 9, row),
        None,
        {"schema": None, "payload": None},
        change("t", None, millis),
        change("c", row | {"label": None}, millis),
    ]
    decoded = debezium(messages)
    found = [(row["id"], row["time"], row["label"]) for row in rows(decoded, "outcomes")]
    assert (found, decoded.ignored, decoded.rejects) == ([("7", MICROS, 0), ("7", MICROS + 5000, 1)], 4, [])


def test_debezium_decimals():
    def created(label):
        return change("c", {"id": 1, "label": label}, MICROS // 1000)

    decimal = {
        "field": "label",
        "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2"},
    }
    described = {"schema": {"fields": [{"field": "after", "fields": [decimal]}]}, "payload": created("+y4=")}
    assert (
        column(debezium([described, created({"scale": 2, "value": "+y4="})]), "label", "outcomes")
        == [-12.34] * 2
    )
    decoded = debezium([created("+y4="), created("-12.34"), created(3)], decimals={"label": 2})
    assert column(decoded, "label", "outcomes") == [-12.34, "-12.34", 3]


def test_debezium_mistakes_are_explained():
    messages = [{"id": 1, "label": 1}, change("c", {"id": 1, "late": 1}, 0)]
    for layout in ({"label": "delayed"}, {}):
        flattened, misnamed = debezium(messages, **layout).rejects
        assert "need no preset" in flattened.detail
        assert "has the keys id, late" in misnamed.detail


def request(id, **attributes):
    return kserve_half("request", id, {"instances": [{"x": 1}]}, **attributes)


def response(id, score=0.5, **attributes):
    return kserve_half("response", id, {"predictions": [score]}, **attributes)


def pair(asked, answered, **layout):
    halves = [kserve_half("request", "a", asked), kserve_half("response", "a", answered)]
    return decode(halves, wanting(layout={"preset": "kserve", **layout}))


def test_kserve_v1_batches():
    decoded = pair({"instances": [[1, 2], [3, 4]]}, {"predictions": ["cat", {"score": 0.2}]})
    found = [(row["id"], row["features"], row["prediction"], row["score"]) for row in rows(decoded)]
    assert found == [("a:0", {"0": 1, "1": 2}, "cat", None), ("a:1", {"0": 3, "1": 4}, None, 0.2)]


@pytest.mark.parametrize("key", ["instances", "inputs"])
@pytest.mark.parametrize(
    "instances",
    [
        [{"age": [30, 40], "job": ["a", "b"]}],
        [{"age": [30], "job": ["a"]}, {"age": [40], "job": "b"}],
        [[{"age": 30, "job": "a"}, {"age": 40, "job": "b"}]],
        [[{"age": 30, "job": "a"}], [{"age": 40, "job": "b"}]],
    ],
)
def test_kserve_v1_tables_are_read_as_kserve_reads_them(key, instances):
    # KServe makes a data frame of each instance, and joins them.
    expected = pd.concat(map(pd.DataFrame, instances)).to_dict("records")
    decoded = pair({key: instances}, {"predictions": [[0.7], [0.2]]})
    assert (column(decoded, "features"), column(decoded, "prediction")) == (expected, [0.7, 0.2])


def test_kserve_v1_rows_that_look_like_tables():
    assert column(pair({"instances": [{"age": [30]}]}, {"predictions": [1]}), "features") == [{"age": 30}]
    assert column(pair({"inputs": [[1, 2]]}, {"predictions": [1]}), "features") == [{"0": 1, "1": 2}]
    for vector in ({"tokens": [5, 6, 7]}, {"tokens": [5, 6], "age": [30]}, {"tokens": []}):
        decoded = pair({"instances": [vector]}, {"predictions": [[0.7]]}, score="response[0]")
        assert (column(decoded, "features"), column(decoded, "score")) == ([vector], [0.7])


@pytest.mark.parametrize("data", [[1, 2, 3, 4], [[1, 2], [3, 4]]])
def test_kserve_tensor_batches(data):
    asked = {"id": "body", "inputs": [tensor("input-0", [2, 2], data)]}
    answered = {"model_version": "3", "outputs": [tensor("output-0", [2], [0, 1])]}
    decoded = pair(asked, answered, feature_names=["x", "y"], id="$.request.id")
    found = [(row["id"], row["version"], row["features"], row["prediction"]) for row in rows(decoded)]
    assert found == [("body:0", "3", {"x": 1, "y": 2}, 0), ("body:1", "3", {"x": 3, "y": 4}, 1)]


def test_kserve_tensors_without_a_batch_dimension():
    decoded = pair({"inputs": [tensor("x", [3], [1, 2, 3])]}, {"outputs": [tensor("score", [1], [0.5])]})
    (row,) = rows(decoded)
    assert (row["features"], row["score"], row["prediction"]) == ({"0": 1, "1": 2, "2": 3}, 0.5, None)


@pytest.mark.parametrize(
    ("asked", "answered", "reason"),
    [
        ({"instances": [1, 2]}, {"predictions": [1]}, "bad_rows"),
        ({"inputs": [tensor("x", [2, 1], [1, 2])]}, {"outputs": [tensor("y", [3], [1, 2, 3])]}, "bad_rows"),
        ({"inputs": [tensor("x", [2], [1, 2, 3])]}, {"outputs": []}, "bad_rows"),
        ({"inputs": [tensor("x", [10**12], [])]}, {"outputs": []}, "too_many_rows"),
        ({"inputs": [{"name": "x"}]}, {"outputs": []}, "bad_envelope"),
        ({"prompt": "Hello"}, {"error": "no"}, "bad_envelope"),
    ],
)
def test_kserve_bodies_that_do_not_fit(asked, answered, reason):
    decoded = pair(asked, answered)
    assert [(reject.model, reject.reason, reject.record) for reject in decoded.rejects] == [("m", reason, 1)]


def test_a_transformers_log_is_not_mixed_with_the_predictors():
    messages = [
        request("a", component="transformer"),
        request("a"),
        response("a", 0.1),
        response("a", 0.9, component="transformer"),
    ]
    assert column(decode(messages, wanting(layout=KSERVE)), "score") == [0.1]
    assert column(
        decode(messages, wanting(layout=KSERVE | {"where": {"$event.component": "transformer"}})), "score"
    ) == [0.9]


class Stream:
    """Feeds a KServe decoder a batch every ten seconds of the clock."""

    def __init__(self, space=None):
        self.decoder, self.now = Decoder([wanting(layout=KSERVE)], space=space), NOW

    def feed(self, messages, time=RECORD_TIME, partition=0):
        self.now += 10 * SECOND
        return self.decoder.decode(records(messages, time, partition), self.now)

    def run_on(self, time, partitions=(0,)):
        """The rejects of a while of healthy traffic."""
        return [
            reject
            for _ in range(10)
            for partition in partitions
            for reject in self.feed(
                [request(str(self.now)), response(str(self.now))], time, partition
            ).rejects
        ]


def test_a_half_waits_through_a_restart_only_if_committed(tmp_path):
    store = Store(tmp_path)
    stream = Stream(store.space("topic"))
    assert stream.feed([request("kept", time=STAMP)]).events == {}
    store.commit()
    stream.feed([request("lost")])
    store.close()
    store = Store(tmp_path)
    decoded = Stream(store.space("topic")).feed([response("lost"), response("kept")], partition=3)
    store.close()
    assert [(row["id"], row["time"], row["record"]) for row in rows(decoded)] == [("kept", MICROS, 1)]


def test_an_unpaired_half_is_rejected_once_and_leaves_nothing_behind(tmp_path):
    store = Store(tmp_path)
    space = store.space("topic")
    stream = Stream(space)
    stream.feed([request("alone"), request("alone"), request("foreign", inferenceservicename="other")])
    assert stream.run_on(RECORD_TIME + 9 * MINUTE) == []
    (reject,) = stream.run_on(RECORD_TIME + 11 * MINUTE)
    assert (reject.model, reject.reason, reject.record) == ("m", "unpaired", -1)
    assert "the request 'alone' met no response within 10m" in reject.detail
    for _ in range(2):
        assert stream.feed([request("last")], RECORD_TIME + HOUR).rejects == []
    assert len(space.keys()) == 3  # the last half, its group and the queue
    store.close()


def test_a_redelivered_half_is_no_reject_and_a_redelivered_pair_is_an_event_again():
    stream = Stream()
    assert column(stream.feed([request("a"), response("a"), response("b"), request("b")]), "id") == ["a", "b"]
    assert column(stream.feed([response("a"), request("b"), response("b")]), "id") == ["b"]
    assert stream.run_on(RECORD_TIME + HOUR) == []


def test_a_partition_that_is_behind_holds_expiry_back_until_it_falls_idle():
    stream = Stream()
    stream.feed([request("a"), request("b")])
    assert stream.feed([request("c"), response("c")], RECORD_TIME + HOUR).rejects == []
    for n in range(10):
        assert stream.feed([request(f"{n}"), response(f"{n}")], RECORD_TIME, partition=1).rejects == []
        stream.now += HOUR
        assert stream.feed([request(f"x{n}"), response(f"x{n}")], RECORD_TIME + HOUR).rejects == []
    assert column(stream.feed([response("a")], partition=1), "id") == ["a"]
    assert [reject.reason for reject in stream.run_on(RECORD_TIME + HOUR)] == ["unpaired"]


def test_one_wild_record_time_expires_nothing():
    stream = Stream()
    stream.run_on(RECORD_TIME)
    stream.feed([request("a")])
    assert stream.feed([request("wild")], NOW).rejects == []
    assert column(stream.feed([response("a")]), "id") == ["a"]


def test_waiting_halves_are_bounded_by_count(monkeypatch):
    monkeypatch.setattr(pairing, "MAX_REMEMBERED", 10)
    stream = Stream()
    rejects = [len(stream.feed([request(f"{batch}-{n}") for n in range(5)]).rejects) for batch in range(4)]
    assert rejects == [0, 0, 5, 5]


def test_other_cloudevents_beside_kserves_are_ignored():
    decoded = decode([cloudevent({}, id="a"), message(b"?")], wanting(layout=KSERVE))
    assert (decoded.ignored, reasons(decoded)) == (1, ["malformed"])
