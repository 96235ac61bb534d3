"""The files that pymcts writes: their format versions, and writing them whole or not at all."""

import glob
import io
import os
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from pymcts.errors import FileError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BUNDLED = Path(__file__).parents[1] / "models"  # here, so that finding one needs no torch
_WAITS = 0.01, 0.05, 0.2, 0.5, 1, 2  # seconds between attempts to replace a file that is in use

Stamp = tuple[int, int] | None


class NewerFormatError(FileError):
    """A newer pymcts wrote the file. It is not damaged, so it must not be skipped or replaced."""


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
        _remove_abandoned_partials(path)
        while not _write_and_rename(path, content):
            pass
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error


def file_stamp(path: Path) -> Stamp:
    """Changes whenever the file does. None if it is missing."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def save_figure(figure: "Figure", path: Path) -> None:
    image = io.BytesIO()
    figure.savefig(image, format=image_format(path), dpi=120)
    write_atomically(path, image.getvalue())


def image_format(path: Path) -> str:
    """The format that the file's suffix asks for."""
    from matplotlib.backend_bases import FigureCanvasBase

    suffix = path.suffix.removeprefix(".").lower()
    if suffix not in FigureCanvasBase.get_supported_filetypes() or suffix == "pgf":  # needs TeX
        raise ValueError(f"cannot tell the image format of {path}; end it in .png, .svg or .pdf")
    return suffix


def _remove_abandoned_partials(path: Path) -> None:
    """Removes what killed writers left. A living writer's file is locked, and so it stays."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*partial"):
        with suppress(OSError):
            with partial.open("r+b") as file:
                _lock(file)
            partial.unlink()


def _write_and_rename(path: Path, content: bytes) -> bool:
    """False if another writer removed the partial file in the instant before or after its lock."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # Some file systems have no locks. Nothing is removed there.
                _lock(file)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            _replace(partial, path)
            return True
        return False
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while either file is open, as in a virus scanner or a reader of the run."""
    for seconds in _WAITS:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(seconds)
    partial.replace(path)


def _lock(file: BinaryIO) -> None:
    """Locks `file` until it is closed. Raises OSError if it is locked already."""
    if sys.platform != "win32":  # Windows needs no lock, since it never removes an open file.
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
