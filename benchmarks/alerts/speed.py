"""What the drift rule costs with 20 columns."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.alerts.drift import steps
from benchmarks.alerts.traffic import FEATURES, NUMERIC, STEP, Traffic
from detectors import codec


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def measure(run: Traffic) -> Iterator[list[object]]:
    rule, times = run.rule(1000), run.times(1000, 0, 50)
    columns = run.columns(times)
    count = _seconds(lambda: rule.count(columns, times // STEP, 600)) / len(FEATURES) / len(times)
    values = run.latent("x0", times)
    plain = _seconds(lambda: np.bincount(np.searchsorted(np.linspace(-2, 2, 11), values))) / len(times)
    yield ["count", f"{count * 1e9:.1f} ns a value", f"{count / plain:.2f} of searchsorted and bincount"]

    times = run.times(36)
    columns = run.columns(times)
    for state, nulls in (("quiet", []), ("three columns firing", NUMERIC[:3])):
        broken = columns | {name: np.full(len(times), np.nan) for name in nulls}
        counts = rule.count(broken, times // STEP, len(times) // 3)
        update = _seconds(lambda counts=counts: list(steps(rule, counts, 0, "normal"))) / len(counts)  # type: ignore[misc]
        yield [f"update, {state}", f"{update * 1e6:.0f} us a step", ""]
    yield ["evidence", f"{len(codec.encode(rule.start())):,} bytes", ""]
