"""JSON as producers really write it, with NaN, huge integers and halves of surrogate pairs."""

import json
from typing import Any

import msgspec
from pydantic_core import from_json

from monitor.events.errors import Refusal, shown
from monitor.events.formats.plain import to_plain, too_deep
from monitor.events.limits import MAX_NESTING
from monitor.events.records import Envelope

_pack = msgspec.msgpack.Encoder().encode


def parse_json(data: bytes, envelope: Envelope | None = None) -> Any:
    try:
        value = from_json(data)
        _pack(value)
    except (ValueError, OverflowError):
        return to_plain(_parse_leniently(data))
    return to_plain(value) if data.count(b"{") + data.count(b"[") > MAX_NESTING else value


def _parse_leniently(data: bytes) -> Any:
    try:
        return json.loads(data.decode("utf-8-sig"))
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        advice = "; it may come from a schema registry, so set `format`" if data[:1] == b"\0" else ""
        raise Refusal("malformed", f"not JSON ({error}): {shown(data[:200])}{advice}") from None
