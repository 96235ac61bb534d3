"""However an arena ends, its finished games are kept."""

import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import pymcts
from pymcts.arena import Interrupted, Player, load_matches, play_match, round_robin

GAME = pymcts.make_game("tictactoe")


def failing(error, calls=0):
    count = itertools.count()

    def net(observations):
        if next(count) >= calls:
            raise error
        return np.zeros((len(observations), 9)), np.zeros(len(observations))

    return Player("net", net, pymcts.SearchConfig(0))


@pytest.mark.parametrize("kind", [RuntimeError, MemoryError, SystemExit, KeyboardInterrupt])
def test_any_exception_holds_the_games_and_leaves_them_saved(tmp_path, kind):
    path = tmp_path / "games.json"
    with pytest.raises(Interrupted if kind is KeyboardInterrupt else kind) as caught:
        round_robin(GAME, ["random", "uct:5", failing(kind())], games=10, save=path)
    assert list(caught.value.matches) == load_matches(path)
    assert load_matches(path) == [play_match(GAME, "random", "uct:5", games=10)]


def test_an_opening_that_the_first_player_has_just_ended_is_kept():
    class Brief(pymcts.Game):
        """Seat 0 moves once. Then the game is over, unless it began with an odd move."""

        num_players, num_actions, observation_shape = 2, 9, (1,)
        initial_state, player = (lambda _: ()), (lambda _, state: len(state) % 2)
        legal_actions, observe = (lambda *_: range(9)), (lambda _, state: [len(state)])
        next_state, rewards = (lambda _, state, a: (*state, a)), (lambda *_: [0, 0])

        def is_terminal(self, state):
            return len(state) >= (9 if state and state[0] % 2 else 3)

    # Its first call serves the first round. In the second, "random" ends the short games.
    with pytest.raises(RuntimeError) as caught:
        play_match(Brief(), "random", failing(RuntimeError(), 1), games=40, opening_moves=1)
    (match,) = caught.value.matches
    assert {len(record.actions) for record in match.records} == {3}


@pytest.mark.filterwarnings("error")
def test_a_warning_that_is_made_an_error_loses_nothing():
    with pytest.raises(RuntimeWarning) as caught:
        play_match(GAME, "random", "random", games=4, max_moves=3)
    assert caught.value.matches[0].games == 4


def test_games_that_cannot_be_saved_there_are_saved_elsewhere(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(pymcts.FileError, match="the games are in") as caught:
        play_match(GAME, "random", "random", games=4, save=tmp_path / "file" / "games.json")
    (spare,) = tmp_path.glob("pymcts-games-*.json")
    assert str(spare) in str(caught.value)
    assert load_matches(spare)[0].games == 4


BOT = """
import os, signal, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def choose(state):
    signal.raise_signal(signal.{name})
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGQUIT", "SIGUSR1", "SIGSEGV"])
def test_a_signal_or_a_crash_leaves_the_commands_games_saved(tmp_path, name):
    (tmp_path / "bot.py").write_text(BOT.format(name=name))
    words = "arena tictactoe random uct:5 python:bot.py:choose --games 10 --save games.json"
    done = subprocess.run(
        [sys.executable, "-m", "pymcts", *words.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(getattr(signal, name), signal.SIG_DFL),
    )
    assert load_matches(tmp_path / "games.json") == [play_match(GAME, "random", "uct:5", games=10)]
    if name != "SIGSEGV":
        assert (done.returncode, done.stderr) == (143, "")
        assert "Interrupted after 10 of 30 games" in done.stdout


PROGRAM = """
import itertools, signal, pymcts
from pymcts.arena import Player, play_match, scorebook
scorebook._PLAY_PER_SAVE = 1e9  # Only the first games are saved during play.
count = itertools.count(1)
def on_game(_):
    if next(count) == 10:
        signal.raise_signal(signal.SIGTERM)
game = pymcts.make_game("tictactoe")
player = Player("first move", choose=lambda state: game.legal_actions(state)[0])
play_match(game, "random", player, save="games.json", on_game=on_game)
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
def test_a_signal_that_ends_a_users_program_leaves_its_games_saved(tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path)
    assert done.returncode == -signal.SIGTERM
    assert load_matches(tmp_path / "games.json")[0].games >= 10
