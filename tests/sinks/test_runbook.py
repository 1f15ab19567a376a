from sinks.runbook import next_steps, runbook_page
from tests.support.snapshots import ALERT_KINDS


def test_every_alert_has_plain_steps_and_an_anchor_on_the_page():
    for alert in ALERT_KINDS:
        entry = next_steps(alert)
        assert all(step.endswith(".") and "](" not in step for step in entry.steps), alert
        assert f'<h3 id="{entry.anchor}">' in runbook_page()
    assert len(next_steps("input_drift").steps) == 3
    assert next_steps("an_alert_of_a_plug_in") is None
