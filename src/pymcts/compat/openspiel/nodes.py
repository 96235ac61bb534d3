"""The nodes that `mcts_search` returns."""

import math
from functools import cached_property
from typing import Any

import pyspiel
from open_spiel.python.algorithms.mcts import SearchNode

from pymcts import _core


class Node(SearchNode):  # type: ignore[misc]
    """A `SearchNode` that is filled from the engine's tree as it is read."""

    def __init__(
        self, tree: _core.Search, index: int | None, action: int | None, player: int, prior: float
    ) -> None:
        self._tree = tree
        self._node = None if index is None else tree.node(index)
        self.action = action
        self.player = player
        self.prior = prior
        self.explore_count = self._node["visits"] if self._node else 0
        self.outcome = self._node["outcome"] if self._node else None
        self.total_reward = 0.0

    @classmethod
    def root(cls, tree: _core.Search) -> "Node":
        root = cls(tree, tree.root(), None, tree.root_state().seat, 1)
        assert root._node is not None
        root.total_reward = root._node["value_sum"]
        return root

    @cached_property
    def children(self) -> list["Node"]:
        node = self._node
        if node and node["edges"] and node["state"].kind == "before chance":
            (only,) = node["edges"].values()
            node = self._tree.node(only["child"])
        if not node or not node["edges"]:
            return []
        return [self._child(node, action, prior) for action, prior in node["priors"].items()]

    def _child(self, node: dict[str, Any], action: int, prior: float) -> "Node":
        position, edge = node["state"], node["edges"].get(action)
        by_chance = position.kind == "chance"
        player = int(pyspiel.PlayerId.CHANCE) if by_chance else position.seat
        child = Node(self._tree, edge["child"] if edge else None, action, player, prior)
        if edge:
            mean = _for_seat(position, edge["q"]) if by_chance else edge["q"]
            child.total_reward = mean * edge["visits"]
        return child


def _for_seat(position: Any, mean: float) -> float:
    """A chance outcome's mean return for whoever chose before it, from that of seat 0.

    The engine keeps only seat 0's. Seat 1's follows in a constant-sum game, and any other is NaN.
    """
    if position.seat == 0:
        return mean
    game = position.state.get_game()
    total = game.utility_sum() if game.num_players() == 2 else None
    return math.nan if total is None else float(total - mean)
