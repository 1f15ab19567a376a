"""A replay's results as tables for a person."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sinks import blind_spots
from sinks.analyses.scorers import CASE_STATES, OVER_BUDGET
from sinks.incidents_json import incident_as_json
from sinks.incidents_text import heading_lines
from sinks.results import Result
from sinks.snapshot import ModelSnapshot, Snapshot
from sinks.text import printable

_COLUMNS_SHOWN = 15
_ALERTS_SHOWN = 30
_PARTS_SHOWN = 24
_COUNTS = ("predictions", "outcomes", "matched", "duplicates", "rejected", "late", "orphaned")
_CONFUSION = ("tp", "fp", "fn", "tn")


@dataclass(slots=True)
class _Column:
    rows: int = 0
    missing: float = 0.0
    scored_rows: int = 0
    psi: float = 0.0
    worst: tuple[float, str] = (-1.0, "")

    @property
    def mean_psi(self) -> float | None:
        return self.psi / self.scored_rows if self.scored_rows else None


@dataclass(slots=True)
class _Model:
    columns: dict[str, _Column] = field(default_factory=dict)
    alerts: deque[Result] = field(default_factory=lambda: deque(maxlen=_ALERTS_SHOWN))
    alert_count: int = 0
    totals: Result = field(default_factory=dict)


@dataclass(frozen=True)
class TimeStyle:
    """How the tables say when something happened."""

    unit: str
    write: Callable[[str], str]


UTC_TIMES = TimeStyle("UTC", lambda text: text[:16].replace("T", " "))


class Tables:
    """Collects results in bounded memory, and prints them at the end."""

    def __init__(self, times: TimeStyle = UTC_TIMES) -> None:
        self._times = times
        self._models: dict[str, _Model] = {}

    def __call__(self, result: Result) -> None:
        model = self._models.setdefault(result["model"], _Model())
        if result["kind"] == "totals":
            model.totals = result
        elif result["kind"] == "alert":
            model.alerts.append(result)
            model.alert_count += 1
        elif result["kind"] == "drift":
            count = result["count"] - result.get("apart", 0)
            for name, scores in result["columns"].items():
                column = model.columns.setdefault(name, _Column())
                column.rows += count
                column.missing += count * scores["missing_share"]
                if "psi" in scores:
                    column.scored_rows += count
                    column.psi += count * scores["psi"]
                    column.worst = max(column.worst, (scores["psi"], result["start"]))

    def print(self, snapshot: Snapshot) -> None:
        console = Console(highlight=False, markup=False, emoji=False)
        for view in snapshot.models:
            model = self._models[view.name]
            console.print(printable(f"{view.name} ({view.task})"), style="bold")
            for fault in _unread(view, model):
                console.print(printable(fault), style="bold red", soft_wrap=True)
            console.print(", ".join(f"{model.totals[name]:,} {name}" for name in _COUNTS), soft_wrap=True)
            for note in _notes(view, model):
                console.print(printable(note), soft_wrap=True)
            for table in (
                _metrics(view, model),
                _breakdown(model),
                _served(model),
                _drift(model, self._times),
                _alerts(model, self._times),
            ):
                if table.row_count:
                    console.print(table)
            for line in _incidents(view, self._times):
                console.print(printable(line), soft_wrap=True)
            spots = blind_spots.sentences(blind_spots.by_alert(view.alerts))
            if not model.alerts:
                console.print("No alerts, but not everything could raise one:" if spots else "No alerts.")
            for sentence in spots:
                console.print(printable(sentence), soft_wrap=True)
            if spots or not model.alerts:
                console.print()


def _unread(view: ModelSnapshot, model: _Model) -> Iterable[str]:
    """What was not measured at all. It comes first, since it changes what the lack of an alert means."""
    if "outputs" in view.notes:
        yield view.notes["outputs"]
    if "weight_faults" in view.notes:
        yield view.notes["weight_faults"]
    for name, figures in model.totals.get("scorers", {}).items():
        states = (state for state in (*CASE_STATES, OVER_BUDGET) if figures.get(state))
        cases = ", ".join(f"{figures[state]:,} {state.replace('_', ' ')}" for state in states)
        if not figures.get("scored"):
            yield f"The scorer {name} scored nothing, so it can raise no alert ({cases or 'it got no case'})."
        elif "budget" in figures and (figures["failed"] or figures[OVER_BUDGET]):
            yield f"The scorer {name} left cases without a grade ({cases})."


def _notes(view: ModelSnapshot, model: _Model) -> Iterable[str]:
    if "reference" in view.notes:
        yield view.notes["reference"]
    if weights := model.totals.get("weights"):
        yield view.notes["weights"]
        if effective := weights["effective_labelled"]:
            yield f"The labelled predictions are worth {effective:,.0f} rows of equal weight."
    if not model.totals["metrics"] and "performance" in view.notes:
        yield view.notes["performance"]
    for version, own in model.totals.get("versions", {}).items():
        against = (
            f"against {own['reference']}" if "reference" in own else "but has not yet learned its reference"
        )
        yield f"Version {version} had {own['predictions']:,} predictions, and is judged apart, {against}."
    for name, figures in model.totals.get("scorers", {}).items():
        if budget := figures.get("budget"):
            yield f"The scorer {name} used {budget['calls']:,} calls and {budget['tokens']:,} tokens today."
        if (agreement := figures.get("agreement")) and agreement["kappa"] is not None:
            kappa, cases = agreement["kappa"], agreement["cases"]
            yield f"The scorer {name} has kappa {kappa:.2g} on {cases:,} labelled cases."
    if invalid := view.counts.invalid_values:
        yield "Invalid values, counted as missing: " + ", ".join(
            f"{n:,} in {name}" for name, n in invalid.items()
        )
    if signals := [
        f"{name} {n:,}" for (name, level), n in view.counts.changes.items() if level == "drift" and n
    ]:
        yield "Change signals, which page nobody: " + ", ".join(signals)


def _metrics(view: ModelSnapshot, model: _Model) -> Table:
    reference = view.reference.metrics if view.reference else {}
    rows = [
        (name, _number(value), _number(reference.get(name)))
        for name, value in model.totals["metrics"].items()
        if name not in _CONFUSION
    ]
    return _table(("metric", "whole run", "reference"), rows, numeric=(1, 2))


def _breakdown(model: _Model) -> Table:
    """A forecast's horizons, or a multi-label model's labels, which come without a confusion matrix."""
    totals = model.totals
    heading, names = "horizon", ["pairs", "pinball", "coverage", "interval_width"]
    if not (parts := totals.get("horizons", {})) and "confusion" not in totals:
        parts, heading = totals.get("classes", {}), "label"
        names = ["support", "precision", "recall", "f1", "roc_auc"]
    rows = [
        (part, f"{figures[names[0]]:,.0f}", *(_number(figures.get(name)) for name in names[1:]))
        for part, figures in list(parts.items())[:_PARTS_SHOWN]
    ]
    table = _table((heading, *names), rows, numeric=range(1, len(names) + 1))
    if len(parts) > _PARTS_SHOWN:
        table.caption = f"The first {_PARTS_SHOWN} of {len(parts):,}; --json prints all"
    return table


def _served(model: _Model) -> Table:
    figures = {**model.totals.get("outputs", {}), **model.totals.get("serving", {})}
    rows = [(name, _number(value)) for name, value in figures.items()]
    return _table(("measure", "whole run"), rows, numeric=(1,))


def _drift(model: _Model, times: TimeStyle) -> Table:
    ranked = sorted(model.columns.items(), key=lambda item: -(item[1].mean_psi or 0))
    rows = [
        (
            name,
            _number(column.mean_psi),
            _number(column.worst[0] if column.scored_rows else None),
            times.write(column.worst[1]) if column.scored_rows else "",
            f"{column.missing / column.rows:.1%}",
        )
        for name, column in ranked[:_COLUMNS_SHOWN]
    ]
    table = _table(
        ("column", "mean PSI", "worst PSI", f"worst window ({times.unit})", "missing"),
        rows,
        numeric=(1, 2, 4),
    )
    if len(ranked) > _COLUMNS_SHOWN:
        table.caption = f"The {_COLUMNS_SHOWN} most drifted of {len(ranked):,} columns"
    return table


def _alerts(model: _Model, times: TimeStyle) -> Table:
    alerts = sorted(model.alerts, key=lambda alert: alert["time"])
    rows = [(times.write(each["time"]), each["name"], each["state"], each["summary"]) for each in alerts]
    table = _table((f"time ({times.unit})", "alert", "state", "what moved"), rows)
    for column in table.columns[:3]:
        column.no_wrap = True
    if model.alert_count > len(alerts):
        table.caption = f"The last {len(alerts)} of {model.alert_count:,}; --json prints all"
    return table


def _incidents(view: ModelSnapshot, times: TimeStyle) -> Iterable[str]:
    for incident in view.explained_incidents:
        found = incident_as_json(incident)
        yield from heading_lines(found, times.write)
        # Without timestamps, the onset's sentence would name a made-up date.
        onset = [incident.onset.summary] if times is UTC_TIMES else []
        harm = [incident.harm.summary] if incident.harm else []
        yield from (f"  {sentence}" for sentence in (*onset, *incident.cause[:1], *harm))
        yield ""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, heading in enumerate(headings):
        table.add_column(heading, justify="right" if place in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:#.4g}"
