"""The search: of positions, of whole games, or step by step."""

from pymcts.search.config import PUCT, UCT, Dirichlet, Gumbel, PlayConfig, SearchConfig
from pymcts.search.evaluators import Rollout, Uniform
from pymcts.search.mcts import MCTS
from pymcts.search.play import self_play
from pymcts.search.results import Episode, SearchResult, SearchStats
from pymcts.search.stepper import Stepper
from pymcts.search.windows import Window, training_windows

__all__ = [
    "MCTS",
    "PUCT",
    "UCT",
    "Dirichlet",
    "Episode",
    "Gumbel",
    "PlayConfig",
    "Rollout",
    "SearchConfig",
    "SearchResult",
    "SearchStats",
    "Stepper",
    "Uniform",
    "Window",
    "self_play",
    "training_windows",
]
