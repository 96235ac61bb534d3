"""Games that state `information` and `resample`: the checker, OpenSpiel's, matches and training."""

import random
from collections import Counter

import numpy as np
import pytest
from cards import WHIST, Guess

import pymcts
from pymcts import GameError, check_game, make_game
from pymcts.arena import Player, play_match
from pymcts.cli.app import main
from pymcts.games.playthrough import Playthrough

RESAMPLED = "bargaining blackjack euchre gin_rummy hearts kuhn_poker leduc_poker oh_hell"


def changed(**methods):
    return type("Changed", (Guess,), methods)()


def test_sound_games_pass():
    assert check_game(Guess()).games == check_game(make_game(WHIST)).games == 100


@pytest.mark.parametrize(
    ("methods", "fault"),
    [
        ({"resample": pymcts.Game.resample}, "has no resample method"),
        ({"information": pymcts.Game.information}, "has no information method"),
        ({"resample": lambda _, state, seat, rng: state}, "resample never varies"),
        ({"resample": lambda *_: None}, "resample gave None"),
        ({"resample": lambda _, s, seat, rng: (int(rng.integers(2)), s[1])}, "changed the info"),
        (
            {"resample": lambda g, s, seat, _: Guess.resample(g, s, seat, np.random.default_rng())},
            "two states for one seed",
        ),
        ({"observe": lambda _, s: np.full(6, s[0])}, "observe"),
        ({"information": lambda _, s, seat: [s[1]]}, "cannot be hashed"),
        ({"information": lambda _, s, seat: seat}, "is the same in another state"),
        ({"partnerships": ((0,), (0, 1))}, "must share the seats out"),
        ({"render_information": lambda _, s, seat: str(s)}, "render_information gives another"),
        ({"action_name": lambda _, s, action: str(s)}, "action_name gives another"),
    ],
)
def test_a_fault_is_named(methods, fault):
    with pytest.raises(GameError, match=fault):
        check_game(changed(**methods))


def test_a_secret_that_resample_keeps_is_found():
    class Noisy(Guess):
        """It redraws only what no seat knows."""

        def resample(self, state, seat, rng):
            return *state[:2], rng.integers(9)

    with pytest.raises(GameError, match="keeps some of the true state"):
        check_game(Noisy())


def test_more_games_compare_more_draws():
    class Late(Guess):
        """It is honest for longer than the first comparisons take."""

        draws = 0

        def resample(self, state, seat, rng):
            Late.draws += 1
            return state if Late.draws > 4000 else super().resample(state, seat, rng)

    with pytest.raises(GameError, match="keeps some of the true state"):
        check_game(Late(), games=3000)


def test_train_finds_a_resample_that_only_leans_towards_the_truth(tmp_path):
    class Leaning(Guess):
        def resample(self, state, seat, rng):
            return state if rng.random() < 0.8 else super().resample(state, seat, rng)

    with pytest.raises(GameError, match="keeps some of the true state"):
        pymcts.train(Leaning(), tmp_path, iterations=1)


def test_a_game_that_hides_without_the_methods_is_told_their_names():
    with pytest.raises(GameError, match="the methods information and resample"):
        check_game(changed(information=pymcts.Game.information, resample=pymcts.Game.resample))


def test_partners_must_be_paid_alike():
    game = make_game(WHIST)
    game.rewards = lambda state: np.array([1, 1, -1, -1]) * game.is_terminal(state)
    with pytest.raises(GameError, match="differ between partners"):
        check_game(game)


@pytest.mark.parametrize("name", [*RESAMPLED.split(), "universal_poker", "oh_hell(players=5)"])
def test_openspiels_games_pass(name):
    pytest.importorskip("pyspiel")
    assert check_game(make_game(f"openspiel:{name}"), games=3 if "rummy" in name else 15).plies


