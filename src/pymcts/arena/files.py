"""The files of `pymcts arena --save`: JSON for any game, SGF for Go, and PGN for chess."""

import json
import os
import re
import string
import textwrap
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from pymcts._support.files import check_version, write_atomically
from pymcts._support.text import printable, read_json
from pymcts.arena.match import GameRecord, Match
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.chess import USUAL_START, is_chess960
from pymcts.games.go import komi_of
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.gtp.notation import result_text

_FORMAT = "pymcts-games"
_VERSION = 2  # Version 1 lacks a record's `resigned`.
_MAX_MB = 1024


def save_matches(matches: Iterable[Match], path: str | os.PathLike[str]) -> None:
    """Writes the file of `pymcts arena --save`."""
    if not isinstance(matches, Iterable):
        raise TypeError(f"matches must be a list, such as [match], not a {type(matches).__name__}")
    matches = list(matches)
    if not all(isinstance(match, Match) for match in matches):
        raise TypeError("matches must hold only Match objects, as from play_match")
    content = {"format": _FORMAT, "version": _VERSION, "matches": list(map(asdict, matches))}
    write_atomically(Path(path), json.dumps(content).encode() + b"\n")


def load_matches(path: str | os.PathLike[str]) -> list[Match]:
    """Reads the file of `pymcts arena --save`."""
    from pydantic import TypeAdapter, ValidationError

    content = read_json(Path(path), _MAX_MB)
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise FileError(f"{path} is not a file of games from `pymcts arena --save`")
    check_version(content.get("version"), _VERSION, path)
    try:
        return TypeAdapter(list[Match]).validate_python(content.get("matches"))
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        place = ".".join(map(str, ("matches", *fault["loc"])))
        raise FileError(f"{path} is damaged at {place}: {reason}") from None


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


def save_pgn(game: Game, matches: Iterable[Match], path: Path) -> None:
    records = ((match, record) for match in matches for record in match.records)
    games = (_pgn(game, *each, number) for number, each in enumerate(records, 1))
    write_atomically(path, "".join(games).encode(errors="replace"))


def _pgn(game: Game, match: Match, record: GameRecord, number: int) -> str:
    white, black = (match.players[player] for player in record.lineup)
    lead = record.returns[0] - record.returns[1]
    result = "*" if record.truncated else "1-0" if lead > 0 else "0-1" if lead < 0 else "1/2-1/2"
    tags = {"Event": "pymcts arena", "Site": "?", "Date": "????.??.??", "Round": str(number)}
    tags |= {"White": white, "Black": black, "Result": result}
    state = game.initial_state()
    if (fen := game.state_text(state)) != USUAL_START:
        tags |= {"SetUp": "1", "FEN": fen} | ({"Variant": "Chess960"} if is_chess960(fen) else {})
    words: list[str] = []
    for ply, action in enumerate(record.actions, 2 * int(fen.split()[-1]) + game.player(state)):
        if ply % 2 == 0 or not words:
            words.append(f"{ply // 2}{'...' if ply % 2 else '.'}")
        words.append(game.action_name(state, action))
        state = game.next_state(state, action)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"'})
    header = (f'[{name} "{printable(value).translate(escapes)}"]' for name, value in tags.items())
    moves = textwrap.fill(" ".join([*words, result]), 79, break_on_hyphens=False)
    return "\n".join([*header, "", moves, "", ""])


def _escaped(text: str) -> str:
    return re.sub(r"[\]\\]", r"\\\g<0>", text)
