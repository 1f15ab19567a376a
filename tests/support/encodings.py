"""The flights_delay events as other systems would write them, each with the config that reads them."""

import gzip
import json
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from itertools import islice

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

from monitor.kafka.interface import Outgoing
from tests.support.data import FLIGHTS

TEXTS = ["carrier", "origin", "dest", "weekday"]
INTEGERS = ["hour", "distance", "sched_minutes"]
REALS = ["temp", "humid", "wind_speed", "precip", "pressure", "visib"]
FEATURES = TEXTS + INTEGERS + REALS
Field = descriptor_pb2.FieldDescriptorProto


@dataclass
class Encoded:
    predictions: list[Outgoing]
    outcomes: list[Outgoing]
    config: dict
    """Keys of the model's config."""


def flights(count):
    """The first predictions and their outcomes, as dicts in the default layout."""
    with gzip.open(FLIGHTS / "predictions.jsonl.gz") as lines:
        predictions = [json.loads(line) for line in islice(lines, count)]
    ids = {event["id"] for event in predictions}
    with gzip.open(FLIGHTS / "outcomes.jsonl.gz") as lines:
        return predictions, [
            event for event in map(json.loads, islice(lines, 3 * count)) if event["id"] in ids
        ]


def encode(name, predictions, outcomes, *, model, topics=("predictions", "outcomes"), registry=None):
    """`name` is a key of ENCODINGS. Avro, Protobuf and JSON Schema add their schemas to `registry`."""
    sides = [[event | {"model": model} for event in events] for events in (predictions, outcomes)]
    *messages, layouts = ENCODINGS[name](*sides, registry)
    outgoing = [
        [Outgoing(topic, *message) for message in side] for topic, side in zip(topics, messages, strict=True)
    ]
    return Encoded(*outgoing, {"predictions_topic": topics[0], "outcomes_topic": topics[1], **layouts})


def message(value, key=None, headers=None):
    body = value if isinstance(value, bytes) else json.dumps(value).encode()
    pairs = [
        (name, text if isinstance(text, bytes) else text.encode()) for name, text in (headers or {}).items()
    ]
    return body, key and key.encode(), pairs


def plain(predictions, outcomes, registry):
    return [message(event) for event in predictions], [message(event) for event in outcomes], {}


def nested_json(predictions, outcomes, registry):
    def prediction(event):
        body = {
            "meta": {"served.at": _millis(event)},
            "request": {"body": json.dumps({"inputs": event["features"]})},
            "response": {"probabilities": [1 - event["score"], event["score"]]},
        }
        return message(body, event["id"], {"model-name": event["model"]})

    def outcome(event):
        return {"flight": {"ref": event["id"]}, "landed": event["timestamp"], "late": event["label"]}

    batches = [outcomes[start : start + 7] for start in range(0, len(outcomes), 7)]
    return (
        [prediction(event) for event in predictions],
        [message({"model": batch[0]["model"], "arrivals": list(map(outcome, batch))}) for batch in batches],
        {
            "predictions": {
                "id": "$key",
                "model": "$headers.model-name",
                "timestamp": 'meta."served.at"',
                "features": "request.body.inputs",
                "score": "response.probabilities[1]",
            },
            "outcomes": {"rows": "arrivals", "id": "flight.ref", "timestamp": "landed", "label": "late"},
        },
    )


def avro_record(name, fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": kind} for key, kind in fields.items()],
    }


def avro_bytes(schema, value):
    buffer = BytesIO()
    fastavro.schemaless_writer(buffer, schema, value)
    return buffer.getvalue()


