"""What each mature cohort said about each pair of versions, kept so that any period can be compared."""

from collections.abc import Iterator

import msgspec
import numpy as np

from detectors.column import Array
from detectors.comparison.bootstrap import Difference
from detectors.comparison.sequence import Terms
from detectors.performance.sums import Sums
from monitor.analyses.comparison.pairs import VersionPair
from monitor.common.units import BEFORE_TIME
from monitor.model.period import Period
from monitor.state.store import Space
from monitor.state.table import TimeTable


class ComparedCohort(msgspec.Struct):
    versions: tuple[str, str]
    since: int
    terms: Array


class EndedComparison(msgspec.Struct):
    since: int
    until: int
    differences: dict[str, Difference]


class ComparisonHistory:
    def __init__(self, space: Space) -> None:
        self._cohorts = TimeTable(space.child("cohorts"), dict[int, ComparedCohort])
        """By the cohort's start, then by the serial number of the pair of versions."""
        self._ended = TimeTable(space.child("ended"), dict[int, EndedComparison])
        """By the comparison's end."""

    def record(self, start: int, pair: VersionPair, terms: Array) -> None:
        """It replaces what the cohort said before."""
        self._cohorts[start] = (self._cohorts.get(start) or {}) | {
            pair.serial: ComparedCohort(pair.versions, pair.since, terms)
        }

    def end(self, pair: VersionPair, differences: dict[str, Difference]) -> None:
        ended = EndedComparison(pair.since, pair.until, differences)
        self._ended[pair.until] = (self._ended.get(pair.until) or {}) | {pair.serial: ended}

    def totals(self, period: Period) -> Iterator[tuple[int, ComparedCohort, Terms]]:
        """For each pair of versions: its serial number, its first cohort in the period, and its terms."""
        cohorts: dict[int, list[ComparedCohort]] = {}
        for start in self._cohorts.between(period.start, period.end):
            for serial, cohort in self._cohorts.read(start).items():
                cohorts.setdefault(serial, []).append(cohort)
        for serial, own in sorted(cohorts.items()):
            total = Sums.of(np.array([each.terms for each in own]).T, np.ones(len(own)))
            yield serial, own[0], Terms(*total.rounded())

    def final_differences(self, period: Period) -> dict[int, dict[str, Difference]]:
        """By serial number, of the comparisons that began and ended within the period."""
        ended = (self._ended.read(key) for key in self._ended.between(BEFORE_TIME, period.end + 1))
        return {
            serial: own.differences
            for each in ended
            for serial, own in each.items()
            if own.since >= period.start
        }

    def save(self, kept_from: int) -> None:
        for table in (self._cohorts, self._ended):
            table.drop_before(kept_from)
            table.save()
