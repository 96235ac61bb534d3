"""The stand-ins for both searches, guided and pure, and for their classes named `MCTSPlayer`."""

import inspect
import random
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts._core import Exclusive
from pymcts._support.arguments import flag, real, whole
from pymcts.compat.alphazero_gomoku.batches import Batches
from pymcts.compat.alphazero_gomoku.boards import Board, copy_board, result_for
from pymcts.compat.alphazero_gomoku.native import warn_of_python_rules
from pymcts.compat.alphazero_gomoku.tree import BoardTree, NodeView, Reply
from pymcts.compat.shortcuts import softmax
from pymcts.compat.trees import Batching, global_seed, open_session, refuse_override, search_trees
from pymcts.search.evaluators import Rollout

_ROLLOUT_MOVES = 1000
_MOVE_NOISE_ALPHA = 0.3


class _TreeSearch:
    """What the guided and the pure search share: a tree that follows the game."""

    def __init__(self, c_puct: float, n_playout: int) -> None:
        self._c_puct = real("c_puct", c_puct)
        self._n_playout = whole("n_playout", n_playout)
        self._tree: BoardTree | None = None
        refuse_override(self, "_playout")

    def update_with_move(self, last_move: int) -> None:
        """Keeps the subtree below a move of the root. Anything else, such as -1, clears it all."""
        with self._exclusive.hold():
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
        omitted = "_exclusive", "_batches"
        return {name: value for name, value in vars(self).items() if name not in omitted} | {
            "_tree": None
        }

    @cached_property
    def _exclusive(self) -> Exclusive:
        return Exclusive("MCTS")

    def _tree_at(self, board: Board, new_tree: Callable[[], BoardTree]) -> BoardTree:
        """The kept tree if its root is this board, and otherwise a new one."""
        if board.game_end()[0] or len(board.availables) == 0:
            raise ValueError("the game is over on this board, so there is nothing to search")
        if self._tree is None or not self._tree.fits(board):
            self._tree = new_tree()
        return self._tree


class MCTS(_TreeSearch):
    """AlphaZero_Gomoku's search; or slap's, if the callback takes `noise` or `slap` is true.

    `batched=True` sends several leaves to the net at once, which changes the counts. Unless the
    callback is an original's own, that needs `net`: the torch module that the callback calls, or a
    function from a stack of planes to (probabilities, values).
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
        net: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(c_puct, n_playout)
        if not callable(policy_value_fn):
            raise TypeError(f"the policy-value function must be callable, not {policy_value_fn!r}")
        if not (net is None or callable(net)):
            raise TypeError(f"net must be a torch module or a method like policy_value: {net!r}")
        names, takes_any = _parameters(policy_value_fn)
        self._slap = ("noise" in names or bool(noise)) if slap is None else flag("slap", slap)
        self._passes_noise = self._slap and ("noise" in names or takes_any)
        if noise and not self._passes_noise:
            raise ValueError("noise is added by slap's policy_value_fn(board, noise), not by this")
        self._policy = policy_value_fn
        self._is_selfplay = is_selfplay
        self.noise = noise
        self._batching = Batching.of(batched)
        self._net = net

    def get_move_probs(
        self, state: Board, temp: float = 1e-3
    ) -> tuple[tuple[int, ...], NDArray[np.float64]]:
        """Searches, and returns the root's moves with their visits ** (1 / temp), normalised."""
        temperature = max(real("temp", temp, high=1e300), 1e-300)
        with self._exclusive.hold():
            is_batched = self._prepare_batches(state)
            if self._tree is not None and self._tree.with_planes != is_batched:
                self._tree = None
            tree = self._tree_at(state, lambda: BoardTree(state, with_planes=is_batched))
            self._search(tree, is_batched)
            visits = tree.visits()
        counts = np.array(list(visits.values()))
        return tuple(visits), softmax(1 / temperature * np.log(counts + 1e-10))

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self._policy, self._net)

    def _prepare_batches(self, board: Board) -> bool:
        """Whether this search can be batched."""
        if self._batching.max_leaves == 1:
            return False
        if self._batches.callback is not self._policy:
            del self._batches
        return self._batches.prepare(board, self._evaluate)

    def _search(self, tree: BoardTree, is_batched: bool) -> None:
        # slap runs one playout fewer, and in self-play evaluates the root anew, with noise.
        playouts = whole("n_playout", self._n_playout) - self._slap
        if self._slap and self._is_selfplay:
            tree.evaluate_root(self._evaluate(copy_board(tree.board), self.noise))
        elif tree.root() is None:
            tree.evaluate_root(self._evaluate(copy_board(tree.board)))
            playouts -= 1
        batching = self._batching if is_batched else Batching()
        tree.configure(real("c_puct", self._c_puct), playouts, batching)
        if is_batched:
            self._batches.search(tree, batching.max_leaves)
        else:
            tree.run(self._evaluate)

    def _evaluate(self, board: Board, noise: Any = 0) -> Reply:
        if not self._passes_noise:
            return Reply.read(self._policy(board), board)
        reply = self._policy(board, noise) if noise else self._policy(board, noise=0)
        return Reply.read(reply, board)


