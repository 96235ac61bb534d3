"""The player `pure:N`: AlphaZero_Gomoku's search without a net, which published results use."""

from dataclasses import dataclass
from typing import Any

from pymcts import _core
from pymcts.search import PUCT, SearchConfig
from pymcts.search.settings import core_rule


@dataclass(frozen=True)
class GomokuPUCT(PUCT):
    """AlphaZero_Gomoku's formula: an untried move has Q = 0, and ties go to the lowest action."""

    c: float = 5.0


@core_rule.register
def _gomoku_puct(rule: GomokuPUCT) -> Any:
    core = _core.GomokuPuct()
    core.c = rule.c
    return core


def pure_config(playouts: int) -> SearchConfig:
    """With `Rollout()`, AlphaZero_Gomoku's pure MCTS, whose first playout only expands the root."""
    return SearchConfig(max(playouts - 1, 0), rule=GomokuPUCT(), solver=False, leaves=1)
