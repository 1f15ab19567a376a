"""The registry formats, against real Apicurio."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import timestamp_pb2
from google.type import date_pb2

from monitor.config.layout import RegistrySettings
from monitor.events.errors import RegistryUnavailable
from tests.support.apicurio import running_apicurio
from tests.support.decoding import MICROS, column, decode, reasons, rows, wanting
from tests.support.encodings import avro_bytes, avro_record, flights, proto_classes, proto_file

pytestmark = pytest.mark.slow
JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Prediction", "type": "object"}


@pytest.fixture(scope="module")
def apicurio(tmp_path_factory):
    with running_apicurio(tmp_path_factory.mktemp("apicurio")) as registry:
        yield registry


def read(url, format, messages):
    return decode(messages, wanting(layout={"format": format}), registry=RegistrySettings(url=url))


@pytest.mark.parametrize("format", ["avro", "json_schema"])
def test_flights_from_confluents_serializers_equal_their_plain_form(apicurio, format):
    events = [event | {"model": "m"} for event in flights(200)[0]]
    client = SchemaRegistryClient({"url": apicurio.url})
    features = {"type": "map", "values": ["null", "string", "long", "double"]}
    schema = avro_record(
        "Prediction",
        {"id": ["long", "string"], "timestamp": "string", "features": features, "score": "double"},
    )
    conf = {"subject.name.strategy": lambda context, name: f"flights-{format}"}
    serialize = (
        AvroSerializer(client, json.dumps(schema), conf=conf)
        if format == "avro"
        else JSONSerializer(json.dumps(JSON_SCHEMA), client, conf=conf)
    )
    messages = [serialize(event, SerializationContext("flights", "value")) for event in events]
    decoded = read(apicurio.url, format, messages)
    assert decoded.rejects == []
    assert rows(decoded) == rows(decode(events))
    assert len(rows(decoded)) == 200


def test_avro_with_a_reference(apicurio):
    inner = avro_record("Features", {"x": "float"})
    outer = avro_record("Event", {"id": "long", "features": "Features"})
    id = apicurio.add(outer, references={"Features": apicurio.add(inner)})
    body = avro_bytes(
        avro_record("Event", {"id": "long", "features": inner}), {"id": 1, "features": {"x": 0.1}}
    )
    assert column(read(apicurio.url, "avro", [apicurio.prefix(id) + body]), "features") == [{"x": 0.1}]


def test_protobuf_served_as_text_with_references_and_standard_imports(apicurio):
    inner = apicurio.add(
        'syntax = "proto3"; package air; import "google/type/date.proto";'
        "message Features { float x = 1; google.type.Date day = 2; }",
        "PROTOBUF",
        subject="air/features.proto",
    )
    id = apicurio.add(
        'syntax = "proto3"; package air;'
        'import "air/features.proto"; import "google/protobuf/timestamp.proto";'
        "message Other {}"
        "message Event { string id = 1; google.protobuf.Timestamp timestamp = 2; Features features = 3;"
        "  optional double score = 4; }",
        "PROTOBUF",
        references={"air/features.proto": inner},
    )
    event = {
        "id": "string",
        "timestamp": ".google.protobuf.Timestamp",
        "features": ".air.Features",
        "score": "optional double",
    }
    standard = [timestamp_pb2, date_pb2]
    messages = {"Features": {"x": "float", "day": ".google.type.Date"}, "Event": event}
    file = proto_file("event.proto", messages, [module.DESCRIPTOR.name for module in standard])
    value = proto_classes([file], standard)["air.Event"](
        id="a",
        timestamp={"seconds": MICROS // 10**6},
        features={"x": 0.1, "day": {"year": 2026, "month": 12, "day": 1}},
    )
    decoded = read(apicurio.url, "protobuf", [apicurio.prefix(id) + b"\2\2" + value.SerializeToString()])
    assert decoded.rejects == []
    (row,) = rows(decoded)
    assert (row["id"], row["time"], row["score"]) == ("a", MICROS, None)
    assert row["features"] == {"x": 0.1, "day": "2026-12-01"}


def test_a_message_that_names_no_schema_is_one_reject(apicurio):
    schema = avro_record("Plain", {"id": "string", "score": "double"})
    good = apicurio.prefix(apicurio.add(schema)) + avro_bytes(schema, {"id": "a", "score": 0.5})
    other = apicurio.prefix(apicurio.add(JSON_SCHEMA, "JSON")) + b"{}"
    decoded = read(
        apicurio.url, "avro", [b"\1" + b"x" * 30, apicurio.prefix(9999), apicurio.prefix(0), other, good]
    )
    assert (reasons(decoded), column(decoded, "id")) == (["unknown_schema"] * 4, ["a"])


def test_a_wrong_path_in_the_url_rejects_nothing(apicurio):
    with pytest.raises(RegistryUnavailable, match=r"check the path in schema_registry\.url"):
        read(apicurio.url.removesuffix("/ccompat/v6"), "avro", [apicurio.prefix(1)])
