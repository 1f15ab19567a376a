"""Serving fields as columns, for the stream and for a reference alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from detectors.column import Array
from monitor.common.values import MAX_MAGNITUDE, to_categories, to_numbers
from monitor.config.analyses.serving import Serving
from monitor.tasks.interface import Fields

PREFIX = "serving_"
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NO_ERROR = {"", "0", "false", "ok", "success", "none", "null"}


@dataclass(frozen=True, slots=True)
class ServingMeasures:
    measures: dict[str, Array]
    """One value for each event. Times are in seconds."""
    gaps: Array
    """Every gap between two tokens."""
    gap_rows: Array
    invalid: dict[str, Array]

    @property
    def columns(self) -> dict[str, Array]:
        return {PREFIX + name: values for name, values in self.measures.items()}


def read_serving(fields: Fields, settings: Serving) -> ServingMeasures:
    invalid = {}

    def amounts(name: str) -> Array:
        values, invalid[name] = _amounts(fields[name])
        return values

    unit = _PER_SECOND[settings.time_unit]
    latency, first = amounts("latency") / unit, amounts("time_to_first_token") / unit
    given, written, cost = amounts("input_tokens"), amounts("output_tokens"), amounts("cost")
    if settings.input_price is not None or settings.output_price is not None:
        prices = ((given, settings.input_price), (written, settings.output_price))
        priced = sum(tokens * price for tokens, price in prices if price is not None) / 1000
        cost = np.where(np.isnan(cost), priced, cost)
    gaps, rows, invalid["inter_token_latency"] = _gaps(fields["inter_token_latency"])
    gaps /= unit
    count = len(latency)
    measures = {
        "latency": latency,
        "time_to_first_token": first,
        "time_per_output_token": _quotient(latency - first, written - 1),
        "inter_token_latency": _quotient(np.bincount(rows, gaps, count), np.bincount(rows, minlength=count)),
        "input_tokens": given,
        "output_tokens": written,
        "output_speed": _quotient(written, latency),
        "cost": cost,
        "cost_per_1k_tokens": _quotient(1000 * cost, tokens_of(given, written)),
        "error": _errors(fields["error"]),
    }
    return ServingMeasures(measures, gaps, rows, invalid)


def tokens_of(given: Array, written: Array) -> Array:
    """Both kinds, or the one that is known."""
    return np.where(np.isnan(given), written, given + np.nan_to_num(written))


def _amounts(sent: Sequence[Any]) -> tuple[Array, Array]:
    values, invalid = to_numbers(np.fromiter(sent, object, len(sent)))
    invalid |= values < 0
    values[invalid] = np.nan
    return values, invalid


def _gaps(sent: Sequence[Any]) -> tuple[Array, Array, Array]:
    """An event gives a list of its gaps, or one number. Returns them with their rows, and the bad rows."""
    lists = [each if isinstance(each, list) else () if each is None else (each,) for each in sent]
    rows = np.arange(len(lists)).repeat(list(map(len, lists)))
    gaps, bad = _amounts(list(chain.from_iterable(lists)))
    known = ~np.isnan(gaps)
    return gaps[known], rows[known], np.bincount(rows[bad], minlength=len(lists)) > 0


def _quotient(part: Array, whole: Array) -> Array:
    with np.errstate(all="ignore"):
        quotient = part / whole
    return np.where((whole > 0) & (quotient >= 0) & (quotient <= MAX_MAGNITUDE), quotient, np.nan)


def _errors(sent: Sequence[Any]) -> Array:
    """Anything but nothing, a word for success or an HTTP status below 400."""
    words, nested = to_categories(sent)
    failed = [
        word.lower() not in _NO_ERROR and not (len(word) == 3 and word.isdigit() and word < "400")
        for word in words.names
    ]
    errors = np.array([*failed, False], float)[words.codes]
    errors[nested] = [bool(sent[row]) for row in np.flatnonzero(nested).tolist()]
    return errors
