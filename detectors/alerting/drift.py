"""The rule for "has it moved?": lasting drift of a model's inputs and outputs from the reference."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import compress
from typing import Any, Self

import msgspec
import numpy as np

from detectors.alerting.band import ALL_DAY, Band, Margins
from detectors.alerting.bins import (
    BINS,
    MISSING,
    OUTER,
    SHARES,
    Bins,
    CategoryBins,
    DecisionBins,
    NumericBins,
    TailBins,
)
from detectors.alerting.cause import Cause, Sensitivity, percent
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum, threshold_for
from detectors.alerting.lasting import LastingRule, LastingShift, RecentDays
from detectors.alerting.quiet_steps import Steps, pass_quiet_steps
from detectors.alerting.timeline import Timeline
from detectors.column import Array, Categories, Column

_MARGINS = Margins(points=0.01, deviations=0.08, days=4.0)
_HOURLY_CAP = 450.0
# Above this variance between hours, the rows of an hour tend to share a value, as with temperature.
_IN_RUNS = 0.15
_RARE = 0.02
_VALUE_SHARES = np.arange(SHARES) % BINS != MISSING
_CALENDAR = re.compile(
    r"(?<![a-z])(hour|hr|dow|weekend|week|month|(week|work|working|holi)?day(ofweek)?)(?![a-z])",
    re.IGNORECASE,
)


class Outputs(msgspec.Struct, frozen=True):
    """The columns that are a model's output, which is watched more closely than its inputs."""

    names: tuple[str, ...] = ()
    threshold: float | None = None  # at which a binary classifier's `score` is a positive decision


class DriftEvidence(Evidence):
    """What a `DriftRule` remembers between steps."""

    outputs: Outputs | None = None  # those of the rule that gathered it
    recent_days: RecentDays | None = None
    lasting_causes: list[Cause] = []  # noqa: RUF012


