"""Where `make_game` got a game from, so that a copy or another process gets the same game."""

import difflib
import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from pymcts import _core
from pymcts.games import native, plugin, python_file
from pymcts.games.game import Game
from pymcts.games.openspiel import OpenSpielGame
from pymcts.games.spec import GameSpec


@dataclass(frozen=True)
class Code:
    """A Python file or a compiled plug-in as it was loaded. The file may have changed since."""

    path: Path
    content: bytes
    module: str = ""
    """The name that a Python file runs under."""


class Origin:
    """Pickles a game as its code, its options and its attributes.

    The copy is constructed afresh before it gets the attributes, because a constructor may make
    things that cannot be pickled, such as a lock or an open file.
    """

    def __init__(self, game: Game, spec: GameSpec, code: Code | None) -> None:
        self.spec = spec
        self._code = code
        self._constructed = dict(vars(game))

    def reduce(self, game: Game) -> tuple[Any, ...]:
        attributes = {name: value for name, value in vars(game).items() if name != "_origin"}
        remade = [name for name in attributes if self._is_left_to_constructor(game, name)]
        sent = {name: value for name, value in attributes.items() if name not in remade}
        return _restore, (self.spec, self._code, remade, _dumps(sent, game))

    def _is_left_to_constructor(self, game: Game, name: str) -> bool:
        value = vars(game)[name]
        if name not in self._constructed or value is not self._constructed[name]:
            return False
        if self.spec.kind != "python":
            return True
        # A user's constructor may draw random numbers, and what it made may be changed in place.
        try:
            _dumps(value, game)
        except Exception:  # Each type has its own way to refuse.
            return True
        return False


def construct(spec: GameSpec, code: Code | None) -> Game:
    """The game that `spec` names. `code` is None for a built-in game or one of OpenSpiel's."""
    game: Game
    if code is None and spec.kind == "openspiel":
        game = OpenSpielGame(spec.name)
    elif code is None:
        game = builtin_game(spec.name, spec.options)
    elif spec.kind == "python":
        module = python_file.run_file(code.path, code.content, code.module)
        game = python_file.game_from(module, spec.class_name, spec.options)
    else:
        table = plugin.load_table(plugin.file_holding(code.content, code.path))
        game = native.NativeGame(table, spec.options, (_remake, (str(spec), spec, code)))
    vars(game)["_origin"] = Origin(game, spec, code)
    return game


def builtin_game(name: str, options: dict[str, str]) -> native.NativeGame:
    if name not in native.BUILTIN:
        close = difflib.get_close_matches(name.lower(), native.BUILTIN, n=1)
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        raise ValueError(
            f"unknown game {name!r}{hint}; choose {', '.join(native.BUILTIN)}, "
            "openspiel:NAME, FILE.py:CLASS or FILE.cpp"
        )
    spec = GameSpec("builtin", name, options=options)
    recreate = _remake, (str(spec), spec, None)
    return native.NativeGame(_core.builtin_table(name, options), options, recreate)


def _remake(_name: str, spec: GameSpec, code: Code | None) -> Game:
    return construct(spec, code)


def _restore(spec: GameSpec, code: Code | None, remade: list[str], sent: bytes) -> Game:
    game = construct(spec, code)
    attributes = vars(game)
    for name in attributes.keys() - {"_origin", *remade}:
        del attributes[name]
    attributes.update(_Unpickler(sent, game).load())
    return game


def _dumps(value: object, game: Game) -> bytes:
    _Pickler(file := io.BytesIO(), game).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves a mark where an attribute leads back to the game, as a bound method does."""

    def __init__(self, file: io.BytesIO, game: Game) -> None:
        super().__init__(file)
        self._game = game

    def persistent_id(self, value: object) -> str | None:
        return "game" if value is self._game else None


class _Unpickler(pickle.Unpickler):
    """Puts the new game where the marks are."""

    def __init__(self, content: bytes, game: Game) -> None:
        super().__init__(io.BytesIO(content))
        self._game = game

    def persistent_load(self, _mark: object) -> Game:
        return self._game
