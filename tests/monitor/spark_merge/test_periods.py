import pytest

from monitor.engine.periods import period_figures, sampled_rows
from sinks.figures_json import figures_as_json
from sinks.row_files import MEDIA_TYPES, encode_rows
from tests.monitor.spark_merge.test_equality import both
from tests.support.engine import HOUR, START, assert_same
from tests.support.task_streams import task_stream, write_task_reference


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "settings"),
    [("multiclass", {}), ("ranking", {}), ("binary", {"missing_outcome": "negative", "min_positives": 0.1})],
)
def test_a_period_is_the_same_on_spark(tmp_path, task, settings):
    benches = both(tmp_path, write_task_reference(tmp_path, task) | settings, *task_stream(task, hours=12))
    period = [(START + hour * HOUR) * 1_000_000 for hour in (1, 10)]
    merged, single = (figures_as_json(period_figures(each.model, *period)) for each in benches)
    assert min(single["predictions"], single["labelled"]) > 100
    assert_same(merged, single)
    merged_rows, single_rows = (sampled_rows(each.model, *period) for each in benches)
    assert list(single_rows.columns)[-1] == "label"
    assert merged_rows == single_rows
    assert all(encode_rows(single_rows, form) for form in MEDIA_TYPES)
