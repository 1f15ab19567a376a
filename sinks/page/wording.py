"""Figures, times and names as people read them. Each function is a filter in the templates."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from markupsafe import Markup

__all__ = [
    "brief", "cell", "count", "duration", "figure", "label", "moment", "number", "percent", "period",
    "plural", "with_code",
]  # fmt: skip

ABSENT = "\N{EN DASH}"

_LONGEST_CELL = 200
_EPOCH = datetime.fromtimestamp(0, UTC)
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_ACRONYMS = (
    "auc bleu cer ddm ece fpr gleu hter js kl ks mae map mape mase mcc meteor mrr mse psi rmse roc ter wer "
    "wmape"
)
_WORDS = {word: word.upper() for word in _ACRONYMS.split()} | {
    "tp": "true positives",
    "fp": "false positives",
    "fn": "false negatives",
    "tn": "true negatives",
    "f1": "F1",
    "r2": "R²",
    "json": "JSON",
    "ndcg": "nDCG",
    "chrf": "chrF",
    "cider": "CIDEr",
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rouge_l": "ROUGE-L",
}


def count(value: float) -> str:
    return f"{value:,.0f}"


def plural(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def number(value: float | None) -> str:
    """
    >>> [number(value) for value in (0.70349, 44.94, 1200.4, 3.0, 0.00001234, 2e15)]
    ['0.703', '44.9', '1,200', '3', '1.23e-05', '2e+15']
    """
    if value is None:
        return ABSENT
    size = abs(value)
    if size >= 1e12 or 0 < size < 0.001:
        return f"{value:.3g}"
    if size >= 100 or value == round(value):
        return count(value + 0.0)  # Adding zero drops the sign of -0.0.
    return f"{value:.{1 if size >= 10 else 2 if size >= 1 else 3}f}"


def percent(share: float | None) -> str:
    """Never rounds to none or to all.

    >>> [percent(share) for share in (0, 0.00001, 0.034, 0.25, 0.9999, 1)]
    ['0%', '<0.1%', '3.4%', '25%', '>99%', '100%']
    """
    if share is None:
        return ABSENT
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def figure(value: float | None, name: str) -> str:
    """A value in the unit that its name implies."""
    return percent(value) if name.endswith("_share") else number(value)


def label(name: str) -> str:
    """One of our own names; never a user's.

    >>> label("roc_auc"), label("input_drift")
    ('ROC AUC', 'Input drift')
    """
    first, *rest = [name] if name in _WORDS else name.split("_")
    opening = _WORDS.get(first, first)
    if opening.islower():
        opening = opening.capitalize()
    return " ".join([opening, *(_WORDS.get(word, word) for word in rest)])


def duration(seconds: float) -> str:
    """
    >>> [duration(seconds) for seconds in (0.02, 3600, 5400, 90061)]
    ['0.02 s', '1 h', '1 h 30 min', '1 d 1 h']
    """
    for (size, unit), (smaller, smaller_unit) in pairwise(_UNITS):
        if seconds >= size:
            rest = int(seconds % size // smaller)
            return f"{seconds // size:,.0f} {unit}" + (f" {rest} {smaller_unit}" if rest else "")
    return f"{seconds:.2g} s"


def moment(seconds: float, layout: str = "%Y-%m-%d %H:%M") -> str:
    """In UTC."""
    try:
        return (_EPOCH + timedelta(seconds=seconds)).strftime(layout)
    except OverflowError:
        return ABSENT


def period(start: float, end: float) -> str:
    """
    >>> period(0, 3600), period(0, 30)
    ('1970-01-01 00:00 to 01:00 UTC', '1970-01-01 00:00:00 to 00:00:30 UTC')
    """
    clock = "%H:%M:%S" if end - start < 60 else "%H:%M"
    dated = f"%Y-%m-%d {clock}"
    return f"{moment(start, dated)} to {moment(end, clock if start // 86400 == end // 86400 else dated)} UTC"


def instant(seconds: float) -> str:
    """For an address.

    >>> instant(90), instant(0.5)
    ('1970-01-01T00:01:30Z', '1970-01-01T00:00:00.500000Z')
    """
    return moment(seconds, "%Y-%m-%dT%H:%M:%S.%fZ" if seconds % 1 else "%Y-%m-%dT%H:%M:%SZ")


def brief(value: float) -> str:
    """For the end of a scale, where there is little room.

    >>> brief(250_000), brief(-8e6), brief(3e20)
    ('250k', '-8M', '3e+20')
    """
    for size, suffix in ((1e3, "k"), (1e6, "M"), (1e9, "G")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.2g}"


def cell(value: object) -> str:
    """A value of a sampled row.

    >>> cell(1519221.0), cell(0.123456789), cell(None), cell("a")
    ('1519221', '0.12345679', '–', 'a')
    >>> cell([0.12345] * 384)
    '[0.123, 0.123, 0.123, …] (384 dimensions)'
    """  # noqa: RUF002
    if value is None:
        return ABSENT
    if isinstance(value, list) and len(value) > 3 and all(type(each) is float for each in value):
        first = ", ".join(f"{each:.3g}" for each in value[:3])
        return f"[{first}, \N{HORIZONTAL ELLIPSIS}] ({len(value):,} dimensions)"
    text = f"{value:.8g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "\N{HORIZONTAL ELLIPSIS}"


def with_code(text: str) -> Markup:
    """
    >>> str(with_code("run `a <b>`"))
    'run <code>a &lt;b&gt;</code>'
    """
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>%s</code>") % part if place % 2 else part for place, part in parts)
