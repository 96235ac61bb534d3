import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import Corridor, ExtraTurns, Nim

import pymcts
from pymcts.arena import (
    SPRT,
    Match,
    Player,
    make_player,
    play_match,
    round_robin,
)
from pymcts.arena.pure import pure_config
from pymcts.errors import FileError, GameError
from pymcts.games.playthrough import default_opening_moves

CONNECT4 = pymcts.make_game("connect4")
TICTACTOE = pymcts.make_game("tictactoe")


class Market(pymcts.Game):
    """A die adds 0 or 100 to everyone; then seat n takes 0, 1 or 2, and gets 10n more."""

    num_actions = 3
    observation_shape = (1,)
    value_range = (0, 200)
    zero_sum = False

    def __init__(self, num_players):
        self.num_players = num_players

    def initial_state(self):
        return ()

    def next_state(self, state, action):
        return (*state, action)

    def legal_actions(self, state):
        return [0, 1, 2]

    def chance_outcomes(self, state):
        return [(0, 0.2), (1, 0.8)]

    def player(self, state):
        return len(state) - 1 if state else pymcts.CHANCE

    def is_terminal(self, state):
        return len(state) > self.num_players

    def rewards(self, state):
        if not self.is_terminal(state):
            return [0] * self.num_players
        return [100 * state[0] + 10 * seat + took for seat, took in enumerate(state[1:])]

    def observe(self, state):
        return [len(state)]


def always(action, game, calls=None):
    """Plays `action` when it can, else the lowest."""
    values = 1 if game.num_players == 2 and game.zero_sum else game.num_players

    def evaluator(batch):
        if calls is not None:
            calls.append(len(batch))
        logits = np.zeros((len(batch), game.num_actions), np.float32)
        logits[:, action] = 9
        return logits, np.zeros((len(batch), values), np.float32)

    return Player(f"always {action}", evaluator, pymcts.SearchConfig(0))


def test_search_beats_random_play_and_every_game_replays():
    match = play_match(CONNECT4, "uct:200", "random", games=20)
    assert match.wins + match.draws + match.losses == match.games == 20
    assert match.score_interval[0] > 0.7
    for record in match.records:
        state = CONNECT4.initial_state()
        for action in record.actions:
            state = CONNECT4.next_state(state, action)
        assert tuple(CONNECT4.rewards(state)) == record.returns
        assert record.score == (record.returns[record.lineup.index(0)] + 1) / 2


def test_a_result_goes_to_whoever_sat_in_the_winning_seat():
    match = play_match(Nim(1), "uct:5", "random", games=2)
    assert [(game.lineup, game.score) for game in match.records] == [((0, 1), 1), ((1, 0), 0)]


def test_a_draw_is_half_a_point():
    match = play_match(Corridor(1), "uct:5", "random", games=2)
    assert (match.draws, match.truncated, match.score, match.elo) == (2, 0, 0.5, 0)


def test_an_extra_turn_stays_with_its_player():
    calls, game = ([], []), ExtraTurns(5)
    players = always(1, game, calls[0]), always(1, game, calls[1])
    match = play_match(game, *players, games=2, opening_moves=0)
    assert [(game.actions, game.score) for game in match.records] == [
        ((1, 1, 0), 1),
        ((1, 1, 0), 0),
    ]
    assert calls == ([1, 1, 1], [1, 1, 1])


def test_each_opening_is_played_from_both_seats():
    match = play_match(CONNECT4, "random", "random", games=19, opening_moves=6)
    first, second = match.records[::2], match.records[1::2]
    assert [game.lineup for game in match.records] == [(0, 1), (1, 0)] * 10
    assert [game.actions[:6] for game in first] == [game.actions[:6] for game in second]
    assert len({game.actions[:6] for game in first}) == 10


def test_openings_keep_deterministic_players_from_repeating_two_games():
    players = always(0, CONNECT4), always(3, CONNECT4)
    assert play_match(CONNECT4, *players, games=40, opening_moves=0).distinct_games == 2
    assert play_match(CONNECT4, *players, games=40).distinct_games >= 38


def test_default_opening_suits_the_game():
    games = TICTACTOE, CONNECT4, pymcts.make_game("gomoku:size=8"), Market(1)
    assert [default_opening_moves(game, 1000) for game in games] == [1, 4, 2, 0]


def test_parts_played_apart_merge_into_the_same_match():
    def part(first_opening, games, **options):
        players = "uct:30", "pure:30"
        return play_match(CONNECT4, *players, games=games, first_opening=first_opening, **options)

    whole = part(0, 16)
    parts = [part(5, 6, threads=2), part(0, 4, batch_size=1), part(1, 8, threads=1)]
    assert Match.merge(parts) == whole
    assert part(0, 16, seed=1).records != whole.records
    with pytest.raises(ValueError, match="differ in seed"):
        Match.merge([whole, part(8, 2, seed=1)])


