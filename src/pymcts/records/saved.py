"""The games of a file from `pymcts arena --save`."""

from functools import partial
from pathlib import Path

from pymcts.arena.files import load_matches
from pymcts.arena.match import GameRecord, Match
from pymcts.games import CHANCE, Game
from pymcts.games.game import legal_action
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import describe_game
from pymcts.records.record import Readers, Record


def saved_games(path: Path, game: Game) -> Readers:
    for match in load_matches(path):
        yield from (partial(_read, game, match, saved) for saved in match.records)


def _read(game: Game, match: Match, saved: GameRecord) -> Record:
    """Without its random opening, which no player chose."""
    if match.game != describe_game(game) or len(saved.returns) != game.num_players:
        raise ValueError(f"it is a game of {match.game}, not of {describe_game(game)}")
    if saved.truncated:
        raise ValueError("it was cut off, so it has no result")
    line, moves, random_moves = Playthrough.start(game), [], match.opening_moves
    for action in saved.actions:
        legal_action(game, line.state, action)
        if random_moves > 0:
            random_moves -= line.mover != CHANCE
        else:
            moves.append((line, action))
        line = line.after(action)
    return Record(moves, saved.returns)
