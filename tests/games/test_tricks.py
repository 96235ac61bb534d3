"""The observations of OpenSpiel's trick-taking games."""

import random

import numpy as np
import pytest

from pymcts import make_game
from pymcts.games.adapters.openspiel_tricks import replay_tricks
from pymcts.games.playthrough import Playthrough

pytest.importorskip("pyspiel")


def decisions(game, deals):
    start, rng = Playthrough.start(game), random.Random(0)
    lines = (line for _ in range(deals) for line in start.at_random(rng, 200))
    return [line for line in lines if line.mover is not None and line.mover >= 0]


def test_a_trick_goes_to_the_highest_trump_or_else_the_highest_of_the_suit_led():
    """With two suits, the odd cards are trumps. The tricks are won by 6, by 1, and so far by 9."""
    table = replay_tricks([2, 6, 4, 10, 1, 8, 3, 9], seats=3, suits=2, trumps=1)
    assert (table.trick, table.best) == ([3, 9], 1)
    assert table.won == [1 << 2 | 1 << 6 | 1 << 4, 1 << 10 | 1 << 1 | 1 << 8, 0]
    assert table.voids == [0, 1, 0]


def test_the_tricks_of_hearts_hold_the_points_that_openspiel_counts():
    for line in decisions(make_game("openspiel:hearts"), 5):
        won = replay_tricks(line.actions[65 if line.actions[0] else 53 :], 4, 4, None).won
        points = [sum(x >> card & 1 for card in range(2, 52, 4)) + 13 * (x >> 43 & 1) for x in won]
        assert points == [line.state.state.points((line.mover + n) % 4) for n in range(4)]


@pytest.mark.parametrize(("name", "ways"), [("hearts", 4), ("hearts(pass_cards=false)", 1)])
def test_hearts_passes_cards_only_if_it_is_to(name, ways):
    game = make_game(f"openspiel:{name}")
    assert game.chance_outcomes(game.initial_state()) == [(n, 1 / ways) for n in range(ways)]


@pytest.mark.parametrize("name", ["hearts", "oh_hell", "oh_hell(players=4,num_suits=3)"])
def test_the_first_plane_is_the_movers_hand(name):
    game = make_game(f"openspiel:{name}")
    deck = 39 if "suits" in name else 52
    for line in decisions(game, 4):
        hand = set(np.flatnonzero(game.observe(line.state)[0]).tolist())
        assert {move for move in line.options() if move < deck} <= hand
        shown = game.render_information(line.state, line.mover)
        assert len(hand) == sum(map(len, suits_shown(shown, name)))


def suits_shown(text, name):
    """The first four lines after the heading list the ranks of each suit."""
    lines = text.partition("Hand: " if name == "hearts" else "Player: ")[2].split("\n")[1:5]
    return [line.strip()[2:].strip().replace("none", "") for line in lines]


def test_a_deal_of_oh_hell_with_its_suits_exchanged_looks_as_the_symmetry_says():
    game, rng = make_game("openspiel:oh_hell"), random.Random(0)
    assert len(game.symmetries) == 24
    for line in decisions(game, 4):
        symmetry, image = rng.choice(game.symmetries), Playthrough.start(game)
        for number, move in enumerate(line.actions):  # The first two are no cards.
            image = image.after(move if number < 2 else int(np.argsort(symmetry.actions)[move]))
        expected = game.observe(line.state).flat[np.ravel(symmetry.observation)]
        assert np.array_equal(game.observe(image.state).flat, expected)
