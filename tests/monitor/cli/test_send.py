"""`send` over HTTP, and `check` on a config without Kafka."""

import pytest
import trustme
import yaml
from click.testing import CliRunner

from monitor.cli import cli
from monitor.config.load import build_config
from tests.support.engine import at, prediction
from tests.support.live import Live, accepting_events, as_lines


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


def write(path, events):
    path.write_bytes(as_lines(events))
    return path


def test_either_file_goes_alone_and_a_second_time_changes_nothing(tmp_path):
    events = [prediction(n, n, {"x": n}, score=0.5) for n in range(5)]
    predictions = write(tmp_path / "p.jsonl", [*events[:2], b"", b"oops", *events[2:]])
    (labels := tmp_path / "labels.csv").write_text(f"id,timestamp,label\n1,{at(9)},1\n2,{at(9)},0\n")
    with Live(tmp_path) as live:
        first = run("send", live.config_path, "--predictions", predictions)
        assert first.stdout == f"Sent 5 predictions to {live.url}; 1 rejected.\n"
        assert "p.jsonl, line 4: rejected (malformed)" in first.stderr
        assert run("send", live.config_path, "--outcomes", labels).stdout.endswith("; 2 matched.\n")
        before = live.counts()
        again = run("send", live.config_path, "--predictions", predictions, "--outcomes", labels)
        assert again.stdout.endswith("; 8 sent before.\n")
        assert (live.counts(), before.matched) == (before, 2)
    assert run("send", live.config_path).exit_code == 2


def test_rows_go_to_the_model_that_they_or_the_flag_name(tmp_path):
    events = [prediction(n, n, score=0.5, model=name) for n, name in enumerate(["a", "b/c", "b/c", None])]
    with Live(tmp_path, {"models": {"a": {"task": "binary"}, "b/c": {"task": "binary"}}}) as live:
        mixed = run("send", live.config_path, "--predictions", write(tmp_path / "mixed", events))
        assert "line 4: rejected (missing_model)" in mixed.stderr
        nameless = ["send", live.config_path, "--predictions", write(tmp_path / "nameless", events[3:])]
        assert [run(*nameless, *flags).exit_code for flags in ([], ["--model", "a"])] == [2, 0]
        assert [each.counts.predictions for each in live.latest().models] == [2, 2]


def test_a_backfill_that_time_has_passed_is_not_lost_in_silence(tmp_path):
    events = [prediction(n, 9_000 if n < 3 else 0, score=0.5) for n in range(5)]
    with Live(tmp_path) as live:
        sent = run("send", live.config_path, "--predictions", write(tmp_path / "p", events))
    assert (sent.stdout.endswith("; 2 late.\n"), "left out of drift" in sent.stderr) == (True, True)


def test_the_daemons_own_certificate_is_trusted_and_a_wrong_token_is_named(tmp_path):
    trustme.CA().issue_cert("monitor.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    server = accepting_events(tmp_path)["server"] | {"certificate": "pem"}
    with Live(tmp_path, {"server": server}) as live:
        send = ["send", live.config_path, "--predictions", write(tmp_path / "p", [prediction(1, 0, score=1)])]
        assert run(*send).stdout == f"Sent 1 predictions to {live.url}.\n"
        assert "is not trusted" in run(*send, "--url", live.url).stderr
        (tmp_path / "token").write_text("wrong")
        assert "answered 401: send a token that can write" in run(*send).stderr


def test_check_needs_no_broker_and_finds_a_model_that_nobody_can_feed(tmp_path):
    document = accepting_events(tmp_path) | {
        "models": {"risk": {"task": "binary"}, "pay": {"task": "binary"}}
    }
    document["server"]["tokens"][0]["models"] = ["risk*"]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(document))
    checked = run("check", tmp_path / "config.yaml")
    assert (checked.exit_code, "no token can write to pay" in checked.stdout) == (0, True)


@pytest.mark.parametrize("accepts", [False, True])
def test_an_empty_kafka_section_means_no_kafka_only_where_events_are_accepted(tmp_path, accepts):
    document = accepting_events(tmp_path) | {"models": {"m": {"task": "binary"}}}
    document["server"]["accept_events"] = accepts
    assert (build_config(document, tmp_path / "config.yaml").kafka is None) == accepts
