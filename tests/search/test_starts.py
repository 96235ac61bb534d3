"""`self_play(starts=...)`: games that begin at given states."""

import numpy as np
import pytest
from toys import Nim

import pymcts
from pymcts import PlayConfig, SearchConfig, Stepper, Uniform, make_game, self_play

SEARCH = SearchConfig(8)


def after(game, moves):
    state = game.initial_state()
    for _ in range(moves):
        state = game.next_state(state, game.legal_actions(state)[-1])
    return state


def flat(game):
    return lambda rows: (np.zeros((len(rows), game.num_actions)), np.zeros(len(rows)))


@pytest.mark.parametrize("game", [make_game("connect4"), make_game("othello"), Nim()])
def test_each_game_begins_at_the_start_for_its_id(game):
    starts = [after(game, moves) for moves in (2, 0, 1)]
    episodes = self_play(
        game, flat(game), SEARCH, games=7, first_game=5, starts=iter(starts), seed=0, audit=True
    )
    assert [episode.id for episode in episodes] == list(range(5, 12))
    for episode in episodes:
        state = starts[episode.id % 3]
        assert np.array_equal(episode.observations[0], game.observe(state))
        assert episode.movers[0] == game.player(state)
        for action in episode.actions:
            state = game.next_state(state, action)
        assert game.is_terminal(state)


def test_the_initial_state_as_a_start_changes_nothing():
    game = make_game("connect4")
    usual, given = (
        self_play(game, Uniform(), SEARCH, games=4, starts=starts, seed=3)
        for starts in (None, [game.initial_state()])
    )
    assert [episode.actions for episode in given] == [episode.actions for episode in usual]


def test_the_ending_is_proved_from_the_start():
    game = make_game("tictactoe")
    state = game.initial_state()
    for action in (0, 1):  # The first player now has a forced win.
        state = game.next_state(state, action)
    play = PlayConfig(proof_simulations=100_000)
    for episode in self_play(game, Uniform(), SEARCH, games=8, starts=[state], play=play, seed=0):
        assert episode.search_values[0] == episode.values[0] == 1


def test_a_stepper_takes_starts():
    game = make_game("connect4")
    steps = Stepper.self_play(game, SEARCH, starts=[after(game, 3)])
    assert np.array_equal(steps.take()[0], game.observe(after(game, 3)))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (lambda game: {"starts": []}, ValueError, "starts is empty"),
        (lambda game: {"starts": game.initial_state()}, TypeError, "a list of states"),
        (lambda game: {"starts": [after(game, 1), after(game, 7)]}, ValueError, r"in starts\[1\]"),
        (lambda game: {"starts": [make_game("othello").initial_state()]}, ValueError, "another"),
        (
            lambda game: {"starts": [after(game, 1)], "play": PlayConfig(first_moves=[0])},
            ValueError,
            "first_moves",
        ),
    ],
)
def test_unusable_starts_are_refused(options, error, message):
    game = pymcts.make_game("tictactoe")
    with pytest.raises(error, match=message):
        self_play(game, Uniform(), SEARCH, **options(game))
