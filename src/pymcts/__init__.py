"""A fast Monte Carlo tree search for PyTorch. Importing it does not load torch."""

from typing import TYPE_CHECKING

from pymcts._support.lazy import lazy_names
from pymcts.errors import AuditError, Error, EvaluatorError, FileError, GameError
from pymcts.games import CHANCE, Game, GridSpec, Symmetry, check_game, get_include, make_game
from pymcts.search import (
    MCTS,
    PUCT,
    UCT,
    CustomRule,
    Dirichlet,
    Episode,
    Gumbel,
    PlayConfig,
    Rollout,
    SearchConfig,
    SearchResult,
    SearchStats,
    StateEvaluator,
    Stepper,
    Uniform,
    self_play,
)
from pymcts.solving import Problem, Solution, solve

if TYPE_CHECKING:
    from pymcts import nn as nn
    from pymcts.arena import Agent
    from pymcts.nn import load_model
    from pymcts.training import train

__version__ = "0.3.0"

__all__ = [
    "CHANCE",
    "MCTS",
    "PUCT",
    "UCT",
    "Agent",
    "AuditError",
    "CustomRule",
    "Dirichlet",
    "Episode",
    "Error",
    "EvaluatorError",
    "FileError",
    "Game",
    "GameError",
    "GridSpec",
    "Gumbel",
    "PlayConfig",
    "Problem",
    "Rollout",
    "SearchConfig",
    "SearchResult",
    "SearchStats",
    "Solution",
    "StateEvaluator",
    "Stepper",
    "Symmetry",
    "Uniform",
    "check_game",
    "get_include",
    "load_model",
    "make_game",
    "self_play",
    "solve",
    "train",
]

__getattr__, __dir__ = lazy_names(
    __name__, {"Agent": "arena", "load_model": "nn", "nn": "nn", "train": "training"}
)