@pytest.mark.parametrize("name", RESAMPLED.split())
def test_openspiels_information_decides_the_moves_and_the_observation(name):
    """A search meets many lines in one world, which differ only in what all seats have seen."""
    pytest.importorskip("pyspiel")
    game, rng, seen = make_game(f"openspiel:{name}"), random.Random(0), {}
    dealt = next(x for x in Playthrough.start(game).at_random(rng, 200) if x.mover >= 0)
    for _ in range(400):
        line = dealt
        for _ in range(12):
            if line.mover is None:
                break
            if line.mover >= 0:
                shown = sorted(line.options()), game.observe(line.state).tobytes()
                key = line.mover, game.information(line.state, line.mover)
                assert seen.setdefault(key, shown) == shown
            options = list(line.options())  # The first is often a pass, which leads to more bids.
            line = line.after(options[0] if rng.random() < 0.6 else rng.choice(options))


@pytest.mark.parametrize(
    "name", ["phantom_ttt", "universal_poker(numPlayers=3,blind=100 100 0,stack=900 900 900)"]
)
def test_one_that_openspiel_cannot_resample_is_refused(name):
    pytest.importorskip("pyspiel")
    with pytest.raises(GameError, match=r"information\(state, seat\) and resample"):
        make_game(f"openspiel:{name}")


@pytest.mark.parametrize(("name", "deal"), [("hearts", 1), ("oh_hell", 2), ("euchre", 1)])
def test_card_games_draw_the_same_worlds_from_states_that_look_alike(name, deal):
    """The other state has two unseen cards exchanged, which may be undealt, passed or discarded."""
    pytest.importorskip("pyspiel")
    game, rng, compared = make_game(f"openspiel:{name}"), random.Random(0), 0
    start, cards = Playthrough.start(game), 24 if name == "euchre" else 52
    for line in (each for _ in range(8) for each in start.at_random(rng, 75) if each.mover >= 0):
        seat, actions = line.mover, line.actions
        for first, second in (rng.sample(range(cards), 2) for _ in range(3)):
            other, swap = start, {first: second, second: first}
            for move in *actions[:deal], *(swap.get(each, each) for each in actions[deal:]):
                other = other and move in other.options() and other.after(move)
            pair = other and [line.state, other.state]
            if pair and len({game.information(each, seat) for each in pair}) == 1:
                worlds = [game.resample(each, seat, np.random.default_rng(0)) for each in pair]
                assert game.render(worlds[0]) == game.render(worlds[1])
                compared += 1
    assert compared > 30


def test_a_deal_goes_to_whoever_makes_more_of_it_from_both_seats():
    """Seat 0 always wins: 0.7 if it asks for the coin, and 0.2 if it takes what is offered."""
    asks = Player("asks", choose=lambda state: [Guess.ASK, 0, state[0]][len(state[1])])
    takes = Player("takes", choose=lambda state: 0 if state[1] else Guess.TAKE)
    assert play_match(Guess(), asks, takes, games=6, opening_moves=0).wins == 6


def test_a_match_plays_each_deal_from_every_side():
    records = play_match(make_game(WHIST), "uct:3", "random", games=6).records
    assert Counter(each.lineup for each in records) == {(0, 1, 0, 1): 3, (1, 0, 1, 0): 3}
    assert sorted(Counter(each.actions[0] for each in records).values()) == [2, 2, 2]


def test_the_plain_recipe_learns_to_pay_for_a_look(tmp_path):
    pymcts.train(Guess(), tmp_path, iterations=25, settings={"threads": 1, "self_play.games": 512})
    net = pymcts.load_model(tmp_path)
    mcts = pymcts.MCTS(Guess(), net, pymcts.SearchConfig(0))
    assert mcts.search((0, ())).action == Guess.ASK
    assert [mcts.search((coin, (Guess.ASK, 0))).action for coin in (0, 1)] == [0, 1]


def test_the_terminal_shows_no_other_seats_cards(monkeypatch, capsys):
    game, typed = make_game(WHIST), iter(["hint", "undo", "quit"])
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    assert main(["play", WHIST, "uct:20", "--moves", "7", "--seat", "2"]) == 0
    shown, state = capsys.readouterr().out, game.next_state(game.initial_state(), 7)
    named = [
        {card for card in hand if game.action_name(state, card) in shown.split()}
        for hand in state[0]
    ]
    assert list(map(len, named)) == [1, 1, 5, 0]  # Seats 0 and 1 have each played a card.
    assert "cannot be taken back" in shown
