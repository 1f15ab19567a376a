"""Lists and objects as programs print them into a cell: JSON, Python, numpy, Spark or Postgres."""

import ast
import re
from typing import Any

from monitor.events.mapping.paths import opened

_LONGEST = 1 << 20
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,;\s][^,;]*)""")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*)?(e[+-]?\d+)?")


def is_printed(text: str) -> bool:
    return text[:1] + text[-1:] in ("[]", "{}", "()") or text == "set()"


def parse_printed(text: Any) -> Any:
    """Any other value is returned as it is.

    >>> list(map(parse_printed, ["['a' 'b c']", "[0. 1.]", '{a,"b, c"}', "{0.1: np.float64(2)}", "a"]))
    [['a', 'b c'], [0.0, 1.0], ['a', 'b, c'], {0.1: 2}, 'a']
    """
    if not isinstance(text, str) or not is_printed(text) or len(text) > _LONGEST:
        return text
    if not isinstance(parsed := opened(text), str):
        return parsed
    inner = "" if text == "set()" else _NUMPY_SCALAR.sub(r"\1", text[1:-1])
    if text[0] == "{" and re.match(r"""\s*('[^']*'|"[^"]*"|[\d.]+)\s*:""", inner):
        try:
            return ast.literal_eval("{" + re.sub(r"(?<=: )nan\b", "None", inner) + "}")
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return text
    if all(map(_NUMBER.fullmatch, inner.split())):
        inner = ",".join(inner.split())
    items = ((single or double, bare.strip()) for single, double, bare in _ITEM.findall(inner))
    return [float(bare) if _NUMBER.fullmatch(bare) else quoted or bare for quoted, bare in items]
