import pytest

from monitor.common.errors import InputError
from monitor.config.load import build_config
from tests.support.engine import NOW, Bench, outcome, prediction


def lists(start, stop, **fields):
    rows = range(start, stop)
    return (
        [prediction(row, row * 60, ranking=[1, 2], **fields) for row in rows],
        [outcome(row, row * 60 + 5, relevance=2) for row in rows],
    )


def test_scores_at_two_cutoffs_are_never_mixed(tmp_path):
    bench = Bench(tmp_path, task="ranking", learn_for="1h").play(*lists(0, 200))
    snapshot = bench.restart(k=1).play(*lists(200, 500)).snapshot()
    assert snapshot.performance.report.metrics["mrr_at_k"] == snapshot.reference.metrics["mrr_at_k"] == 0
    assert not bench.lines("alert")


def test_turning_serving_off_leaves_no_missing_columns(tmp_path):
    bench = Bench(tmp_path, task="ranking", learn_for="1h", serving=True).play(*lists(0, 200, latency=1))
    bench.restart(serving=False).play(*lists(200, 900))
    assert "serving_latency" not in bench.lines("drift")[-1]["columns"]
    assert not bench.lines("alert")


def test_a_reload_that_cannot_score_changes_nothing(tmp_path):
    bench = Bench(tmp_path)
    models = {"t": {"task": "text", "text": {"cider_corpus": "absent.csv"}}, "m": bench.settings}
    with pytest.raises(InputError, match="absent"):
        bench.engine.configure(build_config({"models": models}, tmp_path / "config.yaml"), NOW.wall)
    assert bench.engine.models == {"m": bench.model}
