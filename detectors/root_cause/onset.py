"""When a figure rose above normal, and whether as a step, a ramp or repeated episodes.

Each shape is fitted to the windows' means by weighted least squares. A ramp, and each further episode, is
penalised, so a single step wins unless another shape fits clearly better.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from detectors.column import Array
from detectors.drift.summary import run_starts

Shape: TypeAlias = Literal["sudden", "gradual", "recurring", "unclear"]
# Costs are in units of chi-square.
_SWITCH_COST, _RAMP_COST = 8.0, 6.0
_LEAST_RAMP, _LEAST_LULL = 3, 2  # windows
# After a real change, the figure still varies by about this share of the rise.
_LEVEL_NOISE = 0.1


class Onset(NamedTuple):
    time: int
    shape: Shape


def find_onset(times: Array, residuals: Array, window: int, window_variance: float) -> Onset | None:
    """None without a rise. Rows are in order of time; `window_variance` is what is normal between windows.

    >>> find_onset(np.arange(1000), 1.0 * (np.arange(1000) >= 640), 100, 0.0)
    Onset(time=640, shape='sudden')
    """
    if not len(times):
        return None
    firsts = run_starts(times // window)
    rows = np.diff(firsts, append=len(times))
    means = np.add.reduceat(residuals, firsts) / rows
    # With a row or two in each window, only the differences between neighbours show the noise.
    variance = (np.diff(residuals) ** 2).sum() / (2 * len(residuals)) / rows + window_variance + 1e-18
    top = float(means[(means / np.sqrt(variance)).argmax()])
    if top <= 0:
        return None
    precision = 1 / (variance + (_LEVEL_NOISE * top) ** 2)
    fits = [
        (*_episodes(means, precision, level), level) for level in top * np.array([0.3, 0.45, 0.6, 0.8, 1])
    ]
    gain, raised, level = max(fits, key=lambda fit: fit[0])
    high = np.flatnonzero(raised)
    starts = high[np.diff(high, prepend=-np.inf) > _LEAST_LULL]
    steep_gain, slow_gain, ramp_start = _ramps(means, precision)
    if slow_gain - _RAMP_COST > max(gain + _SWITCH_COST, steep_gain):
        return Onset(int(times[firsts[ramp_start]]), "gradual")
    if not len(starts):
        return None
    # The step lies at the row from which the figure is nearer its new level than normal.
    edges = np.append(firsts, len(times))
    near = slice(edges[max(starts[0] - 1, 0)], edges[starts[0] + 1])
    row = near.start + (residuals[near] - level / 2)[::-1].cumsum()[::-1].argmax()
    return Onset(int(times[row]), "recurring" if len(starts) > 1 else "sudden")


def _episodes(means: Array, precision: Array, level: float) -> tuple[float, Array]:
    """The best path between normal and one level (Viterbi): its gain, and the windows that are raised."""
    low, high, came_from = 0.0, -np.inf, []
    for gain in (precision * level * (2 * means - level)).tolist():
        falls, stays = high - _SWITCH_COST > low, high >= low - _SWITCH_COST
        came_from.append((falls, stays))
        low, high = high - _SWITCH_COST if falls else low, (high if stays else low - _SWITCH_COST) + gain
    path = [high > low]
    for sources in came_from[:0:-1]:
        path.append(sources[path[-1]])
    return max(low, high), np.array(path[::-1])


def _ramps(means: Array, precision: Array) -> tuple[float, float, int]:
    """Straight rises that may level off: the best gain of a steep one, then of a slow one, and its start."""
    size = len(means)
    starts, ends = np.triu_indices(size + 1)
    starts, ends = starts[:-1], ends[:-1]
    # A ramp is (middle - start) / length up to its end, and 1 from there on, so running sums give every fit.
    offsets = np.maximum(np.arange(size) + 0.5 - np.arange(size)[:, None], 0)
    lengths, sums = np.maximum(ends - starts, 0.5), []
    for terms, power in ((precision * means, 1), (precision, 2)):
        rising = np.zeros((size, size + 1))
        np.cumsum(offsets**power * terms, 1, out=rising[:, 1:])
        level = np.append(terms[::-1].cumsum()[::-1], 0)
        sums.append(rising[starts, ends] / lengths**power + level[ends])
    gains = np.maximum(sums[0], 0) ** 2 / sums[1]
    slow = gains * (ends - starts >= _LEAST_RAMP)
    return float((gains - slow).max()), float(slow.max()), int(starts[slow.argmax()])
