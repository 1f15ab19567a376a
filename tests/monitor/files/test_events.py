import gzip
import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from structlog.testing import capture_logs

from monitor.common.errors import InputError
from monitor.config.load import build_config
from monitor.engine.routes import subscriptions
from monitor.events.decoder import Decoder
from monitor.events.limits import MAX_MESSAGE_BYTES
from monitor.files import source
from monitor.files.events import EventFile

EVENT = b'{"id":"a","timestamp":1735689600,"score":1}'


def configured(models=None, **keys):
    return build_config({"models": models or {"m": {"task": "binary"} | keys}}, Path("config.yaml"))


@pytest.fixture
def file(tmp_path):
    def file(content, name="events.csv", side="predictions", **keys):
        path = tmp_path / name
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return EventFile(path, side, configured(**keys))

    return file


def numbered(file, rows=100):
    return [
        (envelope.offset(), value)
        for chunk in file.chunks(rows)
        for envelope, value in zip(chunk.envelopes, chunk.values, strict=True)
    ]


def messages(file, rows=100):
    return [json.loads(value) for _, value in numbered(file, rows)]


def rejects(file):
    decoder = Decoder(subscriptions(configured())["predictions"])
    return [
        (chunk.envelopes[reject.record].offset(), reject.reason)
        for chunk in file.chunks(100)
        for reject in decoder.decode(chunk, 2**60).rejects
    ]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("block", [3, 4, 5, 1 << 20])
def test_json_lines_pass_through_with_their_numbers(file, monkeypatch, end, block):
    monkeypatch.setattr(source, "_BLOCK_BYTES", block)
    content = b"\xef\xbb\xbf" + end.join([EVENT, b"", b"  ", b"junk \xff", EVENT])
    assert numbered(file(content, "e.jsonl")) == [(1, EVENT), (4, b"junk \xff"), (5, EVENT)]


def test_chunks_are_records_of_one_partition_and_the_position_reaches_the_size(file):
    events = file(gzip.compress((EVENT + b"\n") * 5), "e.gz", side="outcomes")
    chunks = list(events.chunks(2))
    assert [(chunk.topic, chunk.partitions.tolist()) for chunk in chunks[1:]] == [
        ("outcomes", [0, 0]),
        ("outcomes", [0]),
    ]
    assert chunks[0].envelopes[0].timestamp()[0] == 0
    assert events.position == events.size > 0


def test_a_long_file_is_streamed(file):
    events = file((EVENT + b"\n") * 200_000, "e.jsonl")
    next(events.chunks(10))
    assert 0 < events.position < events.size / 4


def test_a_pipe_is_read():
    reader, writer = os.pipe()
    os.write(writer, b"id,label\na,1\n")
    os.close(writer)
    assert messages(EventFile(Path(f"/dev/fd/{reader}"), "outcomes", configured())) == [
        {"id": "a", "label": "1"}
    ]
    os.close(reader)


def test_an_overlong_line_is_cut_and_rejected(file):
    events = file(b"\n".join([EVENT, b'{"id":"' + b"x" * (2 * MAX_MESSAGE_BYTES), b"{", EVENT]), "e.jsonl")
    assert rejects(events) == [(2, "too_large"), (3, "malformed")]
    assert len(numbered(events)[1][1]) < 1.1 * MAX_MESSAGE_BYTES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([{"id": 1}]), "one JSON array"),
        (json.dumps([{"id": 1}], indent=2), "one JSON array"),
        (json.dumps({"id": 1}, indent=2), "several lines"),
        (json.dumps({"id": 1}, indent=0), "several lines"),
        (EVENT.decode().encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(EVENT * 100, mtime=0)[:-9], "cut short"),
    ],
)
def test_what_is_not_json_lines_is_refused(file, content, message):
    with pytest.raises(InputError, match=message):
        numbered(file(content, "e.json"))


def test_a_line_may_be_an_array_where_the_mapping_reads_rows(file):
    assert messages(file('[{"id": 1}]\n', "e.jsonl", predictions={"rows": "."})) == [[{"id": 1}]]


