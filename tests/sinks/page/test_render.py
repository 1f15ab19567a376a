import re
from dataclasses import replace

import pytest

from sinks.page import charts, columns, heat, timeline, trends
from sinks.page.address import Address
from sinks.page.render import render_page, render_report
from sinks.snapshot import AlertEvent, Distribution, DriftPoint, PerformancePoint, Snapshot
from tests.sinks.page.fleet import END, HOUR, INCIDENT, binary, every_state, with_history
from tests.support.snapshots import CAUSE, NOW, alerts, rich_model, rich_snapshot


def detailed(html):
    return re.findall("<h2>(.*?)</h2>", html)


def heat_rows(model):
    return heat.build(model, timeline.axis(model)).rows


def spans(model):
    found = timeline.alert_spans(model, timeline.axis(model))
    return {name: [(span.start, span.end, span.firing) for span in each] for name, each in found.items()}


def test_which_models_are_shown_in_detail():
    fleet = rich_snapshot(*every_state())
    assert detailed(render_page(fleet, Address())) == []
    assert detailed(render_page(fleet, Address("new"))) == ["new"]
    assert detailed(render_page(rich_snapshot(binary()), Address())) == ["flights"]
    assert detailed(render_report(fleet)) == ["bikes", "broken", "flights", "blind", "status", "empty", "new"]


def test_a_snapshot_without_models_says_so():
    assert "No models are being monitored" in render_page(Snapshot("1", NOW), Address())


def test_the_report_has_no_script():
    assert "<script" not in render_report(rich_snapshot(*every_state()))


def test_the_monitors_own_trouble_shows_on_a_models_page():
    html = render_page(rich_snapshot(connected=False, missing_topics=("labels",)), Address("flights"))
    assert "Kafka cannot be reached" in html
    assert "The topic labels does not exist" in html


@pytest.mark.parametrize("count", [30, 60, 5000])
def test_only_the_incident_surges(count):
    rows = heat_rows(with_history(rich_model(columns=12), count=count))
    surges = [(name, cell) for name, cells in rows.items() for cell in cells if cell.shade == "surge"]
    during = [cell for name, cell in surges if name == "distance" and INCIDENT[0] - HOUR <= cell.start]
    assert sum(cell.end - cell.start for cell in during) >= 20 * HOUR
    assert during[-1].end <= INCIDENT[1] + HOUR
    assert len(surges) == len(during)
    assert {cell.shade for cell in rows["feature_1"]} == {"strong", "unscored"}


def test_the_same_psi_is_noise_in_a_small_window_and_drift_in_a_large_one():
    counts = {0: 30, 1: 30_000, 2: 5, 4: 5}
    history = tuple(DriftPoint(n * HOUR, size, {"x": 0.5} if size > 5 else {}) for n, size in counts.items())
    cells = heat_rows(rich_model(drift_history=history, alerts=()))["x"]
    assert [(cell.start / HOUR, cell.end / HOUR, cell.shade, cell.psi) for cell in cells] == [
        (0, 1, "quiet", 0.5),
        (1, 2, "clear", 0.5),
        (2, 3, "unscored", None),
        (4, 5, "unscored", None),
    ]


def test_what_keeps_coming_back_surges_only_when_it_is_far_worse():
    history = [DriftPoint(n * HOUR, 1000, {"rain": 1.0 if n % 10 == 0 else 0.01}) for n in range(100)]
    history[55] = DriftPoint(55 * HOUR, 1000, {"rain": 6.0})
    cells = heat_rows(rich_model(drift_history=tuple(history), alerts=()))["rain"]
    assert [cell.psi for cell in cells if cell.shade == "surge"] == [6]


