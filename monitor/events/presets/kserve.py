"""KServe's inference logger: a request and its response are two CloudEvents with one id."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

import msgspec
from xxhash import xxh3_128_digest

from monitor.common.units import format_duration
from monitor.events.errors import Refusal, shown
from monitor.events.formats.documents import Document, check_rows, read_each
from monitor.events.formats.json import parse_json
from monitor.events.limits import MAX_ROWS
from monitor.events.mapping.paths import describe, opened
from monitor.events.presets.cloudevents import open_cloudevent
from monitor.events.presets.pairing import PAIRING_TIMEOUT, Half, Pairing
from monitor.events.records import Records
from monitor.state.store import Space

_REQUEST = "org.kubeflow.serving.inference.request"
_RESPONSE = "org.kubeflow.serving.inference.response"
# A transformer and its predictor log under the same id, as may two services behind one gateway.
_PAIR_ATTRIBUTES = ("id", "namespace", "inferenceservicename", "component", "endpoint")


class _Tensor(msgspec.Struct):
    name: str
    shape: list[int]
    data: list[Any]


class KServeReader:
    """Gives a document for each row of each pair, at the record that completes the pair."""

    def __init__(self, space: Space | None) -> None:
        self._pairing = Pairing(space)

    def __call__(self, records: Records, now: int) -> tuple[list[Document], list[int]]:
        halves, ignored = read_each(records, partial(open_cloudevent, parse_json))
        partitions = records.partitions.tolist()
        latest_times: dict[int, int] = {}
        documents = []
        for document in halves:
            event = document.event or {}
            if document.refusal:
                documents.append(document)
            elif event.get("type") not in (_REQUEST, _RESPONSE):
                ignored.append(document.record)
            else:
                time = min(document.time or now, now)
                latest_times[partitions[document.record]] = time
                documents += self._pair(document, event, time)
        return documents + list(map(_unpaired, self._pairing.expire(latest_times, now))), ignored

    def _pair(self, document: Document, event: dict[str, Any], time: int) -> list[Document]:
        half = Half(event["type"] == _REQUEST, event, opened(document.body))
        event.setdefault("time", document.time)
        try:
            if not event.get("id"):
                raise Refusal("missing_id", f"the CloudEvent has no id: it {describe(event)}")
            key = xxh3_128_digest(msgspec.msgpack.encode([event.get(name) for name in _PAIR_ATTRIBUTES]))
            if (other := self._pairing.offer(key, half, time)) is None:
                return []
            request, response = (half, other) if half.is_request else (other, half)
            document.event = request.attributes
            rows = _rows(request.body, response.body)
        except Refusal as refusal:
            document.body = document.message = None
            document.refuse(refusal)
            return [document]
        whole = {"request": request.body, "response": response.body}
        return [
            Document(document.record, document.envelope, row, whole, document.event, n, len(rows))
            for n, row in enumerate(rows)
        ]


def _unpaired(half: Half) -> Document:
    own, other = ("request", "response") if half.is_request else ("response", "request")
    detail = (
        f"the {own} {shown(half.attributes['id'])} met no {other} within {format_duration(PAIRING_TIMEOUT)}"
    )
    return Document(-1, None, event=half.attributes, refusal=Refusal("unpaired", detail))


def _rows(request: Any, response: Any) -> list[dict[str, Any]]:
    if isinstance(request, dict) and isinstance(response, dict):
        if "inputs" in request and "outputs" in response:
            return _tensor_rows(request, response)
        instances, predictions = request.get("inputs"), response.get("predictions")
        if not isinstance(instances, list):
            instances = request.get("instances")
        if isinstance(instances, list) and isinstance(predictions, list):
            return _instance_rows(instances, predictions)
    raise Refusal(
        "bad_envelope",
        "expected lists of instances and predictions, or of inputs and outputs, "
        f"but the request {describe(request)}, and the response {describe(response)}",
    )


def _instance_rows(instances: list[Any], predictions: list[Any]) -> list[dict[str, Any]]:
    """The v1 protocol. KServe's own servers read an instance of named columns as several rows.

    Other servers take a named list as one row's vector. The number of predictions tells which was meant.
    """
    check_rows(len(predictions))
    rows = list(islice(chain.from_iterable(map(_table_rows, instances)), MAX_ROWS + 1))
    if len(predictions) not in (len(rows), len(instances)) or not predictions:
        check_rows(len(rows))
        raise Refusal("bad_rows", f"the request has {len(rows)} rows and the response {len(predictions)}")
    return [
        _row(row, answer, row, answer[0] if isinstance(answer, list) and len(answer) == 1 else answer)
        for row, answer in zip(rows if len(rows) == len(predictions) else instances, predictions, strict=True)
    ]


def _table_rows(instance: Any) -> Iterable[Any]:
    """The rows of an instance that is a table, as named columns or a list of objects. Otherwise, itself."""
    if isinstance(instance, list) and instance and isinstance(instance[0], dict):
        return instance
    if isinstance(instance, dict):
        lengths = {len(value) for value in instance.values() if isinstance(value, list)}
        if len(lengths) == 1 and (count := lengths.pop()):
            # As in pandas, a lone value beside the columns holds for every row.
            columns = (each if isinstance(each, list) else repeat(each, count) for each in instance.values())
            return (dict(zip(instance, values, strict=True)) for values in zip(*columns, strict=True))
    return [instance]


def _row(request: Any, response: Any, features: Any, output: Any) -> dict[str, Any]:
    """One row, as the object in which a layout's paths are looked up."""
    return {
        **(response if isinstance(response, dict) else {}),
        "request": request,
        "response": response,
        "features": features if isinstance(features, dict | list) else [features],
        "output": None if isinstance(output, dict | list) else output,
    }


