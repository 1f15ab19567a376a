"""Any bytes yield an event, a reject or an ignored count, and never affect their neighbours."""

import json
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.common.reasons import REASONS
from monitor.config.layout import RegistrySettings
from monitor.events.decoder import Decoder
from tests.support.decoding import NOW, STAMP, records, rows, wanting
from tests.support.encodings import ENCODINGS, FEATURES, TEXTS, encode
from tests.support.registry import Registry

TEXT = st.text(st.characters(), max_size=6)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | TEXT
    | st.sampled_from([2**64, "\ud800", "m", "[1]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
FRAGMENTS = st.binary(max_size=6) | st.sampled_from(
    [b"NaN", b"\n", b'"', b"}", b"}{", b"[" * 2000, b"\xff" * 9]
)


@pytest.fixture(scope="module")
def registry():
    with Registry() as running:
        yield running


def sample(name, side, registry, id):
    features = {feature: "text" if feature in TEXTS else 1 for feature in FEATURES}
    head = {"id": id, "timestamp": STAMP}
    encoded = encode(
        name,
        [head | {"features": features, "score": 0.5}],
        [head | {"label": 1}],
        model="m",
        registry=registry,
    )
    return getattr(encoded, side), encoded.config.get(side)


def with_a_part_replaced(data, value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if not keys or data.draw(st.integers(0, 4)) == 4:
        return data.draw(VALUES)
    key = data.draw(st.sampled_from(keys))
    if data.draw(st.integers(0, 5)) == 5:
        del value[key]
    else:
        value[key] = with_a_part_replaced(data, value[key])
    return value


def damaged(data, message):
    value, how = message.value, data.draw(st.sampled_from(["part", "part", "splice", "noise", "envelope"]))
    if how == "noise":
        return replace(message, value=data.draw(st.binary(max_size=30)))
    if how == "envelope":
        headers = [(name, data.draw(st.just(text) | st.none() | FRAGMENTS)) for name, text in message.headers]
        return replace(message, key=data.draw(st.none() | FRAGMENTS), headers=headers)
    if how == "part" and value.startswith(b"{"):
        return replace(message, value=json.dumps(with_a_part_replaced(data, json.loads(value))).encode())
    start = data.draw(st.integers(0, len(value)))
    return replace(
        message, value=value[:start] + data.draw(FRAGMENTS) + value[start + data.draw(st.integers(0, 4)) :]
    )


@pytest.mark.parametrize(
    ("name", "side"),
    [(name, "outcomes" if name == "debezium" else "predictions") for name in ENCODINGS]
    + [("nested_json", "outcomes")],
)
def test_damage_is_counted_and_stays_with_its_message(name, side, registry):
    (before, layout), (victims, _), (after, _) = (
        sample(name, side, registry, id) for id in ("before", "victim", "after")
    )
    subscription = wanting(side, layout)
    shared = Decoder([subscription], RegistrySettings(url=registry.url))

    def read(messages):
        decoder = Decoder([subscription]) if name.startswith("kserve") else shared
        return decoder.decode(records(messages), NOW)

    def events(*parts):
        # As text, so that NaN equals NaN.
        return [repr(row | {"record": None}) for decoded in parts for row in rows(decoded, side)]

    first, last = read(before), read(after)
    assert len(events(first, last)) == 2

    @settings(derandomize=True, max_examples=150, deadline=None, database=None)
    @given(st.data())
    def check(data):
        middle = victims[: 2 if name.startswith("kserve") else 1]
        position = data.draw(st.integers(0, len(middle) - 1))
        middle[position] = damaged(data, middle[position])
        alone, together = read(middle), read(before + middle + after)
        # Halves whose ids were damaged wait, and are counted when they expire.
        assert (
            alone.events
            or alone.rejects
            or alone.ignored
            or middle[position].headers != victims[position].headers
        )
        assert events(together) == events(first, alone, last)
        assert together.ignored == first.ignored + alone.ignored + last.ignored
        assert [reject.reason for reject in together.rejects] == [reject.reason for reject in alone.rejects]
        assert all(reject.reason in REASONS and reject.detail.isprintable() for reject in alone.rejects)
        msgspec.msgpack.encode(rows(together, side))

    check()
