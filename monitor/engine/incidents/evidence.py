"""A spell's evidence. It is read from the history while it can still change, and is then stored."""

from dataclasses import replace

import msgspec
import numpy as np
import structlog

from monitor.common.errors import InputError
from monitor.common.units import END_OF_TIME, SECOND
from monitor.engine.incidents.harm import measure_harm
from monitor.engine.incidents.periods import of_outcomes, of_rows
from monitor.engine.periods.columns import column_detail, unusual_rows
from monitor.engine.periods.rows import as_rows, read_samples, with_outcomes
from monitor.model.incidents.spells import LABEL_ALERTS, Spell
from monitor.model.monitor import ModelMonitor
from monitor.reference.rows import RowFrame
from monitor.state.store import StateError
from sinks.figures import SampledRows
from sinks.incidents import ColumnEvidence, Harm

_logger = structlog.get_logger()
_EXAMPLES = 10
_ROWS_SEARCHED = 600


class Evidence(msgspec.Struct):
    """It is stored, so the field names of the views in it are part of the state's format."""

    column: ColumnEvidence | None = None
    rows: RowFrame | None = None
    """As a frame, in which `forget` finds predictions."""
    period: tuple[int, int] = (0, 0)
    predictions: int = 0
    harm: Harm | None = None


def keep_evidence(model: ModelMonitor) -> None:
    """Store what can no longer change."""
    settings, log = model.settings, model.incidents
    rows_closed, pairs_closed = model.drift.history.closed, model.performance.closed
    for spell in log.spells:
        if not (spell.awaits_rows or spell.awaits_harm):
            continue
        end = of_rows(model, spell).during[1]
        # A window later, no alert that ends can move the end of the period any more.
        own_lane = pairs_closed if spell.alert in LABEL_ALERTS else rows_closed
        rows_done = spell.awaits_rows and min(rows_closed, own_lane) >= end + settings.window
        harm_done = spell.awaits_harm and pairs_closed >= end + settings.window + settings.outcome_horizon
        if not (rows_done or harm_done):
            continue
        try:
            _store(model, spell, with_harm=harm_done)
        except StateError:
            raise
        except Exception as error:
            # Monitoring matters more than the record of it, and must not stop in the middle of an incident.
            _logger.error(
                "an incident's evidence is lost", model=model.name, alert=spell.alert, exc_info=error
            )
        spell.awaits_rows, spell.awaits_harm = False, spell.awaits_harm and not harm_done
        log.mark_changed()
    waiting = (of_outcomes(model, spell).before[1] - log.span for spell in log.spells if spell.awaits_harm)
    model.performance.needed_from = min(waiting, default=END_OF_TIME)


def _store(model: ModelMonitor, spell: Spell, *, with_harm: bool) -> None:
    evidence = evidence_of(model, spell)
    if with_harm:
        evidence.harm = measure_harm(model, spell, final=True)
        evidence.rows = evidence.rows and with_outcomes(model, evidence.rows)
    space, key = model.incidents.evidence_space(spell)
    space.save(key, evidence)


def evidence_of(model: ModelMonitor, spell: Spell) -> Evidence:
    """Its `harm` is there only once it is final; see `harm_of`."""
    if spell.awaits_rows:
        return _gather(model, spell)
    space, key = model.incidents.evidence_space(spell)
    return space.load(key, Evidence) or Evidence()


def harm_of(model: ModelMonitor, spell: Spell, evidence: Evidence) -> Harm | None:
    return measure_harm(model, spell, final=False) if spell.awaits_harm else evidence.harm


def example_rows(model: ModelMonitor, evidence: Evidence) -> SampledRows | None:
    if not evidence.rows:
        return None
    rows = as_rows(model, *evidence.period, [(0, evidence.rows)], lambda frame: np.arange(len(frame)))
    return replace(rows, predictions=evidence.predictions)


def column_of(model: ModelMonitor, spell: Spell) -> str | None:
    """The feature or output that the spell is about, if it is about one."""
    model = model.versions.monitor_of(spell.version)
    known = model.drift.inputs.grid.kinds if model.drift.inputs else {}
    # A segment's sentence goes on with the column that moved in it.
    within = spell.summary.removeprefix(f"{spell.column}: ").partition(": ")[0]
    names = (spell.column, within) if spell.alert not in LABEL_ALERTS else ()
    return next((name for name in (*names, spell.finding and spell.finding.column) if name in known), None)


def _gather(model: ModelMonitor, spell: Spell) -> Evidence:
    start, end = of_rows(model, spell).during
    model = model.versions.monitor_of(spell.version)
    if not (samples := read_samples(model, start, end, _ROWS_SEARCHED)):
        return Evidence()
    windows, open_window = model.drift.history.windows, model.drift.open_window
    latest = open_window.start if open_window and open_window.start < end else windows.between(start, end)[-1]
    end = min(end, latest + model.settings.window)
    frame, name = RowFrame.concat([sample for _, sample in samples]), column_of(model, spell)
    inputs = model.drift.inputs
    chosen = unusual_rows(inputs, name, frame) if inputs and name else frame.key.argsort(kind="stable")
    return Evidence(
        _compare(model, spell, name, start, end) if name else None,
        frame.take(chosen[:_EXAMPLES]),
        (start, end),
        model.drift.count(start, end),
    )


def _compare(model: ModelMonitor, spell: Spell, name: str, start: int, end: int) -> ColumnEvidence | None:
    earlier = of_rows(model, spell).before
    has_earlier = model.drift.count(*earlier) >= max(model.settings.min_count, 1)
    try:
        detail = column_detail(model, name, start, end, compare=earlier if has_earlier else None, brief=True)
    except InputError:
        # The reference of that period lacked the column, or there was none yet.
        return None
    notes = [detail.note]
    if spell.alert.startswith("segment_"):
        notes.append(f"These are all the model's predictions, not only those of {spell.column}.")
    first = (model.drift.history.windows.first_from(earlier[0]) or earlier[0]) / SECOND
    return ColumnEvidence(
        name,
        (first, earlier[1] / SECOND) if has_earlier else None,
        (detail.start, detail.end),
        detail.count,
        detail.distribution,
        detail.spread,
        detail.reference_spread,
        detail.new_categories,
        " ".join(filter(None, notes)) or None,
    )
