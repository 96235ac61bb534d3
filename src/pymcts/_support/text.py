"""Reading files in the encodings that people's editors save, and printing their text safely."""

import json
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from pymcts.errors import FileError

# Latin-1 takes any bytes. Digits are the same in every code page, so only names can suffer.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that it cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def first_line(error: Exception) -> str:
    """Enough of a library's long message to quote in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def read_text(path: Path, megabytes: int) -> str:
    """The text of a file in UTF-8, in UTF-16 or UTF-32 with a byte-order mark, or in cp1252."""
    return _decode(read_bytes(path, megabytes))


def open_text(path: Path, encoding: str | None = None) -> TextIO:
    """For a large file of which only the ASCII matters. By default, it is in any form of UTF."""
    with path.open("rb") as file:
        encoding = encoding or json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors="replace")


def read_json(path: Path, megabytes: int) -> Any:
    content = read_bytes(path, megabytes)
    try:
        # JSON also allows UTF-16 and UTF-32 without a byte-order mark, which json reads itself.
        return json.loads(content if b"\0" in content[:4] else _decode(content))
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not JSON: {error}") from None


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
