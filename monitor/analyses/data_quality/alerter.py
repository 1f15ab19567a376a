"""Weighs each step's findings, and words the causes of the alert."""

import math
from collections.abc import Iterator

from detectors.alerting.cause import Cause, percent
from detectors.data_quality.distinct import SurgeCheck, estimate, merged
from detectors.data_quality.shares import THRESHOLDS, Run, ShareCheck
from detectors.data_quality.volume import VolumeFault
from monitor.analyses.data_quality.inspection import FAR_OUTSIDE
from monitor.analyses.data_quality.profile import NESTED, NUMBER, NUMERIC_TEXT, TEXT, ColumnProfile
from monitor.analyses.data_quality.state import MAX_NEW_COLUMNS, Finding, NewColumn, QualityState, Step
from monitor.common.limits import MAX_COLUMNS
from monitor.common.units import DAY, format_duration
from monitor.common.values import fold_name
from monitor.config.analyses.data_quality import DataQuality
from monitor.config.model import ModelSettings
from monitor.model.alerts import plain_cause

DUPLICATES: Finding = ("duplicates", "duplicate predictions", "")
VOLUME = "prediction volume"

_OPENING_ROWS = 200
_NEW_FOR = DAY
_NEW_SHARE = 0.01
_LEAST_NEW_VALUES = 30
_LEAST_MISSING_SHARE = 0.3  # So that even a column that is never missing needs about 17 empty rows.
_DUPLICATE_STEPS = 3  # A producer that restarts sends one burst again, which is no fault.
_CRITICAL_SHARE = 0.5


