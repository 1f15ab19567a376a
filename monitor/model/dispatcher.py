"""The analyses of one model. Every call that can change one goes through `Dispatcher._run`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from monitor.common.errors import InputError
from monitor.config.analyses.registry import ANALYSES
from monitor.model.analysis import HOOK_GROUPS, Analysis, LifecycleHooks, WindowRows
from monitor.state.store import StateError

A = TypeVar("A", bound=Analysis)
P = ParamSpec("P")
R = TypeVar("R")
FAULT_ALERT = "model_fault"
_PER_VERSION = {each.name for each in ANALYSES if each.per_version}
_HOOKS = {
    name: group for group in (Analysis, *HOOK_GROUPS) for name, member in vars(group).items()
    if callable(member) and not name.startswith("_")
}  # fmt: skip


class Dispatcher:
    """An analysis that raises an unexpected error is switched off, with those that need it."""

    def __init__(self, on_fault: Callable[[str, Exception | str, Sequence[str]], None] | None = None) -> None:
        """`on_fault` is given an analysis's name, its error or the needed one that failed, and its alerts."""
        self._on_fault = on_fault
        self.faults: list[str] = []
        self._needs: dict[str, Sequence[str]] = {}
        self._analyses: dict[str, Analysis] = {}
        self._receivers: dict[str, list[str]] = {hook: [] for hook in _HOOKS}
        """For each hook, the analyses that override it, so that the others cost nothing."""

    @property
    def running(self) -> Mapping[str, Analysis]:
        """By name, in the order in which they are called. Call them through this class only."""
        return self._analyses

    @property
    def alerts(self) -> list[str]:
        return [FAULT_ALERT, *(alert for analysis in self._analyses.values() for alert in analysis.alerts)]

    def add(self, name: str, create: Callable[[], Analysis], needs: Sequence[str] = ()) -> None:
        """It is called after those that were added before it."""
        if failed := [each for each in needs if each in self.faults]:
            self._switch_off(name, failed[0])
        for analysis in [] if failed else self._run(name, create):
            for hook in _overridden_hooks(type(analysis)):
                self._receivers[hook].append(name)
            self._analyses[name], self._needs[name] = analysis, needs

    def has(self, hook: Callable[..., object]) -> bool:
        return bool(self._receivers[hook.__name__])

    def send(self, hook: Callable[Concatenate[Any, P], R], *args: P.args, **kwargs: P.kwargs) -> dict[str, R]:
        """Call a hook, such as `RowHooks.on_rows`, on each analysis that has it. Returns answers by name."""
        return {
            name: answer
            for name in self._receivers[hook.__name__]
            if name in self._analyses
            for answer in self._run(name, getattr(self._analyses[name], hook.__name__), *args, **kwargs)
        }

    def send_rows(self, rows: WindowRows, *, per_version: bool | None = None) -> None:
        """To every analysis, or only to those that are, or are not, `per_version`."""
        for name in self._receivers["on_rows"]:
            if name in self._analyses and per_version in (None, name in _PER_VERSION):
                self._run(name, getattr(self._analyses[name], "on_rows"), rows)  # noqa: B009

    def ask(self, hook: Callable[Concatenate[Any, P], R], *args: P.args, **kwargs: P.kwargs) -> dict[str, R]:
        """As `send`, for a question that changes nothing. An error is raised, and switches nothing off."""
        names = [name for name in self._receivers[hook.__name__] if name in self._analyses]
        return {name: getattr(self._analyses[name], hook.__name__)(*args, **kwargs) for name in names}

    def call(
        self, kind: type[A], method: Callable[Concatenate[A, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R | None:
        """Call a method of one analysis. Returns None if the model does not run that analysis."""
        for name, analysis in self._analyses.items():
            if isinstance(analysis, kind):
                return next(iter(self._run(name, method, analysis, *args, **kwargs)), None)
        return None

    def _run(self, name: str, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> list[R]:
        """The answer, or none after an error."""
        try:
            return [function(*args, **kwargs)]
        except (InputError, StateError):
            raise
        except Exception as error:
            self._switch_off(name, error)
            return []

    def _switch_off(self, name: str, why: Exception | str) -> None:
        if name in self.faults:
            return
        self.faults.append(name)
        analysis = self._analyses.pop(name, None)
        alerts = analysis.alerts if analysis else ()
        if isinstance(analysis, LifecycleHooks):
            # Its first error is the one that is reported.
            with suppress(Exception):
                analysis.close()
        if self._on_fault is not None:
            self._on_fault(name, why, alerts)
        for other in [other for other, needs in self._needs.items() if name in needs]:
            self._switch_off(other, name)


def _overridden_hooks(kind: type[Analysis]) -> list[str]:
    hooks = [
        hook for hook, group in _HOOKS.items() if getattr(kind, hook, None) not in (None, vars(group)[hook])
    ]
    for hook in hooks:
        if not issubclass(kind, _HOOKS[hook]):
            raise TypeError(f"{kind.__name__} defines {hook}, so it must inherit {_HOOKS[hook].__name__}")
    return hooks
