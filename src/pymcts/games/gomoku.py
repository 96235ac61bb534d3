"""Gomoku's choice of input planes."""

from pymcts import _core
from pymcts.games.game import Game
from pymcts.games.native import NativeGame
from pymcts.games.registry import spec_of
from pymcts.games.spec import GameSpec, parse_spec


def as_seen_by(game: Game, trained_on: str) -> Game:
    """The game with the input planes of a model that was trained on the named game.

    Only Gomoku has a choice of planes. The game that is returned accepts the states of `game`.
    """
    try:
        wanted = _gomoku_planes(parse_spec(trained_on))
    except ValueError:  # A model may record any name, and this one is not Gomoku's.
        return game
    spec = spec_of(game)
    if wanted is None or spec is None or _gomoku_planes(spec) in (None, wanted):
        return game
    return _gomoku_with_planes(str(spec), wanted)


def _gomoku_planes(spec: GameSpec) -> str | None:
    if (spec.kind, spec.name) != ("builtin", "gomoku"):
        return None
    planes = spec.options.get("planes")
    return planes if planes in ("slap", "flipped") else "stones"


def _gomoku_with_planes(name: str, planes: str) -> Game:
    """Keeps the name of the original game, because a state is only accepted under its name."""
    options = parse_spec(name).options | {"planes": planes}
    recreate = _gomoku_with_planes, (name, planes)
    return NativeGame(name, _core.builtin_table("gomoku", options), options, recreate)
