import pytest

from monitor.config.layout import RegistrySettings
from tests.support.decoding import decode, rows, wanting
from tests.support.encodings import ENCODINGS, encode, flights


@pytest.mark.parametrize("name", [name for name in ENCODINGS if name != "plain"])
def test_each_encoding_gives_the_events_of_the_plain_form(name, registry):
    events = flights(600)

    def read(name, side):
        encoded = encode(name, *events, model="m", registry=registry)
        subscription = wanting(side, encoded.config.get(side))
        decoded = decode(getattr(encoded, side), subscription, registry=RegistrySettings(url=registry.url))
        assert decoded.rejects == []
        return [row | {"record": None} for row in rows(decoded, side)]

    for side, originals in zip(("predictions", "outcomes"), events, strict=True):
        assert len(read("plain", side)) == len(originals) > 500
        assert read(name, side) == read("plain", side)
