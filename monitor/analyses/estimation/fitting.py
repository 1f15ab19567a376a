"""Fits an estimator once for each labelled reference, and keeps it."""

from typing import TypeAlias

import msgspec

from monitor.analyses.estimation.classifier import Classifier
from monitor.analyses.estimation.reference import Reference
from monitor.analyses.estimation.regressor import Regressor, matching
from monitor.model.view import ModelView
from monitor.reference.data import Rows
from monitor.reference.versions import ReferenceVersion
from monitor.state.store import Space

Method: TypeAlias = Classifier | Regressor
Identity: TypeAlias = tuple[int, int, int]


class Fit(msgspec.Struct, frozen=True):
    identity: Identity
    """The versions of the reference's halves, and the window."""
    method: Method | None
    """None if the reference's pairs cannot support one."""
    learned_until: int | None
    """Where the labels came from the stream while it ran: the time of their last prediction."""


class Fits:
    def __init__(self, model: ModelView, space: Space) -> None:
        self._model = model
        self._references = model.references
        self._space = space
        self._last: Fit | None = None

    def identity(self, reference: ReferenceVersion) -> Identity:
        return reference.version, reference.baseline, self._model.settings.window

    def get(self, reference: ReferenceVersion | None, *, learning: bool) -> Fit | None:
        """None while the reference has no labels. `learning` says that its labels come from the stream."""
        if reference is None:
            return None
        identity, key = self.identity(reference), str(reference.baseline).encode()
        fit = self._last if self._last and self._last.identity == identity else self._space.load(key, Fit)
        if fit is None or fit.identity != identity:
            if (pairs := self._references.pairs(reference)) is None:
                return None
            method = self._fit(reference, Reference(pairs, self._model.settings))
            fit = Fit(
                identity, method, int(pairs.times.max()) if learning and pairs.times is not None else None
            )
            kept = {str(each.baseline).encode() for each in self._references.kept}
            for stale in set(self._space.keys()) - kept:
                self._space.delete(stale)
            self._space.save(key, fit)
        self._last = fit
        return fit

    def method(self, identity: Identity) -> Method | None:
        """That of a fit which has been made, if it is still kept."""
        fit = (
            self._last
            if self._last and self._last.identity == identity
            else self._space.load(str(identity[1]).encode(), Fit)
        )
        return fit.method if fit and fit.identity == identity else None

    def _fit(self, reference: ReferenceVersion, labelled: Reference) -> Method | None:
        settings, times = self._model.settings, labelled.pairs.times
        if settings.abilities.has_confidence:
            return Classifier.fit(labelled)
        inputs, rows = self._references.inputs(reference), self._references.rows(reference) or Rows({}, {})
        if times is not None and len(matching(labelled, rows)[0]) < settings.min_count:
            # The features came from a file, and the labels from the stream.
            first = int(times.min())
            rows = self._model.sampled_rows(first - first % settings.window, int(times.max()) + 1)
        features = inputs.scalar_kinds if inputs else {}
        return Regressor.fit(labelled, rows, features)
