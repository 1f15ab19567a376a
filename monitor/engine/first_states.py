"""New models that differ only in name and the like begin with the same state, so it is fitted once."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext

from monitor.config.model import ModelSettings
from monitor.model.monitor import STATE, ModelMonitor, ModelState
from monitor.state.store import Space

_TOPICS = ("predictions_topic", "outcomes_topic")
# No fit reads these. Any other setting, including one that is added later, keeps two models apart.
_NOT_FITTED = {
    *_TOPICS,
    "predictions",
    "outcomes",
    "labels",
    "thresholds",
    "sensitivity",
    "never_alert_on",
    "idle_after",
    "max_future",
    "outcome_horizon",
}
_MOST_BYTES = 128 << 20


class FirstStates:
    """For the models of one config. A first state is kept only until all models like it have been opened."""

    def __init__(self, models: Iterable[ModelSettings]) -> None:
        self._unopened = Counter(kind for settings in models if (kind := _kind(settings)))
        self._locks = {kind: threading.Lock() for kind, count in self._unopened.items() if count > 1}
        self._states: dict[str, dict[bytes, bytes]] = {}

    def open(
        self, settings: ModelSettings, space: Space, open_model: Callable[[], ModelMonitor | None]
    ) -> ModelMonitor | None:
        """Blocks while a model like it is being opened. `open_model` gives None if it has been given up.

        A new model is committed at once, since a whole fleet's references would fill the memory.
        """
        kind, is_new = _kind(settings), space.store.get(space.prefix + STATE) is None
        with self._locks.get(kind, nullcontext()) if is_new else nullcontext():
            self._unopened[kind] -= 1
            is_wanted = self._unopened[kind] > 0
            state = self._states.get(kind) if is_wanted else self._states.pop(kind, None)
            if is_new and state:
                _copy(state, space)
            model = open_model()
            if is_new and model and not model.reference_problem:
                model.save()
                space.store.commit()
                if is_wanted and not state and not model.faults:
                    self._keep(kind, space)
        return model

    def _keep(self, kind: str, space: Space) -> None:
        if sum(len(value) for state in [*self._states.values()] for value in state.values()) < _MOST_BYTES:
            items = space.store.committed_items(*space.key_range())
            self._states[kind] = {key.removeprefix(space.prefix): value for key, value in items}


def _kind(settings: ModelSettings) -> str:
    """Empty for a model with nothing to share. Stand-ins for private values depend on the model's name."""
    if settings.reference is None or settings.private or settings.spark:
        return ""
    # Each version's state names the topics too.
    ignored = _NOT_FITTED.difference(_TOPICS) if settings.versions else _NOT_FITTED
    return repr([settings.has_outcomes, *(item for item in settings if item[0] not in ignored)])


def _copy(state: dict[bytes, bytes], space: Space) -> None:
    for key, value in state.items():
        space.store.put(space.prefix + key, value)
    if model := space.load(STATE, ModelState):
        # Other topics would count as a change of settings.
        model.settings = {key: value for key, value in model.settings.items() if key not in _TOPICS}
        space.save(STATE, model)
