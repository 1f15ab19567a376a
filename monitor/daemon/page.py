"""Puts the page's questions to the engine."""

from dataclasses import replace
from functools import partial

from monitor.common.errors import InputError, ServiceError
from monitor.common.units import SECOND, parse_duration
from monitor.daemon.calls import EngineCalls, Overloaded
from monitor.engine.incidents import UnknownIncident, incident
from monitor.engine.periods import UnknownColumn, column_detail, parse_comparison, parse_span, period_figures
from monitor.engine.periods.figures import period_timeline
from monitor.engine.periods.spans import Span, kept_span, whole_windows
from monitor.model.monitor import ModelMonitor
from sinks.page.address import Address, Answer

# The timeline shows what surrounds the period, so that there is something to compare it with and to click.
_CONTEXT_PERIODS = 7
_CONTEXT_WINDOWS = 48


async def ask_engine(calls: EngineCalls, address: Address) -> Answer:
    try:
        return await calls.ask_model(address.model, partial(answer, address=address))
    except (UnknownColumn, UnknownIncident) as error:
        return Answer(problem=_sentence(error), status=404)
    except InputError as error:
        return Answer(problem=_sentence(error), status=400)
    except (ServiceError, Overloaded) as error:
        return Answer(problem=_sentence(error))


def answer(model: ModelMonitor, address: Address) -> Answer:
    """Raises `InputError`. The page shows UTC throughout, so a time without an offset is in UTC here."""
    if address.incident:
        return Answer(incident=incident(model, _incident_id(address.incident)))
    start, end = whole_windows(model, _span(model, address))
    compare = parse_comparison(address.compare_from, address.compare_to, "UTC")
    if compare is None and address.compare == "previous":
        compare = 2 * start - end, start
    if address.column:
        return Answer(column=column_detail(model, address.column, start, end, compare=compare))
    figures = period_figures(model, start, end, compare=compare, timeline=False)
    return Answer(replace(figures, timeline=period_timeline(model, *_context(model, start, end))))


def _span(model: ModelMonitor, address: Address) -> Span:
    if not (last := address.preset(model.settings.window / SECOND)):
        return parse_span(address.start, address.end, "UTC")
    if last == "all" or (kept := kept_span(model)) is None:
        return None, None
    try:
        length = parse_duration(last)
    except ValueError:
        raise InputError(f"{last!r} is not a length of time; write one like 6h or 7d") from None
    return max(kept[1] - length, kept[0]), kept[1]


def _context(model: ModelMonitor, start: int, end: int) -> tuple[int, int]:
    first, last = kept_span(model) or (start, end)
    length = max(_CONTEXT_PERIODS * (end - start), _CONTEXT_WINDOWS * model.settings.window)
    until = min(max((start + end + length) // 2, first + length), last)
    return max(until - length, first), until


def _incident_id(text: str) -> int | None:
    if text == "latest":
        return None
    if not (text.isdecimal() and len(text) < 16):
        raise InputError(f"{text!r} is not an incident's number")
    return int(text)


def _sentence(error: Exception) -> str:
    """It may begin with a name of the user's, whose case must stay."""
    return f"This cannot be shown: {error}."
