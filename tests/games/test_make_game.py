import multiprocessing
import pickle
import re
import shutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from toys import after

import pymcts
from pymcts import make_game
from pymcts.games.registry import describe_game
from pymcts.games.spec import GameSpec, parse_spec


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        (
            " gomoku: size = 8, connect=5\r\n",
            ("builtin", "gomoku", "", {"size": "8", "connect": "5"}),
        ),
        ("checkers:fen=W:Wa1,c1:Bb8", ("builtin", "checkers", "", {"fen": "W:Wa1,c1:Bb8"})),
        ("openspiel:efg_game(filename=a.py)", ("openspiel", "efg_game(filename=a.py)")),
        ("my games/nim.py:Nim:stones=5", ("python", "my games/nim.py", "Nim", {"stones": "5"})),
        ("NIM.PY:stones=5", ("python", "NIM.PY", "", {"stones": "5"})),
        (r"C:\a.py\hex.dll:size=5", ("library", r"C:\a.py\hex.dll", "", {"size": "5"})),
        ("hex.cpp:book=a.cc", ("source", "hex.cpp", "", {"book": "a.cc"})),
        ("gomoku:book=a.py", ("builtin", "gomoku", "", {"book": "a.py"})),
    ],
)
def test_strings_split_into_their_parts(text, parsed):
    assert parse_spec(text) == GameSpec(*parsed)


FUZZ = settings(max_examples=300, derandomize=True, deadline=None, database=None)
PIECES = [
    *":,=() /.\0\n\ud800\x85\xa0é1-",
    "gomoku",
    "size",
    "checkers",
    "fen",
    "a",
    "b=",
    ".py",
    ".so",
    "W",
]
OPTIONS = ["size", "width", "height", "connect", "planes", "fen", "sise"]
VALUES = st.integers(-1, 22).map(str) | st.sampled_from(
    ["slap", "flipped", "9" * 30, "+3", "٣", "W:Wa1:Bh8"]
)


@FUZZ
@given(st.lists(st.sampled_from(PIECES) | st.characters(), max_size=10).map("".join))
@example("gomoku")
@example(" checkers :\n")
@example("gomoku:a")
def test_any_string_is_a_game_if_it_names_one_and_is_refused_if_not(text):
    spec = None
    with suppress(ValueError):
        spec = parse_spec(text)
    assert spec is None or parse_spec(str(spec)) == spec
    if named := re.fullmatch(r"(gomoku|checkers)[^\S\0-\x1f]*:?", text.strip()):
        assert describe_game(make_game(text)) == named[1]
    else:
        with pytest.raises((ValueError, pymcts.FileError)):
            make_game(text)


@FUZZ
@given(
    st.sampled_from(["gomoku"] * 4 + ["othello", "checkers", "connect4"]),
    st.dictionaries(st.sampled_from(OPTIONS), VALUES, max_size=3),
)
def test_any_options_give_a_game_that_can_be_played_or_are_refused(name, options):
    text = f"{name}:" + ",".join(f"{key}={value}" for key, value in options.items())
    try:
        game = make_game(text)
    except ValueError:
        return
    assert_playable(game)


def assert_playable(game):
    (episode,) = pymcts.self_play(game, config=pymcts.SearchConfig(2), threads=1, seed=0)
    assert game.is_terminal(after(game, episode.actions))
    assert make_game(describe_game(game)).initial_state() == game.initial_state()


