"""One step's findings in a form that merges, for rows that are inspected away from the daemon."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from detectors.column import Array, Categories
from detectors.data_quality.distinct import merged, with_values
from detectors.performance.histogram import Histogram
from monitor.analyses.data_quality.inspection import (
    FAR_OUTSIDE,
    DeclaredRules,
    ReferenceRules,
    extremes_of,
    names_among,
)
from monitor.analyses.data_quality.profile import Profile
from monitor.analyses.data_quality.state import MAX_NEW_COLUMNS, Finding, Learned
from monitor.common.merging import merge_by_key
from monitor.config.analyses.data_quality import DataQuality
from monitor.model.analysis import WindowRows
from monitor.reference.drift import DriftReference

_MOST_NEW_COLUMNS = 10 * MAX_NEW_COLUMNS


class QualityFindings(msgspec.Struct):
    """Made against the reference alone. The daemon then discounts what it has learned from the stream."""

    found: dict[Finding, int]
    unseen: dict[str, bytes]
    sketches: dict[str, bytes]
    extremes: Array
    outside: dict[str, Histogram]
    """The values far outside the reference's range, which the daemon's range may have crept to include."""

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        found = Counter(merge_by_key([part.found for part in parts], sum))
        unseen = merge_by_key([part.unseen for part in parts], lambda sketches: merged(*sketches))
        new = [finding for finding, _ in found.most_common() if finding[0] == "new_columns"]
        for finding in new[_MOST_NEW_COLUMNS:]:
            del found[finding]
            unseen.pop(finding[1], None)
        return cls(
            dict(found),
            unseen,
            merge_by_key([part.sketches for part in parts], lambda sketches: merged(*sketches)),
            extremes_of(np.concatenate([part.extremes for part in parts]).T),
            merge_by_key([part.outside for part in parts], Histogram.merge),
        )


class Inspector:
    def __init__(self, rules: DataQuality, inputs: DriftReference, profile: Profile) -> None:
        self._declared = DeclaredRules(rules)
        self._reference = ReferenceRules(rules, inputs, profile, Learned())
        self._places = {name: place for place, name in enumerate(profile.columns)}
        self._counts_distinct = "distinct" not in rules.skip

    def inspect(self, rows: WindowRows) -> QualityFindings:
        assert rows.located is not None
        values = rows.located.values
        marked, unseen = self._reference.inspect(rows)
        findings = QualityFindings({}, {}, {}, extremes_of(values), {})
        for finding, mask in (*self._declared.inspect(rows), *marked):
            _, column, detail = finding
            if detail == FAR_OUTSIDE:
                far = values[self._places[column]][mask]
                findings.outside[column] = Histogram.of(far, [np.ones(len(far), np.int64)])
            elif count := int(mask.sum()):
                findings.found[finding] = count
        for name, own in unseen.items():
            if names := names_among(own):
                findings.unseen[name] = with_values(b"", names)
        for name, each in rows.columns.items() if self._counts_distinct else ():
            if isinstance(each, Categories):
                findings.sketches[name] = with_values(b"", each.names)
        return findings