class DriftRule(msgspec.Struct, frozen=True, dict=True):
    """Fires for each column in which a share of the values stays outside its band.

    `names` and `bins` have an item for each column. A numeric output then comes again, with bins for its
    tails, and a binary classifier's score once more, with bins for its decisions.

    >>> rule = DriftRule.fit({"age": np.arange(1000.0)}, times=None, weights=None)
    >>> counts = rule.count({"age": np.full(80, np.nan)}, steps=np.zeros(80, int), step_count=1)
    >>> rule.update(rule.start(), counts[0], 0, 600_000_000, "normal")[0].summary
    'age: 100% of values are missing, normally 0%'
    """

    names: list[str]
    bins: list[Bins]
    watch: ShareCusum
    warning: str | None
    outputs: Outputs | None = None  # None in a rule that was stored by the first release
    lasting: LastingRule | None = None
    traffic: Array | None = None  # the reference's events in each hour of the day

    @classmethod
    def fit(
        cls,
        columns: Mapping[str, Column],
        times: Array | None,
        weights: Array | None,
        timezone: str = "UTC",
        outputs: Outputs = Outputs(),  # noqa: B008
        known_bins: Mapping[str, Bins] | None = None,
    ) -> Self:
        """`known_bins` are kept as they are, so that counts which were made in them stay true."""
        rows = max(map(len, columns.values()), default=0)
        if not rows:
            times = weights = None
        if times is None:
            timeline = Timeline.in_row_order(rows, weights)
        else:
            timeline = Timeline(rows, times, weights, timezone)
        # The order of a column by which the rows were sorted says nothing about time.
        timelines = {
            name: Timeline(rows, None, weights, timezone)
            if timeline.short and _ascending(values)
            else timeline
            for name, values in columns.items()
        }
        groups = _choose_bins(columns, timelines, outputs, known_bins or {})
        bands: list[Band] = []
        lasting, muted = [], {}
        for group, (name, bins) in enumerate(groups):
            values: Any = columns[name]
            k, n = timelines[name].sum(None, bins.of(values), BINS) @ bins.shares
            band = _fit_band(k, n, bins, timelines[name])
            if isinstance(bins, TailBins):
                _widen_tails(band, bands[list(columns).index(name)])
            # A few days cannot show where the calendar or the weather will take a column.
            in_runs = times is not None and band.hourly_overdispersion[:, _VALUE_SHARES].max() > _IN_RUNS
            if timeline.short and (in_runs or name in muted or _CALENDAR.search(name)):
                band.edge[:, _VALUE_SHARES] = 1
                muted[name] = True
            elif name in outputs.names:
                lasting.append(_fit_lasting(k, n, bins, timelines[name], group, outputs))
            bands.append(band)
        threshold = threshold_for(SHARES * len(bands))
        return cls(
            [name for name, _ in groups],
            [bins for _, bins in groups],
            ShareCusum(Band.join(bands), SHARES, threshold, _HOURLY_CAP, timezone),
            _warning(times is not None, muted) if timeline.short else None,
            outputs,
            LastingRule.join(lasting) if lasting else None,
            None if timeline.short else _traffic(timeline),
        )

    @cached_property
    def column_bins(self) -> dict[str, Bins]:
        """Each column's first bins."""
        return dict(zip(dict.fromkeys(self.names), self.bins, strict=False))

    def start(self) -> DriftEvidence:
        evidence = DriftEvidence.empty(self.watch.shares)
        evidence.outputs, evidence.recent_days = self.outputs, self.lasting.start() if self.lasting else None
        return evidence

    def count(
        self, columns: Mapping[str, Column], steps: Array, step_count: int, weights: Array | None = None
    ) -> Array:
        """Bin counts of shape (step_count, K), which add up across batches. `steps` is each row's step."""
        counts = np.empty((step_count, len(self.names), BINS), np.int32 if weights is None else float)
        first_cells = steps.astype(np.intp) * BINS
        for index, (name, bins) in enumerate(zip(self.names, self.bins, strict=True)):
            values: Any = columns[name]
            cells = first_cells + bins.of(values)
            counts[:, index] = np.bincount(cells, weights, step_count * BINS).reshape(step_count, BINS)
        return counts.reshape(step_count, len(self.names) * BINS)

    def update(
        self,
        evidence: DriftEvidence,
        counts: Array,
        start: int,
        end: int,
        sensitivity: Sensitivity,
        muted: Collection[str] = (),
    ) -> tuple[Cause, ...]:
        """Take one closed step's counts, and return the columns now firing, strongest first.

        `muted` columns gather no evidence, and are not returned.
        """
        if evidence.outputs != self.outputs:
            self._carry_over(evidence)
            counts = counts[: len(self.column_bins) * BINS]
        table = np.zeros((len(self.names), 1, BINS), np.float32)
        table.reshape(-1)[: len(counts)] = counts
        if muted:
            table[[name in muted for name in self.names]] = 0
        shares = (table @ self._to_shares).reshape(2, -1)
        causes = self.watch.update(evidence, shares, start, end, sensitivity, self._describe)
        if self.lasting and evidence.recent_days:
            named = {cause.column for cause in causes}
            own = self._lasting_counts(self.lasting, shares, named)
            if self.lasting.update(evidence.recent_days, own, start, end, sensitivity):
                evidence.lasting_causes = self._describe_lasting(evidence.recent_days.shifts)
            causes += tuple(cause for cause in evidence.lasting_causes if cause.column not in named)
        return tuple(cause for cause in causes if cause.column not in muted)

    def pass_quiet_steps(self, evidence: DriftEvidence, steps: Steps, sensitivity: Sensitivity) -> None:
        """After `update`, take those first steps that would change no cause. They lie in the same UTC day."""
        table = steps.counts.reshape(len(steps.counts), -1, BINS).swapaxes(0, 1).astype(np.float32)
        shares = (table @ self._to_shares).transpose(2, 0, 1, 3).reshape(len(steps.counts), 2, -1)
        count = pass_quiet_steps(self.watch, evidence, steps._replace(counts=shares), sensitivity)
        if self.lasting and evidence.recent_days:
            named = {cause.column for cause in evidence.causes.values()}
            evidence.recent_days.counts[-1] += self._lasting_counts(
                self.lasting, shares[:count].sum(0), named
            )

    def ratios(self, evidence: DriftEvidence, sensitivity: Sensitivity) -> dict[str, float]:
        """Each column's evidence over the evidence needed: 0 when calm, and 1 while it fires."""
        ratios = dict.fromkeys(self.names, 0.0)
        if evidence.outputs != self.outputs:
            return ratios
        found = list(enumerate(self.watch.ratios(evidence, sensitivity)))
        if self.lasting and evidence.recent_days and evidence.recent_days.ratios is not None:
            found += zip(self.lasting.positions // SHARES, evidence.recent_days.ratios.tolist(), strict=True)
        for group, ratio in found:
            ratios[self.names[group]] = max(ratios[self.names[group]], ratio)
        return ratios

    def blind_spots(self, sensitivity: Sensitivity) -> dict[str, str]:
        """A sentence for each column whose values could move far without an alert."""
        able = self.watch.can_fire(sensitivity, self.traffic)
        if self.lasting:
            able[self.lasting.positions] |= self.lasting.can_fire(sensitivity)
        centre = self.watch.band.centre[ALL_DAY].reshape(-1, SHARES)
        # A move among the usual values raises a share that is neither all but empty nor all but full.
        usual = _VALUE_SHARES & (centre > _RARE) & (centre < 1 - _RARE)
        seeing = set(compress(self.names, (usual & able.reshape(-1, SHARES)).any(1)))
        blind = (name for name in compress(self.names, usual.any(1)) if name not in seeing)
        return dict.fromkeys(blind, "the band is too wide for any move among the usual values to fire")

    @cached_property
    def _to_shares(self) -> Array:
        matrices = np.array([bins.shares for bins in self.bins], np.float32)
        return np.ascontiguousarray(matrices.reshape(-1, 2, BINS, SHARES).swapaxes(0, 1))

    def _lasting_counts(self, lasting: LastingRule, shares: Array, named: Collection[str]) -> Array:
        """Hours that are being reported already must not fire again once they are repaired."""
        for group in [group for group, name in enumerate(self.names) if name in named] if named else ():
            shares[:, group * SHARES : (group + 1) * SHARES] = 0
        return shares.take(lasting.positions, 1)

    def _carry_over(self, evidence: DriftEvidence) -> None:
        """The rule was refitted on the same reference. Only each column's first bins are the same."""
        evidence.resize(len(self.column_bins) * SHARES, self.watch.shares)
        evidence.outputs, evidence.recent_days = self.outputs, self.lasting.start() if self.lasting else None
        evidence.lasting_causes = []

    def _words(self, position: int) -> tuple[str, str, bool]:
        """A share's column, what its values are, and whether those words describe its complement."""
        group, share = divmod(position, SHARES)
        words = ("missing", share > MISSING) if share % BINS == MISSING else self.bins[group].phrase(share)
        return self.names[group], *words

    def _describe(self, reading: FiringShare) -> Cause:
        name, words, complement = self._words(reading.position)
        now = percent(1 - reading.share if complement else reading.share)
        summary = f"{name}: {now} of values are {words}, {reading.normally(complement=complement)}"
        return Cause(name, summary, reading.since, False, reading.strength)

    def _describe_lasting(self, shifts: list[LastingShift]) -> list[Cause]:
        """A cause for each column: its decisions if they moved, or else the share that moved most."""
        causes: dict[str, Cause] = {}
        for shift in sorted(shifts, key=lambda s: (not self._is_decision(s.position), -s.strength)):
            name, words, complement = self._words(shift.position)
            if name not in causes:
                now, normal = (percent(1 - x if complement else x) for x in (shift.share, shift.normal))
                summary = f"{name}: over {shift.days} days, {now} of values are {words}, normally {normal}"
                causes[name] = Cause(name, summary, shift.since, False, shift.strength)
        return list(causes.values())

    def _is_decision(self, position: int) -> bool:
        return isinstance(self.bins[position // SHARES], DecisionBins)


def _choose_bins(
    columns: Mapping[str, Any], timelines: Mapping[str, Timeline], outputs: Outputs, known: Mapping[str, Bins]
) -> list[tuple[str, Bins]]:
    groups: list[tuple[str, Bins]] = []
    for name, values in columns.items():
        kind = CategoryBins if isinstance(values, Categories) else NumericBins
        groups.append((name, known.get(name) or kind.fit(values, timelines[name])))
    numeric = [name for name, bins in groups if name in outputs.names and isinstance(bins, NumericBins)]
    groups += [(name, TailBins.fit(columns[name], timelines[name])) for name in numeric]
    if outputs.threshold is not None and "score" in numeric:
        groups.append(("score", DecisionBins(outputs.threshold)))
    return groups


def _fit_band(k: Array, n: Array, bins: Bins, timeline: Timeline) -> Band:
    cyclic = _VALUE_SHARES.copy()
    cyclic[bins.unfamiliar] = False
    band = Band.fit(k, n, timeline, _MARGINS, cyclic)
    # Values that come in runs also leave their range in runs. The reference cannot show that for a share
    # which it hardly has, so such a share borrows the overdispersion of the column's other shares.
    runs = band.hourly_overdispersion[:, _VALUE_SHARES].max(1, keepdims=True)
    borrowed = runs * (runs > _IN_RUNS) * np.where(_VALUE_SHARES, 1, 0.1) * (band.centre[ALL_DAY] < _RARE)
    np.maximum(band.hourly_overdispersion, borrowed, out=band.hourly_overdispersion)
    return band


def _widen_tails(tails: Band, deciles: Band) -> None:
    """Allow each tail as much as a normal distribution would put there, were its tenth at the band's edge.

    A reference's furthest values often come from one or two days, which hide how much its days differ.
    """
    from scipy.special import ndtr, ndtri

    for tenth, shares in ((1, range(5)), (BINS + 9, range(BINS + 6, BINS + 11))):
        centre, edge = (ndtri(part[:, [tenth]].clip(0.01, 0.98)) for part in (deciles.centre, deciles.edge))
        allowed = ndtr(ndtri(tails.centre[:, shares].clip(1e-4, 1)) + edge - centre)
        tails.edge[:, shares] = np.maximum(tails.edge[:, shares], allowed)
        own, tenths = tails.hourly_overdispersion[:, shares], deciles.hourly_overdispersion[:, [tenth]]
        tails.hourly_overdispersion[:, shares] = np.maximum(own, tenths)
    tails.edge[:, [OUTER, BINS + OUTER, MISSING, BINS + MISSING]] = 1  # the deciles' bins watch these


def _fit_lasting(
    k: Array, n: Array, bins: Bins, timeline: Timeline, group: int, outputs: Outputs
) -> LastingRule:
    logged_decision = isinstance(bins, CategoryBins) and outputs.threshold is not None
    decision = isinstance(bins, DecisionBins) or logged_decision
    # A rarer share comes from a day or two of the reference, which cannot show how its days differ.
    common = np.abs(k.sum(0) / np.maximum(n.sum(0), 1e-9) - 0.5) < 0.5 - _RARE
    shares = np.arange(2) if decision else np.flatnonzero(_VALUE_SHARES & common)
    return LastingRule.fit(k[:, shares], n[:, shares], timeline, group * SHARES + shares, decision=decision)


def _traffic(timeline: Timeline) -> Array:
    days = (timeline.hours[-1] + 1 - timeline.hours[0]) / 24
    traffic: Array = np.bincount(timeline.hours_of_day, timeline.sum()[:, 0], 24) / days
    return traffic


def _ascending(values: Column) -> bool:
    ranks = values.codes if isinstance(values, Categories) else values
    return bool((ranks[1:] >= ranks[:-1]).all())


def _warning(timed: bool, muted: Collection[str]) -> str:
    lack = "covers less than a week" if timed else "has no timestamps"
    warning = f"the reference {lack}, so its cycles are unknown: drift bands are widened to stay quiet"
    return warning + (f", and only missing values alert in {', '.join(muted)}" if muted else "")
