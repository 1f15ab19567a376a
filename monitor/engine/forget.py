"""Deleting chosen predictions from everything that a model stores.

It works on the stored form, where it knows predictions by their shape, so it also covers an analysis that it
has never heard of. A prediction is a row of a frame or a reference, a struct with an `id` and a `time` in a
list, an id in a list named `examples`, or a value whose key ends in the digest of its id.
"""

import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from detectors import codec
from detectors.column import Array
from monitor.common.values import fold_name, to_categories, to_numbers
from monitor.model.arrivals import digests_of
from monitor.model.entries import generation_prefixes
from monitor.model.monitor import JOIN, STATE, ModelState
from monitor.reference.rows import FEATURE, sample_keys
from monitor.state.frame import boxed
from monitor.state.store import Space

_DIGEST_BYTES = 16


@dataclass
class Selection:
    """The predictions with these ids, and those whose `column` holds `value`."""

    ids: set[str] = field(default_factory=set)
    column: str | None = None
    value: Any = None
    in_tags: bool = False
    """Whether the column is a segment, whose value a prediction takes with it into the join."""

    @property
    def text(self) -> str | None:
        """The value as a category."""
        return next(iter(to_categories([self.value])[0].names), None)

    def has_value(self, values: Array) -> Array:
        categories = to_categories(values)[0]
        is_text = np.array([*(name == self.text for name in categories.names), False])[categories.codes]
        matches: Array = is_text | (to_numbers(values)[0] == to_numbers([self.value])[0][0])
        return matches

    def is_record(self, item: Any) -> bool:
        """Whether an item of a list is one of the predictions, or holds one as a field."""
        nested = [item, *item.values()] if isinstance(item, dict) else []
        records = [each for each in nested if isinstance(each, dict) and "id" in each and "time" in each]
        return any(each["id"] in self.ids or self._has_feature(each) for each in records)

    def _has_feature(self, tree: Any) -> bool:
        if isinstance(tree, str):
            # Features that are kept for showing are JSON text.
            return any(f'"{self.column}":{each}' in tree for each in (f'"{self.text}"', self.text))
        return isinstance(tree, dict) and any(
            self.has_value(boxed([each]))[0] if self.is_column(name) else self._has_feature(each)
            for name, each in tree.items()
        )

    def is_column(self, name: str) -> bool:
        return self.column is not None and fold_name(str(name)) == fold_name(self.column)


class Eraser:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._keys: set[int] = set()
        self._versions = {""}
        self._replacement = f"(forgotten {secrets.token_hex(3)})"
        self._sentence: re.Pattern[str] | None = None
        self.found_ids: set[str] = set()
        self.rows = 0
        """How many stored rows were deleted. A prediction may stand in several."""
        self.has_finished = self.has_column = False
        self.value_has_other_uses = False

    def erase(self, space: Space) -> None:
        """The model must be closed, and its changes committed."""
        selection = self._selection
        for _key, tree in _values(space):
            for table in _tables(tree):
                self._survey(table)
        ids = sorted(selection.ids)
        for version in self._versions if ids else ():
            self._keys.update(sample_keys(digests_of(ids), [version] * len(ids)).tolist())
        if selection.column is not None and (text := selection.text) is not None:
            self.value_has_other_uses |= _is_ordinary(text)
            if not self.value_has_other_uses:
                self._sentence = re.compile(rf"(?<!\w){re.escape(text)}(?!\w)")
        digests = set(digests_of(ids))
        for key, tree in _values(space):
            before = codec.encode(tree)
            self._delete_within(tree)
            if key[-_DIGEST_BYTES:] in digests:
                space.store.put(key, None)
            elif (after := codec.encode(self._renamed(tree) if self._sentence else tree)) != before:
                space.store.put(key, after)
        self._delete_from_join(space, ids)
        self.has_finished = True

    def _survey(self, table: "_Table") -> None:
        """Learn the ids and keys of the rows that hold the value, since other tables have only those."""
        selection, text = self._selection, self._selection.text
        self._versions.update(each for each in table.texts("version") if each)
        if selection.column is None:
            return
        chosen = self._by_value(table)
        self.has_column |= any(map(selection.is_column, table.features))
        if (ids := table.columns.get("id")) is not None:
            selection.ids.update(each for each in ids[chosen].tolist() if isinstance(each, str))
        if table.keys is not None:
            self._keys.update(table.keys[chosen].tolist())
        for name, column in (*table.columns.items(), *table.features.items()):
            if name != "tags" and column.dtype == object and not self.value_has_other_uses:
                self.value_has_other_uses = text == name or _holds(column[~chosen].tolist(), text)

    def _by_value(self, table: "_Table") -> Array:
        selection, chosen = self._selection, np.zeros(table.length, bool)
        for name, column in table.features.items():
            if selection.is_column(name):
                chosen |= selection.has_value(column)
        return chosen

    def _delete_within(self, tree: Any) -> None:
        if _is_table(tree):
            self._delete_rows(_Table(tree))
        elif isinstance(tree, dict | list):
            if isinstance(tree, list):
                kept = [each for each in tree if not self._selection.is_record(each)]
                self.rows += len(tree) - len(kept)
                tree[:] = kept
            elif isinstance(examples := tree.get("examples"), list):
                examples[:] = [
                    each for each in examples if not (isinstance(each, str) and each in self._selection.ids)
                ]
            for each in tree.values() if isinstance(tree, dict) else tree:
                self._delete_within(each)

    def _delete_rows(self, table: "_Table") -> None:
        selection, chosen = self._selection, self._by_value(table)
        if (ids := table.columns.get("id")) is not None:
            chosen |= np.fromiter(map(selection.ids.__contains__, ids.tolist()), bool, len(ids))
            if selection.in_tags and self._sentence and "tags" in table.columns:
                chosen |= np.array([_holds(each, selection.text) for each in table.columns["tags"]], bool)
            self.found_ids.update(each for each in ids[chosen].tolist() if isinstance(each, str))
        elif table.keys is not None and table.keys.dtype == np.uint64:
            chosen |= np.isin(table.keys, np.array(list(self._keys), np.uint64))
        if chosen.any():
            self.rows += int(chosen.sum())
            table.keep(~chosen)

    def _renamed(self, tree: Any) -> Any:
        """The value also names a category in summaries and references, and may be in an alert's sentence."""
        if isinstance(tree, str):
            assert self._sentence is not None
            is_mention = tree == self._selection.text or " " in tree
            return self._sentence.sub(self._replacement, tree) if is_mention else tree
        if isinstance(tree, dict):
            return {self._renamed(key): self._renamed(value) for key, value in tree.items()}
        if isinstance(tree, list | tuple):
            return type(tree)(map(self._renamed, tree))
        if isinstance(tree, np.ndarray) and tree.dtype == object:
            text = self._selection.text
            return boxed([self._renamed(each) if _holds(each, text) else each for each in tree.tolist()])
        return tree

    def _delete_from_join(self, space: Space, ids: list[str]) -> None:
        selection, join = self._selection, space.child(JOIN)
        store, state = join.store, space.load(STATE, ModelState)
        for generation in generation_prefixes(join, state.join.entries) if state else ():
            keys = [generation + digest for digest in digests_of(ids)]
            for name, key, entry in zip(ids, keys, store.get_committed(keys), strict=True):
                if entry is not None:
                    self.found_ids.add(name)
                    self.rows += 1
                    store.put(key, None)
        if selection.in_tags and self._sentence and (text := selection.text):
            for key, entry in store.committed_items(*join.key_range()):
                if text.encode() in entry and _holds(codec.decode_untyped(entry), text) and store.get(key):
                    self.rows += 1
                    store.put(key, None)


