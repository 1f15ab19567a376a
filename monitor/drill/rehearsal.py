"""Replays one model's recording through the engine, with and without breaks."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detectors.alerting.cause import Sensitivity
from monitor.backtest.replay import open_files
from monitor.common.clock import read_clocks
from monitor.common.errors import InputError
from monitor.common.units import DAY, MINUTE, SECOND
from monitor.common.values import fold_name
from monitor.common.vectors import pack
from monitor.config.model import ModelSettings
from monitor.config.schema import Config
from monitor.drill.recording import Recording, record
from monitor.drill.trials import Planner, Trial
from monitor.engine.arrival import add_arrival
from monitor.engine.engine import Engine
from monitor.events.records import Records
from monitor.model.monitor import ModelMonitor
from monitor.reference.data import infer_kind
from monitor.state.frame import boxed
from monitor.state.store import Store
from sinks.results import Result

_ON_LABELS = ("performance", "calibration")
_SETTLING = 2 * DAY
_ONE_PARTITION = Records("", [None], np.zeros(1, np.int32), [])


@dataclass(frozen=True, slots=True)
class Notice:
    """An alert began to name a column, or turned critical for it."""

    time: int
    alert: str
    column: str
    critical: bool
    summary: str


class Rehearsal:
    """The model's reference is fitted once, and each replay starts from a copy of that state."""

    def __init__(self, config: Config, recording: Recording, folder: Path, rejected: int = 0) -> None:
        [(self.name, settings)] = config.models.items()
        # Neither of these raises an alert, and the search for root causes is costly.
        changes: dict[str, object] = {"root_cause": False, "detectors": {}}
        # Every replay would pay for a judge's grades again.
        changes["scorers"] = {name: each for name, each in settings.scorers.items() if not each.endpoint}
        self.settings = settings.model_copy(update=changes)
        config = config.model_copy(update={"models": {self.name: self.settings}})
        self.recording = recording
        self.rejected = rejected
        self._config = config
        self._fitted, self._scratch = folder / "fitted", folder / "scratch"
        with self._engine(config, []) as (engine, store):
            inputs = engine.models[self.name].drift.inputs
            self._features = inputs.kinds if inputs else None
            for version in engine.models[self.name].versions:
                if self._features is not None and (own := version.monitor.drift.inputs):
                    self._features = {name: own.kinds[name] for name in own.features} | self._features
            engine.save()
            store.commit()
            store.copy_to(self._fitted)

    def planner(self, seed: int) -> Planner:
        recording, settings = self.recording, self.settings
        sent = dict.fromkeys(
            name
            for row in recording.predictions.features[:: 1 + len(recording.predictions) // 1000]
            for name in row
        )
        known = self._features if self._features is not None else settings.features
        if known is None:
            kinds: dict[str, str] = {
                name: infer_kind(boxed(list(map(pack, recording.feature(name))))) for name in sent
            }
        else:
            folded = {fold_name(name): kind for name, kind in known.items()}
            kinds = {name: folded[fold_name(name)] for name in sent if fold_name(name) in folded}
        kinds = {name: kind for name, kind in kinds.items() if name not in settings.never_alert_on}
        learning = 0 if settings.reference else settings.learn_for
        earliest = int(recording.predictions.times[0]) + learning + _SETTLING
        return Planner(recording, kinds, settings.create_task(), earliest, seed)

    def replay(self, trials: Sequence[Trial] = (), sensitivity: Sensitivity | None = None) -> list[Notice]:
        recording = self.recording.changed([change for trial in trials for change in trial.changes])
        settings = self._settings_for(trials, sensitivity)
        with_outcomes = settings.has_outcomes and recording.outcomes is not None
        shutil.copytree(self._fitted, self._scratch)
        notices: list[Notice] = []
        config = self._config.model_copy(update={"models": {self.name: settings}})
        with self._engine(config, notices) as (engine, store):
            model = engine.models[self.name]
            for side, events in recording.chunks(with_outcomes=with_outcomes):
                moment = read_clocks()
                arrival = engine.runner(self.name).arrival(side, events, _ONE_PARTITION, moment.wall)
                add_arrival(model, arrival, moment)
                model.watermarks[side].follow_file()
                model.drain()
                engine.save()
                store.commit()
            for side in model.sides:
                model.end(side)
        return sorted(notices, key=lambda notice: notice.time)

    def _settings_for(self, trials: Sequence[Trial], sensitivity: Sensitivity | None) -> ModelSettings:
        """The model's own, without the work that cannot change what is counted."""
        settings = self.settings
        changes: dict[str, object] = {"sensitivity": sensitivity or settings.sensitivity}
        if trials:
            changes |= {"multivariate": False, "estimate_performance": False, "segments": ()}
        if trials and all(trial.columns for trial in trials):
            # The output stays as it was, so labels add nothing. Alerts on features go by steps, not windows.
            changes["outcomes_topic"] = None
            if (
                settings.reference
                and not settings.thresholds
                and len(set(self.recording.predictions.versions)) < 2
                and DAY % settings.window == 0
                and settings.step >= MINUTE * 5
            ):
                changes |= {"window": DAY, "chosen_step": settings.step}
        return settings.model_copy(update=changes)

    @contextmanager
    def _engine(self, config: Config, notices: list[Notice]) -> Iterator[tuple[Engine, Store]]:
        models: list[ModelMonitor] = []
        known: set[tuple[str, str, int, bool]] = set()

        def listen(result: Result) -> None:
            if result["kind"] != "alert" or result["state"] != "firing" or not models:
                return
            alert, causes = result["name"], models[0].context.alerts.shown(result["name"])
            time = int(np.datetime64(result["time"].removesuffix("Z"), "s").astype(np.int64)) * SECOND
            # Some alerts are critical whatever their causes.
            always = result["severity"] == "critical" and not any(cause.broken for cause in causes)
            for cause in causes:
                if (key := (alert, cause.column, cause.since, cause.broken)) not in known:
                    known.add(key)
                    notices.append(Notice(time, alert, cause.column, always or cause.broken, cause.summary))

        try:
            with (
                closing(Store(self._scratch, durable=False)) as store,
                closing(Engine(config, store, listen, read_clocks().wall, backtest=True)) as engine,
            ):
                models.append(engine.models[self.name])
                yield engine, store
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)


