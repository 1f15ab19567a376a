"""What is remembered of senders and requests stays bounded."""

from contextlib import closing

from monitor.common.units import DAY, MINUTE
from monitor.daemon.posted.receipts import Receipt, Receipts
from monitor.daemon.posted.senders import MAX_SENDERS, SHARED_PARTITION, Senders
from monitor.state.store import Store


def test_a_new_sender_shares_a_partition_until_one_is_idle():
    senders = Senders()
    own = [senders.partition_of(f"pod{n}", 10, n, MINUTE) for n in range(MAX_SENDERS)]
    assert len({*own, SHARED_PARTITION}) == MAX_SENDERS + 1
    assert max(own) < SHARED_PARTITION
    assert senders.partition_of("new", 10, MAX_SENDERS, MINUTE) == SHARED_PARTITION
    assert senders.partition_of("pod0", 1, 2 * MINUTE, MINUTE) == own[0]
    assert senders.partition_of("new", 10, 2 * MINUTE, MINUTE) == own[1]
    assert len(senders.known) == MAX_SENDERS


def test_senders_of_a_single_event_do_not_each_take_a_partition():
    senders = Senders()
    partitions = [senders.partition_of(f"call{n}", 1, n, MINUTE) for n in range(100)]
    assert set(partitions[20:]) == {SHARED_PARTITION}


def test_a_request_is_remembered_through_any_outage_and_forgotten_after_two_busy_days(tmp_path):
    with closing(Store(tmp_path, durable=False)) as store:
        space = store.space("receipts")
        Receipts(space, 0).keep(b"first", Receipt(accepted=2))
        Receipts(space, 30 * DAY).keep(b"second", Receipt())
        assert Receipts(space, 30 * DAY).find(b"first") == Receipt(accepted=2, repeated=True)
        Receipts(space, 32 * DAY).keep(b"third", Receipt())
        found = [Receipts(space, 32 * DAY).find(key) is not None for key in (b"first", b"second", b"third")]
        assert found == [False, True, True]
        assert len(space.keys()) == 3
