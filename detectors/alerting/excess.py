"""A CUSUM (Page, Biometrika 41, 1954) for a few figures, each scaled so that it fires at 1.

A sum is never let above 1, so the time that it takes to clear does not grow with the length of a fault.
"""

from collections.abc import Callable, Sequence

import msgspec

from detectors.alerting.cause import Cause


class Rise(msgspec.Struct):
    """A figure that has been above its limit, on balance, since some time."""

    since: int
    evidence: float = 0.0
    total: float = 0.0
    rows: float = 0.0
    cause: Cause | None = None
    """Set when the evidence reaches 1, and kept until it is back at 0."""

    @property
    def mean(self) -> float:
        return self.total / self.rows


class Excess(msgspec.Struct):
    """The figures that have any evidence against them, by position. It is empty on a calm model."""

    rises: dict[int, Rise] = {}

    def add(
        self,
        gains: Sequence[float],
        totals: Sequence[float],
        rows: Sequence[float],
        start: int,
        describe: Callable[[int, Rise], Cause],
    ) -> None:
        """Take each figure's gain or loss of evidence. `totals` and `rows` are only for the sentences."""
        for position, gain in enumerate(gains):
            rise = self.rises.get(position)
            if gain + (rise.evidence if rise else 0) <= 0:
                self.rises.pop(position, None)
                continue
            rise = self.rises.setdefault(position, Rise(start))
            rise.since = min(rise.since, start)
            rise.evidence = min(rise.evidence + gain, 1.0)
            rise.total += totals[position]
            rise.rows += rows[position]
            if rise.evidence == 1 and rise.cause is None:
                rise.cause = describe(position, rise)

    @property
    def causes(self) -> tuple[Cause, ...]:
        """That of the first figure that is firing, since all of them are about one column."""
        return tuple(rise.cause for _, rise in sorted(self.rises.items()) if rise.cause)[:1]

    @property
    def ratio(self) -> float:
        """0 when calm, and 1 while firing."""
        return max((1.0 if rise.cause else rise.evidence for rise in self.rises.values()), default=0.0)
