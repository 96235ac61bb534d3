import logging
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from rich.text import Text

from pymcts._support.terminal import training_display
from pymcts.cli.app import COMMANDS

BROKEN_GAME = """
import pymcts

class Broken(pymcts.Game):
    num_actions, observation_shape = 1, (1,)
    next_state = legal_actions = player = is_terminal = rewards = observe = lambda *_: 0

    def initial_state(self):
        raise ValueError("my own bug")
"""

LOUD_GAME = """
from toys import Nim

class Loud(Nim):
    def action_name(self, state, action):
        return f"[/red]:cat:\\x1b]0;{action}\\x07"

    def render(self, state):
        return "[/red]\\x1b[2J\\x07"
"""

ENDLESS_MATCH = """
import signal, sys, threading
from pymcts import MCTS
from pymcts.cli.app import main

def announced(*given, search=MCTS.search_many, **options):
    threading.Timer(0.1, print, ["searching"], {"flush": True}).start()
    return search(*given, **options)

MCTS.search_many = announced
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
sys.exit(main("arena gomoku pure:2000000000 random --games 2 --threads 1".split()))
"""
PYMCTS = [sys.executable, "-m", "pymcts"]


def output_and_imports(command):
    words = [sys.executable, "-X", "importtime", "-m", "pymcts", *command.split()]
    done = subprocess.run(words, input="quit\n", capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    return done.stdout, loaded


def test_help_lists_every_command_under_its_heading_and_loads_nothing_heavy():
    shown, loaded = output_and_imports("--help")
    assert not loaded & {"torch", "matplotlib", "pydantic", "pyspiel", "pandas", "ray"}
    _, *panels = re.split("|".join(COMMANDS), Text.from_ansi(shown).plain)
    for panel, names in zip(panels, COMMANDS.values(), strict=True):
        assert set(re.findall(r"^\S (\w+)", panel, re.M)) == set(names)


@pytest.mark.parametrize(
    "command",
    [
        "check tictactoe --games 2",
        "arena connect4 uct:9 pure:9 random --games 2",
        "play connect4 uct:9 --seat 1",
        "analyse tictactoe",
        "engine othello uct:9",
        "bench connect4 uct:9 --seconds 0.01",
        "regret rps",
    ],
)
def test_a_command_that_needs_no_net_loads_no_torch(command):
    assert "torch" not in output_and_imports(command)[1]


def test_version(pymcts_cli):
    assert pymcts_cli("--version").startswith("pymcts 0.")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("arnea", "arena"),
        ("arena", "GAME"),
        ("arena connect4 random", "two players"),
        ("arena conect4 random random", "connect4"),
        ("arena connect4 random rnadom", "random, uct:N"),
        ("arena connect4 random uct:many", "whole number"),
        ("arena connect4 random random --games 0", "--games"),
        ("arena connect4 random random --sprt 10 0", "elo1"),
        ("arena connect4 random random random --sprt 0 10", "round robin"),
        ("arena connect4 random random --save no/games.json", "no folder"),
        ("play connect4 random --seat 2", "--seat"),
        ("play connect4 --replay none.json", "none.json"),
        ("analyse connect4 uct:9 --moves 4 0", "'0' is not legal as move 2: 1 2 3 4 5 6 7"),
        ("analyse connect4 uct:9 --moves 1212121", "over"),
        ("analyse connect4 random", "does not search"),
        ("analyse connect4 uct:9 --plot picture", "end it in .png"),
        ("report absent --plot picture.doc", "end it in .png"),
        ("play connect4 random --number 2", "--replay"),
        ("regret poker", "kuhn"),
        ("regret rps --algorithm best", "cfr+"),
        ("regret rps --plot picture.doc", "png"),
    ],
)
def test_mistake_gets_one_line_and_status_2(pymcts_cli, command, message):
    assert message in pymcts_cli(command, status=2)


def test_users_text_cannot_steer_the_terminal(pymcts_cli):
    complaint = pymcts_cli("regret", "[red]\x1b[2J.json", status=2)
    assert "[red]\\x1b[2J.json" in complaint


@pytest.mark.parametrize(
    "command", ["analyse {} uct:9", "play {} uct:9", "arena {} random random --games 2", "check {}"]
)
def test_a_games_own_text_stays_text(pymcts_cli, command):
    Path("[b]\u202e.py").write_text(LOUD_GAME)
    shown = pymcts_cli(command.format("[b]\u202e.py:Loud"), typed="hint\n#0\n")
    assert all(line.isprintable() for line in shown.split("\n"))
    assert "[/red]:cat:\\x1b]0;0\\x07" in shown or "[b]\\u202e.py" in shown


def test_a_warning_stays_text(capsys):
    with training_display():
        logging.getLogger("pymcts").warning("%s is damaged", "[red]\x1b[2J")
    assert capsys.readouterr().err == "warning: [red]\\x1b[2J is damaged\n"


def test_a_narrow_encoding_loses_no_result():
    words = ["arena", "tictactoe", "uct:9", "random", "--sprt", "0", "400"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*PYMCTS, *words], env=environment, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"SPRT" in done.stdout


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send these signals")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_an_endless_match(tmp_path, number, status):
    (tmp_path / "endless.py").write_text(ENDLESS_MATCH)
    with subprocess.Popen(
        [sys.executable, tmp_path / "endless.py"], stdout=PIPE, stderr=PIPE
    ) as process:
        try:
            assert process.stdout.readline() == b"searching\n"
            process.send_signal(number)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, out, err) == (status, b"Interrupted after 0 of 2 games.\n", b"")


def test_bug_in_the_users_own_game_keeps_its_traceback(pymcts_cli):
    Path("broken.py").write_text(BROKEN_GAME)
    with pytest.raises(ValueError, match="my own bug"):
        pymcts_cli("arena broken.py:Broken random random")
