import contextlib
import itertools
import json
import random
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymcts
from pymcts.arena import load_matches
from pymcts.cli import arena
from pymcts.cli.app import main
from pymcts.cli.board import action_cells, needs_letter, position_text, shade
from pymcts.cli.shared import join_moves
from pymcts.games.notation import play_moves, spell
from pymcts.games.playthrough import Playthrough


def position(name, moves=""):
    return play_moves(Playthrough.start(pymcts.make_game(name)), moves)


def test_arena_prints_the_same_match_as_text_and_json(pymcts_cli):
    command = "arena connect4 uct:20 random --games 40 --seed 3"
    result = json.loads(pymcts_cli(f"{command} --json"))
    assert result["wins"] > result["losses"]
    assert "{wins} won, {draws} drawn, {losses} lost".format(**result) in pymcts_cli(command)


def test_arena_reports_the_sprt(pymcts_cli):
    command = "arena connect4 uct:20 random --sprt 0 100"
    assert json.loads(pymcts_cli(f"{command} --json"))["sprt"]["verdict"] == "H1"
    assert "H1, a lead of 100" in pymcts_cli(command)


def test_round_robin_reports_ratings_and_the_equilibrium(pymcts_cli):
    command = "arena connect4 random uct:200 uct:5 --games 30"
    best = json.loads(pymcts_cli(f"{command} --json"))["standings"][0]
    assert (best["player"], round(best["equilibrium"], 2)) == ("uct:200", 1)
    assert pymcts_cli(command).splitlines()[2].split()[:2] == ["1", "uct:200"]


@pytest.fixture
def ctrl_c_after(monkeypatch):
    """Sends a signal once the arena has counted that many games."""

    def arrange(games, number=signal.SIGINT):
        counted = itertools.count(1)

        def advance(_):
            if next(counted) == games:
                signal.raise_signal(number)

        bar = SimpleNamespace(advance=advance)
        monkeypatch.setattr(arena, "progress", lambda *_: contextlib.nullcontext(bar))

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield arrange
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("players", "stop_at", "kept"), [("random uct:9", 3, [8]), ("random uct:9 uct:5", 11, [10, 4])]
)
def test_ctrl_c_keeps_the_openings_played_so_far(
    pymcts_cli, ctrl_c_after, capsys, players, stop_at, kept
):
    command = f"arena tictactoe {players} --games 10 --threads 1 --save"
    pymcts_cli(command, "whole.json")
    ctrl_c_after(stop_at)
    assert main([*command.split(), "part.json"]) == 130
    assert f"Interrupted after {sum(kept)} of" in capsys.readouterr().out
    parts = load_matches("part.json")
    assert [part.games for part in parts] == kept
    for part, whole in zip(parts, load_matches("whole.json"), strict=False):
        assert set(part.records) <= set(whole.records)

    ctrl_c_after(stop_at)
    assert main([*command.split(), "part.json", "--json"]) == 130
    result = json.loads(capsys.readouterr().out)
    assert result["interrupted"]
    assert [match["games"] for match in result["matches"]] == kept


def test_sigterm_keeps_the_games_too(pymcts_cli, ctrl_c_after):
    handler = signal.getsignal(signal.SIGTERM)
    ctrl_c_after(3, signal.SIGTERM)
    assert main(["arena", "tictactoe", "random", "uct:9", "--save", "part.json"]) == 143
    assert load_matches("part.json")[0].games == 46  # all that ended in that turn
    assert signal.getsignal(signal.SIGTERM) is handler


