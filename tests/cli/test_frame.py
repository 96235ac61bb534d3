import subprocess
import sys
from pathlib import Path

import pytest

from pymcts.cli.app import COMMANDS

BROKEN_GAME = """
import pymcts

class Broken(pymcts.Game):
    num_actions, observation_shape = 1, (1,)
    next_state = legal_actions = player = is_terminal = rewards = observe = lambda *_: 0

    def initial_state(self):
        raise ValueError("my own bug")
"""


def test_help_lists_every_command_and_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pymcts", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "matplotlib", "pydantic", "pyspiel", "pandas", "ray"}
    assert all(name in done.stdout for name in COMMANDS)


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


def test_bug_in_the_users_own_game_keeps_its_traceback(pymcts_cli):
    Path("broken.py").write_text(BROKEN_GAME)
    with pytest.raises(ValueError, match="my own bug"):
        pymcts_cli("arena broken.py:Broken random random")
