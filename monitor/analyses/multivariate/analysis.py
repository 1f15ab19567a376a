"""Holds the relations between features, in each window's row sample, against the reference's."""

from collections.abc import Mapping

import msgspec

from detectors.column import Array, Column
from detectors.multivariate.rule import BLOCK_ROWS, Relation, RelationEvidence, RelationRule
from monitor.common.values import to_categories, to_numbers
from monitor.model.analysis import Analysis, RowHooks
from monitor.model.drift.history import Window
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.reference.drift import DriftReference, pick
from monitor.reference.rows import RowFrame
from monitor.reference.versions import ReferenceVersion
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space
from monitor.state.stored import Stored
from sinks.analyses.multivariate import MultivariateView
from sinks.figures import Section

ALERT = "multivariate_drift"
_STATE, _RULE = b"state", b"rule"


class MultivariateState(msgspec.Struct):
    fitted_for: tuple[int, int] | None = None
    """The reference's version and the window."""
    evidence: RelationEvidence | None = None
    block_start: int = 0
    block_rows: int = 0
    furthest: list[Relation] = []


class Blocks(msgspec.Struct):
    """Blocks of windows whose relations were measured."""

    rows: int
    pairs: int
    furthest: list[Relation]
    """Each of these pairs of columns, in the block where it was furthest from normal."""

    @staticmethod
    def merge(parts: list["Blocks"]) -> "Blocks":
        furthest: dict[tuple[str, ...], Relation] = {}
        for each in sorted(
            (each for part in parts for each in part.furthest), key=lambda each: -each.distance
        ):
            furthest.setdefault(tuple(each.columns), each)
        most = max(len(part.furthest) for part in parts)
        return Blocks(sum(part.rows for part in parts), parts[-1].pairs, list(furthest.values())[:most])


class MultivariateAnalysis(Analysis, RowHooks):
    alerts = (ALERT,)

    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        self._state = Stored(space, _STATE, MultivariateState, MultivariateState)
        self._rule = space.load(_RULE, RelationRule)
        self._blocks = SummaryTable(space.child("history"), Blocks, self.settings.window, Blocks.merge)
        self._kinds: Mapping[str, str] = {}
        model.alerts.add_gauge(ALERT, self._evidence)

    def on_reference(self, reference: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        self._kinds = inputs.scalar_kinds if inputs else {}
        wanted = (reference.version, self.settings.window) if reference and inputs else None
        if wanted == self._state.value.fitted_for:
            return
        self._rule = None
        self.space.delete(_RULE)
        if reference and inputs and (rows := self.model.references.rows(reference)) is not None:
            columns = self._columns(rows.features, len(rows))
            self._rule = RelationRule.fit(columns, rows.times, self.settings.window)
        if self._rule is not None:
            self.space.save(_RULE, self._rule)
        self._state.value = MultivariateState(wanted, self._rule.start() if self._rule else None)
        self.model.alerts.update(ALERT, (), self.model.rows_closed + self.settings.lateness)

    def on_window_closed(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        state, rule, settings = self._state.value, self._rule, self.settings
        if rule is None or state.evidence is None or window.sample is None:
            return
        if not state.block_rows:
            state.block_start = window.start
        state.block_rows += len(window.sample)
        if state.block_rows < BLOCK_ROWS:
            return
        state.block_rows = 0
        if not state.evidence.wants_block():
            return
        windows, period = self.model.windows, (state.block_start, window.end)
        block = RowFrame.concat(
            [sample for key in windows.between(*period) if (sample := windows[key].sample)]
        )
        columns = self._columns(block.features, len(block))
        muted = {*settings.never_alert_on, *self._drifting()}
        state.furthest = rule.update(state.evidence, columns, period, settings.sensitivity, muted)
        if state.furthest:
            self._blocks.append(window.start, Blocks(len(block), len(rule.centre), state.furthest))
            relations = msgspec.to_builtins(state.furthest)
            self.model.reporter.emit_window("multivariate", *period, rows=len(block), relations=relations)
        self.model.alerts.update(ALERT, rule.causes(state.evidence), window.end + settings.lateness)

    def save(self) -> None:
        self._state.save()
        self._blocks.drop_before(self.model.kept_from)
        self._blocks.save()

    def figures(self, period: Period) -> Section | None:
        """A block counts in the period that holds its last window."""
        blocks = self._blocks.merged(period.start, period.end)
        if blocks is None:
            return None
        return Section(MultivariateView(blocks.pairs, tuple(blocks.furthest)), blocks.rows, "sampled row")

    def view(self) -> MultivariateView | None:
        if self._rule is None or not self._state.peek.furthest:
            return None
        return MultivariateView(len(self._rule.centre), tuple(self._state.peek.furthest))

    def _evidence(self) -> dict[str, float]:
        rule, evidence = self._rule, self._state.peek.evidence
        ratios = rule.ratios(evidence, self.settings.sensitivity) if rule and evidence else {}
        return {name: ratio for name, ratio in ratios.items() if name not in self.settings.never_alert_on}

    def _drifting(self) -> list[str]:
        """The columns that `input_drift` names, which need no second alert."""
        return [cause.column for cause in self.model.alerts.causes("input_drift")]

    def _columns(self, features: Mapping[str, Array], rows: int) -> dict[str, Column]:
        return {
            name: (to_numbers if self._kinds[name] == "numeric" else to_categories)(values)[0]
            for name, values in pick(features, self._kinds, rows).items()
        }