def test_rows_take_the_default_layout(file):
    content = (
        ",ID,Timestamp,version,Zip,code,km,paid,score_a,Score_B,label\n"
        "0,007,1735689600,1.0,1.10,042,1.5,True,0.25,0.75,B\n"
        "1,8,1735689601,2.0,10,43,NA,,1,0,\n"
    )
    keys = {"task": "multiclass", "features": {"zip": "categorical"}}
    first, second = messages(file(content, **keys))
    assert first == {
        "id": "007",
        "timestamp": "1735689600",
        "version": "1.0",
        "features": {"zip": "1.10", "code": "042", "km": 1.5, "paid": "true"},
        "scores": {"a": 0.25, "B": 0.75},
    }
    assert second["features"] == {"zip": "10", "code": 43, "km": None, "paid": None}
    outcome = messages(file(content, side="outcomes", **keys))[0]
    assert (outcome["id"], outcome["label"], "features" in outcome) == ("007", "B", False)


@pytest.mark.parametrize("rows", [7, 10_000])
def test_a_value_keeps_its_type_through_the_file(file, rows):
    content = "id,seat,km\n" + "1,A1,5\n" * 5000 + "2,12,far\n" * 5000 + "3,12,5\n"
    found = messages(file(content), rows)
    assert [found[row]["features"] for row in (0, 5000, -1)] == [
        {"seat": "A1", "km": 5},
        {"seat": "12", "km": "far"},
        {"seat": "12", "km": 5},
    ]


def test_a_ragged_row_is_a_reject_on_its_own_line(file):
    events = file('Title\nid,timestamp,note,score\na,1,"x\ny",1\nb,2\n\nc,3,z,0,9\nd,4,z,0\n')
    assert [line for line, _ in numbered(events)] == [3, 5, 7, 8]
    assert rejects(events) == [(5, "malformed"), (7, "malformed")]


def test_a_decimal_comma_needs_its_setting(file):
    content = "id;km;score\na;1.400;0,5\nb;2,5;0,25\n"
    with pytest.raises(InputError, match=r"line 2: column 'score' holds '0,5'; set files\.decimal"):
        messages(file(content))
    assert messages(file(content, files={"decimal": ","}))[0] == {
        "id": "a",
        "score": 0.5,
        "features": {"km": 1400},
    }


def test_each_row_is_read_as_its_own_model_says(file):
    models = {"sizes": {"task": "multiclass"}, "prices": {"task": "regression"}}
    events = file("model,label\nsizes,10\nprices,10\nsizes,1.10\n", side="outcomes", models=models)
    assert [message["label"] for message in messages(events)] == ["10", 10, "1.10"]


def test_with_a_mapping_rows_stay_flat(file):
    layout = {"id": "request", "score": "p", "features": {"zip": "Postcode", "km": "km"}}
    events = file(
        "request,Postcode,km,p\n1e5,10,2,0.5\n", predictions=layout, features={"zip": "categorical"}
    )
    assert messages(events) == [{"request": "1e5", "Postcode": "10", "km": 2, "p": 0.5}]


def test_a_file_without_the_output_says_so_once(file):
    with capture_logs() as logs:
        messages(file("id,probability\n" + "a,0.5\n" * 6000))
    assert [log["event"] for log in logs] == [
        "no column holds the model's output (score or prediction); its columns are 'id', 'probability'"
    ]


def test_parquet_rows(file):
    moment = datetime(2025, 1, 1, tzinfo=UTC)
    table = pa.table(
        {"id": [2**60 + 1], "timestamp": [moment], "features": [{"zip": "007"}], "score": [float("nan")]}
    )
    expected = {"id": 2**60 + 1, "timestamp": "2025-01-01 00:00:00.000000Z", "features": {"zip": "007"}}
    assert messages(file(table, "e.parquet")) == [expected | {"score": None}]
    assert messages(file(table, "e.parquet", predictions={"score": "p"})) == [expected | {"score": None}]


def test_an_absent_file_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        EventFile(tmp_path / "absent.csv", "outcomes", configured())
