"""GTP's time control, which is Canadian byo-yomi."""

from dataclasses import dataclass

from pymcts.games import Playthrough
from pymcts.protocols.engine import share_of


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
        return share_of(self.left, line) + (self.period / self.moves if self.moves else 0)

    def spend(self, seconds: float) -> None:
        self.left -= seconds
        if not self.moves_left and self.left <= 0 and self.moves:
            self.left, self.moves_left = self.left + self.period, self.moves
        if self.moves_left == 1:
            self.left, self.moves_left = self.period, self.moves
        elif self.moves_left:
            self.moves_left -= 1
