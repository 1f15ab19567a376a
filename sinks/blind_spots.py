"""The columns on which an alert cannot fire, in the words that every command and the page use."""

from collections.abc import Iterable, Mapping

from sinks.snapshot import AlertView

_COLUMNS_NAMED = 20


def by_alert(alerts: Iterable[AlertView]) -> dict[str, Mapping[str, str]]:
    return {alert.name: alert.blind_spots for alert in alerts if alert.blind_spots}


def sentences(spots: Mapping[str, Mapping[str, str]]) -> list[str]:
    """A sentence for each alert and reason.

    >>> sentences({"input_drift": {"temp": "the band is too wide", "rain": "the band is too wide"}})
    ['input_drift has a blind spot in temp, rain: the band is too wide.']
    """
    grouped: dict[tuple[str, str], list[str]] = {}
    for alert, reasons in spots.items():
        for column, why in reasons.items():
            grouped.setdefault((alert, why), []).append(column)
    return [
        f"{alert} has a blind spot in {_named(columns)}: {why}." for (alert, why), columns in grouped.items()
    ]


def _named(columns: list[str]) -> str:
    more = len(columns) - _COLUMNS_NAMED
    return ", ".join(columns[:_COLUMNS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
