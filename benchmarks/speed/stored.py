"""A state with a full horizon of predictions, which is filled once and copied for each run."""

import os
import time
from contextlib import closing
from itertools import cycle

import msgspec
import numpy as np

from benchmarks.speed.product import START_MICROS
from benchmarks.speed.traffic import name_of
from monitor.common.units import DAY
from monitor.config.load import load_config
from monitor.daemon.state import DaemonState
from monitor.model.arrivals import digests_of
from monitor.model.pairs import PairFrame
from monitor.state.store import Store

_BATCH = 400_000
_DAYS = 7
_SHARE_IN_BULK = 0.94
# An outcome for an older prediction would come after its horizon, by the end of a run.
_ANSWERED_DAYS = 5


def fill(daemon, stored, answered):
    """Put seven days of predictions into a daemon's state, in order of time and so in random order of key.

    The `answered` ones, which the traffic's outcomes name, go through the join's own code. The rest are
    entries of the same form under random keys. To save time, the oldest are compacted in one go. The
    newest are compacted as they come, which leaves keys of every range in every level, as a daemon does.
    """
    config, random = load_config(daemon.config_path), np.random.default_rng(0)
    names = random.permutation(answered)
    answered_at = np.sort(START_MICROS - random.integers(1, _ANSWERED_DAYS * DAY, answered))
    edges = np.linspace(START_MICROS - _DAYS * DAY, START_MICROS, stored // _BATCH + 2).astype(np.int64)
    others = np.diff(np.linspace(0, stored - answered, len(edges)).astype(np.int64))
    with closing(Store(config.state_dir / "store", durable=False)) as store:
        state = DaemonState(config, store)
        model = state.engine.models["m0"]
        in_bulk = int(_SHARE_IN_BULK * len(others))
        store._db.set_options({"disable_auto_compactions": "true"})
        for batch, (start, end, count) in enumerate(zip(edges[:-1], edges[1:], others, strict=True)):
            if batch == in_bulk:
                store._db.compact_range(None, None)
                store._db.set_options({"disable_auto_compactions": "false"})
            own = slice(*np.searchsorted(answered_at, [start, end]))
            if len(times := answered_at[own]):
                digests, size = digests_of([name_of(-1 - n) for n in names[own].tolist()]), len(times)
                model.join.add_predictions(digests, times, [""] * size, [0.3] * size, [None] * size)
                model.performance.count_predictions(PairFrame(times, {}))
            [(_, key)] = model.entries.fetch([bytes(16)], np.array([start]))
            store.put_unread(*_entries(key[:-16], count, start, end, random))
            state.commit()
            if batch >= in_bulk:
                _settle(store)
        state.engine.close()
    return config.state_dir / "store"


def _settle(store):
    """The fill writes far faster than any daemon, so it waits for RocksDB to catch up."""
    store._db.flush(True)
    names = ("rocksdb.compaction-pending", "rocksdb.num-running-compactions")
    while any(map(store._db.property_int_value, names)):
        time.sleep(0.2)


def _entries(prefix, count, start, end, random):
    digests = random.integers(0, 1 << 64, (count, 2), np.uint64)
    digests[:, 0].sort()
    times, scores = random.integers(start // 1000, end // 1000, 5000) * 1000, random.beta(2, 5, 5000).round(4)
    values = [
        msgspec.msgpack.encode(([("", time, score, 0, None)], []))
        for time, score in zip(times.tolist(), scores.tolist(), strict=True)
    ]
    return map(prefix.__add__, digests.astype(">u8").view("V16").ravel().tolist()), cycle(values)


def copy(store, daemon, *, cold):
    """Table files never change, so they are linked. Each is read into the page cache, or put out of it."""
    target = load_config(daemon.config_path).state_dir / "store"
    target.mkdir(parents=True)
    for path in store.iterdir():
        if path.suffix != ".sst":
            # Without a file of options, another release uses its own.
            if not path.name.startswith("OPTIONS"):
                (target / path.name).write_bytes(path.read_bytes())
            continue
        os.link(path, target / path.name)
        with path.open("rb") as file:
            if cold:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while not cold and file.read(1 << 20):
                pass
