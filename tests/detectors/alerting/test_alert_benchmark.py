"""The benchmark's shortcuts must be equivalent to the long way round."""

import numpy as np
from scipy.stats import chi2_contingency

from benchmarks.alerts import drift
from benchmarks.alerts.traffic import REFERENCE_HOURS, Traffic
from detectors.alerting.bins import BINS
from detectors.alerting.timeline import HOUR


def test_drawn_counts_are_distributed_as_counted_rows():
    run = Traffic.draw([0], cyclic=True)
    rule, times = run.rule(50), run.times(20_000, REFERENCE_HOURS, 2)
    counted = rule.count(run.columns(times), np.zeros(len(times), int), 1)
    drawn = run.counts(rule, 20_000, REFERENCE_HOURS, 2).sum(0)
    for table in np.stack([counted.reshape(-1, BINS), drawn.reshape(-1, BINS)], axis=1):
        assert chi2_contingency(table[:, table.any(0)]).pvalue > 1e-4


def test_stacked_rules_fire_as_they_do_alone():
    runs = [Traffic.draw([seed], cyclic=True) for seed in range(4)]
    rules = [run.rule(50) for run in runs]
    for run in runs[:2]:
        run.means[:, 3] += 1
    counts = [run.counts(rule, 1000, REFERENCE_HOURS, 12) for run, rule in zip(runs, rules, strict=True)]
    alone = [
        any(drift.steps(*pair, REFERENCE_HOURS * HOUR, "normal")) for pair in zip(rules, counts, strict=True)
    ]
    assert alone == [True, True, False, False]
    assert drift.false_pages(rules, np.hstack(counts), "normal") == 2
