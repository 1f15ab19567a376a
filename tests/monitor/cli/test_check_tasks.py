import json

import yaml
from click.testing import CliRunner

from monitor.cli.check import check
from monitor.cli.init import init
from tests.support.engine import outcome, prediction
from tests.support.kafka import write


def test_check_says_when_outcomes_cannot_give_the_watched_score(tmp_path, broker, topic):
    kafka = {"bootstrap_servers": broker.address, "predictions_topic": topic(), "outcomes_topic": topic()}
    sent = [prediction(row, row, text="Yes", latency=250) for row in range(20)]
    write(broker, kafka["predictions_topic"], list(map(json.dumps, sent)))
    write(broker, kafka["outcomes_topic"], [json.dumps(outcome(row, 60, label=1)) for row in range(5)])
    models = {"m": {"task": "text", "serving": {"time_unit": "ms"}}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"kafka": kafka, "models": models}))
    result = CliRunner().invoke(check, [str(tmp_path / "config.yaml"), "--timeout", "60"])
    for text in ("latency=0.25", "give no sentence chrF", "is valid, with 1 warning"):
        assert text in result.stdout


def test_init_infers_the_task_and_the_score(tmp_path):
    def inferred(*rows):
        (tmp_path / "m.jsonl").write_text("\n".join(map(json.dumps, rows)))
        result = CliRunner().invoke(init, ["--reference", str(tmp_path / "m.jsonl")], catch_exceptions=False)
        return yaml.safe_load(result.stdout)["models"]["m"]

    ranking = inferred({"ranking": [1, 2], "relevance": {"1": 1}, "score": 0.3, "device": "phone"})
    assert (ranking["task"], ranking["k"], ranking["features"]["device"]) == ("ranking", 10, "categorical")
    assert inferred({"text": "a", "edited": "b"})["quality"] == "hter"
    assert inferred({"text": "a", "label": 4}, {"text": "b", "label": 2})["quality"] == "label"
    assert inferred({"text": "spam", "ranking": 3, "score": 0.3, "label": 1})["task"] == "binary"
