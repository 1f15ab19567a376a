import numpy as np
import pytest

from monitor.common.units import DAY, HOUR, MINUTE
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space, Store


@pytest.mark.parametrize("window", [7 * MINUTE, HOUR, 3 * HOUR, DAY])
def test_any_period_merges_exactly_its_windows(tmp_path, window):
    random, store = np.random.default_rng(window), Store(tmp_path, durable=False)
    starts = (np.cumsum(random.choice([1, 1, 1, 1, 2, 40], 600)) + 20_000) * window
    table = SummaryTable(store.space("t"), list[int], window, lambda parts: sum(parts, []))  # noqa: RUF017
    for start in starts.tolist():
        table.append(start, [start])
        if random.random() < 0.05:
            table.save()
            table = SummaryTable(store.space("t"), list[int], window, table._merge)
    table.drop_before(kept := int(starts[100]))
    for start, end in np.sort(random.integers(kept, starts[-1] + 9 * window, (200, 2))).tolist():
        assert (table.merged(start, end) or []) == starts[(starts >= start) & (starts < end)].tolist()
    store.close()


def test_a_month_of_hours_takes_few_reads(tmp_path, monkeypatch):
    store = Store(tmp_path, durable=False)
    table = SummaryTable(store.space("t"), int, HOUR, sum)
    for hour in range(1000):
        table.append(hour * HOUR, 1)
    table.save()
    reads, load = [], Space.load
    monkeypatch.setattr(Space, "load", lambda *arguments: reads.append(1) or load(*arguments))
    assert table.merged(37 * HOUR, 877 * HOUR) == 840
    assert len(reads) < 30
    store.close()
