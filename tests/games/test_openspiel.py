import importlib
import random
import re
import sys

import numpy as np
import pytest
from toys import after

import pymcts
from pymcts import GameError, make_game
from pymcts.games.grid import cell_name
from pymcts.games.playthrough import Playthrough

pyspiel = pytest.importorskip("pyspiel")
importlib.import_module("open_spiel.python.games")

KINDS = {kind.short_name: kind for kind in pyspiel.registered_games()}
REASONS = "hidden information|simultaneous moves|mean-field|samples its own chance"
RESAMPLED = """bargaining blackjack bridge euchre gin_rummy hearts kuhn_poker leduc_poker oh_hell
universal_poker"""


def is_searchable(kind):
    return (
        kind.dynamics.name == "SEQUENTIAL"
        and (kind.information.name == "PERFECT_INFORMATION" or kind.short_name in RESAMPLED.split())
        and kind.chance_mode.name != "SAMPLED_STOCHASTIC"
        and kind.short_name != "python_hangman"
    )


def search(game, simulations=16):
    state = game.initial_state()
    while game.player(state) == pymcts.CHANCE:
        state = game.next_state(state, game.chance_outcomes(state)[0][0])
    config = pymcts.SearchConfig(simulations=simulations)
    return state, pymcts.MCTS(game, pymcts.Uniform(), config, seed=0).search(state)


@pytest.mark.parametrize("name", sorted(KINDS))
def test_a_registered_game_is_checked_and_searched_or_refused_with_the_reason(name):
    if not KINDS[name].default_loadable:
        with pytest.raises(ValueError, match="needs parameters"):
            make_game(f"openspiel:{name}")
    elif name == "colored_trails":
        with pytest.raises(GameError, match="num_actions must be"):
            search(make_game(f"openspiel:{name}"))
    elif not is_searchable(KINDS[name]):
        with pytest.raises(GameError, match=REASONS):
            make_game(f"openspiel:{name}")
    else:
        game = make_game(
            f"openspiel:{name}" + "(use_double_dummy_result=false)" * (name == "bridge")
        )
        assert pymcts.check_game(game, games=2, seconds=0.03).plies > 0
        state, result = search(game)
        assert result.action in game.legal_actions(state)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("connect4", "connect_four"), ("othello", "othello"), ("gomoku", "gomoku")],
)
def test_native_games_agree_with_openspiel_over_1000_games(ours, theirs):
    game, reference, rng = make_game(ours), pyspiel.load_game(theirs), random.Random(0)
    for _ in range(1000):
        state, twin = game.initial_state(), reference.new_initial_state()
        while not twin.is_terminal():
            legal = twin.legal_actions()
            assert not game.is_terminal(state)
            assert (game.player(state), game.legal_actions(state)) == (twin.current_player(), legal)
            action = rng.choice(legal)
            state = game.next_state(state, action)
            twin.apply_action(action)
        assert game.is_terminal(state)
        assert list(game.rewards(state)) == twin.returns()


@pytest.mark.parametrize("name", ["2048", "cliff_walking", "pig(players=3,winscore=10)"])
def test_rewards_add_up_to_openspiels_returns(name):
    game, rng = make_game(f"openspiel:{name}"), random.Random(0)
    state, twin = game.initial_state(), pyspiel.load_game(name).new_initial_state()
    total = np.zeros(game.num_players)
    while not twin.is_terminal():
        action = rng.choice(twin.legal_actions())
        state = game.next_state(state, action)
        twin.apply_action(action)
        total += game.rewards(state)
    assert any(total)
    assert total.tolist() == twin.returns()


def test_the_observation_says_whose_turn_it_is():
    pig, stop = make_game("openspiel:pig(players=3,winscore=10)"), 1
    state = pig.next_state(pig.initial_state(), stop)
    assert pig.observe(state)[-3:].tolist() == [0, 1, 0]
    board = make_game("openspiel:tic_tac_toe")
    planes = board.observe(board.next_state(board.initial_state(), 4))
    assert planes.sum(axis=(1, 2)).tolist() == [8, 0, 1, 0, 9]


@pytest.mark.parametrize("action", [4, 9, -1, 10**8, 2**70])
def test_an_illegal_action_never_reaches_openspiel(action):
    game = make_game("openspiel:tic_tac_toe")
    state = game.next_state(game.initial_state(), np.int64(4))
    with pytest.raises(ValueError, match="action"):
        game.next_state(state, action)


def test_a_state_of_another_game_is_refused():
    game, other = make_game("openspiel:tic_tac_toe"), make_game("openspiel:connect_four")
    mcts = pymcts.MCTS(game, config=pymcts.SearchConfig(simulations=4))
    with pytest.raises(ValueError, match="from another game: connect_four"):
        mcts.search(other.initial_state())
    with pytest.raises(TypeError, match="expected a state of openspiel:tic_tac_toe"):
        mcts.search(pyspiel.load_game("tic_tac_toe").new_initial_state())
    assert mcts.search(make_game("openspiel:tic_tac_toe").initial_state()).visits.sum() == 4