def _parameters(function: Callable[..., Any]) -> tuple[set[str], bool]:
    """The names of its parameters, and whether it takes `**kwargs`."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # A function of an extension may have no signature.
        return set(), True
    return set(parameters), any(each.kind is each.VAR_KEYWORD for each in parameters.values())


class PureMCTS(_TreeSearch):
    """The search of `mcts_pure`: PUCT with equal priors, and one random game at each leaf."""

    def get_move(self, state: Board) -> int:
        """The first of the most visited moves."""
        with self._exclusive.hold():
            tree = self._tree_at(state, lambda: BoardTree(state, seed=global_seed()))
            self._search(tree)
            visits = tree.visits()
        return max(visits, key=visits.__getitem__)

    def _search(self, tree: BoardTree) -> None:
        playouts = whole("n_playout", self._n_playout) - (tree.root() is None)
        tree.configure(real("c_puct", self._c_puct), playouts, Batching())
        if tree.native:
            search_trees(open_session(tree.game, Rollout()), [tree.search])
        else:
            warn_of_python_rules(type(tree.board).__name__)
            tree.run(partial(_roll_out, random.Random(global_seed())))


def _roll_out(rng: random.Random, board: Board) -> Reply:
    """Plays one random game by the board's own rules."""
    priors = [(move, 1 / len(board.availables)) for move in board.availables]
    player, winner = board.get_current_player(), -1
    for _ in range(_ROLLOUT_MOVES):
        board.do_move(rng.choice(board.availables))
        ended, winner = board.game_end()
        if ended:
            break
    return Reply.read((priors, result_for(player, winner)), board)


class _Player:
    mcts: _TreeSearch
    player: int | None = None

    def set_player_ind(self, p: int) -> None:
        self.player = p

    def reset_player(self) -> None:
        self.mcts.update_with_move(-1)

    def __str__(self) -> str:
        return f"MCTS {self.player}"


class MCTSPlayer(_Player):
    """Plays by `MCTS`. In self-play, `explore` is the share of noise in the choice of move."""

    mcts: MCTS

    def __init__(
        self,
        policy_value_function: Callable[..., Any],
        c_puct: float = 5,
        n_playout: int = 2000,
        is_selfplay: int = 0,
        noise: Any = 0,
        explore: float = 0.25,
        *,
        slap: bool | None = None,
        batched: bool | int = False,
        net: Callable[..., Any] | None = None,
    ) -> None:
        arguments = policy_value_function, c_puct, n_playout, is_selfplay, noise
        self.mcts = MCTS(*arguments, slap=slap, batched=batched, net=net)
        self._is_selfplay = is_selfplay
        self.e = real("explore", explore, high=1)

    def get_action(self, board: Board, temp: float = 1e-3, return_prob: int = 0) -> Any:
        """A move, or with `return_prob` also the policy over all cells. None on a full board."""
        if _is_full(board):
            return None
        mcts = self.mcts
        if mcts._slap and board.last_move == -1:
            self.reset_player()
        if mcts._slap and not self._is_selfplay:
            mcts.update_with_move(board.last_move)
        moves, probabilities = mcts.get_move_probs(board, temp)
        policy = np.zeros(board.width * board.height)
        policy[list(moves)] = probabilities
        if self._is_selfplay and self.e:
            noise = np.random.dirichlet(np.full(len(moves), _MOVE_NOISE_ALPHA))
            probabilities = (1 - self.e) * probabilities + self.e * noise
        move = np.random.choice(moves, p=probabilities)
        mcts.update_with_move(move if self._is_selfplay or mcts._slap else -1)
        return (move, policy) if return_prob else move


class PureMCTSPlayer(_Player):
    """The `MCTSPlayer` of `mcts_pure`, against which both projects measure their nets."""

    mcts: PureMCTS

    def __init__(self, c_puct: float = 5, n_playout: int = 2000) -> None:
        self.mcts = PureMCTS(c_puct, n_playout)

    def get_action(self, board: Board) -> int | None:
        if _is_full(board):
            return None
        move = self.mcts.get_move(board)
        self.reset_player()
        return move


def _is_full(board: Board) -> bool:
    if len(board.availables) == 0:
        print("WARNING: there is no free cell to play")
    return len(board.availables) == 0
