"""A copy of a game, in this process or another, is the game that the user has."""

import copy
import pickle
import shutil
import subprocess
import sys
import threading
import types

import pytest
from toys import after

from pymcts import make_game
from pymcts.games.registry import describe_game

COPIERS = [copy.copy, copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))]

HOARD = """
import random, threading

class Purse:
    coins = 0

class Hoard(Nim):
    def __init__(self):
        super().__init__()
        self.lock, self.purse, self.bonus = threading.Lock(), Purse(), [0]
        self.layout, self.spare = random.random(), 1
"""


@pytest.fixture
def hoard(examples, tmp_path):
    source = (examples / "nim.py").read_text() + HOARD
    (tmp_path / "hoard.py").write_text(source)
    return make_game(f"{tmp_path}/hoard.py:Hoard")


def elsewhere(game, expression):
    """What `expression` prints in a new process that has unpickled `game`."""
    script = f"import pickle, sys; game = pickle.load(sys.stdin.buffer); print({expression})"
    words = [sys.executable, "-c", script]
    return subprocess.check_output(words, input=pickle.dumps(game)).decode().strip()


@pytest.mark.parametrize("copier", COPIERS)
def test_attributes_that_were_set_changed_or_deleted_are_copied(hoard, copier):
    hoard.discount, hoard.zero_sum, hoard.bonus[0], hoard.purse.coins = 0.5, False, 7, 3
    del hoard.spare
    twin = copier(copier(hoard))
    assert (twin.discount, twin.zero_sum, twin.bonus, twin.purse.coins) == (0.5, False, [7], 3)
    assert twin.layout == hoard.layout
    assert not hasattr(twin, "spare")
    assert not twin.lock.locked()
    assert describe_game(twin) == "hoard.py:Hoard"


@pytest.mark.parametrize("copier", COPIERS)
def test_a_replaced_method_belongs_to_the_copy(hoard, copier):
    hoard.initial_state = types.MethodType(lambda self: (self.stones - 1, 1), hoard)
    twin = copier(hoard)
    twin.stones = 5
    assert (hoard.initial_state(), twin.initial_state()) == ((20, 1), (4, 1))


def test_an_attribute_that_cannot_be_copied_is_refused_and_not_dropped(hoard):
    hoard.lock = threading.Lock()
    with pytest.raises(TypeError, match="lock"):
        pickle.dumps(hoard)


def test_another_process_runs_the_python_file_as_it_was_loaded(hoard, tmp_path):
    hoard.purse.coins = 3
    (tmp_path / "hoard.py").write_text("an edit under way")
    assert elsewhere(hoard, "game.initial_state(), game.purse.coins") == "(21, 0) 3"


def test_another_process_loads_the_plug_in_as_it_was_compiled(examples, tmp_path, monkeypatch):
    monkeypatch.setenv("PYMCTS_CACHE", str(tmp_path / "cache"))
    game = make_game(f"{shutil.copy(examples / 'hex.cpp', tmp_path)}:size=3")
    (tmp_path / "hex.cpp").write_text("an edit under way")
    (tmp_path / "cache").rename(tmp_path / "gone")
    assert elsewhere(game, "game.num_actions") == "9"
    assert copy.copy(game).legal_actions(after(game, [4])) == [0, 1, 2, 3, 5, 6, 7, 8]


def test_an_openspiel_game_keeps_its_changed_attributes():
    pytest.importorskip("pyspiel")
    game = make_game("openspiel:cliff_walking")
    game.discount, game.value_range = 0.9, (-200, 0)
    twin = pickle.loads(pickle.dumps(game))
    assert (twin.discount, twin.value_range) == (0.9, (-200, 0))


@pytest.mark.parametrize("name", ["discount", "rewards", "initial_state", "legal_actions"])
def test_a_native_game_refuses_a_change_that_the_search_would_not_see(name):
    with pytest.raises(AttributeError, match=f"{name} is fixed"):
        setattr(make_game("tictactoe"), name, None)


def test_a_native_game_keeps_what_is_only_for_show():
    game = make_game("tictactoe")
    game.render = lambda state: "mine"
    assert copy.copy(game).render(game.initial_state()) == "mine"
