"""GTP's time control, which is Canadian byo-yomi, and KGS's Japanese byo-yomi."""

from dataclasses import dataclass

from pymcts.games.playthrough import Playthrough
from pymcts.protocols.engine import time_for_move


@dataclass
class Clock:
    """One colour's: main time, and then periods of `period` seconds for `moves` moves each."""

    left: float
    period: float
    moves: int
    moves_left: int = 0
    """In this period; 0 during the main time."""

    def allowance(self, line: Playthrough) -> float:
        if self.moves_left:
            return self.left / self.moves_left
        return time_for_move(self.left, line) + (self.period / self.moves if self.moves else 0)

    def spend(self, seconds: float) -> None:
        self.left -= seconds
        if not self.moves_left and self.left <= 0 and self.moves:
            self.left, self.moves_left = self.left + self.period, self.moves
        if self.moves_left == 1:
            self.left, self.moves_left = self.period, self.moves
        elif self.moves_left:
            self.moves_left -= 1


class Clocks:
    """Both colours'. A period without moves means no limit, and so do three zeros."""

    def __init__(
        self, main: float = 0, period: float = 0, moves: int = 0, *, is_japanese: bool = False
    ) -> None:
        """Japanese periods hold one move each. The engine never uses a whole one up."""
        self._main, self._period, self._moves, self._is_japanese = main, period, moves, is_japanese
        self.restart()

    def restart(self) -> None:
        main, period, moves = self._main, self._period, self._moves
        is_limited = moves or (main and not period)
        self._by_seat = {seat: Clock(main, period, moves) for seat in (0, 1) if is_limited}

    def set_left(self, seat: int, seconds: float, count: int) -> None:
        """`count` is the moves left in this period, or the Japanese periods left."""
        if self._moves or not self._period:
            moves_left = min(count, 1) if self._is_japanese else count
            self._by_seat[seat] = Clock(seconds, self._period, self._moves, moves_left)

    def allowance(self, seat: int, line: Playthrough) -> float | None:
        return self._by_seat[seat].allowance(line) if seat in self._by_seat else None

    def spend(self, seat: int, seconds: float) -> None:
        if seat in self._by_seat:
            self._by_seat[seat].spend(seconds)
