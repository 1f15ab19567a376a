"""The drift rule on a backlog, whose steps are known before they close."""

import numpy as np

from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.drift import DriftEvidence, DriftRule
from detectors.alerting.quiet_steps import FEWEST_STEPS, Steps
from detectors.alerting.timeline import DAY, HOUR
from detectors.column import Array

_MOST_VALUES = 40_000  # steps times shares; more would not fit the processor's cache


class Backlog:
    """Give `update` every step in turn, as to the rule itself. It weighs runs of quiet steps early.

    An hour whose last steps are empty must be completed by one empty step. The evidence is ahead of
    `last_end` until the last step has been given, and must not be read or stored before then.
    """

    def __init__(
        self, rule: DriftRule, evidence: DriftEvidence, starts: Array, counts: Array, step: int
    ) -> None:
        """The last of these steps is left out, since more rows may come for it. `step` divides an hour."""
        self._rule, self._evidence, self.last_end = rule, evidence, evidence.last_end
        ends = starts[:-1] + step
        hour_ends = ends + -ends % HOUR
        [short] = ((ends < hour_ends) & (hour_ends <= starts[1:])).nonzero()
        self._steps = Steps(
            np.insert(starts[:-1], short + 1, ends[short]),
            np.insert(ends, short + 1, hour_ends[short]),
            np.insert(counts[:-1], short + 1, 0, axis=0),
        )
        self._causes: tuple[Cause, ...] = ()
        self._weighed_until = evidence.last_end

    def update(self, counts: Array, start: int, end: int, sensitivity: Sensitivity) -> tuple[Cause, ...]:
        was_weighed = self.last_end < end <= self._weighed_until
        self.last_end = end
        if not was_weighed:
            self._causes = self._rule.update(self._evidence, counts, start, end, sensitivity)
            # The day's last step may bring a lasting shift.
            first, stop = self._steps.ends.searchsorted([end + 1, end - end % DAY + DAY]).tolist()
            rows = slice(first, min(stop, first + _MOST_VALUES // max(self._rule.watch.shares, 1)))
            # A step that was begun under another setting of `step` is none of these.
            if rows.stop - first >= FEWEST_STEPS and first and self._steps.ends[first - 1] == end:
                coming = Steps(*(part[rows] for part in self._steps))
                self._rule.pass_quiet_steps(self._evidence, coming, sensitivity)
            self._weighed_until = self._evidence.last_end
        return self._causes
