"""One search tree over a `Board`, under the native rules where they are the board's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.compat.alphazero_gomoku.boards import Board, PythonRules, copy_board, same_position
from pymcts.compat.alphazero_gomoku.native import find_native_rules, warn_of_python_rules
from pymcts.compat.trees import Batching, open_session, search_trees
from pymcts.errors import EvaluatorError
from pymcts.search.replies import check_priors, numbers, one_value, split_reply

_SOURCE = "policy_value_fn"


@dataclass(frozen=True)
class Reply:
    """What the callback said about one board."""

    moves: list[int]
    priors: NDArray[np.float64]
    """For every cell."""
    value: float

    @classmethod
    def read(cls, reply: Any, board: Board) -> "Reply":
        pairs, value = split_reply(_SOURCE, reply)
        try:
            moves, priors = zip(*pairs, strict=True)
        except (TypeError, ValueError):
            raise EvaluatorError(f"{_SOURCE} must give at least one (move, probability)") from None
        cells, given = numbers(_SOURCE, moves), numbers(_SOURCE, priors).ravel()
        spread = np.zeros(board.width * board.height)
        if cells.dtype.kind not in "iu" or cells.min() < 0 or cells.max() >= len(spread):
            raise EvaluatorError(f"{_SOURCE} gave a move that is no cell of the board")
        if cells.shape != given.shape:
            raise EvaluatorError(f"{_SOURCE} must give one probability with each move")
        check_priors(_SOURCE, given)
        spread[cells] = given
        return cls(cells.tolist(), spread, one_value(_SOURCE, value))

    def to_engine(self, scheduler: _core.Scheduler) -> tuple[NDArray[Any], NDArray[Any]]:
        """Answers the one waiting leaf, whose moves become the callback's, in its order."""
        scheduler.set_moves(0, self.moves)
        return self.priors, np.array([self.value])


class BoardTree:
    def __init__(self, board: Board, *, with_planes: bool = False, seed: int = 0) -> None:
        """`with_planes`: whether the engine is to make the board's planes, for a net."""
        self.board = copy_board(board)
        """A copy of the root's board."""
        self.with_planes = with_planes
        native = find_native_rules(board)
        usable = native is not None and (native.has_planes or not with_planes)
        state = native.state_of(board) if native and usable else None
        self.native = None if state is None else native
        if with_planes and not self.native:
            warn_of_python_rules(type(board).__name__)
        game = self.native.game if self.native else PythonRules(board, with_planes=with_planes)
        self.game = game
        self._session = open_session(game)
        self.search = self._session.new_tree(seed)
        self.search.set_root(game.initial_state() if state is None else state)

    def root(self) -> dict[str, Any] | None:
        """The root's statistics, or None until it has been evaluated."""
        index = self.search.root()
        return None if index is None else self.search.node(index)

    def visits(self) -> dict[int, int]:
        """The visits of every move at the root, in the callback's order."""
        root = self.root() or {"priors": {}, "edges": {}}
        edges = root["edges"]
        return {move: edges[move]["visits"] if move in edges else 0 for move in root["priors"]}

    def advance(self, move: int) -> None:
        self.board = copy_board(self.board, [move])
        self.search.advance(move)

    def configure(self, c: float, simulations: int, batching: Batching) -> None:
        rule = _core.GomokuPuct()
        rule.c = c
        self.search.configure(batching.settings(rule, simulations))

    def evaluate_root(self, reply: Reply) -> None:
        """Counts as one visit. A root that has been evaluated before keeps its children."""
        if set(reply.moves) == set(self.visits()):
            self.search.refresh_root(reply.priors.tolist(), reply.value)
            return
        self.search.discard_tree()
        self.configure(0, 0, Batching())
        search_trees(self._session, [self.search], answer=reply.to_engine)

    def run(self, evaluate: Callable[[Board], Reply]) -> None:
        """Searches one leaf at a time. `evaluate` gets a board that it may change."""

        def reply(scheduler: _core.Scheduler) -> tuple[NDArray[Any], NDArray[Any]]:
            if self.native:
                board = copy_board(self.board, scheduler.paths()[0])
            else:
                board = copy_board(scheduler.states()[0].board)
            return evaluate(board).to_engine(scheduler)

        search_trees(self._session, [self.search], answer=reply)

    def fits(self, board: Board) -> bool:
        """Whether the root is this position, and the native rules, if in use, still apply."""
        return same_position(self.board, board) and self.native in (None, find_native_rules(board))


class NodeView:
    """The original's `TreeNode`. Its children can be read until the tree is searched or moved."""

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