def test_one_bad_window_of_one_column_is_found_at_the_limits():
    model = rich_model(columns=2000)
    calm = dict.fromkeys(model.drift.columns, 0.01)
    history = [DriftPoint(END - n * HOUR, 1000, calm) for n in range(2400, 0, -1)]
    history[777] = replace(history[777], psi=calm | {"feature_1234": 2.0})
    html = render_page(rich_snapshot(replace(model, drift_history=tuple(history))), Address())
    rows = re.findall('class="lane heat" data-key="column (.*?)"', html)
    assert rows[:2] == ["distance", "feature_1234"]
    assert "PSI up to 2," in html
    assert "Showing 16 of 2,000 columns" in html
    assert len(html) < 300_000


def test_alert_spans_follow_the_history_and_the_standing_alerts():
    assert spans(binary()) == {
        "input_drift": [(INCIDENT[0] + HOUR, INCIDENT[1] + 2 * HOUR, False), (CAUSE.since, END, True)],
        "performance": [(INCIDENT[0] + 4 * HOUR, INCIDENT[1] + 5 * HOUR, False)],
    }


def test_an_alert_whose_beginning_left_the_history_still_shows():
    history = (
        AlertEvent(END - 9 * HOUR, "input_drift", "firing", "warning", ""),
        AlertEvent(END - 5 * HOUR, "performance", "resolved", "critical", ""),
    )
    model = binary(alert_history=history, alerts=alerts(input_drift=[CAUSE]))
    assert spans(model)["performance"] == [(END - 9 * HOUR, END - 5 * HOUR, False)]


def test_pooled_windows_are_weighted_and_empty_ones_have_no_traffic():
    history = (
        PerformancePoint(0, 40, 30, True, {"mae": 1.0}),
        PerformancePoint(HOUR, 40, 10, True, {"mae": 5.0}),
        PerformancePoint(300 * HOUR, 50, 5, False, {}),
    )
    model = rich_model(performance_history=history, alerts=())
    axis = timeline.axis(model)
    assert trends.metric(model, axis, "mae").values == {0: 2}
    assert trends.coverage(model, axis).values == {0: 0.5, 300 * HOUR: 0.1}
    assert list(trends.volume(model, axis).values.values()) == [40, *[0] * 149, 50]


@pytest.mark.parametrize("window", [0.1, 1, 420, 86400, 30 * 86400])
@pytest.mark.parametrize("value", [0.0, -3.0, 1e-9, 1e300])
def test_any_window_length_and_any_size_of_figure_is_drawn(window, value):
    history = (PerformancePoint(NOW // window * window, 1, 1, True, {"bias": value}),)
    html = render_report(rich_snapshot(rich_model(window_seconds=window, performance_history=history)))
    assert "Bias over time" in html
    assert not re.search(r"\b(nan|inf)\b", html)


def test_of_many_bins_the_largest_on_either_side_are_kept():
    shares = (1 / 19,) * 19
    bins = columns.bins(Distribution(tuple("abcdefghijklmnopqrst"), (*shares, 0), (0,) * 19 + (1,)))
    assert bins[-2:] == [("t", 0, 1), ("5 others", pytest.approx(5 / 19), 0)]


def test_the_heat_map_follows_columns_that_come_and_go_between_snapshots():
    old, new = DriftPoint(0, 1000, {"a": 1.0}), DriftPoint(HOUR, 1000, {"b": 2.0})
    seen = [heat_rows(rich_model(drift_history=points, alerts=())) for points in [(old,), (old, new), (new,)]]
    assert [{name: [cell.psi for cell in cells] for name, cells in rows.items()} for rows in seen] == [
        {"a": [1]},
        {"a": [1, None], "b": [None, 2]},
        {"b": [2]},
    ]


def test_a_line_breaks_at_a_gap_and_a_lone_point_still_shows():
    trend = trends.Trend({0: 1, 10: 0, 50: 0.5}, slot_seconds=10, low=0, high=1)
    paths = re.findall(' d="(M.*?)"', charts.over_time(trend, timeline.Axis(0, 100, 10)))
    drawn = [[float(each) - 2 for each in re.findall(r"[\d.]+", path)] for path in paths]
    assert drawn == [pytest.approx([5, 0, 15, 100]), pytest.approx([50, 50, 60, 50])]
