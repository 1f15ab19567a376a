"""Many steps of a `ShareCusum` in one go, for as long as nothing fires, clears or is worded anew.

The evidence ends bit for bit as `ShareCusum.update` would leave it, at a fraction of the array calls.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detectors.alerting.cause import Sensitivity
from detectors.alerting.cusum import (
    NO_ONSET,
    ONSET_EVIDENCE,
    SENSITIVITY,
    SHIFTS,
    Evidence,
    Limits,
    OpenHour,
    ShareCusum,
    rewording_is_due,
)
from detectors.alerting.timeline import HOUR
from detectors.column import Array

FEWEST_STEPS = 4
"""Fewer are quicker one by one."""


class Steps(NamedTuple):
    """In order, and each within one clock hour."""

    starts: Array
    ends: Array
    counts: Array

    def first(self, count: int) -> "Steps":
        return Steps(self.starts[:count], self.ends[:count], self.counts[:count])


class _Hours(NamedTuple):
    """The first axis is the hour, beginning with the open one. The second is the step within it."""

    events: Array
    gain: Array
    recent_gain: Array
    sums: Array
    """As at the start of each hour."""
    peak: Array


def pass_quiet_steps(watch: ShareCusum, evidence: Evidence, steps: Steps, sensitivity: Sensitivity) -> int:
    """Take the first steps that leave the causes as they are, and return their number.

    `steps.counts` has the k and n that `update` takes. At least one step must have gone through `update`.
    """
    assert evidence.hour is not None
    unreviewed = [evidence.unreviewed]
    events = steps.counts[:, 1, -1] * bool(evidence.causes)
    for count, end in zip(events.tolist(), steps.ends.tolist(), strict=True):
        if rewording_is_due(unreviewed[-1] + count, end - evidence.reviewed_at):
            break
        unreviewed.append(unreviewed[-1] + count)
    if len(unreviewed) <= FEWEST_STEPS:
        return 0
    starts, ends, counts = steps = steps.first(len(unreviewed) - 1)

    own_hours = starts - starts % HOUR
    hour_starts = np.array([*dict.fromkeys([evidence.hour.start, *own_hours.tolist()])])
    hours = hour_starts.searchsorted(own_hours)
    places = np.arange(len(hours)) - hours.searchsorted(hours) + 1
    each_hour = (watch.limits(start, start + HOUR, sensitivity) for start in hour_starts.tolist())
    limits = Limits(*map(np.array, zip(*each_hour, strict=True)))
    found = _follow_hours(watch, evidence, steps, (hours, places), limits)

    peaks, hold = found.peak[hours, places], evidence.hold
    peaks[:, hold.shares] = ONSET_EVIDENCE
    eventful = (peaks > watch.threshold * SENSITIVITY[sensitivity][1]).any(1)
    if evidence.causes:
        since_last = np.minimum(ends - np.append(evidence.last_end, ends[:-1]), HOUR)
        weights = limits.recovery.take(hold.shares, 3)[hours]
        progress, released = hold.preview(counts, weights, np.maximum(ends - starts, since_last) / HOUR)
        eventful |= released
    if count := int(eventful.argmax()) if eventful.any() else len(eventful):
        last = hours[count - 1], places[count - 1]
        parts = (part[last].copy() for part in (found.events, found.gain, found.recent_gain))
        evidence.hour = OpenHour(int(hour_starts[last[0]]), *parts)
        evidence.sums = found.sums[last[0]].copy()
        evidence.last_end, evidence.unreviewed = int(ends[count - 1]), unreviewed[count]
        if evidence.causes:
            hold.progress = progress[count - 1].copy()
        _follow_onsets(evidence, steps.first(count), limits.centre[hours[:count]], peaks[:count])
    return int(count)


def _follow_hours(
    watch: ShareCusum, evidence: Evidence, steps: Steps, where: tuple[Array, Array], limits: Limits
) -> _Hours:
    """All the hours side by side. Place 0 holds what an hour starts from, and unused places add nothing."""
    hour, shape = evidence.hour, (len(limits.cost), where[1].max() + 1)
    assert hour is not None
    counts = np.zeros((*shape, 2, 1, watch.shares), np.float32)
    counts[where] = steps.counts[:, :, None]
    events, gain = counts[:, :, 1, 0].copy(), SHIFTS * counts[:, :, 0]
    gain -= limits.cost[:, None] * counts[:, :, 1]
    recent = gain.copy()
    events[0, 0], gain[0, 0], recent[0, 0] = hour.events, hour.gain, hour.recent_gain
    for before, place in pairwise(range(shape[1])):
        for part in (events, gain, recent):
            part[:, place] += part[:, before]
        np.maximum(recent[:, place], 0, out=recent[:, place])

    def weight(events: Array, spans: Array) -> Array:
        capped = events * (HOUR / spans / watch.hourly_cap).astype(np.float32)[..., None]
        own: Array = limits.watched[:, None] / np.maximum(capped, 1 + events * limits.overdispersion[:, None])
        return own

    sums = np.empty((shape[0], *evidence.sums.shape), np.float32)
    sums[0] = evidence.sums
    settled = gain[:, -1] * weight(events[:, -1:], np.array([HOUR]))
    for (earlier, later), added in zip(pairwise(sums), settled, strict=False):
        np.add(earlier, added, out=later, casting="same_kind")
        np.maximum(later, 0, out=later)

    spans = np.full(shape, HOUR)
    spans[where] = (steps.ends - 1) % HOUR + 1
    weights = weight(events, spans)
    so_far = gain * weights[:, :, None]
    so_far += sums[:, None]
    return _Hours(events, gain, recent, sums, np.maximum(so_far.max(2), recent.max(2) * weights))


def _follow_onsets(evidence: Evidence, steps: Steps, centres: Array, peaks: Array) -> None:
    calm = peaks < ONSET_EVIDENCE
    added = np.concatenate([steps.counts, (steps.counts[:, 1] * centres)[:, None]], 1)
    for own, kept in zip(added, (~calm).astype(np.float32), strict=True):
        evidence.tally += own
        evidence.tally *= kept
    after_calm = np.append(steps.starts[1:], NO_ONSET)[::-1][calm[::-1].argmax(0)]
    evidence.onset = np.where(calm.any(0), after_calm, np.minimum(evidence.onset, steps.starts[0]))
