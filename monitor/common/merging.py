from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def merge_by_key(mappings: Iterable[Mapping[K, V]], merge: Callable[[list[V]], V]) -> dict[K, V]:
    groups: dict[K, list[V]] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            groups.setdefault(key, []).append(value)
    return {key: merge(values) if len(values) > 1 else values[0] for key, values in groups.items()}


def merge_present(values: Iterable[V | None], merge: Callable[[list[V]], V]) -> V | None:
    present = [value for value in values if value is not None]
    return merge(present) if len(present) > 1 else next(iter(present), None)
