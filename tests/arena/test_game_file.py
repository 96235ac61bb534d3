import contextlib
import io
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import ThreeWay

from pymcts import make_game
from pymcts.arena import load_matches, play_match, save_matches
from pymcts.cli.replay import show_replay
from pymcts.errors import FileError


def test_saved_games_load_unchanged(tmp_path):
    match = play_match(ThreeWay(), "random", "random", games=6)
    matches = [match, replace(match, players=("é", "[b]"))]
    save_matches(matches, tmp_path / "games.json")
    assert load_matches(tmp_path / "games.json") == matches


VERSION_1 = """{"format": "pymcts-games", "version": 1, "matches": [{"game": "tictactoe",
"players": ["a", "b"], "seed": 0, "opening_moves": 1, "max_moves": 1000, "records": [
{"opening": 0, "lineup": [1, 0], "actions": [0, 3, 1, 4, 2], "returns": [1.0, -1.0],
"truncated": false, "score": 0.0}]}]}"""


def test_version_2_file_has_resignations(tmp_path):
    text = VERSION_1.replace('"version": 1', '"version": 2').replace(
        '"score"', '"resigned": 1, "score"'
    )
    (tmp_path / "games.json").write_text(text)
    assert load_matches(tmp_path / "games.json")[0].records[0].resigned == 1


def test_a_version_1_file_is_read_and_saved_as_version_2(tmp_path):
    (tmp_path / "games.json").write_text(VERSION_1, "utf-8-sig", newline="\r\n")
    (match,) = load_matches(tmp_path / "games.json")
    assert (match.losses, match.records[0].actions) == (1, (0, 3, 1, 4, 2))
    save_matches([match], tmp_path / "again.json")
    current = json.loads(VERSION_1.replace('"score"', '"resigned": null, "score"')) | {"version": 2}
    assert json.loads((tmp_path / "again.json").read_text()) == current


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VERSION_1.replace('"version": 1', '"version": 3'), "format version 3"),
        (VERSION_1.replace("[1, 0]", "[2, 0]"), "records.0: .*lineup"),
        (VERSION_1.replace("[0, 3,", '["x", 3,'), "actions.0"),
        (VERSION_1.replace("[1.0,", "[NaN,"), "records.0: returns must be finite"),
        (VERSION_1.replace("[1, 0]", "[0, 0]"), "matches.0: .*each player"),
        (VERSION_1[:-9], "not JSON"),
        (json.dumps([1]), "not a file of games"),
    ],
)
def test_newer_or_damaged_file_is_refused(tmp_path, text, message):
    (tmp_path / "games.json").write_text(text)
    with pytest.raises(FileError, match=message):
        load_matches(tmp_path / "games.json")


def test_what_is_no_list_of_matches_is_not_saved(tmp_path):
    match = play_match(ThreeWay(), "random", "random", games=1)
    for wrong in (match, match.records):
        with pytest.raises(TypeError, match="matches must"):
            save_matches(wrong, tmp_path / "games.json")


TOKENS = re.findall(r'"[^"]*"|[-\d.]+|\w+|\S', VERSION_1)
VALUES = [n for n, token in enumerate(TOKENS) if token not in "{}[],:" and TOKENS[n + 1] != ":"]
ODD = [
    "-1",
    "0",
    "1",
    "2",
    "9",
    "0.5",
    "1e308",
    "1e999",
    "NaN",
    "null",
    "true",
    "[]",
    "{}",
    "[[0]]",
    "99999999999999999999",
]
ODD += ['""', '"1"', r'"\ud800"', r'"\u001b[2J[red]"', "0, 0"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(VALUES), st.sampled_from(ODD), min_size=1, max_size=2))
def test_a_file_with_any_odd_values_is_refused_or_can_be_used(tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text("".join(changes.get(n, token) for n, token in enumerate(TOKENS)))
    try:
        (match,) = load_matches(path)
    except FileError:
        return
    json.dumps(match.summary(), allow_nan=False)
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(FileError):
        show_replay(make_game("tictactoe"), path, 1)
    assert "\x1b" not in shown.getvalue()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VERSION_1.replace("4, 2]", "4, 4]"), "move 5 of game 1 is not legal"),
        (VERSION_1.replace("4, 2]", "4]"), "does not end as recorded"),
        (VERSION_1.replace("[1.0, -1.0]", "[-1.0, 1.0]"), "does not end as recorded"),
        (VERSION_1.partition("[")[0] + "[]}", "holds no games"),
    ],
)
def test_a_game_that_the_rules_contradict_does_not_replay(tmp_path, text, message):
    (tmp_path / "games.json").write_text(text)
    with pytest.raises(FileError, match=message):
        show_replay(make_game("tictactoe"), tmp_path / "games.json", 1)
