"""A backtest of one wide table, as `tidegauge backtest` and `tidegauge.backtest` run it."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import structlog

from monitor.backtest.replay import Backtest, open_sources
from monitor.backtest.wide import Request, WideTable
from monitor.common.errors import InputError
from monitor.common.logs import collect_warnings
from monitor.common.values import Side
from monitor.drafting.draft import reading_settings
from monitor.drafting.writing import config_text, to_yaml
from monitor.engine.routes import for_files
from monitor.files.events import EventFile, EventTable
from monitor.files.formats import write_parquet
from monitor.files.frames import to_table
from sinks.results import Result
from sinks.snapshot import Snapshot

log = structlog.get_logger()
_NAMES_SHOWN = 30
_USUAL = (("outcome_horizon", "7d"), ("expected_coverage", 1.0))


@dataclass(frozen=True)
class TableRun:
    wide: WideTable
    reference_file: Path | None
    """The user's own file, if that can serve as the reference as it is."""

    @classmethod
    def prepare(
        cls,
        table: Any,
        reference: Any,
        outcomes: Any,
        reference_until: Any,
        name: str | None,
        chosen: Mapping[str, Any],
    ) -> "TableRun":
        """Each table is a path, a table in memory or, but for the first, None."""
        if reference is not None and reference_until is not None:
            raise InputError("give either --reference or --reference-until")
        encoding = reading_settings(chosen).files.encoding
        tables = {"reference": reference, "outcomes": outcomes}
        read = {
            key: None if data is None else to_table(data, f"the {key}", encoding)
            for key, data in tables.items()
        }
        request = Request(
            to_table(table, "the table", encoding),
            read["reference"],
            read["outcomes"],
            reference_until,
            name,
            chosen,
        )
        wide, given = WideTable(request), request.reference
        is_whole_file = given is not None and given.path.is_file() and len(given) == len(wide.reference)
        return cls(wide, given.path.absolute() if given and is_whole_file else None)

    @contextmanager
    def open(self, sink: Callable[[Result], None]) -> Iterator[Backtest]:
        wide, others = self.wide, list[str]()
        with tempfile.TemporaryDirectory(prefix="tidegauge-") as scratch:
            # The engine reads its reference from a file, as the daemon does. The report shows this name.
            reference = Path(scratch) / wide.reference.path.name
            write_parquet(wide.reference, reference)
            # A table's rows are in the default layout, whatever the model's topics hold.
            config = wide.draft.config(reference=reference, predictions={}, outcomes={})
            config = for_files(config, with_outcomes=wide.outcomes is not None)
            reading = wide.event_config(config)
            files: dict[Side, EventFile] = {
                "predictions": EventTable(wide.predictions, "predictions", reading)
            }
            if wide.outcomes is not None:
                files["outcomes"] = EventTable(wide.outcomes, "outcomes", reading)
            with ExitStack() as stack:
                # The draft has already warned of this reference's faults, under the user's name for it.
                with collect_warnings(lambda line: None if scratch in line else others.append(line)):
                    backtest = stack.enter_context(open_sources(config, files, sink, in_order=True))
                for line in others:
                    log.warning(line)
                yield backtest

    def with_notes(self, snapshot: Snapshot) -> Snapshot:
        """For the report, which must say what was assumed too."""
        models = [
            replace(
                model,
                notes={
                    **model.notes,
                    "reference": " ".join([*self.wide.notes, model.notes.get("reference", "")]).strip(),
                },
            )
            for model in snapshot.models
        ]
        return replace(snapshot, models=tuple(models))

    def config_text(self, reference: str = "reference.parquet") -> str:
        return config_text(self.wide.draft, "backtest", str(self.reference_file or reference))

    def save_config(self, path: Path) -> list[Path]:
        """The files that were written. A reference that has no file of its own is put beside the config."""
        written = [path]
        beside = path.with_name(f"{path.stem}.reference.parquet")
        try:
            if self.reference_file is None:
                write_parquet(self.wide.reference, beside)
                written.append(beside)
            path.write_text(self.config_text(beside.name), "utf-8")
        except OSError as error:
            raise InputError(f"cannot write the config to {path}: {error.strerror or error}") from None
        return written

    def describe(self) -> list[str]:
        """What was inferred, in lines for a person."""
        draft, settings = self.wide.draft, self.wide.draft.settings
        lines = [f"task: {settings.task}"]
        roles = self.wide.roles
        order = ("id", "timestamp", *settings.task_type.prediction_fields, *settings.task_type.outcome_fields)
        fields = {field: roles.fields[field] for field in order if field in roles.fields} | roles.fields
        groups = ({"scores": roles.classes} if roles.classes else {}) | roles.groups
        columns: dict[str, Any] = fields | {field: _some(group) for field, group in groups.items()}
        lines.append("columns: " + ", ".join(f"{field} = {to_yaml(name)}" for field, name in columns.items()))
        lines += [
            f"{key}: {to_yaml(value)}" + (f" ({remark})" if remark else "")
            for key, value, remark, enabled in draft.keys.values()
            if enabled and key not in ("task", "columns") and (key, value) not in _USUAL
        ]
        for kind in ("numeric", "categorical", "vector"):
            if names := [name for name, own in draft.feature_kinds.items() if own == kind]:
                more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
                lines.append(f"{kind} features: {', '.join(names[:_NAMES_SHOWN])}{more}")
        remarks = [
            f"{name} is {feature.kind or 'left out'}: {feature.remark}"
            for name, feature in draft.features.items()
            if feature.remark and feature.kind != "vector"
        ]
        more_remarks = [f"The saved config remarks on {len(remarks) - _NAMES_SHOWN:,} more columns."]
        return [
            *lines,
            *remarks[:_NAMES_SHOWN],
            *more_remarks[: len(remarks) > _NAMES_SHOWN],
            *self.wide.notes,
        ]


def _some(group: Mapping[str, str]) -> list[str]:
    names = list(group.values())
    return names if len(names) <= _NAMES_SHOWN else [*names[:3], f"and {len(names) - 3:,} more"]
