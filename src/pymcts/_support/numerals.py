"""Numbers as people write them, with a decimal point or a decimal comma."""

import re


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?")


# By decimal mark. The other mark, a space or an apostrophe may group the thousands.
NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_FRACTION_OR_THOUSANDS = re.compile(r"[-+\u2212]?\d+([.,]\d{3})+")


def parse_number(text: str, mark: str) -> float | None:
    """None unless `text` is a number with the decimal mark `mark`. NaN and infinity count."""
    if NUMBERS[mark].fullmatch(text):
        digits = re.sub(rf"[^-+\deE{mark}]", "", text.replace("\u2212", "-"))
        return float(digits.replace(mark, "."))
    return float(text) if NOT_FINITE.fullmatch(text) else None


def mark_shown(text: str) -> str | None:
    """The decimal mark, if the number `text` leaves no doubt about it. 12 and 1,234 give None."""
    marks = [mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(text)]
    if len(marks) == 2 and not _FRACTION_OR_THOUSANDS.fullmatch(text):
        marks = [mark for mark in marks if mark in text]  # as in 1'234.567 or 1.200e3
    return marks[0] if len(marks) == 1 else None
