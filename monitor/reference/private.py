"""Stand-ins for the values of `private` columns, put in their place before anything else sees them."""

import math
import re
from hashlib import blake2b, shake_256
from typing import Any

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.values import fold_name, to_categories, to_numbers
from monitor.common.vectors import MAX_DIMENSIONS, lengths, pack, stack
from monitor.config.model import ModelSettings
from monitor.reference.data import ReferenceData
from monitor.reference.features import FeatureTable
from monitor.state.frame import boxed

_PSEUDONYM_BYTES = 5
_TURNS = 3
# Any number that is no share, and no part of a name or a pseudonym.
_NUMBER = re.compile(r"(?<![\w#.,])-?\d+(,\d{3})*(\.\d+)?(e[+-]?\d+)?(?![\w%]|[.,]\d)")


def hide_numbers(words: str) -> str:
    """For words about a private column, whose stand-ins for numbers would be taken for real ones."""
    return _NUMBER.sub("(private)", words)


class PrivateColumns:
    """A category becomes a keyed hash, and a number is multiplied by a factor that comes from the key.

    A vector is also turned about the origin. Equal values stay equal, numbers keep their order and sign, and
    vectors their angles, which is all that the scores need.
    """

    def __init__(self, settings: ModelSettings, key: bytes) -> None:
        self._names = set(map(fold_name, settings.private))
        kinds = [settings.features or {}, *(each.features or {} for each in settings.versions.values())]
        declared = [name for own in kinds for name, kind in own.items() if kind == "categorical"]
        self._categorical = set(map(fold_name, [*declared, *settings.segments]))
        self._key = blake2b(key).digest()

    @property
    def fingerprint(self) -> str:
        """Changes when the stand-ins would. It reveals nothing of the key."""
        if not self._names:
            return ""
        described = repr([(name, name in self._categorical) for name in sorted(self._names)])
        return self._hash("", described).hex()

    def hide_in_table(self, table: FeatureTable) -> FeatureTable:
        if not self._names:
            return table
        hidden = FeatureTable(len(table), self._hidden(table.watched), self._hidden(table.unwatched))
        hidden.as_sent = table.as_sent
        return hidden

    def hide_in_reference(self, data: ReferenceData) -> ReferenceData:
        rows = msgspec.structs.replace(data.rows, features=self._hidden(data.rows.features))
        return msgspec.structs.replace(data, rows=rows)

    def stand_in(self, column: str, value: Any) -> Any:
        """What is stored for one value."""
        return self._hidden({column: boxed([value])})[column].item(0)

    def _hidden(self, columns: dict[str, Array]) -> dict[str, Array]:
        return {
            name: self._stand_ins(folded, column) if (folded := fold_name(name)) in self._names else column
            for name, column in columns.items()
        }

    def _stand_ins(self, name: str, column: Array) -> Array:
        is_categorical = name in self._categorical
        factor = math.exp(1 + 6 * int.from_bytes(self._hash(name, "")) / 256**_PSEUDONYM_BYTES)
        if column.dtype != object and not is_categorical:
            return column * factor
        if (sizes := lengths(column)).any():
            hidden = column.copy()
            hidden[sizes == 0] = self._stand_ins(name, column[sizes == 0])
            for size in set(sizes.tolist()) - {0}:
                if size <= MAX_DIMENSIONS:
                    turned = self._turned(name, stack(column[sizes == size], size)) * factor
                    hidden[sizes == size] = boxed(list(map(pack, turned)))
            return hidden
        categories, nested = to_categories(column)
        pseudonyms = ["#" + self._hash(name, category).hex() for category in categories.names]
        hidden = boxed([*pseudonyms, None])[categories.codes]
        hidden[nested] = boxed([[]] * int(nested.sum()))
        if not is_categorical:
            # Each value keeps its type, from which the column's kind is inferred.
            for row, number in enumerate((to_numbers(column)[0] * factor).tolist()):
                if number == number and not isinstance(column[row], bool):
                    hidden[row] = repr(number) if isinstance(column[row], str) else number
        return hidden

    def _turned(self, name: str, vectors: Array) -> Array:
        """A rotation that comes from the key: rounds of flipped signs and a cosine transform."""
        from scipy.fft import dct

        stream = shake_256(self._key + name.encode()).digest(_TURNS * vectors.shape[1])
        turned: Array = vectors.astype(float)
        for flips in np.frombuffer(stream, np.uint8).reshape(_TURNS, -1) % 2:
            turned = dct(np.where(flips, -turned, turned), norm="ortho")
        return turned

    def _hash(self, name: str, text: str) -> bytes:
        return blake2b(f"{name}\0{text}".encode(), key=self._key, digest_size=_PSEUDONYM_BYTES).digest()
