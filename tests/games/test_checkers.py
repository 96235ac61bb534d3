import csv
import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcts import check_game, make_game

FIRST_LONG_MOVE = 128


def start(fen):
    game = make_game(f"checkers:fen={fen}")
    return game, game.initial_state()


def moves(game, state):
    return {game.action_name(state, action): action for action in game.legal_actions(state)}


def play(game, state, line):
    for name in line.split():
        state = game.next_state(state, moves(game, state)[name])
    return state


def whole_turns(game, state):
    for name, action in moves(game, state).items():
        child = game.next_state(state, action)
        if game.player(child) == game.player(state):
            yield from (name + rest[2:] for rest in whole_turns(game, child))
        else:
            yield name


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_perft_to_depth_8_where_russian_rules_first_differ(perft):
    game = make_game("checkers")
    counts = [perft(game, depth, FIRST_LONG_MOVE) for depth in (1, 2, 3, 4, 5, 8)]
    assert counts == [7, 49, 302, 1469, 7482, 929_905]


def test_perft_of_the_reference_positions(perft, shared_data):
    positions = rows(shared_data / "perft" / "russian_fens.tsv")
    assert positions
    for row in positions:
        counts = [perft(start(row["fen"])[0], depth, FIRST_LONG_MOVE) for depth in (1, 2, 3, 4)]
        assert counts == [int(row[f"d{depth}"]) for depth in (1, 2, 3, 4)], row["fen"]


def test_every_move_of_the_reference_positions(shared_data):
    positions = rows(shared_data / "perft" / "russian_moves.tsv")
    assert len(positions) == 1000
    for row in positions:
        turns = [turn.replace("-", ":") for turn in whole_turns(*start(row["fen"]))]
        assert sorted(turns) == sorted(row["moves"].split()), row["fen"]


def test_both_sides_number_their_moves_from_their_own_view():
    game = make_game("checkers")
    white = game.initial_state()
    black = play(game, white, "a3-b4")
    assert sorted(game.legal_actions(white)) == [8, 9, 10, 11, 105, 106, 107]
    assert sorted(game.legal_actions(black)) == [8, 9, 10, 11, 105, 106, 107]
    assert (game.action_name(white, 8), game.action_name(black, 8)) == ("a3-b4", "h6-g5")
    assert np.array_equal(game.observe(white)[0], game.observe(black)[0])


def test_captured_men_block_until_the_chain_ends():
    game, state = start("W:WKd4:Be5,g5,b2")
    assert sorted(whole_turns(game, state)) == ["d4:a1", "d4:f6:h4"]
    state = play(game, state, "d4:f6")
    assert game.player(state) == 0
    assert "*" in game.render(state)
    chain = game.observe(state)[4]
    assert (chain[5, 5], chain[4, 4], np.count_nonzero(chain)) == (1, -1, 2)


def test_a_man_crowned_in_mid_capture_goes_on_as_a_king():
    assert list(whole_turns(*start("W:Wb6:Bc7,g5"))) == ["b6:d8:h4"]


@pytest.mark.parametrize(("fen", "move"), [("W:Wc3:Bd4", "c3:e5"), ("W:Wa1,c1:Ba3", "a1-b2")])
def test_no_piece_or_no_move_loses(fen, move):
    game, state = start(fen)
    state = play(game, state, move)
    assert game.is_terminal(state)
    assert list(game.rewards(state)) == [1, -1]


def test_the_third_occurrence_draws():
    game, state = start("W:WKa1,a3,b4:BKh6,h4,g5")
    there_and_back = "a1-b2 h6-f8 b2-a1 f8-h6 "
    state = play(game, state, there_and_back + "a1-b2 h6-f8 b2-a1")
    assert not game.is_terminal(state)
    state = play(game, state, "f8-h6")
    assert game.is_terminal(state)
    assert list(game.rewards(state)) == [0, 0]