def test_both_players_get_whole_batches():
    calls = [], []
    players = always(0, CONNECT4, calls[0]), always(3, CONNECT4, calls[1])
    play_match(CONNECT4, *players, games=64, opening_moves=8, batch_size=64)
    assert min(map(max, calls)) >= 56


@pytest.mark.parametrize(("seats", "games"), [(1, 20), (2, 20), (3, 24)])
def test_other_games_compare_a_seat_with_itself_under_the_same_dice(seats, games):
    game = Market(seats)
    match = play_match(game, always(2, game), always(1, game), games=20)
    assert match.wins == match.games == games
    assert np.subtract(*match.mean_returns) == pytest.approx(1)
    assert play_match(game, always(1, game), always(2, game), games=20).losses == games
    assert play_match(game, always(1, game), always(1, game), games=20).draws == games
    assert play_match(game, "uct:50", always(0, game), games=6).score == 1


def test_dice_follow_their_probabilities():
    match = play_match(Market(1), "random", "random", games=4000)
    assert np.mean([game.actions[0] for game in match.records]) == pytest.approx(0.8, abs=0.05)


def test_openspiel_game_with_dice():
    pytest.importorskip("pyspiel")
    match = play_match(pymcts.make_game("openspiel:pig(winscore=10)"), "uct:20", "random", games=8)
    assert match.mean_returns[0] == -match.mean_returns[1] == 2 * match.score - 1


@pytest.mark.parametrize(
    "config",
    [
        pymcts.SearchConfig(200, rule=pymcts.Gumbel()),
        pymcts.SearchConfig(200, leaves=8, noise=True),
        pymcts.SearchConfig(200, seconds=60),
    ],
)
def test_player_may_carry_any_config(config):
    match = play_match(CONNECT4, Player("mine", pymcts.Rollout(), config), "random", games=32)
    assert match.wins >= 28


def test_long_game_is_cut_off_as_a_draw():
    with pytest.warns(RuntimeWarning, match="cut off"):
        match = play_match(CONNECT4, "random", "random", games=4, max_moves=5)
    assert match.truncated == match.draws == 4
    assert {len(game.actions) for game in match.records} == {5}


def test_sprt_stops_a_clear_match_early():
    seen, test = [], SPRT(0, 100)
    match = play_match(CONNECT4, "uct:50", "random", games=2000, sprt=test, on_game=seen.append)
    assert (test.verdict(match), match.games, len(seen)) == ("H1", 32, 32)
    assert test.verdict(play_match(CONNECT4, "random", "uct:50", games=2000, sprt=test)) == "H0"


def test_round_robin_ranks_players_and_tells_twins_apart():
    tournament = round_robin(CONNECT4, ["random", "uct:100", "random"], games=20)
    assert tournament.players == ("random #1", "uct:100", "random #3")
    assert tournament.standings[0].player == "uct:100"
    assert tournament.standings[0].equilibrium > 0.99
    assert tournament.scores + tournament.scores.T == pytest.approx(np.ones((3, 3)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"games": 0}, "games must be from 1"),
        ({"games": 2.5}, "whole number"),
        ({"seed": -1}, "seed"),
        ({"opening_moves": 9}, "ask for fewer"),
        ({"sprt": True}, "SPRT"),
    ],
)
def test_senseless_match_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        play_match(TICTACTOE, "random", "random", **options)


@pytest.mark.parametrize(
    ("method", "answer", "message"),
    [
        ("legal_actions", [], "pass action"),
        ("rewards", [math.nan], "finite"),
        ("player", 4, "seat"),
    ],
)
def test_faulty_game_is_named_even_without_a_search(method, answer, message):
    game = Market(1)
    setattr(game, method, lambda state: answer)
    with pytest.raises(GameError, match=message):
        play_match(game, "random", "random")


def test_player_strings():
    assert make_player("uct:7", CONNECT4).config == pymcts.SearchConfig(7, rule=pymcts.UCT())
    assert make_player("pure", CONNECT4).config == pure_config(1000)
    for spec in ("uct:", "uct:-1", "pure:1e3", "uct:1:2", "random:5", "", "uct:9999999999"):
        with pytest.raises(ValueError, match=r"budget|no player|simulations"):
            make_player(spec, CONNECT4)


PIECES = ["uct", "pure", "random", ":", "1", "٣", "9" * 5000, "x" * 300, "/", "\0", "\udc80", " "]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(), max_size=4))
def test_any_player_string_gives_a_player_or_a_clear_error(parts):
    spec = "".join(parts)
    try:
        player = make_player(spec, CONNECT4)
    except (ValueError, FileError) as error:
        outcome = str(error)
    else:
        outcome = "a player" if player.name == spec else "another name"
    assert re.search("player|budget|simulations", outcome)
