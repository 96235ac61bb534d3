"""The six dictionaries in which the original keeps its statistics, as read-only views."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from pymcts import _core
from pymcts.compat.alpha_zero_general.positions import Positions


class _View(Mapping[Any, Any]):
    """One of the original's six dictionaries, read from the engine on demand."""

    def __init__(self, positions: Positions, graph: _core.Search, field: str = "") -> None:
        self._positions = positions
        self._table = positions.table
        self._graph = graph
        self._field = field

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def _visited_edges(self, key: Hashable) -> dict[int, Any]:
        index = self._graph.find(self._table[key].number) if key in self._table else None
        edges = {} if index is None else self._graph.node(index)["edges"]
        return {action: edge for action, edge in edges.items() if edge["visits"] > 0}


class ResultView(_View):
    """The result of every position that was reached, finished or not."""

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._table)

    def __getitem__(self, key: Hashable) -> Any:
        return self._table[key].result


class NodeView(_View):
    """The "priors", "mask" or "visits" of each position that the net has evaluated."""

    def __iter__(self) -> Iterator[Hashable]:
        return (key for key, position in self._table.items() if position.priors is not None)

    def __getitem__(self, key: Hashable) -> Any:
        position = self._table[key]
        if position.priors is None:
            raise KeyError(key)
        if self._field == "visits":
            return sum(edge["visits"] for edge in self._visited_edges(key).values())
        return self._positions.over_all_actions(
            position, position.priors if self._field == "priors" else 1
        )


class EdgeView(_View):
    """The "q" or "visits" of each (position, action) that has been visited."""

    def __iter__(self) -> Iterator[tuple[Hashable, int]]:
        return ((key, action) for key in self._table for action in self._visited_edges(key))

    def __getitem__(self, key: Any) -> Any:
        edges = self._visited_edges(key[0]) if isinstance(key, tuple) and len(key) == 2 else {}
        if not edges or key[1] not in edges:
            raise KeyError(key)
        return edges[key[1]][self._field]