def avro(predictions, outcomes, registry):
    """Flat records. Half-way, the predictions' schema evolves and its id moves to a header."""
    head = {
        "id": "string",
        "model": "string",
        "timestamp": {"type": "long", "logicalType": "timestamp-millis"},
    }
    features = (
        dict.fromkeys(TEXTS, "string")
        | dict.fromkeys(INTEGERS, "int")
        | {name: ["null", "float"] for name in REALS}
    )
    schemas = [
        avro_record("Prediction", head | features | {"score": "double"}),
        avro_record("Prediction", {"probability": "double"} | features | head),
        avro_record("Outcome", head | {"label": "int"}),
    ]
    ids = [registry.add(schema) for schema in schemas]
    parsed = [fastavro.parse_schema(schema) for schema in schemas]

    def write(event, which):
        flat = (
            event
            | event.get("features", {})
            | {"timestamp": _millis(event), "probability": event.get("score")}
        )
        body = avro_bytes(parsed[which], flat)
        if which == 1:
            return message(body, headers={"__value_schema_id": registry.prefix(ids[which], guid=True)})
        return message(registry.prefix(ids[which]) + body)

    return (
        [write(event, 2 * n // len(predictions)) for n, event in enumerate(predictions)],
        [write(event, 2) for event in outcomes],
        {
            "predictions": {"format": "avro", "features": ".", "score": ["probability", "score"]},
            "outcomes": {"format": "avro"},
        },
    )


def proto_file(name, messages, imports=()):
    """`messages` is {name: {field: type}}, with types such as "double", "optional float" or ".pkg.Other"."""
    file = descriptor_pb2.FileDescriptorProto(name=name, package="air", syntax="proto3", dependency=imports)
    for message_name, fields in messages.items():
        described = file.message_type.add(name=message_name)
        for number, (field_name, declared) in enumerate(fields.items(), 1):
            rule, _, kind = declared.rpartition(" ")
            label = Field.LABEL_REPEATED if rule == "repeated" else Field.LABEL_OPTIONAL
            field = described.field.add(name=field_name, number=number, label=label)
            if kind.startswith("."):
                field.type_name = kind
            else:
                field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
            if rule == "optional":
                field.proto3_optional, field.oneof_index = True, len(described.oneof_decl)
                described.oneof_decl.add(name=f"_{field_name}")
    return file


def proto_classes(files, standard=()):
    pool = descriptor_pool.DescriptorPool()
    for module in standard:
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for file in files:
        pool.Add(file)
    return message_factory.GetMessageClassesForFiles([file.name for file in files], pool)


def protobuf(predictions, outcomes, registry):
    """Both sides are messages of one file, which imports another through a reference."""
    columns = (
        dict.fromkeys(TEXTS, "string")
        | dict.fromkeys(INTEGERS, "int64")
        | dict.fromkeys(REALS, "optional float")
    )
    head = {"id": "string", "model": "string", "timestamp": ".google.protobuf.Timestamp"}
    features = proto_file("features.proto", {"Features": columns})
    events = proto_file(
        "events.proto",
        {
            "Prediction": head | {"features": ".air.Features", "score": "double"},
            "Outcome": head | {"label": "int32"},
        },
        ["google/protobuf/timestamp.proto", "features.proto"],
    )
    references = {"features.proto": registry.add(features, "PROTOBUF", "features.proto")}
    prefix = registry.prefix(registry.add(events, "PROTOBUF", references=references))
    classes = proto_classes([features, events], [timestamp_pb2])

    def write(event, name, indexes):
        body = classes[name](**event | {"timestamp": {"seconds": _millis(event) // 1000}})
        return message(prefix + indexes + body.SerializeToString())

    return (
        [write(event, "air.Prediction", b"\0") for event in predictions],
        [write(event, "air.Outcome", b"\2\2") for event in outcomes],
        _both({"format": "protobuf"}),
    )


def json_schema(predictions, outcomes, registry):
    prefix = registry.prefix(registry.add({"type": "object", "required": ["id"]}, "JSON"))
    sides = [
        [message(prefix + json.dumps(event).encode()) for event in side] for side in (predictions, outcomes)
    ]
    return *sides, _both({"format": "json_schema"})


def cloudevent(data, binary=True, **attributes):
    attributes = {"specversion": "1.0", "source": "/flights", "type": "flight"} | attributes
    if binary:
        headers = {f"ce_{name}": value for name, value in attributes.items()}
        return message(data, headers=headers | {"content-type": "application/json"})
    return message(attributes | {"data": data}, headers={"content-type": "application/cloudevents+json"})


def cloudevents_binary(predictions, outcomes, registry, binary=True):
    def prediction(event):
        data = {key: event[key] for key in ("model", "features", "score")}
        return cloudevent(data, binary, id=event["id"], time=event["timestamp"])

    def outcome(event):
        data = {key: event[key] for key in ("model", "id", "label")}
        return cloudevent(data, binary, id=f"arrival-of-{event['id']}", time=event["timestamp"])

    return list(map(prediction, predictions)), list(map(outcome, outcomes)), _both({"preset": "cloudevents"})


def cloudevents_structured(predictions, outcomes, registry):
    return cloudevents_binary(predictions, outcomes, registry, binary=False)


def kserve_half(role, id, body, **attributes):
    usual = {
        "inferenceservicename": "m",
        "namespace": "default",
        "component": "predictor",
        "endpoint": "default",
    }
    return cloudevent(body, id=id, type=f"org.kubeflow.serving.inference.{role}", **usual | attributes)


def _kserve(predictions, outcomes, bodies, layout):
    """Every third response comes before its request."""
    messages = []
    for n, event in enumerate(predictions):
        attributes = {"inferenceservicename": event["model"], "time": event["timestamp"]}
        halves = zip(("request", "response"), bodies(event), strict=True)
        pair = [kserve_half(role, event["id"], body, **attributes) for role, body in halves]
        messages += pair if n % 3 else reversed(pair)
    return messages, [message(event) for event in outcomes], {"predictions": {"preset": "kserve", **layout}}


def kserve_v1(predictions, outcomes, registry):
    def bodies(event):
        return {"instances": [[event["features"][name] for name in FEATURES]]}, {
            "predictions": [event["score"]]
        }

    return _kserve(predictions, outcomes, bodies, {"feature_names": FEATURES, "score": "response"})


def tensor(name, shape, data):
    return {"name": name, "shape": shape, "datatype": "BYTES" if name in TEXTS else "FP64", "data": data}


def kserve_oip(predictions, outcomes, registry):
    def bodies(event):
        inputs = [tensor(name, [1, 1], [value]) for name, value in event["features"].items()]
        outputs = [tensor("proba", [1, 2], [1 - event["score"], event["score"]])]
        return {"inputs": inputs}, {"model_name": event["model"], "id": "other", "outputs": outputs}

    return _kserve(predictions, outcomes, bodies, {"score": "response.proba[1]"})


def change(op, after, millis, before=None):
    source = {"connector": "postgresql", "db": "air", "table": "arrivals", "ts_ms": millis}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": millis + 350}


def debezium(predictions, outcomes, registry):
    """Every other row is inserted without its label and then updated; every fifth is later deleted."""
    messages = []
    for n, event in enumerate(outcomes):
        row, key = {"flight_id": event["id"], "late": event["label"]}, json.dumps({"flight_id": event["id"]})
        if n % 2:
            messages.append(message(change("c", row | {"late": None}, _millis(event) - 1000), key))
        messages.append(message(change("u" if n % 2 else "c", row, _millis(event)), key))
        if n % 5 == 0:
            messages += [message(change("d", None, _millis(event), row), key), (None, key.encode(), [])]
    layout = {"preset": "debezium", "id": "flight_id", "label": "late"}
    return [message(event) for event in predictions], messages, {"outcomes": layout}


def _millis(event):
    return round(datetime.fromisoformat(event["timestamp"]).timestamp() * 1000)


def _both(layout):
    return {"predictions": layout, "outcomes": layout}


ENCODINGS = {
    function.__name__: function
    for function in (
        plain,
        nested_json,
        avro,
        protobuf,
        json_schema,
        cloudevents_binary,
        cloudevents_structured,
        kserve_v1,
        kserve_oip,
        debezium,
    )
}
