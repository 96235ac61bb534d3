"""The rules of tic-tac-toe, Connect Four and Gomoku."""

import json
import pickle

import numpy as np
import pytest
from toys import after

import pymcts
from pymcts import make_game

SIZES = [
    (3, 3, 3),
    (9, 4, 4),
    (4, 9, 3),
    (8, 8, 5),
    (16, 16, 5),
    (20, 20, 6),
    (20, 1, 2),
    (5, 5, 1),
]


def perft(game, depth):
    """Sequences of moves, and distinct positions, at each depth."""
    level, sequences, positions = {game.initial_state(): 1}, [], []
    by_key = {}
    for _ in range(depth):
        counts = {}
        for state, routes in level.items():
            for action in game.legal_actions(state):
                child = game.next_state(state, action)
                child = by_key.setdefault(game.key(child), child)
                counts[child] = counts.get(child, 0) + routes
        level = counts
        sequences.append(sum(level.values()))
        positions.append(len(level))
    return sequences, positions


@pytest.mark.parametrize("depth", [7, pytest.param(8, marks=pytest.mark.slow)])
def test_perft(shared_data, depth):
    known = json.loads((shared_data / "perft" / "start.json").read_text())
    assert perft(make_game("tictactoe"), 9)[0] == known["tictactoe_sequences"]
    sequences, positions = perft(make_game("connect4"), depth)
    assert sequences == known["connect4_sequences"][:depth]
    assert positions == known["connect4_positions"][:depth]


def has_line(stones, length):
    padded = np.pad(stones, length)
    return any(
        np.all([np.roll(padded, (i * down, i * right), (0, 1)) for i in range(length)], 0).any()
        for down, right in [(0, 1), (1, 0), (1, 1), (1, -1)]
    )


def random_games(game, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        state = game.initial_state()
        while not game.is_terminal(state):
            state = game.next_state(state, rng.choice(game.legal_actions(state)))
            yield state


def gomoku(width, height, connect):
    return make_game(f"gomoku:width={width},height={height},connect={connect}")


@pytest.mark.parametrize(("width", "height", "connect"), SIZES)
def test_gomoku_ends_exactly_with_a_line_or_a_full_board(width, height, connect):
    game = gomoku(width, height, connect)
    for state in random_games(game, 4):
        own, other, _ = game.observe(state)
        won = has_line(other, connect)
        assert game.is_terminal(state) == (won or (own + other).all())
        assert game.rewards(state)[game.player(state)] == -int(won)


@pytest.mark.parametrize(
    "game", [make_game("connect4"), *(gomoku(*size) for size in SIZES)], ids=repr
)
def test_winning_action_finds_every_immediate_win(game):
    core = game.core
    for state in random_games(game, 2 if game.num_actions > 100 else 30):
        children = {a: core.next_state(state.data, a) for a in game.legal_actions(state)}
        wins = [action for action, child in children.items() if any(core.rewards(child))]
        if children:
            assert core.winning_action(state.data) in (wins or [-1])


@pytest.mark.parametrize("spec", ["connect4", "tictactoe", "gomoku:width=17,height=4,connect=4"])
def test_quick_playouts_have_the_odds_of_random_games(spec):
    game = make_game(spec)
    start = after(game, [1, 0])
    config = pymcts.SearchConfig(0, solver=False)
    results = pymcts.MCTS(game, pymcts.Rollout(1000), config, seed=0).search_many([start] * 20)
    rng, returns = np.random.default_rng(0), []
    for _ in range(4000):
        state = start.data
        while actions := game.core.legal_actions(state):
            state = game.core.next_state(state, actions[int(rng.random() * len(actions))])
        returns.append(game.core.rewards(state)[0])
    assert np.mean([result.value for result in results]) == pytest.approx(
        np.mean(returns), abs=0.05
    )


@pytest.mark.parametrize("planes", ["slap", "flipped"])
def test_the_four_planes_of_existing_weights(planes):
    game = make_game(f"gomoku:width=6,height=8,planes={planes}")
    observation = game.observe(after(game, [1, 14, 45, 7]))
    upright = observation[:, ::-1] if planes == "flipped" else observation
    assert [np.flatnonzero(plane).tolist() for plane in upright[:3]] == [[1, 45], [7, 14], [7]]
    assert upright[3].all()
    assert not game.observe(after(game, [1]))[3].any()


def test_connect_four_shows_the_top_row_first():
    game = make_game("connect4")
    state = after(game, [3, 3, 0])
    assert np.argwhere(game.observe(state)).tolist() == [[0, 4, 3], [1, 5, 0], [1, 5, 3]]
    assert game.render(state).splitlines()[-3:] == [
        " . . . O . . .",
        " X . . X . . .",
        " 1 2 3 4 5 6 7",
    ]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gomoku:size=21", "size must be a whole number from 1 to 20"),
        ("gomoku:size=4", "connect must be a whole number from 1 to 4"),
        ("gomoku:planes=x", "one of stones, slap, flipped"),
        ("gomoku:sise=8", "unknown option 'sise'; this game takes connect, height"),
        ("connect4:size=8", "takes none"),
    ],
)
def test_bad_options_are_named(spec, message):
    with pytest.raises(ValueError, match=message):
        make_game(spec)


def test_games_and_states_survive_pickling():
    game = make_game("gomoku:size=8")
    copy, state = pickle.loads(pickle.dumps((game, after(game, [27]))))
    assert copy.next_state(state, 28) == after(game, [27, 28])


@pytest.mark.parametrize("planes", ["slap", "flipped"])
def test_the_last_move_never_cancels_a_stone_in_gomokus_key(planes):
    game = pymcts.make_game(f"gomoku:size=3,connect=3,planes={planes}")
    assert pymcts.check_game(game, games=300).games == 300
