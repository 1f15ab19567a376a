"""The versions in a sample of predictions."""

from collections.abc import Collection

from monitor.common.values import fold_name
from monitor.config.model import ModelSettings
from monitor.events.batch import Events
from monitor.model.versions.newcomers import difference
from monitor.reference.data import Rows


def of_versions(events: Events | None, versions: Collection[str], among: bool) -> Events | None:
    """The events that are among the versions, or else those that are not."""
    return events and events.take(
        [row for row, version in enumerate(events.versions) if (version in versions) == among]
    )


def differing_versions(
    events: Events | None, settings: ModelSettings, reference: Rows | None
) -> dict[str, str]:
    """The undeclared versions whose columns differ from those of one that fits the reference, and how."""
    if not events or settings.spark or settings.on_new_version == "relearn":
        return {}
    sent: dict[str, dict[str, str]] = {}
    for version, row in zip(events.versions, events.features, strict=True):
        if version not in settings.versions:
            sent.setdefault(version, {}).update((fold_name(name), name) for name in row)
    expected = set(map(fold_name, reference.features if reference else settings.features or ()))
    usual = min(sent.values(), key=lambda own: len(expected ^ own.keys()), default={})
    found = {
        version: difference(
            [name for folded, name in own.items() if folded not in usual and folded not in expected],
            [
                name
                for folded, name in usual.items()
                if folded not in own and (folded in expected or not expected)
            ],
        )
        for version, own in sent.items()
    }
    return {version: words for version, words in found.items() if version and words}
