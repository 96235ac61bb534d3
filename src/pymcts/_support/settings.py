"""Validated settings: read from TOML, overridden by KEY=VALUE, and written back."""

import difflib
import numbers
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pymcts._support.files import check_version, write_atomically
from pymcts._support.text import read_text
from pymcts.errors import FileError

Table = dict[str, Any]

MAX_FILE_MB = 1
MAX_DEPTH = 8
NONE = "none"  # TOML has no null
VERSION = 1


class UnknownKeyError(ValueError):
    def __init__(self, key: str, known: Iterable[str]) -> None:
        known = list(known)
        close = difflib.get_close_matches(key.lower(), known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
        super().__init__(f"unknown setting {key!r:.60}; {hint}")
        self.key = key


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
        return {key: None if is_none(value) else value for key, value in table.items()}

    @classmethod
    def from_tables(cls, *tables: Mapping[str, Any]) -> Self:
        """Later tables override earlier ones. Raises a one-line ValueError that names the key."""
        try:
            return cls.model_validate(merge(*tables))
        except ValidationError as error:
            faults = [_describe(fault, cls) for fault in error.errors()[:3]]
            raise ValueError("; ".join(faults)) from None

    def stored(self) -> Table:
        """What `write` records: every setting, so that no later default changes its meaning."""
        return self.model_dump()

    def write(self, path: Path) -> None:
        table = {"version": VERSION} | _for_toml(self.stored())
        write_atomically(path, tomli_w.dumps(table).encode())


def read_toml(path: str | os.PathLike[str]) -> Table:
    text = read_text(Path(path), MAX_FILE_MB)
    try:
        table = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not valid TOML: {error}") from error
    check_version(table.pop("version", VERSION), VERSION, path)
    return table


def parse_assignments(assignments: Iterable[str]) -> Table:
    """["net.blocks=4"] gives {"net": {"blocks": 4}}. A value that is not TOML is taken as text."""
    tables = []
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise ValueError(f"expected KEY=VALUE, not {assignment!r}")
        tables.append({key: _parse_value(text)})
    return merge(*tables)


def merge(*tables: Mapping[str, Any], depth: int = 0) -> Table:
    """Merges nested tables, and nests dotted keys."""
    merged: Table = {}
    for table in tables:
        for dotted, value in table.items():
            key, _, rest = str(dotted).partition(".")
            if depth > MAX_DEPTH:
                raise ValueError(f"the setting {key!r:.60} is nested too deeply")
            new, old = {rest: value} if rest else value, merged.get(key)
            if isinstance(new, Mapping):
                new = merge(new, depth=depth + 1)
            if key == "rule":
                new = _merge_rule(old, new)
            elif isinstance(old, dict) and isinstance(new, dict):
                new = merge(old, new)
            merged[key] = new
    return merged


def flattened(table: Mapping[str, Any], prefix: str = "") -> Table:
    """Under dotted keys, such as "net.blocks"."""
    flat: Table = {}
    for key, value in table.items():
        is_table = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if is_table else {f"{prefix}{key}": value}
    return flat


def check_keys(keys: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for key in keys:
        if key not in known:
            raise UnknownKeyError(str(key), known)


def is_none(value: object) -> bool:
    return isinstance(value, str) and value == NONE


def _parse_value(text: str) -> Any:
    """Also takes the spellings of Python that TOML lacks: True, False, None and .5."""
    if text.lower() in ("true", "false", NONE):
        text = text.lower()
    try:
        (value,) = tomllib.loads(f"value = {re.sub(r'^[.](?=[0-9])', '0.', text)}").values()
    except (ValueError, RecursionError):
        return text
    return value


def _merge_rule(old: Any, new: Any) -> Any:
    """A rule is a table or just its name. One of another name keeps none of the old settings."""
    if isinstance(old, str) and isinstance(new, dict):
        old = {"name": old}
    elif isinstance(new, str) and isinstance(old, dict) and "name" in old:
        new = {"name": new}
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    is_another = "name" in old and "name" in new and old["name"] != new["name"]
    return new if is_another else merge(old, new)


def _for_toml(value: Any) -> Any:
    """Without None, and with NumPy's numbers as plain ones."""
    if isinstance(value, Mapping):
        return {key: _for_toml(each) for key, each in value.items()}
    if isinstance(value, bool | str):
        return value
    if isinstance(value, Iterable):
        return list(map(_for_toml, value))
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return NONE if value is None else value


def _describe(error: Mapping[str, Any], kind: type[Settings]) -> str:
    if error["type"] == "value_error":
        cause = error["ctx"]["error"]
        message = str(cause)
        if isinstance(cause, UnknownKeyError) and (places := _places(cause.key, kind)):
            message = f"unknown setting {cause.key!r}; did you mean {' or '.join(places)}?"
    elif error["type"] == "missing":
        message = "is missing"
    elif error["type"] == "model_type":
        message = f"should be a table, not {error['input']!r:.60}"
    else:
        message = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r:.60}"
    key = ".".join(map(str, error["loc"]))
    return f"{key}: {message}" if key else message


def _places(key: str, kind: type[Settings]) -> list[str]:
    """Where a key that was put in the wrong table belongs."""
    places = [repr(key)] * (key in kind.model_fields)
    for name, field in kind.model_fields.items():
        table = field.default
        inner = dict(table) if isinstance(table, Settings) else {}
        if key in (vars(table) if is_dataclass(table) else inner):
            places.append(repr(f"{name}.{key}"))
    return places
