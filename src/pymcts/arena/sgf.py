"""Games of Go in the Smart Game Format, which Go programs read."""

import re
import string
from collections.abc import Iterable
from pathlib import Path

from pymcts._support.files import write_atomically
from pymcts.arena.match import GameRecord, Match
from pymcts.games import Game
from pymcts.games.go import komi_of
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.notation import result_text


def save_sgf(game: Game, matches: Iterable[Match], path: Path) -> None:
    """One file, with a game on each line."""
    games = (_game_tree(game, match, record) for match in matches for record in match.records)
    write_atomically(path, "".join(games).encode(errors="replace"))


def _game_tree(game: Game, match: Match, record: GameRecord) -> str:
    size, letters = game.observation_shape[-1], string.ascii_lowercase
    black, white = (match.players[player] for player in record.lineup)
    if record.resigned is not None:
        result = "B+R" if record.resigned else "W+R"
    elif record.truncated:
        result = "Void"
    else:
        result = result_text(Playthrough.start(game).after_all(record.actions))
    root = {"FF": 4, "GM": 1, "CA": "UTF-8", "SZ": size, "KM": f"{komi_of(game):g}"}
    root |= {"RU": "Chinese", "PB": black, "PW": white, "RE": result}
    points = [column + row for row in letters[:size] for column in letters[:size]] + [""]
    properties = (f"{name}[{_escaped(str(value))}]" for name, value in root.items())
    moves = (f";{'BW'[ply % 2]}[{points[action]}]" for ply, action in enumerate(record.actions))
    return "".join(["(;", *properties, *moves, ")\n"])


def _escaped(text: str) -> str:
    return re.sub(r"[\]\\]", r"\\\g<0>", text)
