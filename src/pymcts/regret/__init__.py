"""Regret matching and CFR, for games with simultaneous moves or hidden information.

sequence_form.py   one player's decisions as a flat array
game.py            payoffs and exploitability; normal-form games
extensive.py       games that are enumerated from their rules
catalogue.py       games by name
players.py         the learners
trainer.py         runs them
log.py             records their strategies, which plot.py draws
"""

from pymcts.regret.catalogue import make_game
from pymcts.regret.extensive import Chance, Decision, ExtensiveGame, Terminal
from pymcts.regret.game import Game, NormalGame, Solution
from pymcts.regret.log import Log
from pymcts.regret.players import (
    CFR,
    CFRPlus,
    FixedStrategy,
    Player,
    RegretMatching,
    RegretMatchingPlus,
)
from pymcts.regret.sequence_form import Seat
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
