"""The pure search: the same formula, with equal priors and one random game at each leaf."""

import random
from functools import partial
from typing import Any

from pymcts._support.arguments import real, whole
from pymcts.compat.alphazero_gomoku.boards import Board, result_for
from pymcts.compat.alphazero_gomoku.mcts import KeptTree
from pymcts.compat.alphazero_gomoku.standard import report_own_rules
from pymcts.compat.alphazero_gomoku.tree import BoardTree, Reply
from pymcts.compat.trees import Batching, global_seed, open_session, search_trees
from pymcts.search import Rollout

_ROLLOUT_MOVES = 1000


class PureMCTS(KeptTree):
    def get_move(self, state: Board) -> int:
        """The first of the most visited moves."""
        with self._exclusive:
            visits = self._visits(state, lambda: BoardTree(state, seed=global_seed()), self._grow)
        return max(visits, key=visits.__getitem__)

    def _grow(self, tree: BoardTree) -> dict[str, Any]:
        playouts = whole("n_playout", self._n_playout) - (tree.root() is None)
        tree.configure(real("c_puct", self._c_puct), playouts, Batching())
        if tree.standard:
            return search_trees(open_session(tree.game, Rollout()), [tree.search])[0]
        report_own_rules(type(tree.board).__name__)
        return tree.run(partial(_roll_out, random.Random(global_seed())))


def _roll_out(rng: random.Random, board: Board) -> Reply:
    """By the board's own rules."""
    priors = [(move, 1 / len(board.availables)) for move in board.availables]
    player, winner = board.get_current_player(), -1
    for _ in range(_ROLLOUT_MOVES):
        board.do_move(rng.choice(board.availables))
        ended, winner = board.game_end()
        if ended:
            break
    return Reply.read((priors, result_for(player, winner)), board)
