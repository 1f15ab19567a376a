"""What a binary model's mistakes cost, and what other thresholds would."""

import math

import numpy as np

from detectors.column import Array
from detectors.performance.binary import BinarySummary
from detectors.performance.ratios import defined, ratio


def calibrated_threshold(false_positive: float, false_negative: float) -> float:
    """The cheapest threshold if scores are true probabilities (Elkan, IJCAI 2001).

    >>> round(calibrated_threshold(10, 500), 4)
    0.0196
    """
    return false_positive / (false_positive + false_negative)


def implied_threshold(scores: Array, flagged: Array) -> tuple[float, int]:
    """The roundest threshold that disagrees least with logged decisions, and how many it disagrees with.

    >>> implied_threshold(np.array([0.1, 0.19, 0.23, 0.4]), np.array([False, False, True, True]))
    (0.2, 0)
    """
    distinct, places = np.unique(scores, return_inverse=True)
    hits, counts = np.bincount(places, flagged), np.bincount(places)
    missed, cleared = (np.append(0, part.cumsum()) for part in (hits, counts - hits))
    # Entry i is for a threshold above score i - 1, and up to score i.
    wrong = missed + cleared[-1] - cleared
    fewest = wrong[: distinct.searchsorted(1.0) + 1].min()
    best = int((wrong == fewest).argmax())
    top = float(distinct[best]) if best < len(distinct) else 1.0
    rounded = (math.floor(top * 10**digits + 1e-9) / 10**digits for digits in range(1, 16))
    fitting = (each for each in (0.5, *rounded) if each and wrong[distinct.searchsorted(each)] == fewest)
    return next(fitting, top), int(fewest)


def cost_figures(
    summary: BinarySummary, false_positive: float, false_negative: float, threshold: float
) -> dict[str, float]:
    """A saving is what another threshold would have cost less than `threshold`, on these same pairs."""
    pairs = summary.tn + summary.fp + summary.fn + summary.tp
    cost = summary.fp * false_positive + summary.fn * false_negative
    calibrated = calibrated_threshold(false_positive, false_negative)
    figures = defined({"cost": cost, "mean_cost": ratio(cost, pairs), "calibrated_threshold": calibrated})
    scores, counts, hits = summary.calibration()
    if not len(scores):
        return figures
    # Entry i is for a threshold at the i-th score. The last entry is for one above every score.
    missed, cleared = (np.append(0, part.cumsum()) for part in (hits, counts - hits))
    costs = missed * false_negative + (cleared[-1] - cleared) * false_positive
    now, closed_form = scores.searchsorted([threshold, calibrated]).tolist()
    reachable = costs[:-1] if scores[-1] == 1 else costs
    cheapest = np.flatnonzero(reachable == reachable.min())
    best = int(cheapest[np.abs(cheapest - now).argmin()])
    moved = float(scores[best]) if best < len(scores) else math.nextafter(scores[-1], 1)
    return figures | {
        "best_threshold": threshold if best == now else moved,
        "best_saving": float(costs[now] - costs[best]),
        "calibrated_saving": float(costs[now] - costs[closed_form]),
    }


def review(summary: BinarySummary, share: float) -> Array:
    """The pairs in the top `share` of scores, the positives among them, and all positives. These add up.

    Tied scores at the boundary count pro rata.
    """
    _, counts, hits = summary.calibration()
    seen, found = (np.append(0, part[::-1].cumsum()) for part in (counts, hits))
    reviewed = min(share, 1) * seen[-1]
    return np.array([reviewed, np.interp(reviewed, seen, found), found[-1]])


def review_figures(reviews: Array) -> dict[str, float]:
    reviewed, found, positives = reviews.tolist()
    return defined(
        {"reviewed": reviewed, "precision": ratio(found, reviewed), "recall": ratio(found, positives)}
    )
