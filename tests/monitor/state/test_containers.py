from contextlib import closing

import numpy as np
import pytest

from monitor.state import time_queue
from monitor.state.frame import Frame
from monitor.state.store import FORMAT, StateError, Store
from monitor.state.table import TimeTable
from monitor.state.time_queue import TimeQueue


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path, durable=False)) as opened:
        yield opened


def test_only_committed_changes_survive(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.space("a").save(b"kept", 1)
        store.commit()
        store.space("a").drop()
        store.space("a").save(b"lost", 2)
        assert store.space("a").keys() == [b"lost"]
    with closing(Store(tmp_path)) as store:
        assert store.space("a").keys() == [b"kept"]


def test_dropping_a_space_spares_one_whose_name_begins_alike(store):
    for name in ("model", "model2"):
        store.space(name).child("part").save(b"key", name)
    store.commit()
    store.space("model").drop()
    store.commit()
    assert [store.space(name).child("part").load(b"key", str) for name in ("model", "model2")] == [
        None,
        "model2",
    ]


def test_state_of_a_later_release_is_refused(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.put(b"format", str(FORMAT + 1).encode())
        store.commit()
    with pytest.raises(StateError, match=f"format {FORMAT + 1}"):
        Store(tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_a_table_behaves_as_a_dict_across_saves(store, seed):
    random, expected, table = np.random.default_rng(seed), {}, TimeTable(store.space("t"), int)
    for turn in range(300):
        key, action = int(random.integers(-20, 20)), random.random()
        if action < 0.7:
            table[key] = expected[key] = turn
        elif action < 0.8:
            table.drop_before(key)
            expected = {kept: value for kept, value in expected.items() if kept >= key}
        else:
            table.save()
            store.commit()
            assert len(store.space("t").keys()) <= len(expected) + 1
            table = TimeTable(store.space("t"), int)
        assert [(key, table[key]) for key in table.between()] == sorted(expected.items())


@pytest.mark.parametrize("seed", range(5))
def test_a_queue_releases_every_row_once_in_order_and_in_bounded_parts(store, monkeypatch, seed):
    monkeypatch.setattr(time_queue, "_RELEASE_VALUES", 100)
    monkeypatch.setattr(time_queue, "_CHUNK_VALUES", 25)
    random, queue, pushed, released = np.random.default_rng(seed), TimeQueue(store.space("q"), Frame), [], []
    for until in [*range(0, 1000, 50), 10_000]:
        times = until + random.integers(0, 600, 200 * (until < 10_000))
        queue.push(Frame(times, {"double": 2 * times}))
        pushed += times.tolist()
        while (rows := queue.release(until)) is not None:
            assert 0 < len(rows) < 200
            assert rows.times[-1] < until
            assert not released or released[-1] < 2 * rows.times[0]
            released += rows["double"].tolist()
        if random.random() < 0.5:
            queue.save()
            store.commit()
            queue = TimeQueue(store.space("q"), Frame)
    assert released == [2 * time for time in sorted(pushed)]
