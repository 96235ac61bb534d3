"""Regret matching and CFR, for games with simultaneous moves or hidden information."""

from pymcts.regret.catalogue import make_game
from pymcts.regret.extensive import Chance, Decision, ExtensiveGame, Terminal
from pymcts.regret.game import Game, Solution
from pymcts.regret.log import Log
from pymcts.regret.normal import NormalGame
from pymcts.regret.players import (
    CFR,
    CFRPlus,
    FixedStrategy,
    Player,
    RegretMatching,
    RegretMatchingPlus,
)
from pymcts.regret.seat import Seat
from pymcts.regret.trainer import Trainer, solve

__all__ = [
    "CFR",
    "CFRPlus",
    "Chance",
    "Decision",
    "ExtensiveGame",
    "FixedStrategy",
    "Game",
    "Log",
    "NormalGame",
    "Player",
    "RegretMatching",
    "RegretMatchingPlus",
    "Seat",
    "Solution",
    "Terminal",
    "Trainer",
    "make_game",
    "solve",
]