def test_ctrl_c_before_any_game_ends_leaves_an_earlier_file_alone(pymcts_cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("games.json").write_text("earlier")
    monkeypatch.setattr(Playthrough, "random_action", interrupt)
    command = "arena tictactoe random random --opening-moves 0 --save games.json"
    assert main(command.split()) == 130
    assert Path("games.json").read_text() == "earlier"


def test_saved_game_replays(pymcts_cli):
    pymcts_cli("arena tictactoe random uct:9 --games 4 --save games.json")
    actions = load_matches("games.json")[0].records[1].actions
    shown = pymcts_cli("play tictactoe --replay games.json --number 2")
    assert "Game 2 of 4: uct:9 against random" in shown
    assert f"Moves: {' '.join(spell(position('tictactoe'), actions))}" in shown
    assert "not of connect4" in pymcts_cli("play connect4 --replay games.json", status=2)
    assert "1 to 4" in pymcts_cli("play tictactoe --replay games.json --number 5", status=2)


@pytest.mark.parametrize("moves", [["4", "4", "3"], ["4,4,3"], ["4 4, 3"], ["443"], ["#3 #3 #2"]])
def test_moves_are_read_as_people_write_them(pymcts_cli, moves):
    command = "analyse connect4 uct:50 --json --moves"
    assert position("connect4", " ".join(moves)).actions == (3, 3, 2)
    assert pymcts_cli(command, *moves, "--top", "5") == pymcts_cli(command, "443")


def test_moves_end_at_the_next_option():
    assert join_moves(["--moves=4", "3", "-h"]) == ["--moves", "4 3", "-h"]
    assert join_moves(["--moves", "-1", "--json"]) == ["--moves", "-1", "--json"]


@pytest.mark.parametrize("name", ["connect4", "gomoku:size=11", "checkers", "othello"])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 99),
    length=st.integers(0, 8),
    gap=st.sampled_from([" ", ",", ", ", "\r\n"]),
    tail=st.text("0149#-xac, \\(*\x1b²\u0130", max_size=5),
)
def test_spelled_moves_read_back_and_anything_else_is_named(name, seed, length, gap, tail):
    start = position(name)
    *_, line = start.at_random(random.Random(seed), length + 1)
    text = gap.join(spell(start, line.actions))
    assert play_moves(start, text.upper()).actions == line.actions
    with contextlib.suppress(ValueError):
        assert play_moves(start, text + gap + tail).actions[: len(line.actions)] == line.actions
        return
    with pytest.raises(ValueError, match=r"is not legal as move|is over after"):
        play_moves(line, tail)


def test_grid_moves_go_by_name_or_number():
    assert position("tictactoe", "B2 0 c1").actions == (4, 0, 2)


def test_move_names_may_hold_commas_and_spaces():
    pytest.importorskip("pyspiel")
    assert position("openspiel:tic_tac_toe", "x(1,1),o(0,2)").actions == (4, 2)
    nim = position("openspiel:nim", "pile:2, take:3; pile:1, take:1;")
    assert len(nim.actions) == 2


def test_analysis_finds_the_win_and_marks_it_on_the_board(pymcts_cli):
    command = "analyse tictactoe uct:500 --top 1 --moves a1 a2 b1 b2"
    result = json.loads(pymcts_cli(f"{command} --json"))
    assert (result["proven"], result["moves"][0]["name"], result["main_line"]) == (1, "c1", ["c1"])
    shown = pymcts_cli(f"{command} --plot best.png")
    assert "X X 1" in shown
    assert "a proven win" in shown
    assert Path("best.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "move", "cells", "left"),
    [("connect4", "4", 42, None), ("othello", "d3", 64, None), ("checkers", "c3-d4", 32, "w")],
)
def test_each_cell_of_a_grid_is_coloured_and_the_last_move_highlighted(name, move, cells, left):
    before, after = position(name), position(name, move)
    source, target = action_cells(before, after.actions[-1])
    letters = before.game.grid_cells(before.state)
    assert (letters[target], None if source is None else letters[source]) == (".", left)
    text = position_text(after, last=target)
    assert text.plain == after.game.render(after.state)
    styled = [span for span in text.spans if span.style]
    highlighted = [text.plain[span.start : span.end] for span in styled if "reverse" in span.style]
    assert (len(styled), highlighted) == (cells, [after.game.grid_cells(after.state)[target]])


def test_a_game_without_a_grid_is_shown_as_it_renders_itself(pymcts_cli):
    pytest.importorskip("pyspiel")
    shown = pymcts_cli("analyse openspiel:nim uct:50 --plot board.png")
    assert shown.startswith("(0): 1 3 5 7\n\n")


