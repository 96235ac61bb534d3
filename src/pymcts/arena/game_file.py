"""Matches as a JSON file, with every game in a form that replays."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from pymcts._support.files import check_version, write_atomically
from pymcts._support.text import read_json
from pymcts.arena.match import Match
from pymcts.errors import FileError

_FORMAT = "pymcts-games"
_VERSION = 1
_MAX_MB = 1024


def save_matches(matches: Iterable[Match], path: str | os.PathLike[str]) -> None:
    """Writes the file of `pymcts arena --save`."""
    if not isinstance(matches, Iterable):
        raise TypeError(f"matches must be a list, such as [match], not a {type(matches).__name__}")
    matches = list(matches)
    if not all(isinstance(match, Match) for match in matches):
        raise TypeError("matches must hold only Match objects, as from play_match")
    content = {"format": _FORMAT, "version": _VERSION, "matches": list(map(asdict, matches))}
    write_atomically(Path(path), json.dumps(content).encode() + b"\n")


def load_matches(path: str | os.PathLike[str]) -> list[Match]:
    """Reads the file of `pymcts arena --save`."""
    from pydantic import TypeAdapter, ValidationError

    content = read_json(Path(path), _MAX_MB)
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise FileError(f"{path} is not a file of games from `pymcts arena --save`")
    check_version(content.get("version"), _VERSION, path)
    try:
        return TypeAdapter(list[Match]).validate_python(content.get("matches"))
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        place = ".".join(map(str, ("matches", *fault["loc"])))
        raise FileError(f"{path} is damaged at {place}: {reason}") from None
