"""What the rest of the program needs to know about an analysis before running it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from monitor.common.settings import Settings

if TYPE_CHECKING:
    from monitor.config.model import ModelSettings


@dataclass(frozen=True, slots=True)
class Declaration:
    name: str
    """Names its stored state, its section of the page and its figures, so it must never change."""
    keys: type[Settings]
    """The keys that it adds to a model's config."""
    factory: str
    """Its `Analysis` class, as `module:name`. The module is imported only for a model that uses it."""
    enabled: Callable[["ModelSettings"], Any]
    """True for the models that use it."""
    needs: tuple[str, ...] = ()
    """Analyses that are created and called before it, and that it may look up, where they are enabled."""
    works_on_spark: bool = False
    """The daemon gets only summaries from Spark, so the hooks for single events, rows and pairs never run."""
    uses_weights: bool = False
    """Whether it uses the weights of a weighted model. If not, users are told that it is unweighted."""
    per_version: bool = False
    """For one that judges against the reference. A version with a reference of its own then runs its own
    copy, and the model's copy gets only the other versions' rows."""

    def load(self) -> Any:
        return resolve_name(self.factory)


def in_running_order(declarations: Iterable[Declaration]) -> tuple[Declaration, ...]:
    """Each comes after those that it needs, and otherwise keeps its place."""
    waiting = list(declarations)
    ordered: dict[str, Declaration] = {}
    while waiting:
        ready = next((each for each in waiting if all(name in ordered for name in each.needs)), None)
        if ready is None:
            names = ", ".join(each.name for each in waiting)
            raise ValueError(f"these analyses need one that is not registered, or need each other: {names}")
        if ready.name in ordered:
            raise ValueError(f"two analyses are named {ready.name}")
        waiting.remove(ready)
        ordered[ready.name] = ready
    return tuple(ordered.values())
