"""Event time on the driver, by the daemon's own rules.

Spark's watermark is the latest time seen, which one wild timestamp or a lagging topic would carry too far.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import TypeAlias

import msgspec
import numpy as np

from monitor.common.clock import Moment
from monitor.common.units import BEFORE_TIME, END_OF_TIME
from monitor.common.values import Side
from monitor.config.model import ModelSettings
from monitor.engine.routes import topics_of
from monitor.model.watermark import NO_PARTITION, Watermark, WatermarkState, joined_until
from monitor.spark.shuffle import DriverReport
from monitor.spark_merge.batch import Mark

Lag: TypeAlias = Mapping[str, Mapping[int, int]]
"""Offsets left to read, by topic and partition."""


class Times(msgspec.Struct):
    """Event time after a batch. It is stored in the checkpoint, and decides what is late in the next."""

    watermarks: dict[Side, WatermarkState]
    thresholds: list[tuple[int, float]]
    """Each threshold with its first cohort. A corrected label is taken back under the one that scored it."""
    idle: list[Side] = []
    closed: int = BEFORE_TIME
    settled: int = BEFORE_TIME
    last_cohort: int = BEFORE_TIME
    swept: int = END_OF_TIME
    """Every generation that expires by this time has been dropped from Spark's state."""

    @classmethod
    def at_start(cls, settings: ModelSettings) -> "Times":
        return cls(
            {side: WatermarkState() for side, _ in topics_of(settings)}, [(BEFORE_TIME, settings.threshold)]
        )

    def threshold_of(self, cohort: int) -> float:
        return next(threshold for start, threshold in reversed(self.thresholds) if start <= cohort)

    def marks(self) -> dict[Side, Mark]:
        return {
            side: Mark(each.mark, each.first, side in self.idle, each.silent_until, each.latest)
            for side, each in self.watermarks.items()
        }


class Clock:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._topics = dict(topics_of(settings))
        self._watermarks = {side: Watermark(WatermarkState(), settings) for side in self._topics}
        self._caught_up: dict[str, dict[int, int | None]] = {topic: {} for topic in self._topics.values()}
        self._last_batch: int | None = None

    def advance(self, before: Times, report: DriverReport, lag: Lag | None, began: Moment) -> Times:
        """`lag` is as of the batch before, which is all that Spark tells; None if that is unknown."""
        settings, times = self._settings, deepcopy(before)
        for side, watermark in self._watermarks.items():
            watermark.state = times.watermarks[side]
        for (side, partition), (_, brief) in sorted(report.times.items()):
            self._watermarks[side].observe(brief, np.full(len(brief), partition), began)
        if report.counts.events.carried:
            times.watermarks["predictions"].note_carried(before.closed)
        then = began.uptime if lag is None or self._last_batch is None else self._last_batch
        self._note_lag(lag, then)
        self._last_batch = began.uptime
        for side, watermark in self._watermarks.items():
            seed = times.watermarks["predictions"].first
            watermark.follow_topic(self._caught_up[self._topics[side]], then, began.wall, seed)
        times.idle = [side for side, watermark in self._watermarks.items() if watermark.idle]
        times.closed = max(times.closed, settings.closed_by(times.watermarks["predictions"].mark))
        times.settled = max(times.settled, settings.closed_by(joined_until(self._watermarks)))
        times.last_cohort = max([times.last_cohort, *report.counts.predictions])
        if times.thresholds[-1][1] != settings.threshold:
            times.thresholds.append((times.last_cohort + 1, settings.threshold))
        oldest = times.settled - settings.window - settings.outcome_horizon
        while len(times.thresholds) > 1 and times.thresholds[1][0] <= oldest:
            del times.thresholds[0]
        return times

    def _note_lag(self, lag: Lag | None, uptime: int) -> None:
        for topic, before in self._caught_up.items():
            if lag is None:
                self._caught_up[topic] = dict.fromkeys(before)
            else:
                left = lag.get(topic) or {NO_PARTITION: 0}
                self._caught_up[topic] = {
                    number: before.get(number) if offsets else uptime for number, offsets in left.items()
                }
