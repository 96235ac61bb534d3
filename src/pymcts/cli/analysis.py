"""What a search thinks of a position, for `analyse` and for the hints of `play`."""

from dataclasses import dataclass

from rich.console import Group
from rich.text import Text

from pymcts.arena import Playthrough
from pymcts.cli.board import Board, Place
from pymcts.cli.notation import move_names, spell
from pymcts.cli.shared import table
from pymcts.search import SearchResult

_LINE_SHOWN = 16


@dataclass(frozen=True)
class Candidate:
    action: int
    name: str
    visits: int
    policy: float
    value: float | None
    """None for a move that was never tried."""


class Analysis:
    def __init__(self, line: Playthrough, result: SearchResult, top: int) -> None:
        self.line = line
        self.result = result
        names = move_names(line)
        ranked = sorted(
            names, key=lambda a: (a != result.action, -result.policy[a], -result.visits[a])
        )
        self.candidates = [
            Candidate(
                action,
                names[action],
                int(result.visits[action]),
                float(result.policy[action]),
                float(result.q[action]) if result.visits[action] else None,
            )
            for action in ranked[:top]
        ]
        self.main_line = spell(line, result.principal_variation)

    @property
    def verdict(self) -> str:
        seat, proven = self.line.mover, self.result.proven
        if proven is None:
            return f"Seat {seat} to move: value {self.result.value:+z.2f}"
        if self.line.game.zero_sum and self.line.game.num_players == 2:
            outcome = "win" if proven > 0 else "loss" if proven < 0 else "draw"
            return f"Seat {seat} to move: a proven {outcome}"
        return f"Seat {seat} to move: a proven return of {proven:g}"

    @property
    def main_line_text(self) -> str:
        names = self.main_line[:_LINE_SHOWN] + ["…"] * (len(self.main_line) > _LINE_SHOWN)
        return f"Main line: {' '.join(names) or 'none'}"

    def display(self, board: Board) -> Group:
        """The board with each move's rank in its cell, and the table of those moves."""
        grid = table("", "move", "visits", "policy", "value", left=(1,))
        marks: dict[Place, str] = {}
        # Digits would read as moves where the moves are named by digits.
        ranks = "ABCDEFGHI" if self.candidates[0].name.isdigit() else "123456789"
        for number, move in enumerate(self.candidates):
            rank = ranks[number : number + 1]
            value = "" if move.value is None else f"{move.value:+z.2f}"
            grid.add_row(rank, move.name, f"{move.visits:,}", f"{move.policy:.1%}", value)
            _, cell = board.trace(self.line, self.line.after(move.action))
            if cell and rank:
                marks.setdefault(cell, rank)
        summary = f"{self.verdict} ({self.result.stats.simulations:,} simulations)"
        position = board.text(self.line, marks=marks)
        return Group(position, "", grid, "", Text(summary), Text(self.main_line_text))
