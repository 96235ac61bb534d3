"""The stand-in for the class `MCTS`."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts._core import Exclusive
from pymcts._support.arguments import flag, real, whole
from pymcts.compat.alphazero_gomoku.batches import Batches
from pymcts.compat.alphazero_gomoku.boards import Board, after
from pymcts.compat.alphazero_gomoku.tree import BoardTree, Reply
from pymcts.compat.alphazero_gomoku.views import NodeView
from pymcts.compat.shortcuts import softmax
from pymcts.compat.trees import Batching, warn_of_override
from pymcts.search import Evaluator


class KeptTree:
    """What the guided and the pure search share: a tree that follows the game."""

    def __init__(self, c_puct: float, n_playout: int) -> None:
        self._c_puct = real("c_puct", c_puct)
        self._n_playout = whole("n_playout", n_playout)
        self._tree: BoardTree | None = None
        warn_of_override(self, "_playout")

    def update_with_move(self, last_move: int) -> None:
        """Keeps the subtree below a move of the root. Anything else, such as -1, clears it all."""
        with self._exclusive:
            if self._tree is not None and last_move in self._tree.visits():
                self._tree.advance(int(last_move))
            else:
                self._tree = None

    @property
    def _root(self) -> NodeView:
        search = self._tree.search if self._tree else None
        return NodeView(search, None if search is None else search.root())

    def __str__(self) -> str:
        return "MCTS"

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts with an empty tree."""
        shed = "_exclusive", "_batches"
        return {name: value for name, value in vars(self).items() if name not in shed} | {
            "_tree": None
        }

    @cached_property
    def _exclusive(self) -> Exclusive:
        return Exclusive("MCTS")

    def _visits(
        self,
        board: Board,
        plant: Callable[[], BoardTree],
        grow: Callable[[BoardTree], dict[str, Any]],
    ) -> dict[int, int]:
        """Grows the kept tree if it is this board's, else a new one."""
        if board.game_end()[0] or len(board.availables) == 0:
            raise ValueError("the game is over on this board, so there is nothing to search")
        if self._tree is None or not self._tree.fits(board):
            self._tree = plant()
        grow(self._tree)
        return self._tree.visits()


class MCTS(KeptTree):
    """AlphaZero_Gomoku's search; or slap's, if the callback takes `noise` or `slap` is true.

    `batched=True` sends several leaves to the net at once, which changes the counts.
    """

    def __init__(
        self,
        policy_value_fn: Callable[..., Any],
        c_puct: float = 5,
        n_playout: int = 10000,
        is_selfplay: int = 0,
        noise: Any = 0,
        *,
        slap: bool | None = None,
        batched: bool | int = False,
    ) -> None:
        super().__init__(c_puct, n_playout)
        if not callable(policy_value_fn):
            raise TypeError(f"the policy-value function must be callable, not {policy_value_fn!r}")
        names, takes_any = _parameters(policy_value_fn)
        self._slap = ("noise" in names or bool(noise)) if slap is None else flag("slap", slap)
        self._passes_noise = self._slap and ("noise" in names or takes_any)
        if noise and not self._passes_noise:
            raise ValueError("noise is added by slap's policy_value_fn(board, noise), not by this")
        self._policy = policy_value_fn
        self._is_selfplay = is_selfplay
        self.noise = noise
        self._batching = Batching.of(batched)

    def get_move_probs(
        self, state: Board, temp: float = 1e-3
    ) -> tuple[tuple[int, ...], NDArray[np.float64]]:
        """Searches, and returns the root's moves with their visits ** (1 / temp), normalised."""
        temperature = max(real("temp", temp, high=1e300), 1e-300)
        with self._exclusive:
            net = self._net(state)
            if self._tree is not None and self._tree.observed != (net is not None):
                self._tree = None
            visits = self._visits(
                state,
                lambda: BoardTree(state, observed=net is not None),
                lambda tree: self._grow(tree, net),
            )
        counts = np.array(list(visits.values()))
        return tuple(visits), softmax(1 / temperature * np.log(counts + 1e-10))

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self._policy)

    def _net(self, board: Board) -> Evaluator | None:
        if self._batching.most == 1:
            return None
        if self._batches.callback is not self._policy:
            del self._batches
        return self._batches.net(board, self._evaluate)

    def _grow(self, tree: BoardTree, net: Evaluator | None) -> dict[str, Any]:
        playouts = whole("n_playout", self._n_playout) - self._slap
        if self._slap and self._is_selfplay:
            tree.evaluate_root(self._evaluate(after(tree.board), self.noise))
        elif tree.root() is None:
            tree.evaluate_root(self._evaluate(after(tree.board)))
            playouts -= 1
        batching = Batching() if net is None else self._batching
        tree.configure(real("c_puct", self._c_puct), playouts, batching)
        if net is None:
            return tree.run(self._evaluate)
        return self._batches.search(tree, batching.most)

    def _evaluate(self, board: Board, noise: Any = 0) -> Reply:
        if not self._passes_noise:
            return Reply.read(self._policy(board), board)
        reply = self._policy(board, noise) if noise else self._policy(board, noise=0)
        return Reply.read(reply, board)


def _parameters(function: Callable[..., Any]) -> tuple[set[str], bool]:
    """Their names, and whether it takes any keyword."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # A function of an extension may have no signature.
        return set(), True
    return set(parameters), any(each.kind is each.VAR_KEYWORD for each in parameters.values())
