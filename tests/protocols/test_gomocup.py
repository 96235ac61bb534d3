import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

POINT = r"\d+,\d+"


@pytest.fixture
def brain(converse):
    return lambda *lines, engine="gomoku": converse("gomocup", engine, *lines).splitlines()


def test_a_game_begins_goes_on_is_taken_back_and_restarts(brain):
    lines = "INFO folder C:\\x", "about\r", "START 20", "TURN 19,19", "RESTART", "begin", "END"
    about, ok, move, again, first = brain(*lines, "ABOUT")
    assert re.fullmatch(r'name="pymcts", version="[\d.]+"', about)
    assert (ok, again) == ("OK", "OK")
    assert re.fullmatch(f"{POINT} {POINT}", f"{move} {first}")


def test_x_runs_along_the_width_and_stones_come_in_any_order(brain, new_engine):
    own, theirs = [f"{x},1,1" for x in (4, 5, 6, 7)], ["3,1,2", "0,0,2", "0,2,2", "0,4,2"]
    engine = new_engine("gomoku")
    lines = "RECTSTART 9,6", "BOARD", *theirs, *own, "DONE", "TURN 0,5"
    assert brain(*lines, engine=engine) == ["OK", "8,1", "ERROR the game is over"]
    assert brain("TAKEBACK 8,1", "TAKEBACK 0,0", "START 7", engine=engine) == [
        "OK",
        "ERROR only the last move can be taken back",
        "OK",
    ]
    assert engine.game.num_actions == 49


@pytest.mark.parametrize(
    ("lines", "reply"),
    [
        (["START 21"], "ERROR size must be a whole number from 1 to 20, not '21'"),
        (["START"], "ERROR a board's size is a whole number"),
        (["TURN 15,0"], "ERROR '15,0' is no point x,y of this board"),
        (["BOARD", "1,1,2", "1,1,1", "DONE"], "ERROR 1,1 is taken"),
        (["BOARD", "1,1,1", "DONE"], "ERROR it cannot be my turn with 1 stones against 0"),
        (["BOARD", "1,1,3", "DONE"], "ERROR '1,1,3' is not x,y,1 or x,y,2"),
        (["INFO time_left x", "BEGIN"], "ERROR INFO time_left must be a whole number, not 'x'"),
        (
            ["INFO rule 4", "BEGIN", "INFO rule 0"],
            "ERROR pymcts plays only freestyle, rule 0, and not rule 4",
        ),
        (["SWAP2BOARD", "1,1", "DONE"], "UNKNOWN command SWAP2BOARD"),
        (["\x1b[2J"], "UNKNOWN command \\x1b[2J"),
    ],
)
def test_a_bad_command_is_refused_and_changes_nothing(brain, lines, reply):
    refusal, move = brain(*lines, "BEGIN")
    assert refusal == reply
    assert re.fullmatch(POINT, move)


@pytest.mark.parametrize(
    ("info", "seconds"),
    [
        ([], None),
        (["timeout_turn 0"], 0),
        (["timeout_turn 5000", "timeout_match 0", "time_left 10"], 5),
        (["timeout_turn 5000", "time_left 2147483647"], 5),
        (["timeout_turn 5000", "timeout_match 100000"], 2),
        (["TIMEOUT_MATCH 100000", "time_left -50"], -0.001),
    ],
)
def test_a_move_keeps_within_both_clocks(brain, budgets, monkeypatch, info, seconds):
    monkeypatch.setattr(
        "pymcts.protocols.gomocup.brain.time", type("Still", (), {"monotonic": float})
    )
    brain("START 10", *(f"INFO {each}" for each in info), "BEGIN")
    assert budgets == [pytest.approx(seconds)]


def test_the_tree_keeps_within_max_memory(brain, new_engine):
    engine = new_engine("gomoku", "uct:100000000")
    brain(f"INFO max_memory {20 * 2**20}", "BEGIN", engine=engine)
    assert engine.mcts.config.memory_mb == 2


WORDS = st.sampled_from(
    [
        *("START", "RECTSTART", "RESTART", "BEGIN", "TURN", "BOARD", "DONE", "TAKEBACK", "INFO"),
        *("timeout_turn", "timeout_match", "time_left", "max_memory", "0", "5", "-1", "9" * 19),
        *("0,0", "1,2", "5,1", "1,1,1", "2,2,2", "0,0,2"),
    ]
)
LINES = st.lists(WORDS | st.text(max_size=2), max_size=3).map(" ".join) | st.binary(max_size=2)


@settings(deadline=None, max_examples=200)
@given(st.lists(LINES, max_size=14))
def test_any_input_gets_only_the_protocol_and_the_brain_goes_on(converse, lines):
    written = converse("gomocup", "gomoku:size=5", *lines, "DONE", "ABOUT")
    assert re.fullmatch(rf"((OK|{POINT}|ERROR .+|UNKNOWN .+)\n)*name=.*\n", written)


@pytest.mark.parametrize(
    ("words", "environment", "reply"),
    [
        ([], {}, POINT),
        (["gomoku", "uct:5"], {}, POINT),
        ([], {"PYMCTS_BRAIN_GAME": "gomoku:size=9", "PYMCTS_BRAIN_PLAYER": "python:b.py:f"}, "3,0"),
    ],
)
def test_the_launcher_for_piskvork_needs_no_arguments(tmp_path, words, environment, reply):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    module, _, function = project["project"]["scripts"]["pbrain-pymcts"].partition(":")
    (tmp_path / "b.py").write_text("def f(state): return 3")
    done = subprocess.run(
        [sys.executable, "-c", f"import {module} as m; exit(m.{function}())", *words],
        input="START 20\r\nINFO timeout_turn 0\r\nBEGIN\r\nEND\r\n",
        env=os.environ | environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    assert re.fullmatch(f"OK\n{reply}\n", done.stdout)