@pytest.mark.parametrize(
    ("render", "ending"),
    [("super().render(state) + '\\nScore: 7'", "Score: 7\n"), ("'no board at all'", "")],
)
def test_a_stated_grid_is_shown_whatever_the_game_renders(pymcts_cli, render, ending):
    source = (Path(__file__).parents[2] / "examples" / "hex.py").read_text()
    Path("own.py").write_text(f"{source}\n    def render(self, state):\n        return {render}\n")
    shown = pymcts_cli("analyse own.py:size=2 uct:50 --top 1 --moves a1 b1")
    assert shown.startswith(f"   a b\n 1 X O\n  2 1 .\n{ending}\n")


def test_play_hints_forgives_a_slip_and_undoes(pymcts_cli):
    typed = "undo\nhint\na1\nc1\nc1\nu\nc2\nquit\nnever read\n"
    shown = pymcts_cli("play tictactoe uct:2000 --seed 0 --moves a1 a2 b1 b2", typed=typed)
    expected = ["no move of yours", "Main line: c1", "'a1' is not legal", "You win."]
    expected += ["Moves: a1 a2 b1 b2 c1", "X X .", "Seat 1 plays c1"]
    for text in expected:
        assert text in shown
        shown = shown.partition(text)[2]
    assert "never read" not in shown


def test_play_from_the_second_seat_and_lose(pymcts_cli):
    shown = pymcts_cli("play tictactoe uct:500 --seat 1 --moves a1 a2 b1 b2", typed="new\n")
    assert shown.count("You lose.") == 2


def test_play_and_analyse_with_dice(pymcts_cli):
    pytest.importorskip("pyspiel")
    pig = "openspiel:pig(winscore=6)"
    assert "Chance gives" in pymcts_cli(f"play {pig} random --seed 0", typed="roll\n")
    assert "chance moves next" in pymcts_cli(f"analyse {pig} uct:9 --moves roll", status=2)
    assert "roll" in pymcts_cli(f"analyse {pig} uct:50 --plot pig.png")


def test_regret_prints_strategies_payoffs_and_exploitability(pymcts_cli):
    result = json.loads(pymcts_cli("regret asymmetric-rps --json"))
    assert result["strategies"] == [pytest.approx([0.4, 0.4, 0.2], abs=0.02)] * 2
    assert result["payoffs"] == pytest.approx([0, 0], abs=0.001)
    assert 0 <= result["exploitability"] < 0.002


def test_regret_on_kuhn_writes_logs_and_a_plot(pymcts_cli):
    result = json.loads(pymcts_cli("regret kuhn --iterations 100 --json --out logs --plot k.png"))
    king = result["infostates"][1].index("K-BET")
    assert result["strategies"][1][king] == pytest.approx([0, 1], abs=0.001)
    assert len(json.loads(Path("logs/history_payoffs.json").read_text())) == 100
    assert Path("k.png").read_bytes().startswith(b"\x89PNG")


def test_regret_shows_action_names_as_text(pymcts_cli):
    Path("g.json").write_text('{"payoffs": [[1], [0]], "actions": [["[/b]", "$x^$"], [":cat:"]]}')
    shown = pymcts_cli("regret g.json --iterations 50 --plot g.png")
    assert "[/b] 1.000  $x^$ 0.000" in shown
    assert ":cat: 1.000" in shown


@pytest.mark.parametrize(
    ("toy", "ending"), [("Treasure", "your return is"), ("ThreeWay", ", against ")]
)
def test_play_alone_or_among_three(pymcts_cli, toy, ending):
    toys = Path(__file__).parents[1] / "toys.py"
    shown = pymcts_cli("play --seed 0", f"{toys}:{toy}", "uct:20", typed="hint\n" + "0\n" * 30)
    assert ending in shown.partition("Main line")[2]


@pytest.mark.parametrize(
    ("pieces", "shades", "marked"),
    [
        (("R", "Y"), ["dark", "light"], ""),
        (("B", "W"), ["dark", "light"], ""),
        (("wW", "bB"), ["light", "light", "dark", "dark"], "WB"),
    ],
)
def test_a_stated_piece_is_coloured_by_its_seat(pieces, shades, marked):
    grid, letters = pymcts.GridSpec(2, 2, pieces=pieces), "".join(pieces)
    assert [shade(grid, letter) for letter in letters] == shades
    assert "".join(letter for letter in letters if needs_letter(grid, letter)) == marked
