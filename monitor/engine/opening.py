"""Opens a model's state under today's settings, resetting only what a change invalidates."""

from collections.abc import Callable
from functools import partial
from itertools import filterfalse

import structlog

from detectors.performance.trials import names_a_part
from monitor.common.errors import InputError
from monitor.config.analyses.registry import ANALYSES
from monitor.config.model import ModelSettings
from monitor.engine.incidents import keep_evidence
from monitor.engine.views import alert_names
from monitor.files.corpus import read_column
from monitor.files.digest import content_digest
from monitor.files.reference import read_reference
from monitor.model.alerts import plain_cause
from monitor.model.dispatcher import FAULT_ALERT
from monitor.model.monitor import ANALYSES as STORED_ANALYSES
from monitor.model.monitor import STATE, ModelMonitor, ModelState
from monitor.model.versions import provisional
from monitor.model.versions.alerts import VersionLog
from monitor.model.versions.state import Separation
from monitor.model.versions.version import results_of, settings_of
from monitor.model.view import ModelView
from monitor.model.watermark import WatermarkState
from monitor.reference.data import ReferenceData
from monitor.reference.performance import LABEL
from monitor.reference.private import PrivateColumns
from monitor.spark_merge.agreement import shape_of
from monitor.spark_merge.monitor import SummaryMonitor
from monitor.state.store import Space
from sinks.results import Result

log = structlog.get_logger()
_SHAPING = (
    "task",
    "positive_label",
    "scoring",
    "window",
    "step",
    "missing_outcome",
    "predictions_topic",
    "outcomes_topic",
)
_ON_SPARK, _PRIVATE, _WEIGHTED = "spark", "private", "weighted"
_SWITCHES = (_ON_SPARK, _PRIVATE, _WEIGHTED)


def open_model(
    name: str,
    settings: ModelSettings,
    space: Space,
    sink: Callable[[Result], None],
    now: int,
    *,
    backtest: bool,
    afresh: bool = False,
    private: PrivateColumns | None = None,
    as_version: VersionLog | None = None,
) -> ModelMonitor:
    """A reference that cannot be read is left in `reference_problem`, and raises the `reference` alert.

    `afresh` resets everything but the counters. `private` is needed if the model has private columns.
    """
    shape = {key: str(getattr(settings, key)) for key in _SHAPING}
    if settings.spark:
        shape[_ON_SPARK] = str(shape_of(settings))
    if private and private.fingerprint:
        shape[_PRIVATE] = private.fingerprint
    if settings.weighted:
        shape[_WEIGHTED] = "true"
    state = space.load(STATE, ModelState) or ModelState(shape)
    changed = {key for key in _SHAPING if state.settings.get(key, shape[key]) != shape[key]}
    changed.update(key for key in _SWITCHES if state.settings.get(key) != shape.get(key))
    state.settings, closed = shape, state.closed

    def resets(what: str, *keys: str) -> bool:
        if causes := sorted(changed.intersection(keys)):
            log.warning(f"a change of {', '.join(causes)} resets {what}", model=name)
        return bool(causes)

    afresh |= resets("everything but the counters", "task", "positive_label", "scoring", *_SWITCHES)
    if afresh:
        space.drop()
        serial = state.join.entries.serial
        state = ModelState(shape, state.counts, alerts=state.alerts)
        # The dropped join stays readable until the next commit, so its generations' numbers are not reused.
        state.join.entries.serial = serial
        if _PRIVATE in changed:
            # Their sentences may quote what is now private.
            state.alerts = state.alerts.without_sentences()
        changed.clear()
    if resets("what is known of the predictions' partitions", "predictions_topic"):
        state.predictions = WatermarkState(mark=state.predictions.mark, first=state.predictions.first)
    if resets("what is known of the outcomes' partitions", "outcomes_topic"):
        state.outcomes = WatermarkState(mark=state.outcomes.mark, first=state.outcomes.first)

    monitor = SummaryMonitor if settings.spark else ModelMonitor
    model = monitor(name, settings, space, state, sink, backtest=backtest, incidents=as_version)
    model.opened_at = now
    model.incidents.keep_evidence = partial(keep_evidence, model)
    if settings.has_outcomes:
        model.context.task.load_files(read_column)
    for alert in model.context.alerts.standing() if afresh else ():
        model.context.alerts.update(alert, (), closed + settings.lateness)
    _open_analyses(model, space.child(STORED_ANALYSES), is_version=as_version is not None)
    model.versions.open(partial(_open_version, model, sink, private))
    if resets("the open window's drift figures", "window"):
        model.drift.forget_steps(and_window=True)
    if resets("performance; predictions made so far no longer count in it", "window", "missing_outcome"):
        model.forget_pairs()
    _update_own_reference(model, now, private)
    model.context.alerts.update(FAULT_ALERT, model.faults, now)
    for alert in set(model.context.alerts.standing()) - set(alert_names(model)):
        model.context.alerts.update(alert, (), model.drift.closed + settings.lateness)
    model.end_mutes(now)
    return model


