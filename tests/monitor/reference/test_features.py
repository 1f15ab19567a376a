from monitor.common.values import to_categories
from monitor.config.model import ModelSettings
from monitor.reference.features import FeatureReader

SETTINGS = ModelSettings(task="binary")


def test_names_that_are_really_ids_do_not_keep_out_a_real_column():
    columns = FeatureReader(SETTINGS, ["x"])
    for number in range(500):
        assert len(columns.read([{"x": 1, f"junk{number}": 1}]).stored_columns()) <= 2
    assert columns.read([{"x": 1, "real": 2}] * 5).stored_columns().keys() == {"f:x", "u:real"}
    assert columns.never_seen(["X", "y"]) == ["y"]


def test_categories_keep_their_identity_through_a_typed_column():
    rows = [{"flag": True, "code": 7, "huge": 2**60 + 1}, {"flag": None, "code": 7.5, "huge": 2**60}]
    names = {
        name: to_categories(column)[0].names
        for name, column in FeatureReader(SETTINGS).read(rows).stored_columns().items()
    }
    assert names == {"f:flag": ["true"], "f:code": ["7", "7.5"], "f:huge": [str(2**60 + 1), str(2**60)]}


def test_one_category_has_one_spelling():
    categories, invalid = to_categories([" café ", "cafe\u0301", 1, "1", 1.0, True, "TRUE", "", None, [1]])
    assert categories.names == ["café", "1", "true"]
    assert categories.codes.tolist() == [0, 0, 1, 1, 1, 2, 2, -1, -1, -1]
    assert invalid.tolist() == [False] * 9 + [True]
