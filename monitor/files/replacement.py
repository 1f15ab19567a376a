"""Reading a file that is to replace a model's reference, and whose features may differ from the config's."""

from pathlib import Path

from monitor.common.errors import InputError
from monitor.common.values import fold_name
from monitor.common.vectors import usual_length
from monitor.config.model import ModelSettings
from monitor.files.loading import load_table
from monitor.files.outputs import find_roles
from monitor.files.reference import event_fields, read_reference
from monitor.reference.data import FeatureKind, ReferenceData, infer_kind


def read_replacement(
    path: Path, settings: ModelSettings
) -> tuple[ReferenceData, dict[str, FeatureKind] | None]:
    """The data, and its features if it lacks any that are declared. Declared ones keep their kinds."""
    declared = settings.features or {}
    table = load_table(path, settings.files.encoding)
    present = find_roles(table, event_fields(settings), declared, settings.columns)[1].features
    kinds = {name: kind for name, kind in declared.items() if name in present}
    if kinds == declared:
        return read_reference(path, settings), None
    if not kinds:
        raise InputError(f"{path} has none of the model's features; is it another model's?")
    known = set(map(fold_name, declared))
    inferred = read_reference(path, settings.model_copy(update={"features": None})).rows.features
    for name in [name for name in inferred if fold_name(name) not in known]:
        kinds[name] = "vector" if usual_length(inferred[name]) else infer_kind(inferred[name])
    return read_reference(path, settings.model_copy(update={"features": kinds})), kinds
