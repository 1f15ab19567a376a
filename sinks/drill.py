"""A drill's results as tables for a person."""

from collections.abc import Mapping, Sequence
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sinks.results import Result
from sinks.text import printable

_PAGES_SHOWN = 10
_HEADINGS = {"minus_one": "-1", "zero": "0", "times_1.6": "x1.6", "times_100": "x100"}
_KEY = (
    "Each cell is the time from a break's start to its first alert. *: only a warning. "
    "miss: no alert within a day. A blank: that break would not change the column."
)


def print_drill(results: Sequence[Result], titles: Mapping[str, str]) -> None:
    """`results` are one model's, and `titles` names each kind of break, in the order to show them."""
    console = Console(highlight=False)
    trials = [each for each in results if each["kind"] == "drill"]
    untouched = [each for each in results if each["kind"] == "drill_untouched"]
    first = untouched[0]
    heading = f"{printable(first['model'])}: {first['predictions']:,} predictions in {first['days']:g} days"
    console.print(Text(heading, "bold"))
    console.print(Text(_headline(trials)))
    if features := [trial for trial in trials if trial["column"] is not None]:
        console.print(_by_column(features, list(titles)))
    table = _table("Break", "Caught", "Alert")
    for name, title in titles.items():
        for trial in trials:
            if trial["column"] is None and trial["break"] == name:
                table.add_row(title, _cell(trial), trial["alert"]["name"] if trial["alert"] else "")
    console.print(table)
    console.print(Text(_KEY, "dim"))
    if silenced := printable(", ".join(first["never_alert_on"])):
        console.print(Text(f"No break is caught in {silenced}, which never_alert_on names."))
    _print_untouched(console, untouched)


def _headline(trials: Sequence[Result]) -> str:
    delays = [trial["delay_hours"] for trial in trials if trial["caught"]]
    words = f"{len(delays)} of {len(trials)} day-long breaks were caught"
    if not delays:
        return words + "."
    paged = sum(trial["critical"] for trial in trials)
    return f"{words}, {paged} of them as critical. The median delay was {_span(median(delays))}."


def _by_column(trials: Sequence[Result], order: list[str]) -> Table:
    kinds = [name for name in order if any(trial["break"] == name for trial in trials)]
    table = _table("Column", *(_HEADINGS.get(name, name) for name in kinds))
    cells = {(trial["column"], trial["break"]): _cell(trial) for trial in trials}
    for column in sorted({trial["column"] for trial in trials}):
        table.add_row(Text(printable(column)), *(cells.get((column, name), "") for name in kinds))
    return table


def _print_untouched(console: Console, untouched: Sequence[Result]) -> None:
    table = _table("Untouched, at sensitivity", "Critical", "Warnings")
    for each in untouched:
        name = each["sensitivity"] + (" (yours)" if each["configured"] else "")
        table.add_row(name, str(each["critical"]), str(each["warnings"]))
    console.print(table)
    pages = next(each["pages"] for each in untouched if each["configured"])
    for page in pages[:_PAGES_SHOWN]:
        console.print(Text(printable(f"{page['time']} {page['name']}: {page['summary']}")))
    if len(pages) > _PAGES_SHOWN:
        console.print(f"and {len(pages) - _PAGES_SHOWN} more, which --json lists")


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=0)
    for place, heading in enumerate(headings):
        table.add_column(heading, justify="right" if place else "left", no_wrap=bool(place), overflow="fold")
    return table


def _cell(trial: Result) -> Text:
    if not trial["caught"]:
        return Text("miss", "red")
    return Text(_span(trial["delay_hours"]) + ("" if trial["critical"] else "*"))


def _span(hours: float) -> str:
    return f"{hours * 60:.0f}m" if hours < 1.5 else f"{hours:.0f}h"
