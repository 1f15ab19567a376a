"""A draft as commented YAML."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from monitor.drafting.draft import Draft
from monitor.drafting.features import cyclic_features, yearly_features


def config_text(draft: Draft, command: str, reference: str) -> str:
    """A whole config. `reference` is the path to write for the reference."""
    lines = [
        f"# Written by `tidegauge {command}`. Try it with `tidegauge check`.",
        "kafka:",
        "  bootstrap_servers: localhost:9092",
        "  predictions_topic: predictions",
        "  outcomes_topic: outcomes  # null if the model never gets outcomes",
        "models:",
        f"  {to_yaml(draft.name)}:  # must equal `model` in the messages, where they carry one",
        *(f"    {line}" for line in _model_lines(draft, reference)),
    ]
    return "\n".join(lines) + "\n"


def _model_lines(draft: Draft, reference: str) -> Iterator[str]:
    task, *others = draft.keys.values()
    size = f"{draft.reference_rows:,} rows, {draft.labelled_rows:,} labelled"
    for key, value, remark, enabled in (task, ("reference", reference, size, True), *others):
        yield "# " * (not enabled) + _with_remark(f"{key}: {to_yaml(value)}", remark)
    kept = draft.feature_kinds
    yield "features:" if kept else "features: {}"
    for name, feature in draft.features.items():
        if feature.kind is None:
            yield f"  # {to_yaml(name)} is left out: {_one_line(feature.remark)}"
        else:
            yield _with_remark(f"  {to_yaml(name)}: {feature.kind}", feature.remark)
    if cyclic := cyclic_features(kept):
        yield f"# These follow the clock, so the reference should cover whole weeks: {to_yaml(cyclic)}"
    if draft.seasonal:
        yield "# These move from day to day in the reference, as weather does. If seasons should not alert:"
        yield f"# never_alert_on: {to_yaml(yearly_features(kept) + draft.seasonal)}"


def _with_remark(line: str, remark: str) -> str:
    return f"{line}  # {_one_line(remark)}" if remark else line


def _one_line(remark: str) -> str:
    """A remark may quote a column's name, and a line break in that would end the comment."""
    return "".join(each if each.isprintable() else " " for each in remark)


def to_yaml(value: Any) -> str:
    """On one line, with whatever is not printable as an escape."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_yaml(key)}: {to_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(to_yaml, value))}]"
    if not isinstance(value, str):
        return yaml.safe_dump(value).split()[0]
    if re.fullmatch(r"[A-Za-z/][\w./-]*|\d+[dhms]", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=value.isprintable(), width=1 << 30).strip()
