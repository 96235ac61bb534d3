"""Gomoku has several sets of input planes, and each model must be shown its own."""

import re

from pymcts import _core
from pymcts.games.game import Game
from pymcts.games.native import NativeGame
from pymcts.games.registry import describe_game
from pymcts.games.spec import parse_spec


def as_seen_by(game: Game, trained_on: str) -> Game:
    """`game`; or, if the named game is Gomoku with other planes, a twin that shares its states."""
    wanted, present = _planes(trained_on), _planes(describe_game(game))
    if wanted is None or present in (None, wanted) or not isinstance(game, NativeGame):
        return game
    return _twin(game.initial_state().game, wanted)


def _planes(description: str) -> str | None:
    if description.partition(":")[0] != "gomoku":
        return None
    found = re.search(r"planes=(slap|flipped)\b", description)
    return found[1] if found else "stones"


def _twin(name: str, planes: str) -> Game:
    options = parse_spec(name).options | {"planes": planes}
    return NativeGame(_core.builtin_table("gomoku", options), options, (_twin, (name, planes)))
