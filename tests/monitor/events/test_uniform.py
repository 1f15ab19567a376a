"""The quick way through uniform features gives what the general way does."""

import json

import numpy as np
import pytest

from monitor.config.layout import Layout
from monitor.config.model import ModelSettings
from monitor.events.decoder import Decoder, Subscription
from monitor.events.records import Records
from monitor.events.uniform import UniformFeatures
from monitor.reference.features import FeatureReader
from tests.support.engine import NOW, Envelope, prediction

USUAL = {"amount": 1.5, "hour": 7, "town": "Ely", "new": True, "rare": None}


def columns_of(events):
    return FeatureReader(ModelSettings(task="binary")).read(events.features).stored_columns()


def decoder():
    return Decoder([Subscription("m", "predictions", ("score",), Layout(), True, "UTC", None, 0)])


def decode(using, rows):
    values = [
        json.dumps(prediction(n, n, score=0.5) | {"features": row}).encode() for n, row in enumerate(rows)
    ]
    decoded = using.decode(
        Records("t", values, np.zeros(len(values), int), [Envelope()] * len(values)), NOW.wall
    )
    return decoded.events["m", "predictions"], decoded.rejects


@pytest.mark.parametrize(
    ("odd", "quick"),
    [
        (USUAL, True),
        (dict.fromkeys(USUAL), True),
        (dict(reversed(USUAL.items())), True),
        (USUAL | {"amount": 3, "hour": 0.5, "rare": 1}, True),
        (USUAL | {"hour": 2**60 + 1}, False),
        (USUAL | {"hour": True}, False),
        (USUAL | {"amount": "1.5"}, False),
        (USUAL | {"amount": float("nan")}, False),
        (USUAL | {"town": 7}, False),
        (USUAL | {"extra": 1}, False),
        ({"amount": 1}, False),
        (None, False),
        ([1, 2], False),
    ],
)
@pytest.mark.parametrize("usual_rows", [0, 2])
def test_a_learned_shape_changes_nothing(odd, quick, usual_rows):
    trained, rows = decoder(), [USUAL] * usual_rows + [odd] + [USUAL] * (not isinstance(odd, dict))
    decode(trained, [USUAL] * 100)
    (found, rejects), (expected, expected_rejects) = decode(trained, rows), decode(decoder(), rows)
    assert isinstance(found.features, UniformFeatures) == quick
    assert (repr(list(found.features)), rejects) == (repr(expected.features), expected_rejects)
    columns, expected_columns = (columns_of(each) for each in (found, expected))
    assert {name: repr(each) for name, each in columns.items()} == {
        n: repr(c) for n, c in expected_columns.items()
    }


@pytest.mark.parametrize("name", ['say "hi"', "a\\b", "", "größe"])
def test_any_name_is_read(name):
    trained = decoder()
    for _ in range(2):
        events, _ = decode(trained, [{name: 1}] * 100)
        assert columns_of(events)[f"f:{name}"].sum() == 100
