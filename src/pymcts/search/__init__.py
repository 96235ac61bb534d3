"""The search: of positions, of whole games, or step by step."""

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
