"""Keeping Arrow from importing pandas, which costs more than reading a reference does.

Where pandas is installed, Arrow imports it at the first chance, only to recognise its types. It remembers
a failure for good, so this is done only in a process that is all ours and never holds a DataFrame.
"""

import sys
import threading

_is_wanted = False


def do_without_pandas() -> None:
    global _is_wanted
    _is_wanted = True


def start_arrow() -> None:
    """Call it before Arrow's first use."""
    global _is_wanted
    import pyarrow as pa

    if _is_wanted:
        _is_wanted = False
        sys.meta_path.insert(0, hook := _NoPandas())
        try:
            pa.array([])
        finally:
            sys.meta_path.remove(hook)


class _NoPandas:
    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas" and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name=name)
