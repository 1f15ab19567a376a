import base64
import json
import math
import ssl
import sys
import threading
import uuid
from contextlib import suppress
from datetime import date
from decimal import Decimal
from unittest.mock import ANY

import pytest
import trustme
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import struct_pb2, wrappers_pb2

from monitor.common.errors import InputError
from monitor.config.layout import RegistrySettings
from monitor.events.decoder import Decoder
from monitor.events.errors import RegistryUnavailable, SchemaPending
from monitor.events.formats import registry as registry_format
from monitor.events.formats.registry import MAX_FAILED_LOOKUPS
from tests.support.decoding import MICROS, NOW, column, prediction, reasons, records, wanting
from tests.support.encodings import (
    Field,
    avro_bytes,
    avro_record,
    change,
    cloudevent,
    kserve_half,
    message,
    proto_classes,
    proto_file,
)
from tests.support.oidc import TokenEndpoint
from tests.support.programs import wait_for
from tests.support.registry import Registry

SIMPLE = avro_record("Event", {"id": "string", "score": "double"})


def decoder(registry, format="avro", layout=None, **settings):
    layout = {"format": format} | (layout or {})
    return Decoder(
        [wanting(layout=layout)], RegistrySettings.model_validate({"url": registry.url} | settings)
    )


def read(decoder, messages, now=NOW):
    return decoder.decode(records(messages), now)


def written(registry, schema=SIMPLE, value=None):
    return registry.prefix(registry.add(schema)) + avro_bytes(schema, value or {"id": "a", "score": 0.5})


def test_avro_values_become_json_like(registry):
    kinds = {
        "price": (
            {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
            Decimal("-12.34"),
            -12.34,
        ),
        "day": ({"type": "int", "logicalType": "date"}, date(2025, 4, 3), "2025-04-03"),
        "token": ({"type": "string", "logicalType": "uuid"}, uuid.UUID(int=1), str(uuid.UUID(int=1))),
        "raw": ("bytes", b"\xff", "/w=="),
        "single": ("float", 0.1, 0.1),
        "double": ("double", 1 / 3, 1 / 3),
        "colour": ({"type": "enum", "name": "Colour", "symbols": ["RED"]}, "RED", "RED"),
        "counts": ({"type": "map", "values": {"type": "array", "items": "long"}}, {"a": [1]}, {"a": [1]}),
    }
    declared, given, expected = ({name: kind[n] for name, kind in kinds.items()} for n in range(3))
    schema = avro_record("Event", {"id": "long", "features": avro_record("Features", declared)})
    value = written(registry, schema, {"id": 1, "features": given})
    assert column(read(decoder(registry), [value]), "features") == [expected]


def test_avro_references(registry):
    inner = avro_record("Features", {"x": "float"})
    id = registry.add(
        avro_record("Event", {"id": "long", "features": "Features"}),
        references={"Features": registry.add(inner, subject="features")},
    )
    body = avro_bytes(
        avro_record("Event", {"id": "long", "features": inner}), {"id": 1, "features": {"x": 0.1}}
    )
    assert column(read(decoder(registry), [registry.prefix(id) + body]), "features") == [{"x": 0.1}]


def test_a_few_avro_bytes_cannot_exhaust_the_stack_or_memory(registry):
    chain = registry.prefix(
        registry.add(avro_record("Link", {"next": ["null", "Link"], "id": "int", "score": "null"}))
    )
    endless = registry.prefix(registry.add(avro_record("Event", {"id": {"type": "array", "items": "null"}})))
    messages = [chain + b"\2\0\2\4", chain + b"\2" * 200_000, endless + avro_bytes("long", 2**60)]
    decoded = read(decoder(registry), messages)
    assert (column(decoded, "id"), reasons(decoded)) == (["2"], ["too_deep", "unknown_schema"])


def test_a_recursive_avro_schema_is_read_in_all_its_branches(registry):
    kind = {"type": "enum", "name": "Kind", "symbols": ["LEAF", "FORK"]}
    parts = {"kind": kind, "other": "Kind", "kids": {"type": "array", "items": "a.Node"}}
    schema = avro_record("Event", {"id": "long", "features": avro_record("a.Node", parts)})
    leaf = {"kind": "LEAF", "other": "LEAF", "kids": []}
    tree = {"kind": "FORK", "other": "LEAF", "kids": [leaf, leaf | {"kids": [leaf]}]}
    value = written(registry, schema, {"id": 1, "features": tree})
    assert column(read(decoder(registry), [value]), "features") == [tree]


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ({"type": "int", "logicalType": "date"}, 2**31 - 1),
        ({"type": "int", "logicalType": "date"}, -(2**31)),
        ({"type": "long", "logicalType": "timestamp-millis"}, 2**63 - 1),
        ({"type": "long", "logicalType": "timestamp-micros"}, -(2**63)),
        ({"type": "long", "logicalType": "local-timestamp-millis"}, 2**62),
        ({"type": "int", "logicalType": "time-millis"}, 86_400_000),
        ({"type": "long", "logicalType": "time-micros"}, 2**40),
        ({"type": "string", "logicalType": "uuid"}, ""),
        ({"type": "string", "logicalType": "uuid"}, "unknown"),
    ],
)
def test_a_bad_avro_value_costs_only_itself(registry, declared, value):
    def event(kind):
        return avro_record("Event", {"id": "long", "bad": ["null", kind], "score": "double"})

    body = avro_bytes(event(declared["type"]), {"id": 1, "bad": value, "score": 0.5})
    reader = decoder(registry, layout={"features": "."})
    decoded = read(reader, [registry.prefix(registry.add(event(declared))) + body])
    assert (column(decoded, "features"), column(decoded, "score")) == ([{"bad": None}], [0.5])


