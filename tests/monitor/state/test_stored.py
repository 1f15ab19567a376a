import numpy as np
import pytest

from detectors import codec
from monitor.state.stored import Stored
from tests.support.engine import Bench, outcome, prediction, write_reference


@pytest.fixture
def every_stored(monkeypatch):
    made, create = [], Stored.__init__

    def remember(self, *arguments):
        create(self, *arguments)
        made.append(self)

    monkeypatch.setattr(Stored, "__init__", remember)
    return made


def test_every_change_is_saved_and_an_idle_model_changes_nothing(tmp_path, every_stored):
    random = np.random.default_rng(0)
    scores, shops = random.random(1200).round(3), random.choice(["a", "b"], 1200).tolist()
    labels, x = (random.random(1200) < scores).astype(int), random.normal(size=1200)
    reference = write_reference(tmp_path, x=x, y=x + scores, shop=shops, score=scores, label=labels)
    scorers = {"toxicity": {"field": "score"}}
    bench = Bench(tmp_path, reference=reference, segments=["shop"], serving=True, scorers=scorers)
    for rows in np.array_split(np.arange(1200), 37):
        predictions = [
            prediction(
                row,
                20 * row,
                {"x": x[row] + 50 * (row > 600), "y": x[row], "shop": shops[row]},
                score=scores[row],
                version=f"v{row % 2}",
            )
            for row in rows.tolist()
        ]
        bench.play(predictions, [outcome(row, 20 * row + 5, label=int(labels[row])) for row in rows.tolist()])
        bench.snapshot()
        bench.commit()
        for each in every_stored:
            assert bench.store.get(each._space.prefix + each._key) == codec.encode(each.peek)
        bench.model.drain()
        bench.engine.snapshot(0)
        assert not [each._space.prefix for each in every_stored if each.changed]
    assert bench.lines("alert", name="input_drift")
