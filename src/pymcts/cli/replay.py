"""`pymcts play --replay`: a saved game, move by move."""

import sys
from pathlib import Path

from pymcts._support.arguments import whole
from pymcts._support.terminal import console
from pymcts._support.text import printable
from pymcts.arena import load_matches
from pymcts.arena.scoring import forfeits_when_cut_off
from pymcts.cli.board import action_cells, position_text
from pymcts.errors import FileError
from pymcts.games import CHANCE, Game
from pymcts.games.notation import move_name
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import describe_game


def show_replay(game: Game, path: Path, number: int) -> None:
    """Steps through a game that the arena saved."""
    if path.suffix.lower() in (".pgn", ".sgf"):
        raise FileError(f"{path} is for other programs; a replay needs `arena --save FILE.json`")
    games = [(match, record) for match in load_matches(path) for record in match.records]
    if not games:
        raise FileError(f"{path} holds no games")
    match, record = games[whole("--number", number, 1, len(games)) - 1]
    if match.game != describe_game(game) or len(record.lineup) != game.num_players:
        raise FileError(f"{path} holds games of {match.game}, not of {describe_game(game)}")
    out, line = console(), Playthrough.start(game)
    seated = [printable(match.players[player]) for player in record.lineup]
    out.print(f"Game {number} of {len(games)}: {' against '.join(seated)}")
    played: list[str] = []
    random_moves_left = match.opening_moves
    for action in record.actions:
        if (name := move_name(line, action)) is None or line.mover is None:
            raise FileError(f"{path}: move {len(played) + 1} of game {number} is not legal")
        who = "chance" if line.mover == CHANCE else seated[line.mover]
        if line.mover != CHANCE and random_moves_left > 0:
            random_moves_left -= 1
            who += " (random opening)"
        played.append(name)
        _, filled = action_cells(line, action)
        line = line.after(action)
        position = position_text(line, filled)
        out.print("", f"{len(played)}. {who}: {name}", position, sep="\n")
        if sys.stdin.isatty() and sys.stdout.isatty() and not _wants_more():
            return
    if record.resigned is not None:
        out.print(f"\n{seated[record.resigned]} resigns")
    cut_off = line.mover is not None and record.resigned is None
    # After a forfeit or a resignation, the recorded returns do not come from the rules.
    by_rules = record.resigned is None and not (cut_off and forfeits_when_cut_off(game))
    if cut_off != record.truncated or (by_rules and line.returns != record.returns):
        raise FileError(f"{path}: game {number} does not end as recorded; have the rules changed?")
    ending = "Cut off with returns" if record.truncated else "Returns"
    out.print(f"\n{ending}: {', '.join(f'{value:g}' for value in record.returns)}")
    out.print(f"Moves: {' '.join(played)}")


def _wants_more() -> bool:
    try:
        return not input("Enter goes on, q quits: ").strip().lower().startswith("q")
    except EOFError:
        return False
