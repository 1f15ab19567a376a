"""Which model and side each row belongs to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from detectors.column import Array
from monitor.common.values import canonical_text
from monitor.config.layout import Layout
from monitor.events.batch import Decoded, Reject
from monitor.events.formats.documents import Document
from monitor.events.mapping.assembly import assemble
from monitor.events.mapping.default import DefaultRows
from monitor.events.mapping.mapped import Documents, FieldMap, MappedRows, first_found
from monitor.events.mapping.rows import MessageRows, group_rows
from monitor.events.records import Records
from monitor.events.subscription import Subscription

_NO_ROWS = np.zeros(0, np.int64)


@dataclass
class Verdict:
    """What one layout made of some records. Its arrays hold a record once for each of its rows."""

    decoded: Decoded = field(default_factory=Decoded)
    claimed: list[Array] = field(default_factory=list)
    """Records that gave an event or a reject in `decoded`."""
    refused: list[Reject] = field(default_factory=list)
    """Unreadable messages that a name or a filter marks as this layout's."""
    ignored: list[Array] = field(default_factory=list)
    doubts: list[tuple[Array, Callable[[int], Reject]]] = field(default_factory=list)
    """Records that may be another layout's, and how to reject the nth of them if they are not."""


class Router:
    """The subscriptions of one topic that share a layout."""

    def __init__(self, layout: Layout, topic: Sequence[Subscription]) -> None:
        self.layout = layout
        self._subscriptions = [each for each in topic if each.layout == layout]
        self.content = list(dict.fromkeys(name for each in self._subscriptions for name in each.content))
        self._fields = FieldMap(layout, self.content)
        self._models = {each.model for each in self._subscriptions}
        everyone = {each.model for each in topic}
        self._anyone = min(everyone) if len(everyone) == 1 else ""
        self._takes_nameless = (
            len(everyone) == 1 or layout.model is False or (len(self._models) == 1 and bool(layout.where))
        )
        self._other_side = {
            (own.model, own.side): other
            for own in self._subscriptions
            for other in topic
            if other.model == own.model and other.side != own.side
            if other.layout.preset == layout.preset
            and (not layout.where or layout.where == other.layout.where)
        }

    def route_default(
        self, rows: DefaultRows, refused: list[Document], records: Records, now: int
    ) -> Verdict:
        wanted = np.ones(len(rows.records), bool)
        return self._route(rows, group_rows(rows.column("model")), wanted, refused, records, now)

    def route(self, documents: Documents, records: Records, now: int) -> Verdict:
        wanted = np.ones(len(documents.records), bool)
        for choices, accepted in self._fields.where:
            groups, passing = documents.groups(choices), np.zeros_like(wanted)
            for value in accepted:
                passing[groups.get(value, _NO_ROWS)] = True
            wanted &= passing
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
    ) -> Verdict:
        verdict = Verdict()
        ignored = np.ones_like(wanted)
        nameless = named.get(None, _NO_ROWS)
        nameless = nameless[wanted[nameless]]
        if not self._takes_nameless:
            ignored[nameless] = False
            verdict.doubts.append((rows.records[nameless], partial(_without_model, rows, nameless)))
            nameless = _NO_ROWS
        for subscription in self._subscriptions:
            own = named.get(subscription.model, _NO_ROWS)
            own = own[wanted[own]]
            if len(nameless):
                own = np.sort(np.concatenate([own, nameless]), kind="stable")
            ignored[own] = False
            if len(own):
                self._deliver(subscription, rows.take(own), verdict, records, now)
        verdict.ignored.append(rows.records[ignored])
        for document in refused:
            self._refuse(document, verdict)
        return verdict

    def _deliver(
        self, to: Subscription, rows: MessageRows, verdict: Verdict, records: Records, now: int
    ) -> None:
        if (to.model, to.side) in self._other_side:
            rows = self._own_side(to, rows, verdict)
        if self.layout.preset == "debezium" and to.side == "outcomes":
            # A row is often inserted before its label is known.
            waiting = ~_has_any(rows, to.fields)
            waiting[waiting] = [not rows.lacks(to.fields, row) for row in waiting.nonzero()[0].tolist()]
            verdict.ignored.append(rows.records[waiting])
            rows = rows.take((~waiting).nonzero()[0])
        if len(rows.records):
            events, rejects = assemble(to, rows, records, now)
            verdict.claimed.append(rows.records)
            verdict.decoded.rejects += rejects
            if len(events):
                verdict.decoded.events[to.model, to.side] = events

    def _own_side(self, to: Subscription, rows: MessageRows, verdict: Verdict) -> MessageRows:
        """Where no filter tells the sides apart, their fields do. A row may be of both."""
        other = self._other_side[to.model, to.side]
        telling = [name for name in to.content if name not in other.content]
        own = _has_any(rows, telling)
        if other.layout != self.layout:
            others = (~own).nonzero()[0]
            verdict.doubts.append((rows.records[others], partial(_without_side, to, rows, others)))
        elif to.side == "outcomes":
            own |= ~_has_any(rows, [name for name in other.content if name not in to.content])
        return rows.take(own.nonzero()[0])

    def _refuse(self, document: Document, verdict: Verdict) -> None:
        """What little is known of an unreadable message, such as its headers, may still say whose it is."""
        assert document.refusal is not None
        name = canonical_text(first_found(self._fields.choices["model"], document))
        found = [(canonical_text(first_found(path, document)), values) for path, values in self._fields.where]
        if (name and name not in self._models) or any(
            value and value not in values for value, values in found
        ):
            verdict.ignored.append(np.array([document.record]))
            return
        if not name and self.layout.where and all(value in values for value, values in found):
            name = min(self._models) if len(self._models) == 1 else None
        reject = Reject(
            name or self._anyone, document.refusal.reason, document.refusal.detail, document.record
        )
        if name:
            verdict.refused.append(reject)
        else:
            verdict.doubts.append((np.array([document.record]), lambda _: reject))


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


def settle(verdicts: list[Verdict], count: int) -> Decoded:
    """Each layout sees the others' messages too, so only its best reading of a record counts."""
    if len(verdicts) == 1:
        (verdict,) = verdicts
        decoded = verdict.decoded
        decoded.ignored = sum(map(len, verdict.ignored))
        decoded.rejects += verdict.refused
        decoded.rejects += (reject(nth) for records, reject in verdict.doubts for nth in range(len(records)))
        return decoded
    decoded = Decoded()
    # The last place stands for record -1, an expired half of a pair, and is never settled.
    unsettled = np.ones(count + 1, bool)

    def mark(records: Array | list[int]) -> None:
        unsettled[records] = False
        unsettled[-1] = True

    for verdict in verdicts:
        decoded.events |= verdict.decoded.events
        decoded.rejects += verdict.decoded.rejects
        for records in verdict.claimed:
            mark(records)
    for verdict in verdicts:
        decoded.rejects += (reject for reject in verdict.refused if unsettled[reject.record])
        mark([reject.record for reject in verdict.refused])
    before = np.count_nonzero(unsettled)
    for verdict in verdicts:
        for records in verdict.ignored:
            mark(records)
    decoded.ignored = int(before - np.count_nonzero(unsettled))
    for verdict in verdicts:
        for records, reject in verdict.doubts:
            decoded.rejects += map(reject, unsettled[records].nonzero()[0].tolist())
        for records, _ in verdict.doubts:
            mark(records)
    return decoded
