"""What Go programs and their files ask of the built-in Go, beyond its rules."""

import numpy as np

from pymcts.games.game import Game, State
from pymcts.games.registry import is_builtin, spec_of

_USUAL_KOMI = 7.5
_OWN_PLANES, _ENEMY_PLANES = [0, 9], [1, 10]  # stones and territory


def is_go(game: Game) -> bool:
    return is_builtin(game, "go")


def komi_of(game: Game) -> float:
    spec = spec_of(game)
    assert spec is not None
    return float(spec.options.get("komi", _USUAL_KOMI))


def black_lead(game: Game, state: State) -> float:
    """In points of area, after komi."""
    planes = np.asarray(game.observe(state))
    lead = float(planes[_OWN_PLANES].sum() - planes[_ENEMY_PLANES].sum())
    return (-lead if game.player(state) else lead) - komi_of(game)
