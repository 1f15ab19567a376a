"""Which model and side each row belongs to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from detectors.column import Array
from monitor.common.values import Side, canonical_text
from monitor.config.layout import Layout
from monitor.events.batch import Decoded, Reject
from monitor.events.formats.documents import Document
from monitor.events.mapping.assembly import assemble
from monitor.events.mapping.default import DefaultRows
from monitor.events.mapping.mapped import Documents, FieldMap, MappedRows, first_found
from monitor.events.mapping.rows import MessageRows, group_rows
from monitor.events.otlp.rows import is_evaluation
from monitor.events.records import Records
from monitor.events.subscription import Subscription

_NO_ROWS = np.zeros(0, np.int64)


@dataclass
class Routed:
    """One layout's result for a batch. The arrays hold record indexes, once for each row of the record."""

    decoded: Decoded = field(default_factory=Decoded)
    claimed: list[Array] = field(default_factory=list)
    """Records that gave an event or a reject in `decoded`."""
    refused: list[Reject] = field(default_factory=list)
    """Unreadable messages that a name or a filter marks as this layout's."""
    ignored: list[Array] = field(default_factory=list)
    fallback_rejects: list[tuple[Array, Callable[[int], Reject]]] = field(default_factory=list)
    """Records that may belong to another layout, and a function that rejects the nth if none takes it."""


class Router:
    """The subscriptions of one topic that share a layout."""

    def __init__(self, layout: Layout, topic: Sequence[Subscription]) -> None:
        self.layout = layout
        self._last_times: dict[tuple[str, str], int] = {}
        self._subscriptions = [each for each in topic if each.layout == layout]
        self.content = list(dict.fromkeys(name for each in self._subscriptions for name in each.content))
        self._fields = FieldMap(layout, self.content)
        self._models = {each.model for each in self._subscriptions}
        all_models = {each.model for each in topic}
        self._only_model = min(all_models) if len(all_models) == 1 else ""
        self._takes_nameless = (
            len(all_models) == 1 or layout.model is False or (len(self._models) == 1 and bool(layout.where))
        )
        self._other_side = {
            (own.model, own.side): other
            for own in self._subscriptions
            for other in topic
            if other.model == own.model and other.side != own.side
            if other.layout.preset == layout.preset
            and (not layout.where or layout.where == other.layout.where)
        }

    def route_default(self, rows: DefaultRows, refused: list[Document], records: Records, now: int) -> Routed:
        wanted = np.ones(len(rows.records), bool)
        return self._route(rows, group_rows(rows.column("model")), wanted, refused, records, now)

    def route(self, documents: Documents, records: Records, now: int) -> Routed:
        wanted = documents.passing(self._fields)
        rows = MappedRows(documents.records, documents.readable, self._fields)
        named = documents.groups(self._fields.choices["model"])
        return self._route(rows, named, wanted, documents.refused, records, now)

    def _route(
        self,
        rows: MessageRows,
        named: dict[str | None, Array],
        wanted: Array,
        refused: list[Document],
        records: Records,
        now: int,
    ) -> Routed:
        routed = Routed()
        ignored = np.ones_like(wanted)
        nameless = named.get(None, _NO_ROWS)
        nameless = nameless[wanted[nameless]]
        if not self._takes_nameless:
            ignored[nameless] = False
            routed.fallback_rejects.append((rows.records[nameless], partial(_without_model, rows, nameless)))
            nameless = _NO_ROWS
        for subscription in self._subscriptions:
            own = named.get(subscription.model, _NO_ROWS)
            own = own[wanted[own]]
            if len(nameless):
                own = np.sort(np.concatenate([own, nameless]), kind="stable")
            ignored[own] = False
            if len(own):
                self._deliver(subscription, rows.take(own), routed, records, now)
        routed.ignored.append(rows.records[ignored])
        for document in refused:
            self._refuse(document, routed)
        return routed

    def _deliver(
        self, to: Subscription, rows: MessageRows, routed: Routed, records: Records, now: int
    ) -> None:
        if (to.model, to.side) in self._other_side:
            rows = self._own_side(to, rows, routed)
        elif self.layout.preset == "opentelemetry" and isinstance(rows, MappedRows):
            own = for_side(rows, to.side, to.fields)
            routed.ignored.append(rows.records[~own])
            rows = rows.take(own.nonzero()[0])
        if self.layout.preset == "debezium" and to.side == "outcomes":
            # A row is often inserted before its label is known.
            waiting = ~_has_any(rows, to.fields)
            waiting[waiting] = [not rows.lacks(to.fields, row) for row in waiting.nonzero()[0].tolist()]
            routed.ignored.append(rows.records[waiting])
            rows = rows.take((~waiting).nonzero()[0])
        if len(rows.records):
            events, rejects = assemble(to, rows, records, now, self._last_times.get((to.model, to.side), 0))
            routed.claimed.append(rows.records)
            routed.decoded.rejects += rejects
            if len(events):
                self._last_times[to.model, to.side] = int(events.times[-1])
                routed.decoded.events[to.model, to.side] = events

    def _own_side(self, to: Subscription, rows: MessageRows, routed: Routed) -> MessageRows:
        """Tell predictions from outcomes by their fields, when no filter does. One row may be both."""
        other = self._other_side[to.model, to.side]
        distinctive = [name for name in to.content if name not in other.content]
        own = _has_any(rows, distinctive)
        if other.layout != self.layout:
            others = (~own).nonzero()[0]
            routed.fallback_rejects.append((rows.records[others], partial(_without_side, to, rows, others)))
        elif to.side == "outcomes":
            own |= ~_has_any(rows, [name for name in other.content if name not in to.content])
        return rows.take(own.nonzero()[0])

    def _refuse(self, document: Document, routed: Routed) -> None:
        """Reject an unreadable message, for the model that its key or headers name, if they name one."""
        assert document.refusal is not None
        name = canonical_text(first_found(self._fields.choices["model"], document))
        found = [(canonical_text(first_found(path, document)), values) for path, values in self._fields.where]
        if (name and name not in self._models) or any(
            value and value not in values for value, values in found
        ):
            routed.ignored.append(np.array([document.record]))
            return
        if not name and self.layout.where and all(value in values for value, values in found):
            name = min(self._models) if len(self._models) == 1 else None
        reject = Reject(
            name or self._only_model, document.refusal.reason, document.refusal.detail, document.record
        )
        if name:
            routed.refused.append(reject)
        else:
            routed.fallback_rejects.append((np.array([document.record]), lambda _: reject))


