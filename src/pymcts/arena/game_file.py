"""Matches as a JSON file, with every game in a form that replays."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from pymcts.arena.match import Match
from pymcts.errors import FileError
from pymcts.files import write_atomically

_FORMAT = "pymcts-games"
_VERSION = 1
_MAX_BYTES = 1_000_000_000


def save_matches(matches: Iterable[Match], path: str | os.PathLike[str]) -> None:
    content = {"format": _FORMAT, "version": _VERSION, "matches": list(map(asdict, matches))}
    write_atomically(Path(path), json.dumps(content).encode() + b"\n")


def load_matches(path: str | os.PathLike[str]) -> list[Match]:
    from pydantic import TypeAdapter, ValidationError

    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise FileError(f"{path} is larger than {_MAX_BYTES:,} bytes")
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not JSON: {error}") from None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise FileError(f"{path} is not a file of games from `pymcts arena --save`")
    if content.get("version") != _VERSION:
        raise FileError(
            f"{path} has format version {content.get('version')!r}, but this pymcts reads "
            f"version {_VERSION}"
        )
    try:
        matches = TypeAdapter(list[Match]).validate_python(content.get("matches"))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ("matches", *fault["loc"])))
        raise FileError(f"{path} is damaged at {place}: {fault['msg']}") from None
    return matches
