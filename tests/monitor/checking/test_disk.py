from contextlib import closing

import numpy as np
import pytest

from monitor.checking.disk import estimate_disk
from tests.support.engine import DAY, HOUR, Bench, at, outcome, prediction, write_reference


def table(count, seed):
    random = np.random.default_rng(seed)
    columns = {f"x{n}": random.lognormal(size=count).round(4) for n in range(4)}
    return columns | {
        "guests": random.integers(1, 6, count).astype(float),
        "city": np.array(["Oslo", "Bergen", "Tromsø"], object)[random.integers(0, 3, count)],
        "score": random.random(count).round(3),
    }


@pytest.mark.slow
@pytest.mark.parametrize("per_hour", [20, 300])
def test_the_estimate_is_within_30_percent_of_a_compacted_state(tmp_path, per_hour):
    normal, times = table(5_000, 0), np.arange(0, 8 * DAY, HOUR // per_hour).tolist()
    reference = write_reference(
        tmp_path, **normal, timestamp=[at(-120 * row) for row in range(5_000)], label=np.arange(5_000) % 2
    )
    settings = {"history": "4d", "learn_for": "1d", "outcome_horizon": "1d", "quality_window": "1d"}
    with closing(Bench(tmp_path, backtest=False, reference=reference, step="1h", **settings)) as bench:

        def size():
            bench.commit()
            bench.store.purge(b"", b"\xff")
            return sum(path.stat().st_size for path in (tmp_path / "store").glob("*.sst"))

        empty, columns = size(), table(len(times), 1)
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        names = [np.random.default_rng(row).bytes(16).hex() for row in range(len(times))]
        bench.play(
            [
                prediction(name, time, row, score=row.pop("score"))
                for name, time, row in zip(names, times, rows, strict=True)
            ],
            [outcome(name, time + 60, label=time % 2) for name, time in zip(names, times, strict=True)],
        )
        use = estimate_disk(bench.model.settings, per_hour, normal)
        assert use.join + use.history == pytest.approx(size() - empty, rel=0.3)