def test_avro_defaults_that_java_accepts_and_text_that_is_not_utf8(registry):
    fields = [
        {"name": "id", "type": "string", "default": None},
        {"name": "score", "type": "double", "default": "0"},
    ]
    prefix = registry.prefix(registry.add(SIMPLE | {"fields": fields}))
    decoded = read(decoder(registry), [prefix + b"\4a\xff" + avro_bytes("double", 0.5)])
    assert (column(decoded, "id"), column(decoded, "score")) == (["a\ufffd"], [0.5])


def test_protobuf_is_asked_for_as_text_where_the_compiled_form_fails(registry):
    """As on Karapace, for a schema with references."""
    registry.override = lambda target: "serialized" in target and (500, "Internal Server Error")
    inner = registry.add('syntax = "proto3"; message F { int32 x = 1; }', "PROTOBUF", "f")
    text = 'syntax = "proto3"; import "f.proto"; message E { string id = 1; F features = 2; }'
    good = registry.prefix(registry.add(text, "PROTOBUF", references={"f.proto": inner}))
    broken = registry.prefix(registry.add(text, "PROTOBUF"))
    decoded = read(decoder(registry, "protobuf"), [each + b"\0\n\1a\x12\2\x08\7" for each in (good, broken)])
    assert (column(decoded, "features"), reasons(decoded)) == ([{"x": 7}], ["unknown_schema"])
    assert "does not compile: f.proto: File not found" in decoded.rejects[0].detail


def test_protobuf_values_become_json_like(registry):
    fields = {
        "zero": "int32", "unset": "optional double", "big": "uint64", "single": "float", "nan": "double",
        "many": "repeated float", "colour": ".air.Colour", "wrapped": ".google.protobuf.Int64Value",
        "free": ".google.protobuf.Struct", "price": ".confluent.type.Decimal",
        "counts": "repeated .air.Event.Inner.CountsEntry",
    }  # fmt: skip
    standard = [wrappers_pb2, struct_pb2, decimal_pb2]
    file = proto_file(
        "event.proto", {"Other": {}, "Event": {}}, [module.DESCRIPTOR.name for module in standard]
    )
    file.enum_type.add(name="Colour").value.add(name="RED", number=0)
    inner, entry = proto_file(
        "", {"Inner": fields, "CountsEntry": {"key": "int32", "value": "double"}}
    ).message_type
    entry.options.map_entry = True
    inner.field[-1].type = Field.TYPE_MESSAGE
    inner.nested_type.append(entry)
    file.message_type[1].nested_type.append(inner)
    value = proto_classes([file], standard)["air.Event"].Inner(
        big=2**63, single=0.1, nan=math.nan, many=[0.2], wrapped={"value": 0}, counts={1: 2},
        price={"value": base64.b64decode("+y4="), "scale": 2},
    )  # fmt: skip
    value.free.update({"a": [1, None, {"b": "c"}]})
    prefix = registry.prefix(registry.add(file, "PROTOBUF"), guid=True)
    messages = [
        message(value.SerializeToString(), "a", {"__value_schema_id": prefix + indexes})
        for indexes in (b"\4\2\0", b"\2\4", b"\2\1")
    ]
    decoded = read(decoder(registry, "protobuf", {"id": "$key", "features": "."}), messages)
    (features,) = column(decoded, "features")
    assert math.isnan(features.pop("nan"))
    assert features == {
        "zero": 0, "unset": None, "big": 2**63, "single": 0.1, "many": [0.2], "colour": "RED", "wrapped": 0,
        "free": {"a": [1, None, {"b": "c"}]}, "price": -12.34, "counts": {"1": 2},
    }  # fmt: skip
    assert reasons(decoded) == ["malformed"] * 2


