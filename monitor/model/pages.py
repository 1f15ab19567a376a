"""One break gives one page: of the alerts that see it, only the first is critical."""

from collections.abc import Sequence

import msgspec

from detectors.alerting.cause import Cause
from monitor.common.units import END_OF_TIME, HOUR

# Alerts on labels are left out. They run behind these by an amount that depends on batching, and that a
# model has got worse is news even when its cause is known. Alertmanager adds them to the same incident.
_SEE_BREAKS = ("input_drift", "prediction_drift", "data_quality", "segment_drift")
_NO_COLUMN = "prediction volume"
_SAME_BREAK = 12 * HOUR


class LatestBreak(msgspec.Struct):
    """A column's latest break in the model's whole traffic."""

    cause: Cause
    ended: int = END_OF_TIME


class Page(msgspec.Struct):
    """An alert's latest spell as critical."""

    onsets: dict[str, int]
    ended: int = END_OF_TIME

    def covers(self, cause: Cause, time: int) -> bool:
        """Rules differ in how soon they see a break end, so a page still covers it for a while afterwards."""
        if cause.since >= self.ended or time - _SAME_BREAK >= self.ended:
            return False
        return cause.column in self.onsets or any(
            abs(cause.since - onset) <= _SAME_BREAK for onset in self.onsets.values()
        )


def page_once(pages: dict[str, Page], alert: str, causes: Sequence[Cause], time: int) -> Sequence[Cause]:
    """The causes, as warnings where another alert has paged for them. `pages` is brought up to date."""
    if alert not in _SEE_BREAKS:
        return causes
    own = pages.get(alert)
    paging = own.onsets if own and own.ended == END_OF_TIME else {}
    judged, onsets = [], {}
    for cause in causes:
        is_break = cause.broken and cause.column != _NO_COLUMN
        if is_break and not paging and any(p.covers(cause, time) for n, p in pages.items() if n != alert):
            judged.append(msgspec.structs.replace(cause, broken=False))
            continue
        judged.append(cause)
        if is_break:
            onsets[cause.column] = cause.since
    if onsets:
        pages[alert] = Page(onsets)
    elif own and paging:
        own.ended = time
    return judged
