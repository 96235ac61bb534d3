"""The original's `TreeNode`, read from the engine on demand."""

from typing import Any

from pymcts import _core


class NodeView:
    """A snapshot. Its children can be read until the tree is next searched or moved."""

    def __init__(
        self,
        search: _core.Search | None,
        index: int | None,
        parent: "NodeView | None" = None,
        prior: float = 1.0,
        edge: dict[str, Any] | None = None,
    ) -> None:
        self._search = search
        self._node = None if search is None or index is None else search.node(index)
        self._parent = parent
        self._P = prior
        self._n_visits: int = self._node["visits"] if self._node else 0
        # For the player who moved here.
        self._Q: float = 0.0
        if edge is not None and self._node:
            self._Q = edge["q"]
        elif self._node:
            self._Q = -self._node["value_sum"] / self._n_visits

    @property
    def _children(self) -> dict[int, "NodeView"]:
        if self._node is None:
            return {}
        children = {}
        for move, prior in self._node["priors"].items():
            edge = self._node["edges"].get(move)
            index = edge["child"] if edge else None
            children[move] = NodeView(self._search, index, self, prior, edge)
        return children

    def is_leaf(self) -> bool:
        return self._node is None or not self._node["priors"]

    def is_root(self) -> bool:
        return self._parent is None
