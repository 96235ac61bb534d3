"""Writing files so that a crash leaves the earlier version whole, and reading users' files."""

import glob
import json
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import charset_normalizer

from pymcts.errors import FileError

BUNDLED = Path(__file__).parents[1] / "models"  # here, so that finding one needs no torch

# Latin-1 takes any bytes. Digits are the same in every code page, so only names can suffer.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


class NewerFormatError(FileError):
    """Not damage: nothing may fall back from such a file, or overwrite it."""


def check_version(found: object, readable: int, name: object) -> None:
    """Refuses the file `name` unless its format version is from 1 to `readable`."""
    if found not in range(1, readable + 1):
        is_newer = isinstance(found, int | float) and found > readable
        raise (NewerFormatError if is_newer else FileError)(
            f"{name} has format version {found!r:.40}; this pymcts reads version {readable}"
        )


def write_atomically(path: Path, content: bytes) -> None:
    """Writes beside `path`, flushes to the disk, then renames. Creates missing folders.

    Of several writers at once, the last to finish wins.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Left by writers that were killed. If one is alive after all, it just writes again.
        for leftover in path.parent.glob(f".{glob.escape(path.name)}.*partial"):
            with suppress(OSError):
                leftover.unlink()
        while not _write_and_rename(path, content):
            pass
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error


def read_text(path: Path, megabytes: int) -> str:
    """The text of a file in UTF-8, in UTF-16 or UTF-32 with a byte-order mark, or in cp1252."""
    return _decode(_read_at_most(path, megabytes))


def read_json(path: Path, megabytes: int) -> Any:
    content = _read_at_most(path, megabytes)
    try:
        # JSON also allows UTF-16 and UTF-32 without a byte-order mark, which json reads itself.
        return json.loads(content if b"\0" in content[:4] else _decode(content))
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not JSON: {error}") from None


def _write_and_rename(path: Path, content: bytes) -> bool:
    """False if another writer took the partial file for a leftover, and removed it."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            partial.replace(path)
            return True
        return False
    finally:
        partial.unlink(missing_ok=True)


def _decode(content: bytes) -> str:
    # With an empty sample, the first encoding that fits the bytes wins. Our files hold too few
    # words to judge by their language: that takes some valid UTF-8 for a code page.
    matches = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    return str(matches[0])


def _read_at_most(path: Path, megabytes: int) -> bytes:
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