class QualityAlerter:
    def __init__(self, settings: ModelSettings, rules: DataQuality, state: QualityState) -> None:
        self.threshold = THRESHOLDS[settings.sensitivity]
        self.columns: dict[str, ColumnProfile] = {}
        self._settings = settings
        self._rules = rules
        self._state = state

    def weigh(self, start: int, step: Step) -> None:
        """Update the evidence with a closed step. Findings that turn out to be normal are removed from it."""
        learned, watches = self._state.learned, self._state.watches
        if self.columns and learned.opening_rows < _OPENING_ROWS:
            self._learn_opening(step)
        if learned.new:
            self._adopt_columns(start)
        if step.found:
            step.found = {key: count for key, count in sorted(step.found.items()) if self._admits(key, start)}
        if step.rows and (step.found or learned.empty):
            self._weigh_empty_columns(start, step)
        if step.rows and (step.unseen or learned.surges or learned.new):
            self._weigh_distinct(start, step)
        step.unseen = {}
        if step.found or step.duplicates or watches:
            self._weigh_shares(start, step)

    def allowed(self, finding: Finding) -> float:
        check, column, detail = finding
        if check == "required":
            return self._rules.required[column]
        if check == "duplicates":
            return self._rules.max_duplicates
        if check == "new_columns":
            return _NEW_SHARE
        if check == "types" and detail in self._state.learned.kinds.get(column, ()):
            # A word such as "n/a" has stood for no value from the start.
            return min(0.99, self._rules.max_invalid + 2 * self.columns[column].missing)
        return self._rules.max_invalid

    def causes(self, volume: VolumeFault | None) -> list[Cause]:
        """The worst one for each column."""
        worst: dict[str, Cause] = {}
        for cause in sorted(self._every_cause(volume), key=lambda each: (not each.broken, each.column)):
            if cause.column not in self._settings.never_alert_on:
                worst.setdefault(cause.column, cause)
        return list(worst.values())

    def _learn_opening(self, step: Step) -> None:
        learned = self._state.learned
        learned.opening_rows += step.rows
        for check, column, kind in sorted(step.found):
            if check == "new_columns":
                self._know(column)
            elif check == "types" and kind not in (kinds := learned.kinds.get(column, [])):
                profile = self.columns[column]
                if kind in profile.possible_kinds or (kind == TEXT and profile.missing):
                    learned.kinds[column] = [*kinds, kind]
        if learned.opening_rows >= _OPENING_ROWS:
            for column, profile in self.columns.items():
                if not profile.kinds:
                    learned.kinds.setdefault(column, profile.possible_kinds)

    def _know(self, column: str) -> None:
        learned = self._state.learned
        if fold_name(column) not in learned.known:
            learned.known = [*learned.known, fold_name(column)][-MAX_COLUMNS:]

    def _adopt_columns(self, start: int) -> None:
        learned = self._state.learned
        for column in [name for name, new in learned.new.items() if start - new.since >= _NEW_FOR]:
            self._know(column)
            del learned.new[column]
            self._state.watches.pop(("new_columns", column, ""), None)

    def _admits(self, finding: Finding, start: int) -> bool:
        check, column, kind = finding
        learned = self._state.learned
        if check == "types":
            return (
                kind not in learned.kinds.get(column, ()) or kind not in self.columns[column].possible_kinds
            )
        if check != "new_columns":
            return True
        if len(learned.new) < MAX_NEW_COLUMNS and fold_name(column) not in learned.known:
            learned.new.setdefault(column, NewColumn(start))
        return column in learned.new

    def _weigh_empty_columns(self, start: int, step: Step) -> None:
        learned = self._state.learned
        absent = {
            column: count for (check, column, _), count in step.found.items() if check == "vanished_columns"
        }
        # Values of the wrong type are unreadable, but the column is there.
        for check, column, kind in step.found:
            if check == "types" and kind != NUMERIC_TEXT:
                absent.pop(column, None)
        empty = [column for column, count in absent.items() if count == step.rows]
        learned.empty = {column: learned.empty.get(column) or Run() for column in empty}
        for run in learned.empty.values():
            run.add(start, step.rows, step.rows)
        end = start + self._state.step
        learned.vanished = [
            column for column, run in learned.empty.items() if self._is_gone(column, run, end)
        ]

    def _is_gone(self, column: str, run: Run, end: int) -> bool:
        profile = self.columns[column]
        # Halfway to always missing, since the share of missing values drifts too.
        chance = max(_LEAST_MISSING_SHARE, (1 + profile.missing) / 2 if profile.missing else 0)
        return run.rows * -math.log(chance) > self.threshold and end - run.since > profile.gap

    def _weigh_distinct(self, start: int, step: Step) -> None:
        learned = self._state.learned
        for column, new in learned.new.items():
            new.values += step.found.get(("new_columns", column, ""), 0)
            if column in step.unseen:
                new.sketch = merged(new.sketch, step.unseen[column])
        for column in sorted(self.columns.keys() & {*step.unseen, *learned.surges}):
            watch = learned.surges.setdefault(column, SurgeCheck(start))
            if variety := self.columns[column].variety:
                scale = self.threshold / THRESHOLDS["normal"]
                watch.update(step.unseen.get(column, b""), step.rows, variety, scale)
            if watch.idle:
                del learned.surges[column]

    def _weigh_shares(self, start: int, step: Step) -> None:
        watches = self._state.watches
        counts = {key: count for key, count in step.found.items() if key[0] != "vanished_columns"}
        if step.duplicates:
            counts[DUPLICATES] = step.duplicates
        for finding in counts.keys() - watches.keys():
            least_steps = _DUPLICATE_STEPS if finding == DUPLICATES else 1
            watches[finding] = ShareCheck(self.allowed(finding), least_steps)
        for finding, watch in list(watches.items()):
            if rows := step.rows + (step.duplicates + step.withheld if finding == DUPLICATES else 0):
                watch.update(start, counts.get(finding, 0), rows, self.threshold)
            if watch.idle:
                del watches[finding]

    def _every_cause(self, volume: VolumeFault | None) -> Iterator[Cause]:
        learned = self._state.learned
        if volume:
            yield plain_cause(
                VOLUME, _volume_sentence(volume), volume.since, critical=volume.kind == "silent"
            )
        breaches = {finding: watch.breach for finding, watch in self._state.watches.items() if watch.breach}
        for finding, breach in sorted(breaches.items()):
            if cause := self._share_cause(finding, breach):
                yield cause
        for column, watch in learned.surges.items():
            if watch.surge and (variety := self.columns[column].variety):
                sentence = (
                    f"distinct values surged; about {watch.surge[0]:,} new ones in {watch.surge[1]:,} "
                    f"predictions, where the whole reference has {variety.distinct:,}"
                )
                yield plain_cause(column, sentence, watch.since)

    def _share_cause(self, finding: Finding, breach: Run) -> Cause | None:
        check, column, detail = finding
        share, critical = percent(breach.share), breach.share >= _CRITICAL_SHARE
        allowed = f"at most {percent(self.allowed(finding))} allowed"
        if check == "new_columns":
            new = self._state.learned.new[column]
            if new.values < _LEAST_NEW_VALUES:
                return None
            sentence, critical = f"a new column, in {share} of predictions", False
            if has_high_cardinality(new):
                distinct = min(estimate(new.sketch), new.values)
                sentence += f", of high cardinality: about {distinct:,} distinct values in {new.values:,}"
        elif check == "duplicates":
            sentence, critical = f"{share} of predictions repeat an earlier id, {allowed}", False
        elif check == "required":
            sentence = f"required, but missing from {share} of predictions, {allowed}"
        elif check == "types":
            profile = self.columns[column]
            usual = " or ".join(
                profile.kinds or self._state.learned.kinds.get(column, profile.possible_kinds)
            )
            sentence = f"type changed; {share} of values are {detail}, normally {usual}"
            critical &= detail in (TEXT, NUMBER, NESTED) and detail not in profile.possible_kinds
        elif detail == FAR_OUTSIDE and critical:
            # This check is for a few wild values. A column that is full of them is `input_drift`'s to name.
            return None
        else:
            sentence = f"{share} of values {detail}"
        return plain_cause(column, sentence, breach.since, critical=critical)


def has_high_cardinality(column: NewColumn) -> bool:
    """Most values differ, or there are more of them than a category usually has."""
    return column.values >= _LEAST_NEW_VALUES and estimate(column.sketch) > min(0.8 * column.values, 1_000)


def _volume_sentence(fault: VolumeFault) -> str:
    span = format_duration(fault.span)
    if fault.kind == "silent":
        return f"no predictions for {span}, normally at least {fault.bound:,} at this time"
    side = "least" if fault.kind == "low" else "most"
    return f"{fault.count:,} predictions in {span}, normally at {side} {fault.bound:,} at this time"
