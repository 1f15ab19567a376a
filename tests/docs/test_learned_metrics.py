"""The manual's plug-ins and configs, in the real worker, with stand-ins for the three libraries."""

import os
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support.engine import Bench, outcome, prediction

PAGE = (Path(__file__).parents[2] / "docs/how-to/learned-metrics.md").read_text()
STAND_INS = {
    "comet.py": """
from types import SimpleNamespace as Bag
download_model = str
def load_from_checkpoint(path):
    return Bag(predict=lambda rows, batch_size, gpus: Bag(scores=[len(r["src"] + r["ref"]) for r in rows]))
""",
    "bleurt/score.py": """
class BleurtScorer(str):
    def score(self, *, references, candidates):
        return [len(references[0]) - len(candidates[0])]
""",
    "transformers.py": """
class AutoModelForSequenceClassification:
    from_pretrained = classmethod(lambda cls, name, trust_remote_code: cls())
    predict = lambda self, pairs: [float(text in context) for context, text in pairs]
""",
}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def means(folder, config, predicted, answered):
    run = Bench(folder, task="text", text={"metrics": []}, **yaml.safe_load(config))
    totals = run.play([prediction(n, n, **predicted) for n in range(300)],
                      [outcome(n, n + 60, **answered) for n in range(300)]).finish()  # fmt: skip
    run.close()
    assert totals["rejected"] == 0
    return {name: each["mean"] for name, each in totals["scorers"].items()}


def test_supplied_scores(tmp_path):
    found = means(tmp_path, blocks("yaml")[0], {"text": "Yes", "hhem": 0.25}, {"comet": 0.75})
    assert found == {"hhem": 0.25, "comet": 0.75}


@pytest.mark.slow
def test_plug_ins(tmp_path, monkeypatch):
    points = tomllib.loads(blocks("toml")[0])["project"]["entry-points"]["tidegauge.scorers"]
    files = STAND_INS | {
        "acme/metrics.py": blocks("python")[0],
        "acme-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1\n",
        "acme-1.dist-info/entry_points.txt": "\n".join(
            ["[tidegauge.scorers]", *map("=".join, points.items())]
        ),
    }
    for name, text in files.items():
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    predicted = {"input": "Ja", "text": "Yes", "context": ["No", "Yes, it is"]}
    found = means(tmp_path, blocks("yaml")[1], predicted, {"references": ["Indeed"]})
    assert found == {"comet": 8, "bleurt": 3, "hhem": 1}
