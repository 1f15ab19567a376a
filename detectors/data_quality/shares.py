"""Whether the share of bad values is above what is allowed.

One Bernoulli CUSUM (Page 1954) for each of three sizes of excess. A value adds at most 2 to the
evidence, so a handful of bad values never reaches the threshold.
"""

import math

import msgspec

from detectors.alerting.cause import Sensitivity

# In logs: a month has 8,640 steps, a model some 100 checks, and false pages get 0.1% of months.
THRESHOLDS: dict[Sensitivity, float] = {"low": 30.0, "normal": 20.0, "high": 14.0}
_LOG_ODDS = (0.2, 0.7, 2.0)
_LEAST_ALLOWED = 0.001
_LEAST_ROWS = 30
_CALM_STEPS = 3
_BAD_VALUES_MISSED = 8


class Run(msgspec.Struct):
    """Consecutive steps, pooled."""

    since: int = 0
    steps: int = 0
    bad: int = 0
    rows: int = 0
    evidence: float = 0.0

    def add(self, start: int, bad: int, rows: int) -> None:
        if not self.steps:
            self.since = start
        self.steps += 1
        self.bad += bad
        self.rows += rows

    @property
    def share(self) -> float:
        return self.bad / self.rows


class ShareCheck(msgspec.Struct):
    """
    >>> watch = ShareCheck(allowed=0.01)
    >>> watch.update(0, bad=1, rows=1, threshold=20); watch.breach is None
    True
    >>> watch.update(1, bad=39, rows=39, threshold=20); watch.breach.share
    1.0
    """

    allowed: float
    least_steps: int = 1
    """How many steps must each be above the allowed share."""
    runs: list[Run] = msgspec.field(default_factory=lambda: [Run() for _ in _LOG_ODDS])
    steps_above: int = 0
    breach: Run | None = None
    """While firing, the steps that showed it."""
    recent: Run = msgspec.field(default_factory=Run)
    calm: Run = msgspec.field(default_factory=Run)

    @property
    def idle(self) -> bool:
        """Whether it holds no evidence, and so can be dropped."""
        return self.breach is None and not any(run.steps for run in self.runs)

    def update(self, start: int, bad: int, rows: int, threshold: float) -> None:
        if self.breach is None:
            self._gather(start, bad, rows, threshold)
        else:
            self._hold(self.breach, start, bad, rows)

    def _gather(self, start: int, bad: int, rows: int, threshold: float) -> None:
        allowed = max(self.allowed, _LEAST_ALLOWED)
        for place, log_odds in enumerate(_LOG_ODDS):
            run = self.runs[place]
            run.add(start, bad, rows)
            gain = bad * log_odds - rows * math.log1p(allowed * math.expm1(log_odds))
            run.evidence = min(run.evidence + gain, 2 * threshold)
            if run.evidence <= 0:
                self.runs[place] = Run()
        self.steps_above += bad > allowed * rows
        proven = [run for run in self.runs if run.evidence > threshold]
        if proven and self.steps_above >= self.least_steps:
            self.breach = proven[-1]
            self.runs = [Run() for _ in _LOG_ODDS]
            self.steps_above = 0

    def _hold(self, breach: Run, start: int, bad: int, rows: int) -> None:
        self.recent.add(start, bad, rows)
        if self.recent.rows >= _LEAST_ROWS:
            # A break that began within a step looked milder than it is.
            if self.recent.share >= 0.5 > breach.share:
                breach.bad, breach.rows = self.recent.bad, self.recent.rows
            self.recent = Run()
        self.calm.add(start, bad, rows)
        if self.calm.share > max(self.allowed, _LEAST_ALLOWED):
            self.calm = Run()
        elif self.calm.steps >= _CALM_STEPS and self.calm.rows >= _BAD_VALUES_MISSED / breach.share:
            self.breach, self.recent, self.calm = None, Run(), Run()
