"""What is refused at the start, and how the config reaches Spark."""

import pytest
import yaml

from monitor.common.errors import InputError
from monitor.config.kafka import KafkaSettings
from monitor.config.load import build_config
from monitor.config.spark import SparkSettings
from monitor.daemon.commands import rebaseline
from monitor.daemon.control import Rebaseline
from monitor.spark.plan import Plan
from monitor.spark.source import lag_of, source_options
from tests.support.daemon import tidegauge
from tests.support.engine import Bench, prediction
from tests.support.staged import SPARK
from tests.support.task_streams import write_task_reference

MODEL = {"task": "binary", "reference": "reference.csv", "spark": SPARK}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"reference": None}, "a model without reference"),
        ({"on_new_version": "relearn"}, "on_new_version: relearn"),
        ({"task": "text"}, "task: text"),
        ({"champion": "v1"}, "champion"),
        ({"challenger": "v2"}, "challenger"),
        ({"scorers": {"judge": {"field": "judge"}}}, "scorers"),
        ({"review": True}, "review"),
        ({"predictions": {"preset": "kserve"}}, "preset: kserve"),
        ({"spark": SPARK | {"source_options": {"minpartitions": 8}}}, "source_options.minPartitions"),
        ({"champion": "v1", "review": True}, "champion: .*; nor with review"),
    ],
)
def test_what_summaries_cannot_give_is_refused_by_name(tmp_path, change, named):
    with pytest.raises(InputError, match=f"models.m: spark does not work with {named}: "):
        build_config({"models": {"m": MODEL | change}}, tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (
            {"summaries_topic": "outcomes", "checkpoint": "b"},
            "summaries_topic is outcomes, which has another use",
        ),
        (SPARK, "models.b.spark.checkpoint is also that of a"),
    ],
)
def test_a_topic_or_checkpoint_with_another_use_is_refused(tmp_path, other, message):
    with pytest.raises(InputError, match=message):
        build_config({"models": {"a": MODEL, "b": MODEL | {"spark": other}}}, tmp_path / "config.yaml")


@pytest.mark.parametrize(("typed", "meant"), [("a/b", "{}/a/b"), ("s3a://bucket/b/", "s3a://bucket/b")])
def test_a_checkpoint_is_a_url_or_lies_beside_the_config(tmp_path, typed, meant):
    model = MODEL | {"spark": SPARK | {"checkpoint": typed}}
    config = build_config({"models": {"m": model}}, tmp_path / "config.yaml")
    assert config.models["m"].spark.checkpoint == meant.format(tmp_path)


def test_the_job_does_not_start_without_its_reference(tmp_path):
    with pytest.raises(InputError, match="cannot read the reference"):
        Plan(build_config({"models": {"m": MODEL}}, tmp_path / "config.yaml"), "m")


def test_rebaseline_is_refused_and_names_the_way(tmp_path):
    daemon = Bench(tmp_path, backtest=False, spark=SPARK, **write_task_reference(tmp_path, "binary"))
    with pytest.raises(InputError, match="does not work with spark; give m another reference file"):
        rebaseline(daemon, Rebaseline("m"), daemon.commit)


def test_the_command_names_the_models_to_choose_from(tmp_path):
    models = {name: MODEL | {"spark": SPARK | {"checkpoint": name}} for name in "ab"}
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump({"models": models}))
    assert (
        "give --model with one of those that have a spark section: a, b"
        in tidegauge("spark", path, status=2).stderr
    )


def test_a_replay_needs_no_job(tmp_path):
    model = write_task_reference(tmp_path, "binary") | {"spark": SPARK}
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump({"models": {"m": model}}))
    (tmp_path / "events.jsonl").write_text(str(prediction(1, 0, score=0.5)).replace("'", '"'))
    assert (
        '"predictions":1,'
        in tidegauge("replay", path, "--predictions", tmp_path / "events.jsonl", "--json").stdout
    )


def test_the_source_gets_the_configs_brokers_secrets_and_overrides(monkeypatch):
    monkeypatch.setenv("WORD", 'a"b\\c')
    kafka = KafkaSettings(
        bootstrap_servers="one,two:9093", sasl={"username": "u", "password": {"env": "WORD"}}
    )
    spark = SparkSettings(**SPARK, source_options={"failOnDataLoss": False})
    options = source_options(kafka, spark, ["a.b", "c"])
    assert options["subscribePattern"] == r"a\.b|c"
    assert options["kafka.bootstrap.servers"] == "one:9092,two:9093"
    assert options["kafka.sasl.jaas.config"].endswith(r'required username="u" password="a\"b\\c";')
    assert options["failOnDataLoss"] == "false"


def test_lag_is_unknown_for_a_batch_that_was_run_again():
    source = {"description": "KafkaV2[SubscribePattern[t]]", "endOffset": {"t": {"0": 5, "1": 7}}}
    assert lag_of({"sources": [source | {"latestOffset": {"t": {"0": 9, "1": 7}}}]}) == {"t": {0: 4, 1: 0}}
    assert lag_of({"sources": [source | {"latestOffset": None}]}) is None


def test_a_token_login_needs_the_java_clients_own_options(tmp_path):
    (tmp_path / "secret").write_text("s")
    oidc = {
        "token_url": "http://127.0.0.1/token",
        "client_id": "a",
        "client_secret": {"file": tmp_path / "secret"},
    }
    kafka = KafkaSettings(sasl={"oidc": oidc})
    with pytest.raises(InputError, match=r"spark\.source_options"):
        source_options(kafka, SparkSettings(**SPARK), ["events"])
    own = {"kafka.sasl.mechanism": "OAUTHBEARER", "kafka.sasl.jaas.config": {"file": tmp_path / "secret"}}
    options = source_options(kafka, SparkSettings(**SPARK | {"source_options": own}), ["events"])
    assert (options["kafka.security.protocol"], options["kafka.sasl.jaas.config"]) == ("SASL_PLAINTEXT", "s")
