"""Stand-ins for the search, trainer and arena of alpha-zero-general and alpha-nagibator."""

from pymcts.compat.alpha_zero_general.adapter import GameAdapter
from pymcts.compat.alpha_zero_general.arena import Arena
from pymcts.compat.alpha_zero_general.coach import Coach
from pymcts.compat.alpha_zero_general.mcts import MCTS

__all__ = ["MCTS", "Arena", "Coach", "GameAdapter"]
