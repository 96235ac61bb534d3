"""Keeps an arena's finished games, however it ends."""

import os
import secrets
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Self

from pymcts._support.signals import before_fatal_signal, signals_deferred
from pymcts.arena.files import save_matches, save_pgn, save_sgf
from pymcts.arena.match import Match
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.registry import is_builtin

_GAME_FORMATS = {".sgf": ("go", save_sgf), ".pgn": ("chess", save_pgn)}
_PLAY_PER_SAVE = 20  # Play goes on for this many times as long as the last save took.
_QUICK_SAVE = 0.1  # If a save takes fewer seconds than this, each match also ends with one.


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during play. `matches` holds every opening whose games had all ended.

    Against an outside program, it holds every finished game.
    """

    def __init__(self, matches: Sequence[Match] = ()) -> None:
        super().__init__()
        self.matches = tuple(matches)


class Scorebook:
    """The matches of one arena so far, and the file that keeps them.

    Any exception that leaves its `with` block gets them as `matches`. A command, its round robin
    and each match all enter the same scorebook, and the outermost block writes the file as it ends.
    The file is also written during play, in case of a crash.
    """

    def __init__(self, game: Game, path: str | os.PathLike[str] | None) -> None:
        self._path = None if path is None else Path(path)
        self._save = _writer(game, self._path.suffix.lower() if self._path else "")
        if self._path is not None and self._path.is_dir():
            raise ValueError(f"cannot save the games to {self._path}, which is a folder")
        self._readers: list[Callable[[], Match | None]] = []  # Each gives one match so far.
        self._depth, self._signals = 0, ExitStack()
        self._has_unsaved = False
        self._save_seconds = self._next_save = 0.0

    @classmethod
    def of(cls, game: Game, save: "str | os.PathLike[str] | Scorebook | None") -> "Scorebook":
        return save if isinstance(save, Scorebook) else cls(game, save)

    @property
    def matches(self) -> tuple[Match, ...]:
        return tuple(match for read in self._readers if (match := read()))

    def begin_match(self, so_far: Callable[[], Match | None]) -> None:
        """`so_far` is called only to save or to report, since building a `Match` takes time."""
        self._readers.append(so_far)

    def end_match(self, match: Match) -> None:
        self._readers[-1] = lambda: match
        if self._save_seconds < _QUICK_SAVE:
            self._next_save = 0.0
        self.save_if_due(has_new_games=False)

    def save_if_due(self, has_new_games: bool) -> None:
        """Writes the file if games have ended, unless the last save was too recent."""
        self._has_unsaved |= has_new_games
        if self._path and self._has_unsaved and (start := time.monotonic()) >= self._next_save:
            with suppress(FileError):  # The disk may have room again by the end.
                self._write(self._path)
                self._has_unsaved = False
            self._save_seconds = time.monotonic() - start
            self._next_save = time.monotonic() + _PLAY_PER_SAVE * self._save_seconds

    def __enter__(self) -> Self:
        if self._path and self._depth == 0:
            self._signals.enter_context(
                before_fatal_signal(partial(self._write_or_rescue, self._path))
            )
        self._depth += 1
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._depth -= 1
        if self._path and self._depth == 0:
            with self._signals, signals_deferred():
                if self._has_unsaved or error is not None:
                    self._write_or_rescue(self._path)
        if isinstance(error, KeyboardInterrupt):
            raise Interrupted(self.matches) from None
        if error is not None:
            vars(error)["matches"] = self.matches  # An exception may forbid setattr.

    def _write_or_rescue(self, path: Path) -> None:
        """If `path` cannot be written, the games go to a temporary file, which the error names."""
        try:
            self._write(path)
        except FileError as error:
            spare = Path(tempfile.gettempdir(), f"pymcts-games-{secrets.token_hex(4)}{path.suffix}")
            with suppress(FileError):
                self._write(spare)
                error.args = (f"{error}; the games are in {spare} instead",)
            vars(error)["matches"] = self.matches
            raise

    def _write(self, path: Path) -> None:
        if matches := self.matches:
            self._save(matches, path)


def _writer(game: Game, suffix: str) -> Callable[[Sequence[Match], Path], None]:
    if suffix not in _GAME_FORMATS:
        return save_matches
    name, save = _GAME_FORMATS[suffix]
    if not is_builtin(game, name):
        kind = suffix[1:].upper()
        raise ValueError(
            f"only games of {name} can be saved as {kind}; give the file another suffix"
        )
    return partial(save, game)
