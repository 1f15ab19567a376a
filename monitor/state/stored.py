"""One stored value that knows whether it may have changed."""

from collections.abc import Callable
from typing import Generic, TypeVar

from monitor.state.store import Space

T = TypeVar("T")


class Stored(Generic[T]):
    """Using `value` counts as changing it, so `save` writes it. An unused value costs nothing to save.

    Take `value` anew in each call that changes it: a reference kept from before the last `save` is not seen.
    """

    def __init__(self, space: Space, key: bytes, kind: type[T], default: Callable[[], T]) -> None:
        self._space = space
        self._key = key
        stored = space.load(key, kind)
        self._value = default() if stored is None else stored
        self.changed = stored is None

    @property
    def value(self) -> T:
        self.changed = True
        return self._value

    @value.setter
    def value(self, value: T) -> None:
        self._value, self.changed = value, True

    @property
    def peek(self) -> T:
        """The value, for reading only. Use it in what an idle model runs, such as views."""
        return self._value

    def save(self) -> None:
        if self.changed:
            self._space.save(self._key, self._value)
            self.changed = False