def test_json_schema_does_not_reject_a_message_for_one_value(registry):
    prefix = registry.prefix(registry.add({"properties": {"score": {"type": "number"}}}, "JSON"))
    messages = [prefix + json.dumps(prediction(score="high")).encode(), prefix + b"{"]
    decoded = read(decoder(registry, "json_schema"), messages)
    assert (column(decoded, "score"), reasons(decoded)) == (["high"], ["malformed"])


def test_presets_combine_with_formats(registry):
    wrapped = cloudevent(written(registry), id="event")
    assert column(read(decoder(registry, layout={"preset": "cloudevents"}), [wrapped]), "id") == ["a"]
    amount = avro_record("VariableScaleDecimal", {"scale": "int", "value": "bytes"})
    after, source = (
        avro_record("Row", {"id": "int", "score": amount}),
        avro_record("Source", {"ts_ms": "long"}),
    )
    row = {"id": 1, "score": {"scale": 2, "value": b"\x19"}}
    envelope = avro_record("Envelope", {"op": "string", "after": ["null", after], "source": source})
    value = written(registry, envelope, change("c", row, MICROS // 1000))
    assert column(read(decoder(registry, layout={"preset": "debezium"}), [value]), "score") == [0.25]


def test_what_is_not_of_a_known_schema_is_rejected(registry):
    good = written(registry)
    other = registry.prefix(registry.add({}, "JSON")) + b"{}"
    broken = registry.prefix(registry.add({"type": "nonsense"})) + b"?"
    unknown = [b"\0\0\0\0\x63abc", b"\0\xff\0\0\0abc", b"\1" + bytes(20), other, broken]
    decoded = read(decoder(registry), [*unknown, *unknown, b"{}", b"", good[:-1], good])
    assert reasons(decoded) == ["unknown_schema"] * 10 + ["malformed"] * 3
    assert "schema 99 is not in the registry" in decoded.rejects[0].detail
    assert "is json_schema, but the layout's format is avro" in decoded.rejects[3].detail
    assert (column(decoded, "id"), len(registry.requests)) == (["a"], 5)


@pytest.mark.parametrize("body", ["Not Found", {"error_code": 0, "message": "RESTEASY003210"}, None])
@pytest.mark.parametrize("unknown", [b"\1" + b"x" * 30, b"\0\0\0\0\x63x"], ids=["guid", "number"])
def test_a_404_is_one_reject_whatever_its_body(registry, body, unknown):
    registry.override = lambda target: ("/guids/" in target or "/99" in target) and (404, body)
    decoded = read(decoder(registry), [unknown, written(registry)])
    assert (reasons(decoded), column(decoded, "id")) == (["unknown_schema"], ["a"])


@pytest.mark.parametrize("answer", [(500, "Oops"), (403, {}), (422, {}), (200, {}), (None, None)])
def test_one_schema_that_always_fails_does_not_block_its_topic(registry, monkeypatch, answer):
    monkeypatch.setattr(registry_format, "RETRY_PAUSES_SECONDS", (0, 0))
    bad, good = written(registry), written(registry, value={"id": "b", "score": 0.5})
    registry.override = lambda target: target.endswith("/ids/1") and answer
    reader = decoder(registry)
    for minute, tries in enumerate((3, 4)):
        decoded = read(reader, [bad, good, bad], NOW + minute * 60_000_000)
        assert (reasons(decoded), column(decoded, "id")) == (["unknown_schema"] * 2, ["b"])
        assert "schema 1 cannot be fetched, although other requests succeed" in decoded.rejects[0].detail
        assert registry.requests.count("/schemas/ids/1") == tries
    registry.override = lambda target: None
    assert column(read(reader, [bad], NOW + 120_000_000), "id") == ["a"]


def test_a_passing_failure_of_one_schema_rejects_nothing(registry, monkeypatch):
    monkeypatch.setattr(registry_format, "RETRY_PAUSES_SECONDS", (0, 0))
    failures = [(503, {}), (429, {})]
    registry.override = lambda target: "/ids/" in target and failures and failures.pop()
    assert column(read(decoder(registry), [written(registry)]), "id") == ["a"]


def test_a_registry_that_hangs_does_not_hold_the_caller(registry):
    answer = threading.Event()
    registry.override = lambda target: answer.wait(60) and None
    settings = RegistrySettings(url=registry.url)
    reader = Decoder([wanting(layout={"format": "avro"})], settings, registry_wait_seconds=0.01)
    batch = records([written(registry)])

    def decoded():
        with suppress(SchemaPending):
            return reader.decode(batch, NOW)

    assert (decoded(), decoded()) == (None, None)
    answer.set()
    assert column(wait_for(decoded, "the schema"), "id") == ["a"]
    assert len(registry.requests) == 1


def test_a_flood_of_unknown_ids_is_bounded_and_a_new_schema_still_gets_through(registry):
    flood = [b"\0" + id.to_bytes(4) + b"?" for id in range(1000, 6000)]
    reader, good = decoder(registry), written(registry)
    assert column(read(reader, [*flood, good, good]), "id") == ["a", "a"]
    assert len(read(reader, flood * 2).rejects) == 10_000
    assert len(registry.requests) <= MAX_FAILED_LOOKUPS + 1


def test_an_unknown_id_is_asked_about_again_later(registry):
    reader = decoder(registry)
    assert reasons(read(reader, [b"\0\0\0\0\1?"])) == ["unknown_schema"]
    assert column(read(reader, [written(registry)], NOW + 60_000_000), "id") == ["a"]


@pytest.mark.parametrize("failure", [None, 503, 500, 429, 404, 403, 200])
def test_an_outage_rejects_nothing_and_changes_nothing(registry, failure):
    subscriptions = [
        wanting(layout={"preset": "kserve"}, model="k"),
        wanting(layout={"format": "avro", "model": False}),
    ]
    reader = Decoder(subscriptions, RegistrySettings(url=registry.url))
    old, new = written(registry), written(registry, avro_record("Event", {"score": "float", "id": "string"}))
    read(reader, [old, kserve_half("request", "a", {"instances": [1]}, inferenceservicename="k")])
    registry.switch_off(failure)
    assert column(read(reader, [old]), "id") == ["a"]
    batch = [kserve_half("response", "a", {"predictions": [1]}, inferenceservicename="k"), old, new]
    with pytest.raises(RegistryUnavailable, match=registry.url):
        read(reader, batch)
    registry.switch_on()
    decoded = read(reader, batch)
    assert (column(decoded, "record"), column(decoded, "id", model="k"), decoded.rejects) == (
        [1, 2],
        ["a"],
        [],
    )


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        (
            {"username": "me", "password": {"env": "SECRET"}},
            "Basic " + base64.b64encode(b"me:hunter:2").decode(),
        ),
        ({"token": {"env": "SECRET"}}, "Bearer hunter:2"),
    ],
)
def test_credentials(settings, header, monkeypatch):
    with Registry(header) as registry:
        monkeypatch.setenv("SECRET", "hunter:2")
        assert column(read(decoder(registry, **settings), [written(registry)]), "id") == ["a"]
        for wrong in ("hunter3", "hunter\n4"):
            monkeypatch.setenv("SECRET", wrong)
            with pytest.raises(RegistryUnavailable) as raised:
                read(decoder(registry, **settings), [written(registry)])
            assert "hunter" not in str(raised.value)


