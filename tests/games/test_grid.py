import pickle
import runpy
from pathlib import Path

import pytest

from pymcts import CHANCE, GameError, GridSpec, check_game, make_game

Hex = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "hex.py"))["Hex"]


def after(game, moves):
    state = game.initial_state()
    for move in moves.split():
        names = {game.action_name(state, action): action for action in game.legal_actions(state)}
        state = game.next_state(state, names[move])
    return state


def cells_by_name(game, state):
    actions = game.legal_actions(state)
    return {game.action_name(state, a): game.action_cells(state, a) for a in actions}


@pytest.mark.parametrize(
    ("name", "moves", "lines"),
    [
        ("tictactoe", "c1 a2", ["   a b c", " 1 . . X", " 2 O . .", " 3 . . ."]),
        ("gomoku:width=3,height=2,connect=3", "a2", ["   a b c", " 1 . . .", " 2 X . ."]),
        ("connect4", "2 2", [" . O . . . . .", " . X . . . . .", " 1 2 3 4 5 6 7"]),
        (
            "checkers:fen=B:WKa1:Bb2",
            "",
            [" 2   b   .   .   .", " 1 W   .   .   .  ", "   a b c d e f g h"],
        ),
    ],
)
def test_a_grid_is_drawn_with_the_names_of_its_rows_and_columns(name, moves, lines):
    game = make_game(name)
    assert game.render(after(game, moves)).split("\n")[-len(lines) :] == lines


def test_a_stone_of_connect_four_lands_on_top_of_its_column():
    game = make_game("connect4")
    cells = cells_by_name(game, after(game, "1 1 7"))
    assert [cells[column] for column in "127"] == [(None, 21), (None, 36), (None, 34)]


def test_both_sides_of_checkers_move_on_the_board_as_white_sees_it():
    game = make_game("checkers")
    assert cells_by_name(game, after(game, ""))["c3-d4"] == (42, 35)
    assert cells_by_name(game, after(game, "c3-d4"))["b6-a5"] == (17, 24)
    assert game.grid_spec.pieces == ("wW", "bB")


def test_a_pass_has_no_cell():
    game = make_game("othello")
    state = after(game, "d3 c3 b3 b2 f5 a3 a1 c1")
    assert cells_by_name(game, state) == {"pass": (None, None)}


def test_a_game_with_a_grid_names_its_moves_by_their_cells():
    game = Hex(size=3)
    names = [game.action_name(game.initial_state(), action) for action in (0, 5, 9)]
    assert names == ["a1", "c2", "pass"]
    game.action_cells = lambda state, action: (0, action)
    assert game.action_name(game.initial_state(), 7) == "a1-b3"
    game.player = lambda state: CHANCE
    assert game.action_name(game.initial_state(), 7) == "7"


def test_an_illegal_action_has_no_cells():
    game = make_game("checkers")
    with pytest.raises(ValueError, match="illegal"):
        game.action_cells(game.initial_state(), 895)


@pytest.mark.parametrize("name", ["tictactoe", "connect4", "gomoku:size=6", "othello", "checkers"])
def test_built_in_games_state_a_grid_that_passes_the_checker_and_survives_a_copy(name):
    game = make_game(name)
    assert isinstance(game.grid_spec, GridSpec)
    assert pickle.loads(pickle.dumps(game)).grid_spec == game.grid_spec
    check_game(game, games=3)


@pytest.mark.parametrize(
    ("member", "value", "complaint"),
    [
        ("grid_spec", (3, 3), "grid_spec must be a pymcts.GridSpec"),
        ("grid_spec", GridSpec(3, 3, pieces="XOZ"), "grid_spec has pieces for 3 seats"),
        ("grid_spec", GridSpec(3, 4), "grid_cells gave 9 characters for 3 x 4 cells"),
        ("grid_spec", GridSpec(3, 3, pieces="XW"), "grid_cells gave 'O', which is not"),
        ("grid_cells", lambda s: ["."] * 9, "grid_cells gave a list, not a string"),
        ("grid_cells", lambda s: "".join("XO "[n] for n in s.cells), "grid_cells gave ' ' for"),
        ("grid_cells", lambda s: "." * 9, "action_cells says that the last move fills cell"),
        ("action_cells", lambda s, a: a, "action_cells gave ., not a pair"),
        ("action_cells", lambda s, a: (None, 9), "action_cells gave 9, outside 0 to 8"),
        ("action_cells", lambda s, a: (None, 8 - a), "action_cells says .* fills cell"),
        ("action_cells", lambda s, a: (a, a), "action_cells says .* leaves cell"),
    ],
)
def test_the_checker_names_a_fault_in_the_grid(member, value, complaint):
    game = Hex(3)
    setattr(game, member, value)
    with pytest.raises(GameError, match=f"^{complaint}"):
        check_game(game, games=3)


def test_a_grid_without_cells_is_named():
    game = make_game(Path(__file__).parents[2] / "examples" / "nim.py")
    game.grid_spec = GridSpec(1, 21)
    with pytest.raises(GameError, match="Nim has no grid_cells method"):
        check_game(game)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"rows": 0}, "rows must be from 1"),
        ({"columns": 53}, "column_names must hold a character for each of 53"),
        ({"column_names": ["a", "b"]}, "column_names must be a string"),
        ({"row_names": ["1"]}, "row_names must name 2 rows"),
        ({"row_names": [2, 1]}, "each of row_names must be a string"),
        ({"pieces": ("X", "X")}, "a letter of its own"),
        ({"neutral": "."}, "a letter of its own"),
        ({"neutral": "\n"}, "neutral must be printable"),
        ({"hexagonal": "yes"}, "True or False"),
    ],
)
def test_a_faulty_grid_is_refused(fields, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        GridSpec(**{"rows": 2, "columns": 2} | fields)
