"""Copies and pickles of a game from `make_game`, whose class no other process could import."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle

from pymcts.games.game import Game
from pymcts.games.spec import GameSpec


class Origin:
    """How a game was made, kept in its `_origin`. It pickles the game as that and its attributes.

    The copy is constructed afresh before it gets the attributes, because a constructor may make
    things that cannot be pickled, such as a lock or an open file.
    """

    def __init__(self, game: Game, spec: GameSpec, construct: Callable[[], Game]) -> None:
        self.spec = spec
        self._construct = construct
        self._constructed = dict(vars(game))

    def reduce(self, game: Game) -> tuple[Any, ...]:
        attributes = {name: value for name, value in vars(game).items() if name != "_origin"}
        remade = [name for name in attributes if self._is_left_to_constructor(game, name)]
        sent = {name: value for name, value in attributes.items() if name not in remade}
        return _restore, (self._construct, remade, _dumps(sent, game))

    def _is_left_to_constructor(self, game: Game, name: str) -> bool:
        value = vars(game)[name]
        if name not in self._constructed or value is not self._constructed[name]:
            return False
        if self.spec.kind != "python":
            return True
        # A user's constructor may draw random numbers, and its objects may have been changed in
        # place since. So everything that can be pickled is sent.
        try:
            _dumps(value, game)
        except Exception:  # Each type has its own way to refuse.
            return True
        return False


def _restore(construct: Callable[[], Game], remade: list[str], sent: bytes) -> Game:
    game = construct()
    attributes = vars(game)
    for name in attributes.keys() - {"_origin", *remade}:
        del attributes[name]
    attributes.update(_Unpickler(sent, game).load())
    return game


def _dumps(value: object, game: Game) -> bytes:
    _Pickler(file := io.BytesIO(), game).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes a placeholder where an attribute refers to the game, as a bound method does."""

    def __init__(self, file: io.BytesIO, game: Game) -> None:
        super().__init__(file)
        self._game = game

    def persistent_id(self, value: object) -> str | None:
        return "game" if value is self._game else None


class _Unpickler(pickle.Unpickler):
    """Puts the new game where the placeholders are."""

    def __init__(self, content: bytes, game: Game) -> None:
        super().__init__(io.BytesIO(content))
        self._game = game

    def persistent_load(self, _placeholder: object) -> Game:
        return self._game
