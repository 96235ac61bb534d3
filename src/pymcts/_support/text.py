"""Text as people's editors and spreadsheets save it: its encoding, and its numbers."""

import json
import re
from pathlib import Path
from typing import Any

import charset_normalizer

from pymcts.errors import FileError

# Latin-1 takes any bytes. Digits are the same in every code page, so only names can suffer.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?")


# By decimal mark. The other mark, a space or an apostrophe may group the thousands.
NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_FRACTION_OR_THOUSANDS = re.compile(r"[-+\u2212]?\d+([.,]\d{3})+")


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that it cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def first_line(error: Exception) -> str:
    """Enough of a library's long message to quote in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def read_text(path: Path, megabytes: int) -> str:
    """The text of a file in UTF-8, in UTF-16 or UTF-32 with a byte-order mark, or in cp1252."""
    return _decode(read_bytes(path, megabytes))


def read_json(path: Path, megabytes: int) -> Any:
    content = read_bytes(path, megabytes)
    try:
        # JSON also allows UTF-16 and UTF-32 without a byte-order mark, which json reads itself.
        return json.loads(content if b"\0" in content[:4] else _decode(content))
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not JSON: {error}") from None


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


def _decode(content: bytes) -> str:
    # With an empty sample, the first encoding that fits the bytes wins. Our files hold too few
    # words to judge by their language: that takes some valid UTF-8 for a code page.
    matches = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    return str(matches[0])


def read_bytes(path: Path, megabytes: int) -> bytes:
    """The whole file, unless it is larger. Asks for no size, since a pipe or a device has none."""
    content = bytearray()
    try:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                content += chunk
                if len(content) > megabytes << 20:
                    raise FileError(f"{path} is larger than the limit of {megabytes:,} MB")
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    return bytes(content)