def test_a_wrapper_is_judged_by_the_game_inside():
    assert search(make_game("openspiel:misere(game=nim(pile_sizes=2;0))"))[1].proven == 1
    for inside in ("misere(game=kuhn_poker())", "turn_based_simultaneous_game(game=matrix_rps())"):
        with pytest.raises(GameError, match=r"hidden information.*pymcts regret"):
            make_game(f"openspiel:{inside}")


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("", "name one of"),
        ("hexx", "did you mean hex"),
        ("hex(sise=3)", "sise"),
        ("hex(", "closing bracket"),
        ("connect_four(rows=0)", "crashes"),
        ("oh_hell(players=4,num_tricks_fixed=13)", "needs too many cards"),
        ("hex:board_size=5", r"as in openspiel:hex\(board_size=5\)"),
    ],
)
def test_a_mistake_in_the_name_gets_one_message(name, complaint, capfd):
    with pytest.raises(ValueError, match=complaint):
        make_game(f"openspiel:{name}")
    assert not capfd.readouterr().err


def test_a_missing_openspiel_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    with pytest.raises(GameError, match="pip install open_spiel"):
        make_game("openspiel:hex")


@pytest.mark.parametrize("name", ["backgammon", "xiangqi", "tic_tac_toe"])
def test_an_illegal_action_is_not_named_by_openspiel_which_would_crash(name):
    game = make_game(f"openspiel:{name}")
    for action in (-1, 10**6, 2**40):
        with pytest.raises(ValueError, match="illegal"):
            game.action_name(game.initial_state(), action)


def test_a_jump_that_quoridor_lists_twice_is_one_action():
    game = make_game("openspiel:quoridor(players=3,board_size=5)")
    walls = [67, 33, 37, 7, 57, 11, 63, 47]
    steps = [22, 22, 2, 38, 22, 2, 2, 2, 38, 27, 18, 2, 38, 22, 38, 18, 38, 22, 38, 2, 22, 18, 2]
    steps += [38, 22, 38, 2, 22, 18, 38, 38, 2, 2, 18, 22, 38, 22, 18, 18, 2, 40, 22, 18, 2, 18]
    state = after(game, [*walls, *steps, 18, 38, 22, 22, 18])
    assert state.state.legal_actions() == [18, 36, 40, 40]
    assert game.legal_actions(state) == [18, 36, 40]


@pytest.mark.parametrize(
    ("name", "drawn", "stated", "move"),
    [
        ("tic_tac_toe", "xo.", "xo.", r".\((?P<row>\d),(?P<column>\d)\)"),
        ("mnk(m=4,n=3,k=3)", "xo.", "xo.", r".\((?P<row>\d),(?P<column>\d)\)"),
        ("gomoku(size=6)", "bw.", "bw.", r"\D*(?P<row>\d),(?P<column>\d)\D*"),
        ("connect_four", "xo.", "xo.", r".(?P<column>\d)"),
        ("hex(num_rows=3,num_cols=4)", "xo.", "xo.", r"(?P<column>.)(?P<row>\d)"),
        ("othello", "xo-", "xo.", r"(?P<column>.)(?P<row>\d)"),
        (
            "breakthrough(rows=6,columns=5)",
            "bw.",
            "bw.",
            r"(?P<source>..)(?P<column>.)(?P<row>\d)\*?",
        ),
        ("clobber", "xo.", "xo.", r"(?P<source>..)(?P<column>.)(?P<row>\d)"),
        ("checkers", "o8+*.", "wWbB.", r"(?P<source>..)(?P<column>.)(?P<row>\d)"),
    ],
)
def test_a_grid_shows_what_openspiel_draws_and_the_cells_that_it_names(name, drawn, stated, move):
    game = make_game(f"openspiel:{name}")
    grid, rng = game.grid_spec, random.Random(0)
    row = re.compile(rf"^(?: ?\d+ ?| *)((?:[{re.escape(drawn)}] ?){{{grid.columns}}})\d?$", re.M)
    for line in Playthrough.start(game).at_random(rng, 100):
        cells = "".join(row.findall(game.render(line.state))).replace(" ", "")
        assert game.grid_cells(line.state) == cells.translate(str.maketrans(drawn, stated))

        action = line.random_action(rng)
        source, target = game.action_cells(line.state, action)
        if (text := game.action_name(line.state, action)) == "pass":
            assert (source, target) == (None, None)
            continue
        named, found = re.fullmatch(move, text).groupdict(), cell_name(grid, target)
        assert found == named["column"] + named.get("row", found[1:])
        assert (None if source is None else cell_name(grid, source)) == named.get("source")


@pytest.mark.parametrize(
    "name",
    ["nim", "gomoku(dims=3,size=3)", "hex(plain_obs_tensor=true)", "misere(game=tic_tac_toe())"],
)
def test_a_game_whose_planes_are_not_known_states_no_grid(name):
    assert make_game(f"openspiel:{name}").grid_spec is None
