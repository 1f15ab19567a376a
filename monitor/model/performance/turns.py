"""When a mature cohort is put to the rules. Waiting keeps the order in which labels come from misleading."""

from collections.abc import Iterator

import msgspec

from monitor.common.units import DAY
from monitor.config.model import ModelSettings
from monitor.model.performance.cohorts import Cohort, Cohorts

_FEW_LABELS = 10
_COVERAGE = 0.9
_MOST_AWAITED = 10  # Past this, looking further ahead would cost more than it could find.


class Turns(msgspec.Struct):
    """Every cohort that starts before one of these times has had its turn, or has it as it matures."""

    pages: int
    trend: int

    def for_pages(self, cohort: Cohort, cohorts: Cohorts, settings: ModelSettings) -> Iterator[Cohort]:
        """The cohorts to judge now that `cohort` has matured.

        A cohort that expects only a few labels matures by luck. If errors are labelled first,
        only the bad ones would be seen. So it waits until it and those before it have 90% of their labels.
        """
        if cohort.start < self.pages or cohort.expected_labels(settings) >= _FEW_LABELS:
            yield cohort
        waiting: list[Cohort] = []
        expected = awaited = 0.0
        for each in _walk(cohorts, self.pages, cohort.end):
            labels = each.expected_labels(settings)
            if each.mature:
                expected += labels
                waiting += [each] if labels < _FEW_LABELS else []
            elif labels < _FEW_LABELS and not each.expired:
                expected += labels
                awaited += labels
            # Where only some predictions ever get a label, that share of the cohorts will mature.
            if expected - awaited >= _COVERAGE * settings.expected_coverage * expected - 1e-9:
                self.pages = each.end
                yield from waiting
                waiting, expected, awaited = [], 0.0, 0.0
            elif awaited > _MOST_AWAITED:
                return

    def for_trend(self, cohort: Cohort, cohorts: Cohorts, settings: ModelSettings) -> Iterator[Cohort]:
        """Likewise, after `for_pages`.

        Labels still to come count as good, and a tenth of them would hide most of a slow decay. So a
        cohort that lacks some waits for them, until the cohorts of a day later have had their turn.
        """
        if cohort.start < self.trend:
            yield cohort
        for each in _walk(cohorts, self.trend, self.pages):
            complete = each.labelled >= each.expected_labels(settings)
            if each.mature and not complete and each.end + DAY > self.pages:
                return
            self.trend = each.end
            if each.mature:
                yield each


def _walk(cohorts: Cohorts, start: int, stop: int) -> Iterator[Cohort]:
    """One at a time, since a walk mostly ends at its first cohort."""
    while (first := cohorts.table.first_from(start)) is not None and first < stop:
        yield cohorts.table[first]
        start = first + 1
