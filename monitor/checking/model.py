"""Checking one model against its reference and a sample of its topics."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from detectors.column import Array
from detectors.performance.trials import names_a_part
from monitor.checking.disk import estimate_disk
from monitor.checking.findings import CheckOutput, as_count, as_list, as_pairs, as_seen, as_size, as_time
from monitor.checking.versions import differing_versions, of_versions
from monitor.checking.weights import check_weights
from monitor.common.errors import InputError
from monitor.common.units import HOUR, format_duration
from monitor.common.values import Side, fold_name, to_categories, to_numbers
from monitor.common.vectors import MAX_DIMENSIONS, lengths, pack, parse, too_long, usual_length, with_parts
from monitor.config.model import ModelSettings
from monitor.events.batch import Decoded, Events
from monitor.events.errors import shown
from monitor.events.serving import read_serving
from monitor.files.corpus import read_column
from monitor.files.loading import load_table
from monitor.files.reference import events_per_hour, to_reference
from monitor.kafka.sample import TopicSample
from monitor.model.performance.rules import ALERTS, PerformanceRules
from monitor.reference.data import ReferenceData, Rows
from monitor.reference.drift import DriftReference
from monitor.reference.features import FeatureReader
from monitor.reference.performance import PerformanceReference
from monitor.state.frame import boxed
from sinks import blind_spots

_SCORED_OUTCOMES = 20


class ModelCheck:
    def __init__(
        self,
        report: CheckOutput,
        name: str,
        settings: ModelSettings,
        topics: dict[str, tuple[TopicSample, Decoded]],
    ) -> None:
        self.report, self.name, self.settings, self.topics = report, name, settings, topics
        self.task = settings.create_task()
        self.disk_bytes: float | None = None
        """The estimate that `run` makes, if it can tell the rate of predictions."""

    def run(self) -> None:
        can_score = self._can_score()
        reference = self._reference()
        if predictions := self._events("predictions", self.settings.predictions_topic):
            self._serving(predictions)
        if usual := self._versions(predictions, reference):
            self._outputs(usual, reference)
            self._features(usual, reference)
        if self.settings.weighted:
            check_weights(self.report, self.settings, predictions, reference)
        if outcomes := self._events("outcomes", self.settings.outcomes_topic):
            self._outcomes(outcomes, predictions if can_score else None)
        if predictions and outcomes:
            self._ids(set(filter(None, predictions.ids)), set(filter(None, outcomes.ids)))
        self._estimate(predictions, reference)

    def _versions(self, events: Events | None, reference: Rows | None) -> Events | None:
        """Check those that have references of their own. Returns the events of the others."""
        apart = set(self.settings.versions)
        for name, difference in differing_versions(events, self.settings, reference).items():
            self.report.fact("version", f"{name} {difference}, so it will learn a reference of its own")
            apart.add(name)
        for name, version in self.settings.versions.items():
            own = of_versions(events, {name}, True)
            self.report.fact("version", f"{name}, with {as_count(len(own or ()), 'sampled prediction')}")
            check = ModelCheck(self.report, self.name, version.applied_to(self.settings), self.topics)
            rows = check._reference()
            if own:
                check._outputs(own, rows)
                check._features(own, rows)
        if self.settings.versions and events:
            self.report.fact("version", "all others")
        return of_versions(events, apart, False) if apart else events

    def _can_score(self) -> bool:
        try:
            if self.settings.has_outcomes:
                self.task.prepare()
                self.task.load_files(read_column)
        except InputError as error:
            self.report.error(str(error))
            return False
        return True

    def _outcomes(self, events: Events, predictions: Events | None) -> None:
        read = self.task.read_outcomes(events.fields)
        if unusable := [each for each in read if isinstance(each, str)]:
            text = f"{len(unusable):,} of {len(events):,} outcomes are unusable: {unusable[-1]}"
            self.report.fault(text, len(unusable), len(events))
        usable = [each for each in read if not isinstance(each, str)]
        usable = usable[:: max(1, len(usable) // _SCORED_OUTCOMES)]
        # Whether an outcome gives a loss at all does not depend on the prediction, so any will do.
        payloads = self._payloads(predictions)[:1] * len(usable)
        if payloads and np.isnan(self.task.errors(payloads, usable).losses).all():
            watched = self.task.quality.name if self.task.quality else self.task.loss_name
            self.report.warning(
                f"the outcomes tried give no {watched}, which the performance alert watches; set quality"
            )

    def _payloads(self, predictions: Events | None) -> list[Any]:
        payloads = self.task.read_predictions(predictions.fields).payloads if predictions else []
        return [payload for payload in payloads if payload is not None]

    def _serving(self, events: Events) -> None:
        if self.settings.serving is None:
            return
        read = read_serving(events.fields, self.settings.serving)
        known = {name: values for name, values in read.measures.items() if not np.isnan(values).all()}
        means = (f"{name}={np.nanmean(values):.3g}" for name, values in known.items())
        self.report.fact("serving", f"means, with times in seconds: {as_list(means)}")
        if len(known) == 1 and not known["error"].any():
            self.report.warning("serving is on, but no message has a timing, a token count or a cost")
        for name, invalid in read.invalid.items():
            text = f"{invalid.sum():,} values of {name} are not numbers from 0 up"
            self.report.fault(text, int(invalid.sum()), len(events))

    def _reference(self) -> Rows | None:
        report, settings = self.report, self.settings
        if settings.reference is None:
            report.fact("reference", f"learned from the stream's first {format_duration(settings.learn_for)}")
            return None
        try:
            data = to_reference(load_table(settings.reference, settings.files.encoding), settings)
        except InputError as error:
            report.error(str(error))
            return None
        rows, times = data.rows, data.rows.times
        span = "no timestamps" if times is None else f"{as_time(times.min())} to {as_time(times.max())}"
        labelled = len(data.labelled.outcomes) if data.labelled else 0
        report.fact("reference", f"{as_count(len(rows), 'row')}, {labelled:,} labelled, {span}")
        vectors = {name: length for name, each in rows.features.items() if (length := usual_length(each))}
        others = {name: each for name, each in rows.features.items() if name not in vectors}
        for label, is_text in (("numeric", False), ("categorical", True)):
            if names := [name for name, each in others.items() if (each.dtype == object) == is_text]:
                report.fact(label, as_list(names))
        if vectors:
            report.fact("vector", as_list(f"{name} ({size:,} dimensions)" for name, size in vectors.items()))
        report.fact("outputs", as_list(rows.outputs) or "none")
        self._blind_spots(data)
        if not labelled and settings.has_outcomes:
            report.warning("the reference has no labelled rows to compare performance with")
        known = set(map(fold_name, [*others, *with_parts(vectors), *rows.outputs]))
        watched = chain.from_iterable(threshold.columns or () for threshold in settings.thresholds)
        for key, named in (("never_alert_on", settings.never_alert_on), ("thresholds", watched)):
            if unknown := [name for name in named if fold_name(name) not in known and not names_a_part(name)]:
                report.warning(f"{key} names columns that the reference lacks: {as_list(unknown)}")
        return rows

    def _blind_spots(self, data: ReferenceData) -> None:
        inputs = DriftReference.fit(data.rows, self.settings)
        if inputs.rule.warning:
            self.report.warning(inputs.rule.warning)
        spots = dict(inputs.blind_spots(self.settings))
        if data.labelled and (baseline := PerformanceReference.fit(data.labelled, self.settings)):
            rules = PerformanceRules(baseline, self.settings, self.settings.create_task())
            spots |= {alert: found for alert in ALERTS if (found := rules.blind_spots(alert))}
        for sentence in blind_spots.sentences(spots):
            self.report.fact("limit", sentence)

    def _events(self, side: Side, topic: str | None) -> Events | None:
        if topic is None or topic not in self.topics:
            return None
        decoded = self.topics[topic][1]
        if not (events := decoded.events.get((self.name, side))):
            if decoded.events:
                self.report.warning(f"the sample of {topic} has no {side} of this model")
            return None
        self.report.fact(
            side, f"{len(events):,}, from {as_time(events.times.min())} to {as_time(events.times.max())}"
        )
        row = int(events.times.argmax())
        parts = {"id": events.ids[row], "version": events.versions[row] or None}
        parts |= {name: values[row] for name, values in events.fields.items()}
        self.report.fact(
            "  newest", as_pairs({name: value for name, value in parts.items() if value is not None})
        )
        if events.features[row]:
            self.report.fact("  features", as_pairs(events.features[row]))
        return events

    def _outputs(self, events: Events, reference: Rows | None) -> None:
        outputs = self.task.read_predictions(events.fields)
        sent = outputs.columns | self.task.traffic_columns(
            events.ids, events.times, events.fields, self.task.traffic_memory()
        )
        if self.settings.serving:
            sent |= read_serving(events.fields, self.settings.serving).columns
        if unusable := [row for row, payload in enumerate(outputs.payloads) if payload is None]:
            seen = as_pairs({name: values[unusable[-1]] for name, values in events.fields.items()})
            text = f"{len(unusable):,} of {len(events):,} predictions have no usable output: {seen}"
            # A model may be watched for its serving figures alone.
            if self.settings.serving:
                self.report.warning(text)
            else:
                self.report.fault(text, len(unusable), len(events))
            self._show_message(events, unusable[-1])
        elif reference and (absent := [name for name in reference.outputs if name not in sent]):
            self.report.warning(f"outputs in the reference but in no message: {as_list(absent)}")

    def _features(self, events: Events, reference: Rows | None) -> None:
        sent = dict.fromkeys(chain.from_iterable(events.features))
        spelled = {fold_name(name): name for name in sent}
        expected = reference.features if reference else self.settings.features
        if expected is None:
            if not sent and not self.task.reads_traffic:
                self.report.warning("no message has features")
                self._show_message(events, -1)
            return
        found = {name: name if name in sent else spelled.get(fold_name(name)) for name in expected}
        if absent := [name for name, key in found.items() if key is None]:
            text = f"features that are expected but in no message: {as_list(absent)}"
            (self.report.error if len(absent) == len(found) else self.report.warning)(text)
            self._show_message(events, -1)
        matched = set(found.values())
        if extra := [name for name in sent if name not in matched]:
            if self.settings.features is None:
                self.report.warning(f"features in messages but not in the reference: {as_list(extra)}")
            else:
                self.report.fact("not watched", as_list(extra))
        for name, key in found.items():
            if key is None:
                continue
            dimensions = usual_length(reference.features[name]) if reference else 0
            if dimensions or name in self.settings.vector_features:
                self._vectors(name, [row.get(key) for row in events.features], dimensions)
            elif reference:
                self._values(name, [row.get(key) for row in events.features], reference.features[name])

    def _vectors(self, name: str, values: list[Any], dimensions: int) -> None:
        """`dimensions` are the reference's, or 0 if it is to be learned."""
        is_declared = name in self.settings.vector_features
        given = [each for each in values if each not in (None, "", [])]
        packed = boxed([pack(parse(each) if is_declared and type(each) is str else each) for each in given])
        if (usual := usual_length(packed)) > MAX_DIMENSIONS:
            self.report.error(f"{name} holds {too_long(usual)}")
        elif usual and dimensions and usual != dimensions:
            self.report.error(f"{name} has {usual:,} dimensions, and the reference's have {dimensions:,}")
        elif (strange := lengths(packed) != max(usual, 2)).any():
            example = shown(given[int(strange.argmax())])
            text = f"{name}: {strange.sum():,} values, such as {example}, are not vectors of the usual length"
            self.report.fault(text, int(strange.sum()), len(given))

    def _values(self, name: str, values: list[Any], reference: Array) -> None:
        if reference.dtype == object:
            categories, strange = to_categories(values)
            known = to_categories(reference)[0].names
            unseen = np.array([*(~np.isin(categories.names, known)), False], bool)
            strange |= unseen[categories.codes]
            expected = f"among the reference's, such as {as_list(map(shown, known[:3]))}"
        else:
            strange, expected = to_numbers(values)[1], "numbers, as the reference's are"
        if 2 * strange.sum() > len(values):
            example = shown(values[int(strange.argmax())])
            self.report.warning(
                f"{name}: {strange.mean():.0%} of values, such as {example}, are not {expected}"
            )

    def _show_message(self, events: Events, row: int) -> None:
        self.report.fact(
            "", as_seen(self.topics[self.settings.predictions_topic][0].records, events.records[row])
        )

    def _ids(self, predictions: set[str], outcomes: set[str]) -> None:
        examples = f"{shown(max(outcomes))} and {shown(max(predictions))}"
        if met := len(predictions & outcomes):
            self.report.fact(
                "join", f"{met:,} of {len(outcomes):,} outcome ids are among the sampled predictions"
            )
        elif _shapes(predictions) & _shapes(outcomes):
            self.report.fact("join", f"the samples share no id, but their ids look alike: {examples}")
        else:
            self.report.warning(f"outcome ids do not look like prediction ids, so may never join: {examples}")

    def _estimate(self, predictions: Events | None, reference: Rows | None) -> None:
        rate, source = events_per_hour(reference.times if reference else None), "the reference"
        if predictions and (sampled := _rate(predictions, self.topics[self.settings.predictions_topic][0])):
            rate, source = sampled, "the sample"
        if not rate or self.settings.spark:
            return
        settings, more_per_entry = self.settings, 0
        abilities = self.task.abilities
        is_large = self.task.reads_traffic or abilities.predicts_labels or abilities.predicts_quantiles
        if is_large and (payloads := self._payloads(predictions)):
            # An outcome, such as a reference, is taken to be as large as what it judges.
            more_per_entry = 2 * len(msgspec.msgpack.encode(payloads)) // len(payloads)
        use = estimate_disk(settings, rate, self._typical_columns(predictions, reference), more_per_entry)
        self.disk_bytes = use.join + use.history
        self.report.fact(
            "state",
            f"at {rate:,.0f} an hour, as in {source}, it grows to about {as_size(self.disk_bytes)} of disk: "
            f"{as_size(use.join)} for the join, where ids wait for {format_duration(settings.id_horizon)}, "
            f"and {as_size(use.history)} for {format_duration(settings.history)} of history"
            + "; segments add to that"
            * bool(settings.segments),
        )

    def _typical_columns(self, predictions: Events | None, reference: Rows | None) -> dict[str, Array]:
        if reference or not predictions:
            return reference.features | reference.outputs if reference else {}
        features = FeatureReader(self.settings).read(predictions.features).watched
        return features | self.task.read_predictions(predictions.fields).columns


def _rate(events: Events, sample: TopicSample) -> float | None:
    """Events an hour. The pace at which a backfill was written says nothing, so there event time counts."""
    written = sample.records.envelopes[events.records[events.times.argmax()]].timestamp()[1] * 1000
    if sample.per_second and written - events.times.max() < HOUR:
        return sample.per_second * 3600 * len(events) / len(sample.records)
    return events_per_hour(events.times)


def _shapes(ids: Iterable[str]) -> set[tuple[str, ...]]:
    """What one system's ids keep in common: a prefix, the punctuation, the case and roughly the length."""
    return {
        (
            *re.findall(r"^[A-Za-z]+(?=[-_:])|[^A-Za-z0-9]", each),
            "a" * (each != each.upper()) + "A" * (each != each.lower()),
            str(length),
        )
        for each in ids
        for length in (len(each), len(each) + 1)
    }
