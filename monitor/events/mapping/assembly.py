"""One subscription's rows as events: ids, times and features are checked, and the rest passes through."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from detectors.column import Array
from monitor.common.reasons import Reason
from monitor.common.units import SECOND, format_duration
from monitor.common.values import MAX_CATEGORY_LENGTH, canonical_text
from monitor.events.batch import Events, Reject
from monitor.events.errors import shown
from monitor.events.formats.documents import record_time
from monitor.events.limits import MAX_FEATURES, MAX_ID_LENGTH
from monitor.events.mapping.default import DefaultRows
from monitor.events.mapping.mapped import MappedRows
from monitor.events.mapping.rows import MessageRows
from monitor.events.records import Records
from monitor.events.subscription import Subscription
from monitor.events.times import explain_time, nearer_to, repeated_times, to_micros


def assemble(
    wanted: Subscription, rows: MessageRows, records: Records, now: int, previous: int = 0
) -> tuple[Events, list[Reject]]:
    """`previous` is the time of the subscription's last event before these, or 0."""
    checks = _Checks(wanted, rows)
    fields = {name: rows.column(name) for name in wanted.fields}
    ids, times, features = checks.ids(), checks.times(records, now, previous), checks.features()
    if isinstance(rows, MappedRows):
        checks.content(features, fields)
    events = Events(ids, times, rows.records, _versions(rows.column("version")), features, fields)
    if isinstance(rows, MappedRows) and wanted.side == "predictions":
        events.aliases = rows.aliases()
    if not checks.faults:
        return events, []
    rejects = [Reject(wanted.model, *fault, int(rows.records[row])) for row, fault in checks.faults.items()]
    return events.take([row for row in range(len(ids)) if row not in checks.faults]), rejects


def _versions(values: list[Any]) -> list[str]:
    first = values[0]
    if isinstance(first, str | None) and values.count(first) == len(values):
        return [(canonical_text(first) or "")[:MAX_CATEGORY_LENGTH]] * len(values)
    return [(text or "")[:MAX_CATEGORY_LENGTH] for text in map(canonical_text, values)]


class _Checks:
    """Each check first asks whether the whole column is fine, and only otherwise goes row by row."""

    def __init__(self, wanted: Subscription, rows: MessageRows) -> None:
        self.wanted = wanted
        self.rows = rows
        self.faults: dict[int, tuple[Reason, str]] = {}

    def ids(self) -> list[Any]:
        values = self.rows.column("id")
        if set(map(type, values)) == {str}:
            lengths = set(map(len, values))
            # `canonical_text` changes no text longer than "false", so longer ids are used as they are.
            if min(lengths) > len("false") and max(lengths) <= MAX_ID_LENGTH:
                return values
        ids = [text if text and len(text) <= MAX_ID_LENGTH else None for text in map(canonical_text, values)]
        if self.wanted.needs_id and None in ids:
            for row in (row for row, text in enumerate(ids) if text is None):
                if _is_missing(values[row]):
                    self._fault(row, "missing_id", f"no id: {self.rows.explain('id', row)}")
                else:
                    rule = f"a number or text of at most {MAX_ID_LENGTH:,} characters"
                    self._fault(row, "bad_id", f"the id {shown(values[row])} is not {rule}")
        return ids

    def times(self, records: Records, now: int, previous: int) -> Array:
        values = self.rows.column("timestamp")
        if values[0] is None and values.count(None) == len(values):
            times, unreadable = np.zeros(len(values), np.int64), np.ones(len(values), bool)
        else:
            times, unreadable = to_micros(values, self.wanted.timezone, self.wanted.timestamp_format)
            self._place_repeated_hour(values, times, records, previous)
        unread = unreadable.nonzero()[0]
        for row, record in zip(unread.tolist(), self.rows.records[unread].tolist(), strict=True):
            if not _is_missing(values[row]):
                self._fault(row, "bad_timestamp", explain_time(values[row]))
            elif (time := record_time(records.envelopes[record])) is None or self._timestamp_path_is_wrong(
                row
            ):
                self._fault(row, "missing_timestamp", f"no timestamp: {self.rows.explain('timestamp', row)}")
            else:
                times[row] = time
        for row in (times > now + self.wanted.max_future).nonzero()[0].tolist():
            written = np.datetime64(int(times[row]) // SECOND, "s")
            limit = format_duration(self.wanted.max_future)
            self._fault(
                row, "future_timestamp", f"{written}Z is more than max_future ({limit}) past the clock"
            )
        return times

    def _place_repeated_hour(self, values: list[Any], times: Array, records: Records, previous: int) -> None:
        """When the clocks go back, an hour of local times happens twice.

        A Kafka record's own time says which is meant, even after a restart. A file has only its order.
        """
        for row, second in repeated_times(values, times, self.wanted.timezone, self.wanted.timestamp_format):
            first = int(times[row])
            if (sent := record_time(records.envelopes[self.rows.records[row]])) is not None:
                times[row] = second if abs(sent - second) < (second - first) / 2 else first
            else:
                readable = np.flatnonzero(times[:row])
                times[row] = nearer_to(int(times[readable[-1]]) if len(readable) else previous, first, second)

    def features(self) -> Sequence[Any]:
        if self.wanted.side == "outcomes":
            return [{}] * len(self.rows.records)
        if isinstance(self.rows, DefaultRows) and self.rows.features:
            return self.rows.uniform_features(self.rows.features)
        values = self.rows.column("features")
        if set(map(type, values)) == {dict} and max(map(len, values)) <= MAX_FEATURES:
            return values
        for row, value in enumerate(values):
            if not isinstance(value, dict):
                values[row] = {}
                if not _is_missing(value):
                    advice = "; feature_names must name each item" if isinstance(value, list) else ""
                    found = self.rows.explain("features", row)
                    self._fault(row, "bad_features", f"the features are not an object: {found}{advice}")
            elif len(value) > MAX_FEATURES:
                self._fault(
                    row, "too_many_features", f"{len(value):,} features; the limit is {MAX_FEATURES:,}"
                )
        return values

    def content(self, features: Sequence[Any], fields: dict[str, list[Any]]) -> None:
        """A missing value is no fault, but a mapping that finds nothing at all is."""
        stated = self.wanted.layout.places()
        names = self.wanted.content
        for row, (found, *values) in enumerate(zip(features, *fields.values(), strict=True)):
            if not found and values.count(None) == len(values) and self.rows.lacks(names, row):
                explained = [name for name in names if stated.get(name)] or names[:2]
                detail = "; ".join(f"{name}: {self.rows.explain(name, row)}" for name in explained)
                self._fault(row, "missing_fields", detail)

    def _timestamp_path_is_wrong(self, row: int) -> bool:
        """If so, falling back on the Kafka record's time would hide the mistake in the config."""
        return bool(self.wanted.layout.timestamp) and self.rows.lacks(["timestamp"], row)

    def _fault(self, row: int, reason: Reason, detail: str) -> None:
        self.faults.setdefault(row, (reason, detail))


def _is_missing(value: Any) -> bool:
    return value is None or value == "" or (isinstance(value, float) and not math.isfinite(value))
