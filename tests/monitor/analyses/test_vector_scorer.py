"""The `vector` scorer takes its normal from the reference's vectors."""

import pytest

from monitor.engine.rebaseline import rebaseline_on_data
from monitor.files.reference import read_reference
from tests.support.engine import HOUR, assert_same, by_id
from tests.support.vectors import embeddings, vector_events, write_vector_reference

SCORERS = {"topics": {"type": "vector", "field": "emb", "dimensions": 24}}
NEW = (0, 0, 0, 0, 1)


def in_field(vectors, start=0):
    return [each | each["features"] | {"features": {}} for each in vector_events(vectors, start, rate=25)]


def stream():
    return in_field(embeddings(50, 2)) + in_field(embeddings(125, 3, NEW), 2 * HOUR)


@pytest.fixture
def reference(tmp_path):
    return write_vector_reference(tmp_path, 800)


def test_a_new_subject_is_seen_on_the_first_day_whatever_the_restarts(bench, reference):
    whole, cut = (bench(reference, scorers=SCORERS, outcomes_topic=None) for _ in range(2))
    whole.play(stream()).finish()
    cut.restart().play(stream(), seed=1, cuts=3, restarts=1).finish()
    first, *_, last = whole.lines("score")
    assert first["mean"] < 0.3 < last["mean"]
    assert whole.lines("alert", name="score_drift")[0]["time"] > "2025-01-01T02"
    assert_same(by_id(cut.lines("score")), by_id(whole.lines("score")), 1e-6)


def test_a_scorer_that_is_added_later_reads_the_file(bench, reference):
    run = bench(reference, features={}, outcomes_topic=None).restart(scorers=SCORERS)
    run.play(in_field(embeddings(50, 2))).finish()
    assert run.lines("score")[0]["mean"] < 0.3


def test_rebaseline_brings_other_vectors(bench, reference, tmp_path):
    run = bench(reference, scorers=SCORERS, outcomes_topic=None)
    other = write_vector_reference(tmp_path / "other", 800, emb=list(embeddings(800, 4, NEW)))
    rebaseline_on_data(run.model, read_reference(tmp_path / "other" / other, run.model.settings), other)
    run.play(in_field(embeddings(50, 2, NEW))).finish()
    assert run.lines("score")[0]["mean"] < 0.3


def test_with_vectors_of_another_length_it_learns_from_the_stream(bench, tmp_path):
    run = bench(write_vector_reference(tmp_path, 200, dimensions=8), scorers=SCORERS, outcomes_topic=None)
    run.play(in_field(embeddings(50, 2))).finish()
    assert "mean" not in run.lines("score")[0]
