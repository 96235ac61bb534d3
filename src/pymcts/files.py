"""Writing files so that a crash leaves the earlier version whole, and reading within a limit."""

import os
from pathlib import Path

from pymcts.errors import FileError

BUNDLED = Path(__file__).parent / "models"  # here, so that finding one needs no torch


def write_atomically(path: Path, content: bytes) -> None:
    """Writes beside `path`, flushes to the disk, then renames. Creates missing folders."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error


def read_at_most(path: Path, megabytes: int) -> bytes:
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
