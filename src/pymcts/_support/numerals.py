"""Numbers as spreadsheets write them: with a decimal point or comma, and grouped thousands."""

import re


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?")


# By decimal mark. The other mark, a space or an apostrophe may group the thousands.
NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)


def parse_number(text: str, mark: str) -> float | None:
    """None unless `text` is a number with the decimal mark `mark`. NaN and infinity count."""
    if NUMBERS[mark].fullmatch(text):
        digits = re.sub(rf"[^-+\deE{mark}]", "", text.replace("\u2212", "-"))
        return float(digits.replace(mark, "."))
    return float(text) if NOT_FINITE.fullmatch(text) else None


def mark_shown(text: str) -> str | None:
    """The decimal mark, if `text` is a number by only one. 12 and 1,234 are numbers by both."""
    marks = [mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(text)]
    return marks[0] if len(marks) == 1 else None
