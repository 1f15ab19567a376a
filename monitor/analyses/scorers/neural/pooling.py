"""How a sentence model turns the vectors of a text's tokens into one vector."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError

# By sentence-transformers' name for each mode: the flag that chose it before version 5.4, and its function.
_MODES: dict[str, tuple[str, Callable[[Array], Any]]] = {
    "cls": ("cls_token", lambda tokens: tokens[0]),
    "max": ("max_tokens", lambda tokens: tokens.max(0)),
    "mean": ("mean_tokens", lambda tokens: tokens.mean(0)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda tokens: tokens.sum(0) / len(tokens) ** 0.5),
    "weightedmean": ("weightedmean_tokens", lambda tokens: np.average(tokens, 0, np.arange(len(tokens)) + 1)),
    "lasttoken": ("lasttoken", lambda tokens: tokens[-1]),
}


def pooling(config: Mapping[str, Any]) -> Callable[[Array], Array]:
    """The function that a model's `1_Pooling/config.json` describes. Several modes are joined end to end."""
    flagged = [mode for mode, (flag, _) in _MODES.items() if config.get(f"pooling_mode_{flag}")]
    stated = config.get("pooling_mode") or flagged or "mean"
    modes = stated if isinstance(stated, list) else [stated]
    if unknown := [mode for mode in modes if str(mode) not in _MODES]:
        raise InputError(f"the model's pooling mode {unknown[0]!r} is not one of {', '.join(_MODES)}")
    return lambda tokens: np.concatenate([_MODES[mode][1](tokens) for mode in modes])
