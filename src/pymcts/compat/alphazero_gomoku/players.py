"""The stand-ins for the two classes named `MCTSPlayer`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pymcts._support.arguments import real
from pymcts.compat.alphazero_gomoku.boards import Board
from pymcts.compat.alphazero_gomoku.mcts import MCTS, KeptTree
from pymcts.compat.alphazero_gomoku.pure import PureMCTS

_MOVE_NOISE_ALPHA = 0.3


class _Player:
    mcts: KeptTree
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
    ) -> None:
        self.mcts = MCTS(
            policy_value_function, c_puct, n_playout, is_selfplay, noise, slap=slap, batched=batched
        )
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
