"""PSI, KL, JS and chi-square: the scores that compare counts in bins, for all columns at once."""

from collections.abc import Sequence

import numpy as np

from detectors.column import Array
from detectors.drift.summary import Summary


class Bins:
    """Each column's bins lie side by side, ending with its bin of missing values."""

    def __init__(self, cell_bins: Sequence[Array], reference: Summary, sizes: Array) -> None:
        widths = [int(bins[-1]) + 1 for bins in cell_bins]
        self.starts = np.cumsum([0, *widths])
        self.missing = self.starts[1:] - 1
        self._bin_of_cell = np.concatenate(
            [bins + start for bins, start in zip(cell_bins, self.starts[:-1], strict=True)]
        )
        self._column = np.arange(len(widths)).repeat(widths)
        self._size = np.maximum(sizes, 1)[self._column]
        self._reference, _ = self._shares(self.counts(reference))
        self._filled = np.where(self._reference > 0, self._reference, 0.5 / self._size)

    def counts(self, summary: Summary) -> Array:
        return np.bincount(self._bin_of_cell[summary.cells], summary.counts, len(self._column))

    def coarse(self, summary: Summary) -> Summary:
        """The same rows, each moved to the first cell of its bin."""
        counts = self.counts(summary)
        bins = np.flatnonzero(counts)
        cells = self._bin_of_cell.searchsorted(bins).astype(np.int32)
        kept = counts[bins].astype(summary.counts.dtype)
        return Summary(summary.count, cells, kept, np.zeros(len(bins)), summary.weights)

    def compare(self, summary: Summary) -> dict[str, Array]:
        """Each figure for every column. It means nothing where either side has no values."""
        from scipy.special import chdtrc, rel_entr

        counts = self.counts(summary)
        window, mass = self._shares(counts)
        present = effective = mass
        if weights := summary.weights:
            share = mass / (weights.total or 1)
            present, effective = (share * summary.count).round(6), share * weights.effective_rows
        reference, size, count = self._reference, self._size, np.maximum(effective, 1)[self._column]
        used = (window > 0) | (reference > 0)
        filled = np.where(window > 0, window, 0.5 / count)
        log_ratio = np.log(filled / self._filled) * used
        middle = (window + reference) / 2
        divergence = self._total(rel_entr(window, middle) + rel_entr(reference, middle)) / (2 * np.log(2))
        pooled = np.where(used, reference * size + window * count, 1)
        chi2 = self._total((window - reference) ** 2 * size * count / pooled)
        freedom = self._total(used) - 1
        return {
            "present": present,
            "mass": mass,
            "effective": effective,
            "missing_share": counts[self.missing] / (summary.total or 1),
            "psi": self._total((filled - self._filled) * log_ratio),
            "kl": self._total(filled * log_ratio),
            "js": np.sqrt(divergence.clip(0, 1)),
            "chi2": chi2,
            "chi2_p": np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), chi2), 1.0),
            "unseen_share": window[self.missing - 1],
        }

    def _shares(self, counts: Array) -> tuple[Array, Array]:
        """Shares among the values that are present, and how many those are in each column."""
        counts = counts.copy()
        counts[self.missing] = 0
        present = self._total(counts)
        return counts / np.where(present > 0, present, 1)[self._column], present

    def _total(self, terms: Array) -> Array:
        totals: Array = np.add.reduceat(terms, self.starts[:-1], dtype=float)
        return totals
