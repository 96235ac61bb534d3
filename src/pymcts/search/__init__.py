"""The search: of positions, of whole games, or step by step."""

from pymcts.search.config import PUCT, UCT, CustomRule, Dirichlet, Gumbel, PlayConfig, SearchConfig
from pymcts.search.evaluators import Rollout, StateEvaluator, Uniform
from pymcts.search.mcts import MCTS
from pymcts.search.play import self_play
from pymcts.search.results import Episode, Line, SearchResult, SearchStats
from pymcts.search.stepper import Stepper
from pymcts.search.view import Node
from pymcts.search.windows import Window, training_windows

# isort: split
# The inside interface: for the other packages of pymcts, and not public.
from pymcts.search.config import RULES, QuietPlay
from pymcts.search.evaluators import (
    MANY_ACTIONS,
    Evaluator,
    NetworkEvaluator,
    NewReply,
    NotCoveredError,
    Observations,
    as_evaluator,
    gets_bytes,
)
from pymcts.search.interrupts import cancelled_by
from pymcts.search.jobs import MAX_GAMES
from pymcts.search.learned import (
    COLUMNS,
    Latents,
    LearnedEvaluator,
    Requests,
    is_learned,
)
from pymcts.search.play import audit_trial, play_range
from pymcts.search.replies import check_priors, numbers, one_value, split_reply
from pymcts.search.results import warn_if_cut_off
from pymcts.search.session import Answer, Session
from pymcts.search.settings import Resources, available_cores, core_rule, fill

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
