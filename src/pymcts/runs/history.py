"""history.jsonl, a run's own log: a line with its version, and then a line for each iteration."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from pymcts._support.files import check_version, write_atomically
from pymcts._support.text import read_bytes
from pymcts.errors import FileError

log = logging.getLogger("pymcts")

VERSION = 1
_MAX_MB = 1024


class History:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "history.jsonl"

    def lines(self) -> list[bytes]:
        """Those of the iterations, without a last one that a kill cut short."""
        *lines, _ = read_bytes(self.path, _MAX_MB).split(b"\n")
        if lines and "version" in (heading := _numbers(lines[0])):
            check_version(heading["version"], VERSION, self.path)
            del lines[0]
        return lines

    def parse(self, line: bytes) -> dict[str, float] | None:
        if "iteration" in (row := _numbers(line)):
            return row
        log.warning("%s is read without the damaged line %.40r", self.path, line)
        return None

    def rows(self) -> list[dict[str, float]]:
        return list(filter(None, map(self.parse, self.lines())))

    def replace(self, rows: Iterable[Mapping[str, float]]) -> None:
        write_atomically(self.path, b"".join(map(_line, ({"version": VERSION}, *rows))))

    def append(self, row: Mapping[str, float]) -> None:
        if not self.path.exists():
            self.replace([row])
            return
        try:
            with self.path.open("ab") as file:
                file.write(_line(row))
                file.flush()
                os.fsync(file.fileno())  # The row must be on the disk before its checkpoint is.
        except OSError as error:
            raise FileError(f"cannot write {self.path}: {error.strerror}") from error


def _line(row: Mapping[str, float]) -> bytes:
    return json.dumps(row, separators=(",", ":")).encode() + b"\n"


def _numbers(line: bytes) -> dict[str, float]:
    """Empty unless the line is an object of numbers."""
    try:
        return {name: value + 0 for name, value in json.loads(line).items()}
    except (ValueError, TypeError, AttributeError):
        return {}
