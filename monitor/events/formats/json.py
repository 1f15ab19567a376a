"""JSON as producers really write it, with NaN, huge integers and halves of surrogate pairs."""

import json
from codecs import BOM_UTF8
from typing import Any

import msgspec

from monitor.events.errors import Refusal, shown
from monitor.events.formats.plain import to_plain, too_deep
from monitor.events.limits import MAX_NESTING
from monitor.events.records import Envelope

_pack = msgspec.msgpack.Encoder().encode


def parse_json(data: bytes, envelope: Envelope | None = None) -> Any:
    """The standard library's parser is used because the faster ones refuse some of the above."""
    try:
        value = json.loads(data.removeprefix(BOM_UTF8).decode())
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        advice = "; it may come from a schema registry, so set `format`" if data[:1] == b"\0" else ""
        raise Refusal("malformed", f"not JSON ({error}): {shown(data[:200])}{advice}") from None
    # `to_plain` visits every value in Python, so it is skipped where it would change nothing.
    is_shallow = data.count(b"{") + data.count(b"[") <= MAX_NESTING
    return value if is_shallow and _can_be_stored(value) else to_plain(value)


def _can_be_stored(value: Any) -> bool:
    try:
        _pack(value)
    except (ValueError, OverflowError):
        return False
    return True
