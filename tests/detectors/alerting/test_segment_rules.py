"""A storm at one airport, which the segment's own reference had not seen."""

import pytest

from benchmarks.alerts import flights
from benchmarks.segments import first_alerts
from tests.support.data import dataset


@pytest.mark.slow
def test_a_stormy_afternoon_does_not_page_for_a_segment_and_days_of_errors_do():
    parts = flights.shuffled(flights.load(dataset("flights_delay")), [6], 28)
    reference, month = (rows.loc[rows.origin == "LGA", ["time", "score", "label"]] for rows in parts)
    assert first_alerts(reference, month, ["origin", "carrier"]) == {}
    days = month.head(600).assign(label=lambda rows: 1.0 * (rows.score < 0.5))
    assert "performance" in first_alerts(reference, days, ["origin", "carrier"])