def test_oidc_tokens_are_renewed_and_name_the_cluster_and_the_identity_pool(registry, tmp_path):
    with TokenEndpoint(lifetime_seconds=2) as endpoint:
        oidc = endpoint.settings(tmp_path)
        reader = decoder(registry, oidc=oidc, logical_cluster="lsrc-1", identity_pool="pool-1")
        registry.authorization = ANY

        def renewed():
            read(reader, [b"\0" + (len(registry.requests) + 1).to_bytes(4)])
            return len(endpoint.issued) > 1

        wait_for(renewed, "a second token")
        sent = [headers["Authorization"].removeprefix("Bearer ") for headers in registry.headers]
        assert list(dict.fromkeys(sent)) == endpoint.issued
        last = registry.headers[-1]
        assert (last["target-sr-cluster"], last["Confluent-Identity-Pool-Id"]) == ("lsrc-1", "pool-1")
        endpoint.is_up = False
        with pytest.raises(RegistryUnavailable, match=r"login that failed: no token from .* HTTP 503"):
            read(decoder(registry, oidc=oidc), [written(registry)])


def test_a_token_file_may_be_replaced(registry, tmp_path):
    (tmp_path / "token").write_text("old")
    reader = decoder(registry, token={"file": tmp_path / "token"})
    (tmp_path / "token").write_text("new")
    registry.authorization = "Bearer new"
    assert column(read(reader, [written(registry)]), "id") == ["a"]


def test_mutual_tls(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    ca, identity = tmp_path / "ca.pem", tmp_path / "client.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(identity)
    with Registry(ssl_context=context) as registry:
        value = written(registry)
        assert column(
            read(decoder(registry, tls={"ca": ca, "cert": identity, "key": identity}), [value]), "id"
        ) == ["a"]
        for tls in ({"ca": ca}, {"cert": identity, "key": identity}):
            with pytest.raises(RegistryUnavailable):
                read(decoder(registry, tls=tls), [value])
        with pytest.raises(InputError, match="schema_registry"):
            decoder(registry, tls={"ca": tmp_path / "absent.pem"})


def test_without_the_extra_the_error_says_what_to_install(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka.schema_registry.avro", None)
    with pytest.raises(InputError, match=r"tidegauge\[registry\]"):
        decoder(registry)
