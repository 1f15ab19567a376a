"""Common detectors on the same traffic. Each says whether it gives a false alarm in the month."""

import numpy as np
from river.drift import PageHinkley
from river.drift.binary import DDM
from scipy.stats import kstwo

from benchmarks.alerts.labels import errors
from benchmarks.alerts.traffic import MONTH_HOURS, NUMERIC, REFERENCE_HOURS, REFERENCE_RATE, Traffic
from detectors.column import Array

_MOST_LABELS = 720_000  # river takes one label a call; stopping here can only flatter it


def ks(run: Traffic, rate: int) -> bool:
    """Two-sample KS, p < 0.05, on each hour of each numeric feature."""
    for name in NUMERIC:
        reference = np.sort(run.latent(name, run.times(min(rate, REFERENCE_RATE))))
        critical = kstwo.isf(0.05, round(len(reference) * rate / (len(reference) + rate)))
        for hour in range(REFERENCE_HOURS, REFERENCE_HOURS + MONTH_HOURS):
            below = np.searchsorted(reference, np.sort(run.latent(name, run.times(rate, hour, 1))))
            gaps = below / len(reference) - np.arange(rate) / rate
            if max(gaps.max(), 1 / rate - gaps.min()) > critical:
                return True
    return False


def psi(run: Traffic, rate: int) -> bool:
    """PSI >= 0.2 over the reference's deciles, on each hour of each numeric feature."""
    for name in NUMERIC:
        deciles = np.quantile(run.latent(name, run.times(min(rate, REFERENCE_RATE))), np.arange(1, 10) / 10)
        shares = np.maximum(run.hourly_counts(name, deciles, rate), 0.5) / rate
        if ((shares - 0.1) * np.log(shares / 0.1)).sum(1).max() >= 0.2:
            return True
    return False


def ddm(run: Traffic, rate: int) -> bool:
    return _signals(DDM(), run, rate)


def page_hinkley(run: Traffic, rate: int) -> bool:
    return _signals(PageHinkley(), run, rate)


def _signals(detector: DDM | PageHinkley, run: Traffic, rate: int) -> bool:
    cohorts = run.cohorts(rate, REFERENCE_HOURS, min(MONTH_HOURS, _MOST_LABELS // rate))
    sizes: Array = np.sum(cohorts, axis=(0, 2))
    for size, wrong in zip(sizes, errors(*cohorts), strict=True):
        for error in (run.rng.permutation(size) < wrong).tolist():
            detector.update(error)
            if detector.drift_detected:
                return True
    return False
