import json

import pytest
import yaml
from click.testing import CliRunner

from monitor.cli.check import check
from monitor.common.errors import InputError, ServiceError
from tests.support.kafka import raw_admin, write
from tests.support.programs import free_port

START = 1_735_689_600
REFERENCE = "timestamp,city,km,score,label\n" + "".join(
    f"{START + 60 * row},Oslo,{row},0.5,{row % 2}\n" for row in range(100)
)


def predictions(count=20, **changes):
    event = {"features": {"city": "Oslo", "km": 1}, "score": 0.5}
    return [{"id": f"req-{row}", "timestamp": START + row} | event | changes for row in range(count)]


def outcomes(prefix="req-", first=0, label=1):
    return [{"id": f"{prefix}{first + row}", "timestamp": START, "label": label} for row in range(5)]


@pytest.fixture
def run(tmp_path):
    def run(kafka, *options, reference=REFERENCE, **keys):
        (tmp_path / "reference.csv").write_text(reference)
        model = {"task": "binary", "reference": "reference.csv"} | keys
        (tmp_path / "config.yaml").write_text(yaml.safe_dump({"kafka": kafka, "models": {"m": model}}))
        return CliRunner().invoke(check, [str(tmp_path / "config.yaml"), *options], color=True)

    return run


@pytest.fixture
def sampled(run, broker, topic):
    def sampled(sent, answered, **keys):
        kafka = {"bootstrap_servers": broker.address}
        for key, events in (("predictions_topic", sent), ("outcomes_topic", answered)):
            kafka[key] = topic()
            write(broker, kafka[key], [each if type(each) is bytes else json.dumps(each) for each in events])
        return run(kafka, "--timeout", "60", **keys)

    return sampled


@pytest.fixture
def nowhere():
    return {"bootstrap_servers": f"127.0.0.1:{free_port()}"}


def test_offline_describes_the_reference(run, nowhere):
    result = run(nowhere, "--offline", never_alert_on=["KM", "rain"])
    assert result.exception is None
    for text in (
        "100 rows, 100 labelled, 2025-01-01T00:00:00Z to 2025-01-01T01:39:00Z",
        "covers less than a week",
        "never_alert_on names columns that the reference lacks: rain\n",
        "at 60 an hour, as in the reference, it grows to about",
    ):
        assert text in result.stdout


def test_an_unreachable_broker_is_a_service_error_after_the_rest_is_checked(run, nowhere):
    result = run(nowhere, "--timeout", "1")
    assert isinstance(result.exception, ServiceError)
    assert "100 rows" in result.stdout


def test_a_bad_reference_outranks_an_unreachable_broker(run, nowhere):
    result = run(nowhere, "--timeout", "1", reference="score\n50\n")
    assert isinstance(result.exception, InputError)
    assert "line 2: column 'score' holds '50'" in str(result.exception)


def test_healthy_topics_are_shown_as_read_and_nothing_changes(sampled, broker, tmp_path):
    groups = consumer_groups(broker)
    result = sampled(predictions(), outcomes())
    assert result.exception is None
    for text in (
        "the newest 20: 20 read, 0 rejected, 0 ignored",
        "id='req-19', score=0.5",
        "city='Oslo', km=1",
        "5 of 5 outcome ids are among the sampled predictions",
        "at 3,600 an hour, as in the sample, it grows to about",
        "is valid, with 1 warning",
    ):
        assert text in result.stdout
    assert consumer_groups(broker) == groups
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.yaml", "reference.csv"]


def consumer_groups(broker):
    admin = raw_admin(broker)
    return {group.group_id for group in admin.list_consumer_groups().result().valid}


@pytest.mark.parametrize(
    ("sent", "answered", "keys", "cause"),
    [
        (predictions(id=None), [], {}, "20 rejected for m as missing_id"),
        (
            predictions(),
            [],
            {"predictions": {"id": "request.id"}},
            "has the keys id, timestamp, features, score",
        ),
        (predictions(model="other"), [], {}, "every message is ignored"),
        (predictions(score=55), [], {}, "20 of 20 predictions have no usable output: score=55"),
        (predictions(features=None, km=1), [], {}, "expected but in no message: city, km"),
        (predictions(), outcomes(label="yes"), {}, "set positive_label"),
    ],
)
def test_a_wrong_mapping_is_an_input_error(sampled, sent, answered, keys, cause):
    result = sampled(sent, answered, **keys)
    assert isinstance(result.exception, InputError)
    assert cause in str(result.exception)
    assert answered or 'offset 19: {"id": ' in result.stdout


def test_lesser_faults_are_warnings_and_data_stays_text(sampled):
    features = {"CITY": "OSL", "\x1b[2J[bold]": 1}
    result = sampled([*predictions(features=features), b"\x1b]0;junk\xff\n"], outcomes(prefix=""))
    assert result.exception is None
    for text in (
        "1 rejected for m as malformed",
        r"offset 20: \x1b]0;junk\xff\n",
        "expected but in no message: km",
        r"not in the reference: \x1b[2J[bold]",
        "city: 100% of values, such as 'OSL', are not among the reference's, such as 'Oslo'",
        "outcome ids do not look like prediction ids",
    ):
        assert text in result.stdout
    assert "\x1b" not in result.stdout


def test_ids_of_another_period_look_alike(sampled):
    assert "their ids look alike" in sampled(predictions(), outcomes(first=500)).stdout


def test_absent_and_empty_topics_are_warnings(run, broker, topic):
    kafka = {"bootstrap_servers": broker.address, "predictions_topic": topic(), "outcomes_topic": "absent"}
    result = run(kafka, "--timeout", "60")
    assert result.exception is None
    assert "no message to read yet" in result.stdout
    assert "topic absent\n  warning      it does not exist" in result.stdout
