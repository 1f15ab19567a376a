"""`probe`, and what `check` and `replay` say of endpoints."""

import json
import re
from random import Random

import pytest
import yaml
from click.testing import CliRunner

from monitor.cli import cli
from monitor.common.clock import Moment
from tests.support.chat import Raw
from tests.support.daemon import read_topic
from tests.support.engine import DAY, START, at, outcome, prediction
from tests.support.live import Live, as_lines

TEXT = {"task": "text", "quality": "label", "text": {"metrics": []}}


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


def doubling(request):
    """It doubles the prompt's last number, unless it is told otherwise."""
    prompt = request["messages"][-1]["content"]
    numbers = re.findall(r"\d+", prompt)
    return numbers[0] if "told me" in prompt else str(2 * int(numbers[-1]))


@pytest.fixture
def suite(tmp_path, chat):
    chat.answer = doubling
    rows = [f"What is twice {n}?,{2 * n},{2 * n + 1},Le double de {n} ?" for n in range(10)]
    (path := tmp_path / "suite.csv").write_text("\n".join(["prompt,right,wrong,variant_fr", *rows]))
    return path


@pytest.fixture
def configure(tmp_path, chat):
    def write(top=(), **more):
        model = TEXT | {"probe": {"endpoint": chat.endpoint}} | more
        (path := tmp_path / "config.yaml").write_text(yaml.safe_dump({"models": {"m": model}} | dict(top)))
        return path

    return write


def test_answers_are_posted_and_the_daemon_has_the_same_figures(tmp_path, chat, suite):
    with Live(tmp_path, **TEXT, probe={"endpoint": chat.endpoint, "system": "Be brief."}) as live:
        done = run("probe", live.config_path, "m", "--suite", suite)
        counts = live.counts()
    assert done.exit_code == 0, done.output
    table = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines()}
    assert table["original"] == ["10", "0", "100.0%", "-"]
    assert table["fr"] == table["typos"] == ["10", "0", "100.0%", "100.0%"]
    assert table["contradiction"] == ["10", "0", "0.0%", "0.0%"]
    assert table["all"] == ["60", "0", "83.3%", "80.0%"]
    assert (counts.predictions, counts.matched) == (60, 60)
    assert chat.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}


def test_answers_are_published_to_kafka(configure, suite, broker, topic):
    topics = {"predictions_topic": topic(), "outcomes_topic": topic()}
    done = run(
        "probe", configure({"kafka": {"bootstrap_servers": broker.address} | topics}), "m", "--suite", suite
    )
    assert done.exit_code == 0, done.output
    predictions, outcomes = (
        {(event := json.loads(value))["id"]: event for value, _ in read_topic(broker.address, name)}
        for name in topics.values()
    )
    assert (predictions.keys(), sum(each["label"] for each in outcomes.values())) == (outcomes.keys(), 50)


def test_an_unanswered_prompt_is_neither_wrong_nor_published(tmp_path, configure, chat, suite):
    chat.script = [Raw(429), Raw(400)]
    done = run("probe", configure(), "m", "--suite", suite, "--json", "--output", tmp_path / "out.jsonl")
    figures = json.loads(done.stdout)
    assert (done.exit_code, "1 of 60 prompts went unanswered" in done.stderr) == (1, True)
    assert figures["kinds"]["original"] == {"prompts": 10, "failed": 1, "accuracy": 1, "agreement": None}
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 59


def test_an_endpoint_that_is_down_is_left_after_three_prompts(tmp_path, configure, chat, suite):
    chat.answer = lambda _: Raw(401)
    done = run("probe", configure(), "m", "--suite", suite, "--output", tmp_path / "out.jsonl")
    assert "60 of 60 prompts went unanswered: the endpoint answered 401" in done.stderr
    assert len(chat.requests) == 3


@pytest.mark.parametrize(
    ("more", "problem"),
    [({"probe": None}, "names no endpoint"), ({"predictions": {"id": "key"}}, "default layout")],
)
def test_a_run_that_could_not_be_published_asks_nothing(tmp_path, chat, suite, more, problem):
    live = Live(tmp_path, **TEXT | {"probe": {"endpoint": chat.endpoint}} | more)
    done = run("probe", live.config_path, "m", "--suite", suite)
    assert (done.exit_code, problem in done.stderr, chat.requests) == (2, True, [])


@pytest.mark.slow
def test_a_worse_model_alerts_and_ten_runs_of_a_noisy_one_do_not(
    tmp_path, configure, chat, suite, monkeypatch
):
    config, answers, random = configure(segments=["perturbation"]), tmp_path / "answers.jsonl", Random(0)
    for day, slips in enumerate([0.1] * 17 + [0.7] * 3):
        chat.answer = lambda request, slips=slips: "99" if random.random() < slips else doubling(request)
        monkeypatch.setattr(
            "monitor.cli.probe.read_clocks", lambda day=day: Moment((START + day * DAY) * 10**6, 0)
        )
        assert run("probe", config, "m", "--suite", suite, "--output", answers).exit_code == 0
    done = run("replay", config, "--predictions", answers, "--outcomes", answers, "--json")
    alerts = [each for each in map(json.loads, done.stdout.splitlines()) if each["kind"] == "alert"]
    assert "performance" in {each["name"] for each in alerts}
    assert min(each["time"] for each in alerts) >= at(17 * DAY)


def test_check_describes_endpoints_and_calls_none(configure, chat):
    judge = {"type": "judge", "rubric": "relevant", "sample": 0.1, "endpoint": chat.endpoint}
    done = run("check", configure(scorers={"it": judge}), "--offline")
    assert f"it sends input, text of 10% of predictions to small at {chat.url}" in done.stdout
    assert "the calls last for about 10,000 predictions" in done.stdout
    keyless = judge | {"endpoint": chat.endpoint | {"key": {"env": "NO_SUCH_KEY"}}}
    refused = run("check", configure(scorers={"it": keyless}), "--offline")
    assert (done.exit_code, refused.exit_code, chat.requests) == (0, 2, [])


def test_the_table_and_the_report_show_a_spent_budget_and_kappa(tmp_path, configure, chat):
    chat.script = ["yes", "no"]
    judge = {
        "type": "judge",
        "rubric": "factual",
        "sample": 1,
        "endpoint": chat.endpoint,
        "budget": {"calls": 2},
    }
    (tmp_path / "p").write_bytes(as_lines(prediction(n, n, text="So.") for n in range(5)))
    (tmp_path / "o").write_bytes(as_lines(outcome(n, 9, label=1 - n % 2) for n in range(5)))
    files = ["--predictions", tmp_path / "p", "--outcomes", tmp_path / "o", "--report", tmp_path / "r.html"]
    table = " ".join(run("replay", configure(scorers={"it": judge}), *files).stdout.split())
    assert "3 over budget" in table
    assert "kappa 1 on 2 labelled" in table
    page = (tmp_path / "r.html").read_text()
    for words in ("it has spent its budget", "3 over budget", "2 of 2", 'data-name="Kappa">1'):
        assert words in page
