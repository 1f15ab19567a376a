"""The vectors that a reference file gives a `vector` scorer, which then need not learn from the stream."""

from contextlib import suppress

import numpy as np

from detectors.breaks.sample import scrambled
from detectors.column import Array
from detectors.vectors.neighbours import directions
from monitor.common.errors import InputError
from monitor.common.vectors import lengths, stack, thinned
from monitor.config.analyses.scorers import ScorerSettings
from monitor.files.reference import read_reference
from monitor.model.view import ModelView
from monitor.reference.versions import ReferenceVersion


def reference_vectors(
    model: ModelView, reference: ReferenceVersion, scorer: ScorerSettings
) -> tuple[Array, Array | None] | None:
    """Unit vectors in random order, with their times if those are known. None if there are too few."""
    settings, dimensions = model.settings, scorer.dimensions or 0
    rows = model.references.rows(reference) if reference.origin != "stream" else None
    # The reference may have been stored before the scorer was added.
    if rows and scorer.field not in rows.fields and reference.origin == "config" and settings.reference:
        with suppress(InputError):
            rows = read_reference(settings.reference, settings).rows if model.reference_is_readable else None
    if rows is None or scorer.field not in rows.fields:
        return None
    column = thinned(rows.fields[scorer.field])
    places = np.flatnonzero(lengths(column) == dimensions)
    places = places[scrambled(places).argsort()]
    units, norms = directions(stack(column[places], dimensions))
    if np.count_nonzero(norms) < 2 * max(settings.min_count, 3):
        return None
    return units[norms > 0].astype(np.float32), None if rows.times is None else rows.times[places[norms > 0]]
