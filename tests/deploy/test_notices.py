import re
from importlib.metadata import distribution
from pathlib import Path

from deploy.notices import notices


def test_each_dependency_has_its_licence_and_its_text():
    names = ["pygal", "tidegauge", "crc32c", "confluent-kafka"]
    _, confluent, crc32c, pygal = notices(map(distribution, names)).split("=" * 100)
    assert "Apache License" in confluent
    for notice in (crc32c, pygal):
        assert "LGPL" in notice.splitlines()[2]
        assert "GNU LESSER GENERAL PUBLIC LICENSE" in notice
        assert "https://" in notice.partition("---")[0]


def test_what_the_otlp_extra_puts_in_the_image_is_pinned_and_has_its_text():
    root = Path(__file__).parents[2]
    assert re.search(r'"\.\[[\w,]*\botlp\b', (root / "deploy/Dockerfile").read_text())
    for name in ("opentelemetry-proto", "googleapis-common-protos", "protobuf"):
        assert re.search(f"^{name}==", (root / "constraints.txt").read_text(), re.MULTILINE)
        assert len(notices([distribution(name)]).partition("\n--- ")[2]) > 1000
