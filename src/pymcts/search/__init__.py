"""The search: of positions, of whole games, or step by step.

mcts.py, play.py, stepper.py   those three interfaces
session.py       their one way into the engine; jobs.py has its work, and loop.py its batches
config.py        the settings, which settings.py puts in the engine's terms
evaluators.py    what judges a leaf; replies.py reads its answers, and learned.py is MuZero's side
results.py       what comes back; display.py prints it, and view.py shows a kept tree
interrupts.py    how one thread ends another's searches
determinism.py   notices a game whose moves draw random numbers
audit.py         checks that each leaf gets the reply to its own input
windows.py       cuts episodes into sequences, for users' recurrent nets
"""

from pymcts.search.config import PUCT, UCT, CustomRule, Dirichlet, Gumbel, PlayConfig, SearchConfig
from pymcts.search.evaluators import Rollout, StateEvaluator, Uniform
from pymcts.search.mcts import MCTS
from pymcts.search.play import self_play
from pymcts.search.results import Episode, Line, SearchResult, SearchStats
from pymcts.search.stepper import Stepper
from pymcts.search.view import Node
from pymcts.search.windows import Window, training_windows

__all__ = [
    "MCTS",
    "PUCT",
    "UCT",
    "CustomRule",
    "Dirichlet",
    "Episode",
    "Gumbel",
    "Line",
    "Node",
    "PlayConfig",
    "Rollout",
    "SearchConfig",
    "SearchResult",
    "SearchStats",
    "StateEvaluator",
    "Stepper",
    "Uniform",
    "Window",
    "self_play",
    "training_windows",
]
