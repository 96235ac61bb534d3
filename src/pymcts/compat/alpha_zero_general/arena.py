"""The stand-in for the class `Arena`."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import Any

from pymcts._support.arguments import real
from pymcts._support.terminal import progress
from pymcts.compat.alpha_zero_general.boards import MAX_MOVES, canonical, copied, outcome, played

log = logging.getLogger(__name__)

Player = Callable[[Any], Any]


class Arena:
    """Games between two functions from a canonical board to an action.

    A player may also have `startGame()`, `notify(board, action)` and `endGame()`.
    """

    def __init__(
        self,
        player1: Player,
        player2: Player,
        game: Any,
        display: Callable[[Any], object] | None = None,
    ) -> None:
        self.player1 = player1
        self.player2 = player2
        self.game = game
        self.display = display

    def playGame(self, verbose: bool = False) -> Any:
        """1 if `player1`, who starts, wins; -1 if it loses; anything else is a draw."""
        if verbose and self.display is None:
            raise ValueError("verbose games need the Arena's display argument")
        game, players = self.game, {1: self.player1, -1: self.player2}
        board, mover, moves = copied(game.getInitBoard()), 1, 0
        for seat in (-1, 1):
            _tell(players[seat], "startGame")
        while (result := outcome(game, board, mover)) == 0 and moves < MAX_MOVES:
            moves += 1
            if verbose:
                self._show(f"Move {moves}, by player {mover}", board)
            action = players[mover](canonical(game, board, mover))
            valid = game.getValidMoves(canonical(game, board, mover), 1)
            if not (0 <= action < len(valid) and valid[action]):
                raise ValueError(
                    f"player {mover} chose the invalid action {action} at move {moves}"
                )
            _tell(players[-mover], "notify", copied(board), action)
            board, mover = played(game, board, mover, action)
        for seat in (-1, 1):
            _tell(players[seat], "endGame")
        if result == 0:
            log.warning("A game was stopped after %d moves, and counts as a draw.", MAX_MOVES)
        if verbose:
            self._show(f"Result after {moves} moves: {mover * result}", board)
        return mover * result

    def playGames(self, num: int, verbose: bool = False) -> tuple[int, int, int]:
        """Each player starts `num // 2` games. Returns their wins, and the draws.

        As in the original, `player1` and `player2` are left exchanged.
        """
        half = int(real("num", num) / 2)
        results: Counter[float] = Counter()
        with progress("Arena", 2 * half, shown=not verbose, animated=False) as bar:
            for sign in (1, -1):
                if sign == -1:
                    self.player1, self.player2 = self.player2, self.player1
                for _ in range(half):
                    results[sign * self.playGame(verbose=verbose)] += 1
                    bar.advance()
        return results[1], results[-1], 2 * half - results[1] - results[-1]

    def _show(self, heading: str, board: Any) -> None:
        assert self.display is not None
        print(heading)
        self.display(board)


def _tell(player: Player, event: str, *details: Any) -> None:
    if hasattr(player, event):
        getattr(player, event)(*details)