def open_rehearsals(
    config: Config, predictions: Path, outcomes: Path | None, most_rows: int
) -> Iterator[Rehearsal]:
    """One for each model that has predictions in the file. Each is good until the next is asked for."""
    config, files = open_files(config, predictions, outcomes)
    with tempfile.TemporaryDirectory(prefix="tidegauge-") as scratch:
        with closing(Store(Path(scratch, "decoders"), durable=False)) as store:
            recordings, rejected = record(config, files, store.space("decoders"), most_rows)
        if not recordings:
            raise InputError(f"no prediction in {predictions} could be read; `tidegauge replay` says why")
        for place, (name, recording) in enumerate(recordings.items()):
            (folder := Path(scratch, str(place))).mkdir()
            alone = config.model_copy(update={"models": {name: config.models[name]}})
            yield Rehearsal(alone, recording, folder, rejected)


def sightings(trial: Trial, notices: Sequence[Notice], untouched: Sequence[Notice]) -> list[Notice]:
    """The notices that a break caused while it lasted: not those that the untouched data raises too."""

    def during(each: Sequence[Notice]) -> list[Notice]:
        return [
            notice for notice in each if trial.start < notice.time <= trial.end and _is_about(notice, trial)
        ]

    anyway = {(notice.alert, notice.column, notice.critical) for notice in during(untouched)}
    return [
        notice for notice in during(notices) if (notice.alert, notice.column, notice.critical) not in anyway
    ]


def pages(notices: Sequence[Notice]) -> list[Notice]:
    """The critical notices. Columns that join an alert within three hours are part of its page."""
    paged: list[Notice] = []
    for notice in notices:
        if notice.critical and not any(
            p.alert == notice.alert and notice.time - p.time < DAY / 8 for p in paged
        ):
            paged.append(notice)
    return paged


def _is_about(notice: Notice, trial: Trial) -> bool:
    if trial.columns:
        return fold_name(notice.column) in map(fold_name, trial.columns)
    return notice.alert in _ON_LABELS or (trial.kind.part == "output" and notice.alert == "prediction_drift")