def _tensor_rows(request: dict[str, Any], response: dict[str, Any]) -> list[dict[str, Any]]:
    """The Open Inference Protocol, where a tensor's first dimension counts the rows."""
    try:
        inputs, outputs = msgspec.convert((request["inputs"], response["outputs"]), list[list[_Tensor]])
    except msgspec.ValidationError as error:
        raise Refusal("bad_envelope", f"inputs ($[0]) and outputs ($[1]) must be tensors: {error}") from None
    count = _count_rows(inputs + outputs)
    rows = []
    for given, answered in zip(_split(inputs, count), _split(outputs, count), strict=True):
        vector = _sole_value(given)
        output = None if "score" in answered else _sole_value(answered)
        row = _row(given, answered, vector if isinstance(vector, list) else given, output)
        rows.append({"version": response.get("model_version"), **row})
    return rows


def _count_rows(tensors: list[_Tensor]) -> int:
    counts = {tensor.shape[0] if tensor.shape else 1 for tensor in tensors}
    if 1 in counts and all(tensor.shape[0] == 1 for tensor in tensors if len(tensor.shape) > 1):
        return 1  # a model that takes no batches gives its vectors no row dimension
    if len(counts) != 1 or min(counts) < 1:
        raise Refusal("bad_rows", f"the tensors do not agree on a number of rows: {shown(sorted(counts))}")
    check_rows(min(counts))
    return min(counts)


def _split(tensors: list[_Tensor], count: int) -> list[dict[str, Any]]:
    """For each row, {tensor name: its one value, or a flat list of them}."""
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for tensor in tensors:
        data = tensor.data
        while data and all(isinstance(item, list) for item in data):
            data = list(chain.from_iterable(data))
        width, spare = divmod(len(data), count)
        if spare or not width:
            raise Refusal(
                "bad_rows", f"the tensor {shown(tensor.name)} has {len(data)} values for {count} rows"
            )
        for start, row in zip(range(0, len(data), width), rows, strict=True):
            row[tensor.name] = data[start] if width == 1 else data[start : start + width]
    return rows


def _sole_value(tensors: dict[str, Any]) -> Any:
    return next(iter(tensors.values())) if len(tensors) == 1 else None
