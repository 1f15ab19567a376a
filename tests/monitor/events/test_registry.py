import base64
import json
import math
import ssl
import sys
import uuid
from datetime import date
from decimal import Decimal

import pytest
import trustme
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import struct_pb2, wrappers_pb2

from monitor.common.errors import InputError
from monitor.config.layout import RegistrySettings
from monitor.events.decoder import Decoder
from monitor.events.errors import RegistryUnavailable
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
