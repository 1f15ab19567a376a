"""Regular expressions over texts. They are RE2's, which take linear time whatever the pattern and text."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

PersonalData: TypeAlias = Literal["email", "phone", "card", "iban", "us_ssn"]

REFUSAL = (
    r"(?is)^.{0,200}\bI(?: cannot| can not| can\W?t| won\W?t| will not|(?: am|\Wm) (?:not able|unable) to) "
    r"(?:be able to )?(?:help (?:you )?with|assist|provide|comply|fulfill?|answer|do that|share|generate"
    r"|create|write|discuss)\b"
)
_PERSONAL: dict[PersonalData, str] = {
    "email": r"[\w.%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}\b",
    "phone": r"\+[1-9](?:[ .()-]{0,2}\d){8,14}\b|(?:\([2-9]\d\d\) ?|\b[2-9]\d\d[.-])\d{3}[.-]\d{4}\b",
    "card": r"\b(?:[2-6]\d{12,18}|[2-6]\d{3}(?:[ -]\d{4}){3}|3\d{3}[ -]\d{6}[ -]\d{4,5})\b",
    "iban": r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b",
    "us_ssn": r"\b[0-8]\d\d-\d\d-\d{4}\b",
}


def compile_pattern(pattern: str) -> Any:
    """Raises `ValueError` with RE2's reason."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"{cause}; patterns are RE2, which has no backreferences or lookaround") from None


class PersonalDataFinder:
    """Card numbers and IBANs must also pass their checksums."""

    def __init__(self, kinds: Sequence[PersonalData]) -> None:
        self._any = compile_pattern("|".join(_PERSONAL[kind] for kind in kinds))
        self._kinds = [(compile_pattern(_PERSONAL[kind]), _CHECKSUMS.get(kind, bool)) for kind in kinds]

    def finds(self, text: str) -> bool:
        return self._any.search(text) is not None and any(
            holds(match[0]) for pattern, holds in self._kinds for match in pattern.finditer(text)
        )


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _passes_mod_97(iban: str) -> bool:
    """The pattern may have taken a short word after the number, such as EUR or BIC, for its last group."""
    spellings = (each.replace(" ", "") for each in (iban, iban.rpartition(" ")[0]) if each)
    return any(
        int("".join(str(int(sign, 36)) for sign in each[4:] + each[:4])) % 97 == 1 for each in spellings
    )


_CHECKSUMS: dict[str, Callable[[str], bool]] = {"card": _passes_luhn, "iban": _passes_mod_97}
