"""The analyses of one model. Every call into an analysis goes through `Dispatcher._run`."""

from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

from monitor.model.analysis import HOOK_GROUPS, Analysis

A = TypeVar("A", bound=Analysis)
P = ParamSpec("P")
R = TypeVar("R")
_HOOKS = {
    name: group for group in (Analysis, *HOOK_GROUPS) for name, member in vars(group).items()
    if callable(member) and not name.startswith("_")
}  # fmt: skip


class Dispatcher:
    def __init__(self) -> None:
        self._analyses: dict[str, Analysis] = {}
        self._receivers: dict[str, list[str]] = {hook: [] for hook in _HOOKS}
        """For each hook, the analyses that override it, so that the others cost nothing."""

    @property
    def running(self) -> Mapping[str, Analysis]:
        """By name, in the order in which they are called. Call them through `send` or `call` only."""
        return self._analyses

    @property
    def alerts(self) -> list[str]:
        return [alert for analysis in self._analyses.values() for alert in analysis.alerts]

    @property
    def extra_features(self) -> list[str]:
        return [name for analysis in self._analyses.values() for name in analysis.extra_features]

    def add(self, name: str, create: Callable[[], Analysis]) -> None:
        """It is called after those that were added before it."""
        analysis = self._run(name, create)
        for hook in _overridden_hooks(type(analysis)):
            self._receivers[hook].append(name)
        self._analyses[name] = analysis

    def send(self, hook: Callable[Concatenate[Any, P], R], *args: P.args, **kwargs: P.kwargs) -> dict[str, R]:
        """Call a hook, such as `RowHooks.on_rows`, on each analysis that has it. Returns answers by name."""
        return {
            name: self._run(name, getattr(self._analyses[name], hook.__name__), *args, **kwargs)
            for name in self._receivers[hook.__name__]
        }

    def call(
        self, kind: type[A], method: Callable[Concatenate[A, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R | None:
        """Call a method of one analysis. Returns None if the model does not run that analysis."""
        for name, analysis in self._analyses.items():
            if isinstance(analysis, kind):
                return self._run(name, method, analysis, *args, **kwargs)
        return None

    def _run(self, name: str, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            error.add_note(f"in the {name} analysis")
            raise


def _overridden_hooks(kind: type[Analysis]) -> list[str]:
    hooks = [
        hook for hook, group in _HOOKS.items() if getattr(kind, hook, None) not in (None, vars(group)[hook])
    ]
    for hook in hooks:
        if not issubclass(kind, _HOOKS[hook]):
            raise TypeError(f"{kind.__name__} defines {hook}, so it must inherit {_HOOKS[hook].__name__}")
    return hooks
