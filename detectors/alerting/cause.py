"""What the rules take and return."""

from typing import Literal

import msgspec

Sensitivity = Literal["low", "normal", "high"]


class Cause(msgspec.Struct, frozen=True):
    """One column that is outside its band."""

    column: str
    summary: str  # a sentence that starts with the column
    since: int  # estimated onset, in microseconds since the epoch
    broken: bool  # a broken input rather than a plain shift
    strength: float  # distance from normal, for ordering
    version: str = ""  # the model version in which it was found, if that has a reference of its own


def percent(share: float) -> str:
    """
    >>> percent(0.937), percent(0.0042), percent(0.0)
    ('94%', '0.4%', '0%')
    """
    share = min(max(share, 0.0), 1.0)
    return f"{share:.1%}" if 0.0005 <= share < 0.0995 else f"{share:.0%}"


def number(value: float) -> str:
    """
    >>> number(2475.0), number(0.031416)
    ('2,475', '0.03142')
    """
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