class _Table:
    """The stored form of a `Frame`, or of a reference's `Rows` or `Labelled`."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._groups = [fields, *(each for each in fields.values() if isinstance(each, dict))]
        self.columns: dict[str, Array] = fields.get("columns") or {
            name: fields[name] for name in ("payloads", "outcomes") if name in fields
        }
        self.features: dict[str, Array] = fields.get("features") or {
            name.removeprefix(FEATURE): each
            for name, each in self.columns.items()
            if name.startswith(FEATURE)
        }
        self.keys: Array | None = self.columns.get("key", fields.get("keys"))
        self.length = max((len(array) for _, _, array in self._arrays()), default=0)

    def texts(self, column: str) -> set[str]:
        values = self.columns[column].tolist() if column in self.columns else ()
        return {each for each in values if isinstance(each, str)}

    def keep(self, rows: Array) -> None:
        for group, name, array in list(self._arrays()):
            group[name] = array[rows]

    def _arrays(self) -> Iterator[tuple[dict[str, Any], str, Array]]:
        for group in self._groups:
            yield from ((group, name, each) for name, each in group.items() if isinstance(each, np.ndarray))


def _values(space: Space) -> Iterator[tuple[bytes, Any]]:
    """All but the join, which is far larger than the rest."""
    start, stop = space.key_range()
    join_start, join_stop = space.child(JOIN).key_range()
    for low, high in ((start, join_start), (join_stop, stop)):
        for key, data in space.store.committed_items(low, high):
            yield key, codec.decode_untyped(data)


def _is_table(tree: Any) -> bool:
    if not isinstance(tree, dict):
        return False
    is_frame = isinstance(tree.get("times"), np.ndarray) and isinstance(tree.get("columns"), dict)
    return is_frame or ({"keys", "weights"} <= tree.keys() and ("features" in tree or "payloads" in tree))


def _tables(tree: Any) -> Iterator[_Table]:
    if _is_table(tree):
        yield _Table(tree)
    elif isinstance(tree, dict | list):
        for each in tree.values() if isinstance(tree, dict) else tree:
            yield from _tables(each)


def _holds(tree: Any, text: str | None) -> bool:
    if isinstance(tree, dict):
        return any(_holds(each, text) for pair in tree.items() for each in pair)
    return any(_holds(each, text) for each in tree) if isinstance(tree, list | tuple) else bool(tree == text)


def _is_ordinary(text: str) -> bool:
    """Numbers and the stored format's own words stand in too many places to be replaced."""
    return text in ("true", "false") or not np.isnan(to_numbers([text])[0][0]) or text in _format_words()


def _format_words() -> set[Any]:
    words: set[Any] = set()
    seen: set[int] = set()

    def visit(node: Any) -> None:
        if isinstance(node, tuple):
            for each in node:
                visit(each)
        elif isinstance(node, str):
            words.add(node)
        elif isinstance(node, msgspec.inspect.Type | msgspec.inspect.Field) and id(node) not in seen:
            seen.add(id(node))
            visit(msgspec.structs.astuple(node))

    kinds, described = msgspec.Struct.__subclasses__(), []
    for kind in kinds:
        kinds += kind.__subclasses__()
        # Some structs are never stored, and have annotations that only the type checker can resolve.
        with suppress(NameError, TypeError):
            described.append(msgspec.inspect.type_info(kind))
    visit(tuple(described))
    return words
