import re
import subprocess

import pytest
import yaml

from sinks.prometheus.metrics import METRICS
from tests.support.programs import require
from tests.support.prometheus import DEPLOY, RULE_FILES
from tests.support.snapshots import ALERT_KINDS

RULES = [
    rule
    for path in RULE_FILES
    for group in yaml.safe_load(path.read_text())["groups"]
    for rule in group["rules"]
]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
CASE_FILES = sorted((DEPLOY / "prometheus" / "tests").glob("*.yaml"))
NO_PREDICTIONS, LABELS_STOPPED = "TidegaugeNoPredictions", "TidegaugeLabelsStopped"
STEPS_AN_HOUR = 15  # Four minutes, the longest step within Prometheus's five-minute lookback.
DAY = 24


def promtool(*arguments):
    return subprocess.run([require("promtool", "prometheus"), *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("path", CASE_FILES, ids=lambda path: path.stem)
@pytest.mark.slow
def test_the_promtool_cases_pass(path):
    run = promtool("test", "rules", path)
    assert run.returncode == 0, run.stderr


def test_prometheus_accepts_its_config():
    run = promtool("check", "config", DEPLOY / "prometheus" / "prometheus.yaml")
    assert run.returncode == 0, run.stderr


def test_every_alert_is_seen_silent_then_firing_then_resolved():
    cases = [case for path in CASE_FILES for case in yaml.safe_load(path.read_text())["tests"]]
    timelines = [case["alert_rule_test"] for case in cases if "alert_rule_test" in case]
    whole = [steps for steps in timelines if ["exp_alerts" in step for step in steps] == [False, True, False]]
    assert {steps[0]["alertname"] for steps in whole} == set(ALERTS) - {NO_PREDICTIONS, LABELS_STOPPED}


def test_rules_use_only_declared_names():
    used = {
        name
        for rule in RULES
        for name in re.findall(r"tidegauge[_:][\w:]+", f"{rule['expr']} {rule.get('annotations')}")
    }
    recorded = {rule["record"] for rule in RULES if "record" in rule}
    assert used - {metric.name for metric in METRICS} == recorded


def test_every_alert_has_its_runbook_entry():
    runbook = (DEPLOY.parent / "docs" / "runbook.md").read_text()
    entries = {heading.lower() for heading in re.findall(r"^### (\w+)$", runbook, re.MULTILINE)}
    linked = {rule["annotations"]["runbook"].rpartition("#")[2] for rule in ALERTS.values()}
    assert entries == linked - {"{{ $labels.alert }}"} | set(ALERT_KINDS)


# The two traffic alerts need days of input, which is easier to describe than to write out.
# A pattern gives the events of each hour, counted from the start of a Friday.


def daytime(hour):
    opens = 6 + hour // DAY % 2  # An hour later on alternate days.
    return 600 if opens <= hour % DAY < 22 else 0


def weekdays(hour):
    return daytime(hour) if hour // DAY % 7 not in (1, 2) else 0


def nightly_batch(hour):
    return 9000 if hour % DAY == 2 + hour // DAY % 2 else 0


def steady(hour):
    return 600


def silent(pattern, start, end):
    return lambda hour: 0 if start <= hour < end else pattern(hour)


def counter(pattern, hours):
    runs, total = [], 0
    for hour in range(hours):
        runs.append(f"{total}+{pattern(hour) // STEPS_AN_HOUR}x{STEPS_AN_HOUR - 1}")
        total += pattern(hour)
    return " ".join(runs)


def assert_traffic_rules(series, checks, tmp_path):
    """Each series has a value every four minutes."""
    inputs = [{"series": key, "values": values} for key, values in series.items()]
    cases = {
        "rule_files": [str(path) for path in RULE_FILES if path.stem != "monitor"],
        "evaluation_interval": "4m",
        "tests": [{"interval": "4m", "input_series": inputs, "promql_expr_test": checks}],
    }
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
    run = promtool("test", "rules", tmp_path / "cases.yaml")
    assert run.returncode == 0, run.stderr


def firing_between(start, end, expected):
    """The alerts that fired at any time between two hours."""
    alerts = f'max_over_time(ALERTS{{alertstate="firing",team="ops"}}[{end - start}h])'
    return {
        "expr": f"max by (alertname) ({alerts})",
        "eval_time": f"{end}h",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in expected],
    }


def firing_throughout(start, end, name):
    steps = (end - start) * STEPS_AN_HOUR
    count = f'count_over_time(ALERTS{{alertstate="firing",alertname="{name}"}}[{end - start}h])'
    return {"expr": f"max({count}) >= bool {steps}", "eval_time": f"{end}h", "exp_samples": [{"value": 1}]}


def outage(name, quiet_from, firing_from, back):
    """Silent until an hour before `firing_from`, firing alone and unbroken until `back`, then resolved."""
    return [
        firing_between(quiet_from, firing_from - 1, []),
        firing_throughout(firing_from, back, name),
        firing_between(firing_from, back, [name]),
        firing_between(back + 1, back + 3, []),
    ]


TRAFFIC = {
    "predictions stop by day, and the night resolves nothing": (
        silent(daytime, 3 * DAY + 12, 4 * DAY + 12),
        silent(daytime, 3 * DAY + 12, 4 * DAY + 12),
        outage(NO_PREDICTIONS, 0, 3 * DAY + 14, 4 * DAY + 12),
    ),
    "a nightly batch of labels is missed": (
        daytime,
        silent(nightly_batch, 3 * DAY, 4 * DAY + 2),
        outage(LABELS_STOPPED, 0, 3 * DAY + 6, 4 * DAY + 2),
    ),
    "steady labels stop": (steady, silent(steady, 60, 70), outage(LABELS_STOPPED, 0, 62, 70)),
    "a weekend is quiet once one has been seen, and a silent Tuesday is not": (
        silent(weekdays, 11 * DAY + 10, 11 * DAY + 15),
        lambda hour: 0,
        outage(NO_PREDICTIONS, 3 * DAY + 8, 11 * DAY + 12, 11 * DAY + 15),
    ),
    "a holiday is quiet, and a later outage is not": (
        silent(silent(daytime, 3 * DAY, 4 * DAY), 6 * DAY + 12, 6 * DAY + 16),
        lambda hour: 0,
        outage(NO_PREDICTIONS, 0, 6 * DAY + 14, 6 * DAY + 16),
    ),
}
DAYS_OFF = {"a holiday is quiet, and a later outage is not": {"start": 3 * DAY, "end": 4 * DAY}}


@pytest.mark.parametrize("name", TRAFFIC)
@pytest.mark.slow
def test_traffic_is_judged_against_its_own_past(name, tmp_path):
    predictions, outcomes, checks = TRAFFIC[name]
    hours = int(checks[-1]["eval_time"].removesuffix("h")) + 1
    steps, model = hours * STEPS_AN_HOUR, 'instance="a",model="m"'
    series = {
        f"tidegauge_predictions_total{{{model}}}": counter(predictions, hours),
        f"tidegauge_outcomes_total{{{model}}}": counter(outcomes, hours),
        f'tidegauge_model_info{{{model},team="ops"}}': f"1x{steps}",
        f'tidegauge_model_status{{{model},status="disabled"}}': f"0x{steps}",
        f"tidegauge_outcomes_expected{{{model}}}": f"1x{steps}",
        'tidegauge_broker_connected{instance="a"}': f"1x{steps}",
    }
    for edge, hour in DAYS_OFF.get(name, {}).items():
        series[f'tidegauge_closure_timestamp_seconds{{{model},edge="{edge}"}}'] = f"{hour * 3600}x{steps}"
    if name == "steady labels stop":  # This daemon has no Kafka.
        del series['tidegauge_broker_connected{instance="a"}']
    assert_traffic_rules(series, checks, tmp_path)