def drawn_by(history, board, mover):
    """The draw rules once more, over the whole game: (board, mover, move) for each turn so far."""
    kings = quiet = 0
    boards = [before for before, _, _ in history] + [board]
    census = [sorted(piece for piece in position if piece in "wWbB") for position in boards]
    while quiet < len(history) and census[-quiet - 2] == census[-1]:
        quiet += 1
    while kings < quiet and history[-kings - 1][2]:
        kings += 1
    if sum((before, seat) == (board, mover) for before, seat, _ in history) >= 2:
        return "repetition"
    if kings >= 30:
        return "kings"
    limit = {2: 10, 3: 10, 4: 60, 5: 60, 6: 120, 7: 120}.get(len(census[-1]), np.inf)
    return limit if {"W", "B"} <= set(census[-1]) and quiet >= limit else None


def test_draws_agree_with_the_rules_read_over_the_whole_history():
    rng, seen = random.Random(0), set()
    fens = [
        "W:WKa1:BKh6",
        "W:WKc1,Ke1:BKb8,Kd8",
        "W:WKc1,a1,g1:BKb8,h8",
        "W:WKc1,Ke1,a1,g1:BKb8,Kd8,f8",
    ]
    for fen, habit in itertools.product(fens, [0, 0, 0, 0, 0.01, 0.03]):
        game, state = start(fen)
        history = []
        while True:
            board, mover = game.render(state).rsplit("\n", 1)[0], game.player(state)
            rule = drawn_by(history, board, mover)
            drawn = game.is_terminal(state) and not any(game.rewards(state))
            assert drawn == (rule is not None)
            if game.is_terminal(state):
                seen.add(rule)
                break
            state, by_king = stall(game, state, rng, habit)
            history.append((board, mover, by_king))
    assert seen >= {"repetition", "kings", 10, 60, 120}


def stall(game, state, rng, habit):
    """Plays a turn that avoids captures, and spends a man's move only after 24 king plies.

    `habit` favours the first moves listed, which leads to repetitions.
    """
    options, urgent = [], game.observe(state)[6, 0, 0] * 32 >= 24
    for action in game.legal_actions(state):
        rank, file = divmod(2 * (action % 32) + action % 32 // 4 % 2, 8)
        by_king = bool(game.observe(state)[1, file, rank])
        child = game.next_state(state, action)
        exposed = any(":" in name for name in moves(game, child))
        cost = exposed + habit * len(options) + 0.1 * rng.random() + (by_king == urgent) / 2
        options.append((cost, child, by_king))
    _, child, by_king = min(options, key=lambda option: option[0])
    while game.player(child) == game.player(state):
        child = game.next_state(child, game.legal_actions(child)[0])
    return child, by_king


@pytest.mark.parametrize(
    ("fen", "complaint"),
    [
        ("W:Wa1", "must look like"),
        ("X:Wa1:Bb8", "must look like"),
        ("W:Wa2:Bb8", "'a2' is not on a dark square"),
        ("W:Wa1,,c1:Bb8", "'' is not on a dark square"),
        ("W:Wc3:Bc3", "two pieces stand on c3"),
        ("W:Wb8:Ba7", "must be a king"),
    ],
)
def test_a_bad_fen_is_refused(fen, complaint):
    with pytest.raises(ValueError, match=complaint):
        start(fen)


def test_checkers_passes_the_checker():
    assert check_game(make_game("checkers"), games=10).games == 10


PIECES = st.lists(
    st.sampled_from(["a1", "Kc3", "d4", "Kh8", "b8", "e5", "Kf6", "K", "a2", "é", ":"])
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["W", "B", "", "WB"]), PIECES, PIECES)
def test_any_fen_is_played_or_refused(mover, white, black):
    try:
        game, state = start(f"{mover}:W{','.join(white)}:B{','.join(black)}")
    except ValueError as error:
        assert str(error).startswith("fen")  # noqa: PT017
    else:
        assert game.is_terminal(state) == (not list(whole_turns(game, state)))


def test_a_position_within_a_chain_has_a_text():
    game, state = start("B:Wc3,e3,g3:Bb4")
    state = play(game, state, "b4:d2")
    assert game.state_text(state) == "B:We3,g3:Bd2:Jd2,c3"
    read = game.parse_state(game.state_text(state))
    assert list(moves(game, read)) == ["d2:f4"]
    assert np.array_equal(game.observe(read), game.observe(state))
    for text in "B:We3:Bd2:Jd4,c3", "W:We3:Bd2:Jd2,c3", "B:We3:Bd2:Jd2,e3", "B:We3:Bd2:J":
        with pytest.raises(ValueError, match="fen"):
            game.parse_state(text)
