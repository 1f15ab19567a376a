"""How the model performed during a spell."""

from typing import Any

from monitor.common.units import SECOND
from monitor.engine.incidents.periods import of_outcomes
from monitor.model.incidents.spells import Spell
from monitor.model.monitor import ModelMonitor
from monitor.model.performance.cohorts import PairTotals
from sinks.incidents import Harm
from sinks.page.wording import label, number, plural


def measure_harm(model: ModelMonitor, spell: Spell, *, final: bool) -> Harm | None:
    before, (start, end) = of_outcomes(model, spell)
    model = model.versions.monitor_of(spell.version)
    cohorts, settings = model.performance.cohorts, model.settings
    now, earlier = cohorts.totals(start, end), cohorts.totals(*before)
    if not now.predictions:
        return None
    end = min(end, cohorts.starts(start, end)[-1] + settings.window)
    metrics, usual, labelled_before = _headline(model, now), _headline(model, earlier), earlier.labelled
    if labelled_before < settings.min_count:
        reference = model.context.references.at(start)
        baseline = reference and model.context.references.baseline(reference)
        known = baseline.metrics if baseline else {}
        usual, labelled_before = {name: known[name] for name in metrics if name in known}, 0
    sentences = [_compared(metrics, usual, labelled_before)] if metrics else []
    sentences.append(f"Of {plural(now.predictions, 'prediction')}, {now.labelled:,} had an outcome.")
    if not now.labelled:
        sentences.append("So the harm is unknown.")
    elif now.labelled < settings.min_count:
        sentences.append("That is too few to judge by.")
    if not final and not model.context.backtest:
        sentences.append("More outcomes may come.")
    summary, period = " ".join(sentences), (start / SECOND, end / SECOND)
    return Harm(summary, *period, now.predictions, now.labelled, metrics, labelled_before, usual)


def _headline(model: ModelMonitor, pairs: PairTotals[Any]) -> dict[str, float]:
    metrics = model.performance.gauges.report(pairs.summary, curves=False).metrics if pairs.labelled else {}
    return {name: float(metrics[name]) for name in model.context.task.headline_metrics if name in metrics}


def _compared(metrics: dict[str, float], usual: dict[str, float], labelled_before: int) -> str:
    source = "before" if labelled_before else "in the reference"
    parts = [
        f"{label(name)} was {number(value)}" + (f" ({number(usual[name])} {source})" if name in usual else "")
        for name, value in metrics.items()
    ]
    return "; ".join(parts) + "."