def _open_version(
    model: ModelMonitor,
    sink: Callable[[Result], None],
    private: PrivateColumns | None,
    separation: Separation,
    space: Space,
) -> ModelMonitor:
    version, settings = separation.version, settings_of(separation, model.settings)
    monitor = open_model(
        model.name,
        settings,
        space,
        results_of(version, sink),
        model.opened_at,
        backtest=model.context.backtest,
        private=private,
        as_version=VersionLog(space.child("incidents"), settings, version, model.context.alerts),
    )
    monitor.state.alerts.excluded_periods = model.state.alerts.excluded_periods
    if separation.features is None:
        space.child(provisional.NAME).drop()
    else:
        about = ModelView(monitor), space.child(provisional.NAME), model, separation.features
        monitor.analyses.add(provisional.NAME, partial(provisional.Provisional, *about))
    return monitor


def _open_analyses(model: ModelMonitor, space: Space, *, is_version: bool) -> None:
    """One that is no longer enabled loses its state."""
    enabled = [
        each for each in ANALYSES if each.enabled(model.settings) and (each.per_version or not is_version)
    ]
    for each in enabled:
        model.analyses.add(
            each.name, partial(each.load(), ModelView(model, each.needs), space.child(each.name)), each.needs
        )
    names = [each.name for each in enabled]
    for name in set(model.state.analyses).difference(names):
        space.child(name).drop()
    model.state.analyses = names


def update_reference(model: ModelMonitor, now: int, private: PrivateColumns | None) -> None:
    """Follow the config's reference file, and refit the reference in use if its settings have changed."""
    for version in model.versions:
        _update_own_reference(version.monitor, now, private)
    _update_own_reference(model, now, private)


def _update_own_reference(model: ModelMonitor, now: int, private: PrivateColumns | None) -> None:
    try:
        _follow_config(model, private)
        model.reference_problem = None
    except InputError as error:
        if model.context.backtest:
            raise
        log.error("the reference cannot be read", model=model.name, cause=str(error))
        model.reference_problem = str(error)
    problem = model.reference_problem
    model.context.alerts.update("reference", [plain_cause("reference", problem, now)] if problem else [], now)
    model.drift.follow_reference()
    model.performance.follow_reference()
    model.versions.follow_reference()
    if inputs := model.drift.inputs:
        if inputs.rule.warning:
            log.warning(inputs.rule.warning, model=model.name)
        named = {column for threshold in model.settings.thresholds for column in threshold.columns or ()}
        named.update(filterfalse(names_a_part, model.settings.never_alert_on), model.settings.private)
        if unknown := sorted(named - {*inputs.grid.kinds, LABEL}):
            log.warning(
                "the config names columns that the reference lacks", model=model.name, columns=unknown
            )


def _follow_config(model: ModelMonitor, private: PrivateColumns | None) -> None:
    references, settings, path = model.context.references, model.settings, model.settings.reference

    def read() -> ReferenceData | None:
        data = None if path is None else read_reference(path, settings)
        return private.hide_in_reference(data) if private and data else data

    digest = _digest(settings) + settings.measuring
    if digest != references.state.file_digest:
        data = read()
        if references.current is not None:
            log.warning("a change of reference resets the alerts' evidence", model=model.name)
        references.add(
            "config" if path else "stream", path.name if path else "the stream", model.drift.closed, data
        )
        references.state.file_digest = digest
    elif references.current is not None and (stale := references.stale_halves()):
        references.refit(model.drift.closed, read() if references.current.origin == "config" else None)
        log.warning(
            "changed settings refit the reference and reset its evidence", model=model.name, parts=stale
        )


def _digest(settings: ModelSettings) -> str:
    if settings.reference is None:
        return ""
    try:
        content = content_digest(settings.reference)
    except OSError as error:
        raise InputError(f"cannot read the reference {settings.reference}: {error.strerror}") from None
    spelling = f"{settings.timestamp_format} {settings.files.model_dump(exclude_defaults=True)}"
    return f"{content} {spelling}" + (f" {sorted(settings.columns.items())}" if settings.columns else "")
