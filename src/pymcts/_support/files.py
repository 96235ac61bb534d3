"""The files that pymcts writes: their format versions, and writing them whole or not at all."""

import glob
import io
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pymcts.errors import FileError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BUNDLED = Path(__file__).parents[1] / "models"  # here, so that finding one needs no torch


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
