from contextlib import closing
from itertools import count

import pytest
import rocksdict

from monitor.state.store import Store


@pytest.mark.parametrize("wanted", [257, 1_000, 1_001])
def test_reads_from_a_cold_disk_come_back_in_the_order_of_their_keys(tmp_path, monkeypatch, wanted):
    monkeypatch.setattr("monitor.state.store._blocks_read", count().__next__)
    stored = {b"key%d" % number: b"%d" % number for number in range(0, 2_000, 3)}
    with closing(Store(tmp_path)) as store:
        store.put_unread(stored, stored.values())
        store.commit()
        keys = [b"key%d" % (number * 7 % 2_000) for number in range(wanted)]
        assert store.get_committed(keys) == list(map(stored.get, keys))


def test_a_store_made_with_other_options_is_opened_with_the_current_ones(tmp_path):
    rocksdict.Rdict(str(tmp_path), rocksdict.Options(raw_mode=True)).close()
    Store(tmp_path).close()
    newest = max(tmp_path.glob("OPTIONS-*")).read_text()
    assert "filter_policy=bloomfilter" in newest
    assert "bottommost_compression=kLZ4Compression" in newest
