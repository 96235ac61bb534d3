"""What a search thinks of a position: the result of `analyse`, and a hint in `play`."""

from dataclasses import dataclass

from rich.console import Group
from rich.text import Text

from pymcts.cli.board import action_cells, seat_text
from pymcts.cli.shared import table
from pymcts.games.game import is_duel
from pymcts.games.notation import move_names, spell
from pymcts.games.playthrough import Playthrough
from pymcts.search import MCTS

_MAIN_LINE_SHOWN = 16
_REPLIES_SHOWN = 6


@dataclass(frozen=True)
class Candidate:
    action: int
    name: str
    visits: int
    policy: float
    value: float | None
    """None for a move that was never tried."""
    prior: float
    line: list[str]
    """The move, and the play that is expected after it."""


class Analysis:
    """Searches the position, and keeps its `top` moves."""

    def __init__(self, line: Playthrough, mcts: MCTS, top: int) -> None:
        self.line = line
        self.result = result = mcts.search(line.state)
        lines = {each.actions[0]: each.actions for each in mcts.lines(line.game.num_actions)}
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
                float(result.q[action]) if action in lines else None,
                float(result.priors[action]),
                spell(line, lines.get(action, [action])),
            )
            for action in ranked[:top]
        ]
        self.main_line = spell(line, result.principal_variation)

    @property
    def assessment(self) -> str:
        seat, proven = self.line.mover, self.result.proven
        if proven is None:
            return f"Seat {seat} to move: value {self.result.value:+z.2f}"
        if is_duel(self.line.game):
            outcome = "win" if proven > 0 else "loss" if proven < 0 else "draw"
            return f"Seat {seat} to move: a proven {outcome}"
        return f"Seat {seat} to move: a proven return of {proven:g}"

    @property
    def main_line_text(self) -> str:
        return f"Main line: {_shortened(self.main_line, _MAIN_LINE_SHOWN) or 'none'}"

    def display(self) -> Group:
        """The board with each move's rank in its cell, and the table of those moves."""
        moves = table("", "move", "prior", "visits", "policy", "value", "then", left=(1, 6))
        marks: dict[int, str] = {}
        # Digits would read as moves where the moves are named by digits.
        ranks = "ABCDEFGHI" if self.candidates[0].name.isdigit() else "123456789"
        for number, move in enumerate(self.candidates):
            rank = ranks[number : number + 1]
            value = "" if move.value is None else f"{move.value:+z.2f}"
            counts = f"{move.prior:.1%}", f"{move.visits:,}", f"{move.policy:.1%}"
            moves.add_row(
                rank, move.name, *counts, value, _shortened(move.line[1:], _REPLIES_SHOWN)
            )
            _, cell = action_cells(self.line, move.action)
            if cell is not None and rank:
                marks.setdefault(cell, rank)
        summary = f"{self.assessment} ({self.result.stats.simulations:,} simulations)"
        position = seat_text(self.line, self.line.mover or 0, marks=marks)
        return Group(position, "", moves, "", Text(summary), Text(self.main_line_text))


def _shortened(names: list[str], most: int) -> str:
    return " ".join(names[:most] + ["…"] * (len(names) > most))
