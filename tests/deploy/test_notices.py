from importlib.metadata import distribution

from deploy.notices import notices


def test_each_dependency_has_its_licence_and_its_text():
    names = ["pygal", "tidegauge", "crc32c", "confluent-kafka"]
    _, confluent, crc32c, pygal = notices(map(distribution, names)).split("=" * 100)
    assert "Apache License" in confluent
    for notice in (crc32c, pygal):
        assert "LGPL" in notice.splitlines()[2]
        assert "GNU LESSER GENERAL PUBLIC LICENSE" in notice
        assert "https://" in notice.partition("---")[0]