def for_side(rows: MappedRows, side: Side, fields: Sequence[str]) -> Array:
    """A mask of the OTLP rows for one side. A span is an outcome too if the layout finds one in it."""
    evaluations = np.array([is_evaluation(each.body) for each in rows.documents], bool)
    return ~evaluations if side == "predictions" else evaluations | _has_any(rows, fields)


def _has_any(rows: MessageRows, fields: Sequence[str]) -> Array:
    present = np.zeros(len(rows.records), bool)
    for name in fields:
        present |= np.array([value is not None for value in rows.column(name)], bool)
    return present


def _without_model(rows: MessageRows, among: Array, nth: int) -> Reject:
    detail = f"the topic carries several models and this names none: {rows.explain('model', among[nth])}"
    return Reject("", "missing_model", detail, int(rows.records[among[nth]]))


def _without_side(to: Subscription, rows: MessageRows, among: Array, nth: int) -> Reject:
    found = "; ".join(rows.explain(name, among[nth]) for name in to.content)
    detail = f"neither a prediction nor an outcome: {found}"
    return Reject(to.model, "missing_fields", detail, int(rows.records[among[nth]]))


def merge_layouts(results: list[Routed], count: int) -> Decoded:
    """Count each record once, although every layout of the topic has read it.

    In order of preference, a record is one that a layout claimed, refused, ignored or could not place.
    """
    if len(results) == 1:
        (routed,) = results
        decoded = routed.decoded
        decoded.ignored = sum(map(len, routed.ignored))
        decoded.rejects += routed.refused
        decoded.rejects += (
            reject(nth) for records, reject in routed.fallback_rejects for nth in range(len(records))
        )
        return decoded
    decoded = Decoded()
    # The extra last item is for record -1, which stands for any expired KServe half and is never claimed.
    unclaimed = np.ones(count + 1, bool)

    def mark(records: Array | list[int]) -> None:
        unclaimed[records] = False
        unclaimed[-1] = True

    for routed in results:
        decoded.events |= routed.decoded.events
        decoded.rejects += routed.decoded.rejects
        for records in routed.claimed:
            mark(records)
    for routed in results:
        decoded.rejects += (reject for reject in routed.refused if unclaimed[reject.record])
        mark([reject.record for reject in routed.refused])
    before = np.count_nonzero(unclaimed)
    for routed in results:
        for records in routed.ignored:
            mark(records)
    decoded.ignored = int(before - np.count_nonzero(unclaimed))
    for routed in results:
        for records, reject in routed.fallback_rejects:
            decoded.rejects += map(reject, unclaimed[records].nonzero()[0].tolist())
        for records, _ in routed.fallback_rejects:
            mark(records)
    return decoded
