"""The files that `--records` names, as one series of games."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pymcts._support.optional import require
from pymcts.arena.files import load_matches
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.registry import is_builtin
from pymcts.records.record import Readers, Record
from pymcts.records.saved import saved_games


class _Format(NamedTuple):
    game: str
    package: str


_FORMATS = {".pgn": _Format("chess", "chess"), ".sgf": _Format("go", "sgfmill")}


def record_files(paths: Iterable[str | os.PathLike[str]], game: Game) -> list[Path]:
    """A folder stands for the files below it in the game's own format. Refuses a wrong name."""
    own = next((end for end, each in _FORMATS.items() if is_builtin(game, each.game)), ".json")
    files = []
    for path in map(Path, paths):
        if path.is_dir():
            below = sorted(x for x in path.rglob("*") if x.suffix.lower() == own and x.is_file())
            if not below:
                raise FileError(f"{path} holds no {own} file")
            files += below
        elif not path.is_file():
            raise FileError(f"there is no file or folder {path}")
        else:
            if path.suffix.lower() not in _FORMATS:
                _require_saved_games(path)
            files.append(path)
    for suffix, path in {path.suffix.lower(): path for path in files}.items():
        if form := _FORMATS.get(suffix):
            if suffix != own:
                raise FileError(f"{path}: {suffix[1:].upper()} is only for the game {form.game}")
            require(f"reading {suffix[1:].upper()}", form.package, error=FileError)
    return files


def _require_saved_games(path: Path) -> None:
    try:
        load_matches(path)
    except FileError as error:
        kinds = "FILE.pgn or FILE.sgf, unpacked, or games that the arena saved"
        raise FileError(f"{error}. Records are {kinds}") from None


def recorded_games(files: Iterable[Path], game: Game) -> Iterator[tuple[str, Callable[[], Record]]]:
    """Where each game is, and its function from `Readers`. A file that fails counts as one more."""
    for path in files:
        number = 0
        try:
            for number, read in enumerate(_readers(path, game), 1):
                yield f"{path}, game {number:,}", read
            if not number:
                yield str(path), partial(_refuse, "it holds no game")
        except (OSError, UnicodeError, FileError) as error:
            yield str(path), partial(_refuse, str(error))


def _readers(path: Path, game: Game) -> Readers:
    """Two of the formats need an optional package."""
    if path.suffix.lower() == ".pgn":
        from pymcts.records.pgn import pgn_games

        return pgn_games(path, game)
    if path.suffix.lower() == ".sgf":
        from pymcts.records.sgf import sgf_games

        return sgf_games(path, game)
    return saved_games(path, game)


def _refuse(reason: str) -> Record:
    raise ValueError(reason)