@FUZZ
@given(st.integers(3, 9), st.integers(3, 9), st.sampled_from(["", " "]), st.data())
def test_sound_options_in_any_order_give_the_game_that_they_describe(width, height, gap, data):
    connect = data.draw(st.integers(2, min(width, height)))
    options = {"width": width, "height": height, "connect": connect}
    items = data.draw(st.permutations([f"{k}{gap}={gap}{v}" for k, v in options.items()]))
    game = make_game(f"gomoku{gap}:{gap}" + f",{gap}".join(items))
    assert (game.observation_shape, game.num_actions) == ((3, height, width), width * height)
    two_rows = [row * width + column for column in range(connect) for row in (0, 2)]
    assert game.rewards(after(game, two_rows[:-1])) == [1, -1]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("connect4", (2, 6, 7)),
        ("othello:size=6", (4, 6, 6)),
        ("gomoku:size=5,planes=slap", (4, 5, 5)),
        ("gomoku:size=5,planes=flipped", (4, 5, 5)),
        ("checkers:fen=W:Wa1:Bh8", (8, 8, 8)),
    ],
)
def test_each_kind_of_option_is_accepted(text, shape):
    game = make_game(text)
    assert game.observation_shape == shape
    assert_playable(game)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "names no game"),
        ("conect4", "did you mean 'connect4'"),
        ("gomoku:8", "name=value"),
        ("gomoku:size=8,size=9", "given twice"),
        ("gomoku:sise=8", "unknown option 'sise'"),
        ("othello:size=7", "one of 8, 6"),
        ("gomoku:size=8\0", "cannot be printed"),
        pytest.param("a" * 5000, "4,096 characters at most", id="long"),
    ],
)
def test_a_mistake_in_the_string_is_named(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        make_game(text)


@pytest.mark.parametrize("name", ["absent.py:Nim", "absent.cpp", "absent.so", "a" * 300 + ".py"])
def test_a_missing_file_is_named(name):
    with pytest.raises(pymcts.FileError, match="there is no game file"):
        make_game(name)


def test_options_reach_a_python_class_as_numbers(examples):
    assert make_game(f"{examples}/nim.py:Nim:stones=5").initial_state() == (5, 0)
    assert make_game(examples / "nim.py").initial_state() == (21, 0)
    with pytest.raises(ValueError, match=r"'stone'.* it takes stones"):
        make_game(f"{examples}/nim.py:Nim:stone=5")
    with pytest.raises(ValueError, match="stones must be like 21, not 'five'"):
        make_game(f"{examples}/nim.py:Nim:stones=five")


@pytest.mark.parametrize(
    ("source", "name", "error", "complaint"),
    [
        ("def (", "A", pymcts.GameError, "is not valid Python"),
        ("\0", "A", pymcts.GameError, "is not valid Python"),
        ("", "A", pymcts.GameError, "holds no subclass"),
        ("class A: ...", "A", pymcts.GameError, "must be a subclass of pymcts.Game"),
        ("class A(Game): ...", "A", pymcts.GameError, "lacks the methods initial_state, is_term"),
        ("class A(Game): ...", "B", ValueError, "has no class 'B'; choose g.py:A"),
        ("class A(Game): ...\nclass B(A): ...", "", ValueError, "choose g.py:A or g.py:B"),
        ("1 / 0", "A", ZeroDivisionError, "division"),
    ],
)
def test_a_mistake_in_a_python_file_is_named(tmp_path, source, name, error, complaint):
    (tmp_path / "g.py").write_text(f"from pymcts import Game\n{source}")
    for _ in range(2):
        with pytest.raises(error, match=re.escape(complaint)):
            make_game(f"{tmp_path}/g.py:{name}")


def test_a_file_may_share_a_modules_name_import_its_neighbour_and_be_edited(examples, tmp_path):
    (tmp_path / "rules_of_nim.py").write_bytes(
        b"\xef\xbb\xbf" + (examples / "nim.py").read_bytes().replace(b"\n", b"\r\n")
    )
    for stones in (3, 4):
        (tmp_path / "random.py").write_text(
            "import random\nfrom rules_of_nim import Nim\nclass Small(Nim):\n"
            f"  def __init__(self): super().__init__(random.choice([{stones}]))\n",
            encoding="utf-8-sig",
        )
        assert make_game(tmp_path / "random.py").stones == stones


def test_a_python_game_is_stepped_once_for_each_new_node(examples):
    game, steps = make_game(examples / "hex.py"), []
    step = game.next_state
    game.next_state = lambda state, action: steps.append(action) or step(state, action)
    config = pymcts.SearchConfig(simulations=500)
    result = pymcts.MCTS(game, pymcts.Uniform(), config, seed=0).search(game.initial_state())
    assert len(steps) == result.stats.nodes - 1 == 500


def test_every_kind_of_game_reaches_a_spawned_process(examples, tmp_path, monkeypatch):
    shutil.copy(examples / "hex.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    names = ["othello:size=6", "hex.py:Hex:size=3", f"{examples}/hex.cpp:size=4", "openspiel:nim"]
    games = [make_game(name) for name in names]
    monkeypatch.chdir(examples.parent)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(describe_game, games)) == [describe_game(game) for game in games]
    for game in games:
        assert pickle.loads(pickle.dumps(game)).observation_shape == game.observation_shape


def test_a_description_has_no_folder_and_one_order_of_options(examples):
    described = {
        "gomoku:size=8,connect=4": "gomoku:connect=4,size=8",
        f"{examples}/nim.py:stones=5": "nim.py:Nim:stones=5",
        "openspiel:mnk(n=4,m=3)": "openspiel:mnk(m=3,n=4)",
        "openspiel:pig()": "openspiel:pig",
    }
    assert {name: describe_game(make_game(name)) for name in described} == described
    assert describe_game(type(make_game(examples / "nim.py"))()) == "Nim"
