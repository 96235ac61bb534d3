"""Validated settings: read from TOML, overridden by KEY=VALUE, and written back."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pymcts.errors import FileError
from pymcts.files import write_atomically

Table = dict[str, Any]

MAX_FILE_BYTES = 1 << 20
NONE = "none"  # TOML has no null
VERSION = 1


class Settings(BaseModel):
    """One table of settings. Types are strict, so `true` is no number and "5" no count."""

    model_config: ClassVar[ConfigDict] = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        check_keys(table, cls.model_fields)
        return {key: None if value == NONE else value for key, value in table.items()}

    @classmethod
    def from_tables(cls, *tables: Mapping[str, Any]) -> Self:
        """Later tables override earlier ones. Raises a one-line ValueError that names the key."""
        try:
            return cls.model_validate(merge(*tables))
        except ValidationError as error:
            raise ValueError("; ".join(map(_describe, error.errors()[:3]))) from None

    def write(self, path: Path) -> None:
        table = {"version": VERSION} | _without_nulls(self.model_dump())
        write_atomically(path, tomli_w.dumps(table).encode())


def read_toml(path: str | os.PathLike[str]) -> Table:
    """Takes UTF-8 and UTF-16 as editors save them, with or without a byte-order mark."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise FileError(f"{path} is too large for a configuration (over 1 MB)")
        wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = content.decode("utf-16" if wide else "utf-8-sig")
        table = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 text (byte {error.start})") from error
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not valid TOML: {error}") from error
    version = table.pop("version", VERSION)
    if version != VERSION:
        raise FileError(f"{path} has format version {version}; this pymcts reads version {VERSION}")
    return table


def parse_assignments(assignments: Iterable[str]) -> Table:
    """["net.blocks=4"] gives {"net": {"blocks": 4}}. A value that is not TOML is taken as text."""
    tables = []
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise ValueError(f"expected KEY=VALUE, not {assignment!r}")
        try:
            tables.append({key: tomllib.loads(f"value = {text}")["value"]})
        except (ValueError, RecursionError):
            tables.append({key: text})
    return merge(*tables)


def merge(*tables: Mapping[str, Any]) -> Table:
    """Merges nested tables, and nests dotted keys. A `rule` of another name replaces the old."""
    merged: Table = {}
    for table in tables:
        for dotted, value in table.items():
            key, _, rest = str(dotted).partition(".")
            new, old = {rest: value} if rest else value, merged.get(key)
            if isinstance(new, Mapping):
                new = merge(new)
                if key == "rule" and isinstance(old, str):
                    old = {"name": old}
                if isinstance(old, dict) and not (key == "rule" and _renames(old, new)):
                    new = merge(old, new)
            merged[key] = new
    return merged


def check_keys(keys: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
            raise ValueError(f"unknown setting {key!r}; {hint}")


def _renames(old: Table, new: Table) -> bool:
    return "name" in old and "name" in new and old["name"] != new["name"]


def _without_nulls(table: Table) -> Table:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else NONE if value is None else value
        for key, value in table.items()
    }


def _describe(error: Mapping[str, Any]) -> str:
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        message = "is missing"
    elif error["type"] == "model_type":
        message = f"should be a table, not {error['input']!r:.60}"
    else:
        message = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r:.60}"
    key = ".".join(map(str, error["loc"]))
    return f"{key}: {message}" if key else message
