"""The trainer's game on its way to a worker, which plays that very game or refuses."""

from dataclasses import dataclass
from typing import Any, Self

import cloudpickle

from pymcts.errors import GameError
from pymcts.games import Game, Rules

_PLAY_HERE = "train locally with workers.processes = 1"


@dataclass(frozen=True)
class PackedGame:
    pickled: bytes
    constants: dict[str, dict[str, Any]]
    """The plain class attributes, by class. A worker imports the classes, and so would miss those
    that were set afterwards."""
    rules: Rules

    @classmethod
    def of(cls, game: Game) -> Self:
        constants = {name: _constants(each) for name, each in _classes(game).items()}
        return cls(pack(game, "game"), constants, Rules.of(game))

    def unpack(self) -> Game:
        """Changes the game's classes, so it is for a worker's process only."""
        game: Game = cloudpickle.loads(self.pickled)
        for name, each in _classes(game).items():
            present = _constants(each)
            for attribute, value in self.constants.get(name, {}).items():
                if attribute not in present or present[attribute] != value:
                    setattr(each, attribute, value)
        if difference := self.rules.difference(game):
            raise GameError(
                f"a worker's copy of the game has other rules: {difference}. A worker imports "
                "your modules afresh, so it sees edits to their files, and misses changes that "
                f"were made to them in memory; keep those on the game itself, or {_PLAY_HERE}"
            )
        return game

    def require_unchanged(self, game: Game) -> None:
        if difference := self.rules.difference(game):
            raise GameError(
                f"the game has changed since the workers got their copies: {difference}; "
                f"leave it as it is during a run, or {_PLAY_HERE}"
            )


def pack(thing: Any, what: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(thing))
    except Exception as error:
        raise TypeError(
            f"the {what} cannot be sent to other processes ({error}); "
            f"make it picklable, or {_PLAY_HERE}"
        ) from error


def _classes(game: Game) -> dict[str, type]:
    return {f"{each.__module__}.{each.__qualname__}": each for each in type(game).__mro__}


def _constants(owner: type) -> dict[str, Any]:
    attributes = vars(owner).items()
    return {name: value for name, value in attributes if name[:2] != "__" and _is_plain(value)}


def _is_plain(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
