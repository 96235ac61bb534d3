"""`pymcts analyse`: the best moves of a position."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group
from rich.text import Text

from pymcts._support.files import write_atomically
from pymcts._support.terminal import console
from pymcts.arena.players import game_for
from pymcts.cli.board import Board
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.shared import (
    AsJson,
    GameName,
    Moves,
    OptionalPlayer,
    Seed,
    Threads,
    output_file,
    picture_file,
    print_json,
    table,
)
from pymcts.games import CHANCE, make_game
from pymcts.games.game import is_duel
from pymcts.games.grid import TextPosition
from pymcts.games.notation import list_moves, move_names, play_moves, spell
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import describe_game
from pymcts.search import MCTS

_MAIN_LINE_SHOWN = 16
_REPLIES_SHOWN = 6


def analyse(
    name: GameName,
    spec: OptionalPlayer = None,
    moves: Moves = "",
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many moves to show.")] = 5,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", callback=picture_file, help="Draw the moves on the board."),
    ] = None,
    tree: Annotated[
        Path | None,
        typer.Option(metavar="FILE.dot", callback=output_file, help="Write a Graphviz tree."),
    ] = None,
    depth: Annotated[int, typer.Option(metavar="N", min=0, help="How deep --tree goes.")] = 2,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Show the best moves of a position, each with its prior, visits, value and line."""
    game = make_game(name)
    line = play_moves(Playthrough.start(game), moves)
    if line.mover is None:
        raise ValueError(f"the game is over after those moves, with returns {list(line.returns)}")
    if line.mover == CHANCE:
        raise ValueError(f"chance moves next, so add its outcome to --moves: {list_moves(line)}")
    player = placed_player(spec, game, device, threads)
    if player.evaluator is None:
        raise ValueError(f"the player {player.name} does not search, so it has no analysis")
    mcts = MCTS(game_for(player, game), player.evaluator, player.config, threads=threads, seed=seed)
    analysis, board = Analysis(line, mcts, top), Board.of(game)
    result = analysis.result

    if as_json:
        print_json(
            {
                "player": player.name,
                "seat": line.mover,
                "value": result.value,
                "proven": result.proven,
                "simulations": result.stats.simulations,
                "moves": list(map(asdict, analysis.candidates)),
                "main_line": analysis.main_line,
            }
        )
    else:
        console().print(analysis.display(board))
    if tree:
        write_atomically(tree, mcts.root.to_dot(depth).encode())
    if plot:
        from pymcts.cli.plot import plot_analysis

        plot_analysis(analysis, board, f"{describe_game(game)}, by {player.name}", plot)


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
    """What a search thinks of a position. `play` shows it as a hint."""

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

    def display(self, board: Board) -> Group:
        """The board with each move's rank in its cell, and the table of those moves."""
        moves = table("", "move", "prior", "visits", "policy", "value", "then", left=(1, 6))
        marks: dict[TextPosition, str] = {}
        # Digits would read as moves where the moves are named by digits.
        ranks = "ABCDEFGHI" if self.candidates[0].name.isdigit() else "123456789"
        for number, move in enumerate(self.candidates):
            rank = ranks[number : number + 1]
            value = "" if move.value is None else f"{move.value:+z.2f}"
            counts = f"{move.prior:.1%}", f"{move.visits:,}", f"{move.policy:.1%}"
            moves.add_row(
                rank, move.name, *counts, value, _shortened(move.line[1:], _REPLIES_SHOWN)
            )
            _, cell = board.trace(self.line, move.action)
            if cell and rank:
                marks.setdefault(cell, rank)
        summary = f"{self.assessment} ({self.result.stats.simulations:,} simulations)"
        position = board.text(self.line, marks=marks)
        return Group(position, "", moves, "", Text(summary), Text(self.main_line_text))


def _shortened(names: list[str], most: int) -> str:
    return " ".join(names[:most] + ["…"] * (len(names) > most))
