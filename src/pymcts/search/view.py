"""A read-only view of the tree that an `MCTS` keeps."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pymcts import _core
from pymcts._support.arguments import whole
from pymcts._support.text import printable
from pymcts.games import CHANCE, Game
from pymcts.games.game import State, hides_information
from pymcts.games.native import user_state
from pymcts.search.display import Move, MoveTable, assessment

_MANY_WORLDS = -1  # With hidden information, the index of a child: its move leads to no one node.


class Lease:
    """The Nodes' access to a tree. The MCTS ends it when their indices lose their meaning."""

    def __init__(
        self, game: Game, tree: _core.Search, exclusive: _core.Exclusive, is_learned: bool
    ) -> None:
        self.game, self.is_learned = game, is_learned
        self.hides = hides_information(game) and not is_learned
        self._tree: _core.Search | None = tree
        self._exclusive = exclusive

    @property
    def has_ended(self) -> bool:
        return self._tree is None

    def end(self) -> None:
        self._tree = None

    @contextmanager
    def reading(self) -> Iterator[_core.Search]:
        with self._exclusive.hold():
            if self._tree is None:
                raise RuntimeError(
                    "this node's tree is gone: the MCTS has since advanced, searched another "
                    "state or got new weights. Read mcts.root again"
                )
            yield self._tree


class Node:
    """A position in the tree, and the move that led to it. It follows the tree as that grows."""

    __slots__ = ("_edge_index", "_index", "_lease", "_parent", "_seat")

    def __init__(
        self,
        lease: Lease,
        index: int | None,
        parent: int | None = None,
        edge_index: int = 0,
        seat: int = 0,
    ) -> None:
        """`index` is None for the root, which may have no node yet. `seat` was the last to move."""
        self._lease, self._index, self._seat = lease, index, seat
        self._parent, self._edge_index = parent, edge_index

    @property
    def state(self) -> State:
        """None below the root of a learned model's tree, or of one with hidden information."""
        if self._is_latent:
            return None
        with self._lease.reading() as tree:
            state = tree.root_state() if self._index is None else tree.state(self._index)
        return user_state(self._lease.game, state)

    @property
    def player(self) -> int | None:
        """The seat to move, `CHANCE`, or None if the game is over or the state is latent."""
        if self._is_latent:
            return None
        game, state = self._lease.game, self.state
        return None if game.is_terminal(state) else int(game.player(state))

    @property
    def visits(self) -> int:
        """Of the move that led here. The root's are those of its moves, and its own evaluation."""
        return int((self._edge() or self._node()).get("visits", 0))

    @property
    def value(self) -> float | None:
        """The expected return of the seat to move; or once the game is over, of the last to move.

        None where chance is to move, unless that is proven, and at a root that awaits its search.
        """
        return self._node().get("value")

    @property
    def proven(self) -> float | None:
        """`value` if it is exact, and else None."""
        return self._node().get("proven")

    @property
    def prior(self) -> float | None:
        """Of the move that led here, without noise; or an outcome's probability."""
        return self._edge().get("prior")

    @property
    def q(self) -> float | None:
        """The expected return of the seat that chose the move. None if no seat did."""
        return self._edge().get("q")

    @property
    def children(self) -> dict[int, "Node"]:
        """By action or outcome, for the moves that have been tried."""
        node, children = self._node(), {}
        seat = node["player"] if node.get("player") not in (None, CHANCE) else self._seat
        with self._lease.reading() as tree:
            for edge_index in range(node.get("edges", 0)):
                edge = tree.view_edge(node["index"], edge_index)
                index = _MANY_WORLDS if self._lease.hides else edge["child"]
                if index is not None:
                    child = Node(self._lease, index, node["index"], edge_index, seat)
                    children[edge["action"]] = child
        return dict(sorted(children.items()))

    def to_dot(self, depth: int = 2) -> str:
        """Graphviz text for this node and `depth` moves below it. A shared node is drawn once."""
        depth = whole("depth", depth)
        lines = ["digraph tree {", "  node [shape=box, style=rounded];"]
        names, queue = {self: "n0"}, deque([(self, 0)])
        while queue:
            node, level = queue.popleft()
            lines.append(f"  {names[node]} [label={_quoted(*node._description())}];")
            for move, child in node._moves() if level < depth else ():
                if child not in names:
                    names[child] = f"n{len(names)}"
                    queue.append((child, level + 1))
                q = [] if move.q is None else [f"q {move.q:+z.2f}"]
                label = _quoted(move.name, f"n {move.visits:,}", f"p {move.prior:.0%}", *q)
                width = 1 + 4 * move.visits / max(self.visits, move.visits, 1)
                arrow = f"{names[node]} -> {names[child]}"
                lines.append(f"  {arrow} [label={label}, penwidth={width:.1f}];")
        return "\n".join([*lines, "}\n"])

    def __eq__(self, other: object) -> bool:
        """Equal for the same node, whichever move led to it."""
        return isinstance(other, Node) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        if self._lease.has_ended:
            return "<Node of a tree that is gone>"
        return f"<Node: {self._title()}>"

    def __str__(self) -> str:
        return repr(self) if self._lease.has_ended else self._table().text()

    def _repr_html_(self) -> str | None:
        return None if self._lease.has_ended else self._table().html()

    @property
    def _is_latent(self) -> bool:
        return (self._lease.is_learned or self._lease.hides) and self._index is not None

    @property
    def _identity(self) -> tuple[Lease, int | None, int]:
        return self._lease, self._index, self._edge_index if self._index == _MANY_WORLDS else 0

    def _node(self) -> dict[str, Any]:
        if self._index == _MANY_WORLDS:
            return {}
        with self._lease.reading() as tree:
            index = tree.root() if self._index is None else self._index
            if index is not None:
                return tree.view_node(index, self._seat) | {"index": index}
        if self.player is not None:
            return {}
        # A root where the game is over has no node.
        result = float(self._lease.game.rewards(self.state)[self._seat])
        return {"value": result, "proven": result}

    def _edge(self) -> dict[str, Any]:
        with self._lease.reading() as tree:
            return {} if self._parent is None else tree.view_edge(self._parent, self._edge_index)

    def _moves(self) -> list[tuple[Move, "Node"]]:
        """The most visited first."""
        state = self.state
        name = str if self._is_latent else partial(self._lease.game.action_name, state)
        moves = [
            (Move(name(action), child.visits, child.prior or 0, child.q), child)
            for action, child in self.children.items()
        ]
        return sorted(moves, key=lambda pair: -pair[0].visits)

    def _description(self) -> list[str]:
        player, value = self.player, self.value
        turn = {None: "game over", CHANCE: "chance"}.get(player, f"seat {player} to move")
        turn = "imagined" if self._is_latent else turn
        return [turn] if value is None else [turn, assessment(value, self.proven)]

    def _title(self) -> str:
        return ", ".join([*self._description(), f"visits {self.visits:,}"])

    def _table(self) -> MoveTable:
        return MoveTable(self._title(), [move for move, _ in self._moves()])


def _quoted(*lines: str) -> str:
    """A Graphviz string that shows the lines as they are."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'
