"""Each test plants one fault in a sound game, and sees the checker name it."""

import ast
import itertools
import random
import re

import numpy as np
import pytest

from pymcts import CHANCE, MCTS, Game, GameError, Symmetry, check_game, make_game

MIRROR = Symmetry(np.arange(5)[::-1], np.arange(5)[::-1])
SEATS = itertools.cycle([0, 1])


class Row(Game):
    """Fill five cells in turn; the owner of the middle one wins. A state is a list of seats."""

    num_actions = 5
    observation_shape = (5,)
    symmetries = (MIRROR,)

    def initial_state(self):
        return [None] * 5

    def next_state(self, state, action):
        return [*state[:action], self.player(state), *state[action + 1 :]]

    def legal_actions(self, state):
        return [cell for cell in range(5) if state[cell] is None]

    def player(self, state):
        return (5 - state.count(None)) % 2

    def is_terminal(self, state):
        return None not in state

    def rewards(self, state):
        return [0, 0] if None in state else [1 - 2 * state[2], 2 * state[2] - 1]

    def observe(self, state):
        return [0 if seat is None else seat + 1 for seat in state]


class Drop(Row):
    """Chance fills the first two cells to be filled."""

    def player(self, state):
        return CHANCE if state.count(None) > 3 else super().player(state)

    def next_state(self, state, action):
        return [*state[:action], Row.player(self, state), *state[action + 1 :]]

    def chance_outcomes(self, state):
        return [(cell, 1 / state.count(None)) for cell in self.legal_actions(state)]


def planted(base=Row, **members):
    return type("Faulty", (base,), members)()


def move_in_place(self, state, action):
    state[action] = self.player(state)
    return state


def observe_in_place(self, state):
    state[:] = [seat if seat is None else 1 - seat for seat in state]
    return Row.observe(self, state)


def slip(self, state, action):
    return Row.next_state(self, state, random.choice(self.legal_actions(state)))


def refuse(self, state):
    raise GameError("as in C++")


def answering(method, answer, base=Row):
    return planted(base, **{method: lambda self, state: answer})


def at_the_end(rewards, **members):
    return planted(rewards=lambda _, state: [0, 0] if None in state else rewards, **members)


FAULTS = {
    "next_state changed the state": planted(next_state=move_in_place),
    "next_state gave None": planted(next_state=lambda *_: None),
    "next_state gave two results": planted(next_state=slip, symmetries=()),
    "observe changed the state": planted(observe=observe_in_place),
    "observe gave two different answers": planted(observe=lambda *_: np.random.rand(5)),
    "initial_state is random": planted(initial_state=lambda _: [next(SEATS)] + [None] * 4),
    "legal_actions gave 5, outside 0 to 4": answering("legal_actions", [0, 5]),
    "legal_actions gave -1, outside": answering("legal_actions", [-1]),
    "legal_actions gave 1 twice": answering("legal_actions", [1, 2, 1]),
    "legal_actions gave True, not a whole": answering("legal_actions", [True, False]),
    "legal_actions gave 1.0, not a whole": answering("legal_actions", [1.0]),
    "legal_actions gave a NoneType": answering("legal_actions", None),
    "legal_actions is empty .* add a pass": answering("legal_actions", []),
    "player gave 2, outside": answering("player", 2),
    "is_terminal is True before": planted(initial_state=lambda _: [0] * 5),
    "observe failed: as in C": planted(observe=refuse),
    "is_terminal gave None": answering("is_terminal", None),
    "is_terminal is still False after 200 ": planted(
        next_state=lambda _, state, a: state, symmetries=()
    ),
    r"observe gave the shape \(1, 5\), not \(5,\)": answering("observe", np.zeros((1, 5))),
    "observe gave a number that is not finite": answering("observe", [1e300] * 5),
    "observe gave .*, not an array": answering("observe", [[1], [1, 2]]),
    r"rewards add up to \[2.0, -2.0\], outside": at_the_end([2, -2]),
    r"rewards add up to \[1.00001": at_the_end([1.00001, -1.00001]),
    r"rewards add up to \[1.5, -1.5\], outside": planted(
        rewards=lambda *_: [0.5, -0.5], step_rewards=True
    ),
    "rewards .* whose sum is not 0": at_the_end([1, 0]),
    r"rewards gave the shape \(\), not \(2,\)": at_the_end(1),
    "rewards .* set step_rewards": answering("rewards", [1, -1]),
    "chance_outcomes is missing": answering("player", CHANCE),
    "chance_outcomes .* sum to 0.9,": answering("chance_outcomes", [(0, 0.5), (1, 0.4)], Drop),
    "chance_outcomes gave the negative": answering("chance_outcomes", [(0, 2), (1, -1)], Drop),
    "chance_outcomes gave 0 twice": answering("chance_outcomes", [(0, 0.5), (0, 0.5)], Drop),
    "chance_outcomes .* not pairs": answering("chance_outcomes", [0.5, 0.5], Drop),
    "key is .* for a different state": planted(key=lambda _, state: state.count(None)),
    "key gave a list": answering("key", []),
    r"symmetries\[0\] does not commute .* observe": planted(
        symmetries=[Symmetry(np.arange(5)[::-1], np.arange(5))]
    ),
    r"symmetries\[0\] does not commute .* rewards": planted(
        symmetries=[Symmetry([2, 1, 0, 3, 4], [2, 1, 0, 3, 4])]
    ),
    "symmetries must each rearrange the whole": planted(
        symmetries=[Symmetry([1, 0], np.arange(5))]
    ),
    "symmetries lacks": planted(symmetries=[Symmetry([1, 3, 2, 0, 4], [1, 3, 2, 0, 4])]),
    "observation_shape holds more than the limit": planted(observation_shape=(10**10,)),
    "num_actions": planted(num_actions=0),
}


@pytest.mark.parametrize("complaint", FAULTS)
def test_a_planted_fault_is_named(complaint):
    with pytest.raises(GameError, match=f"^{complaint}"):
        check_game(FAULTS[complaint], max_plies=200)


@pytest.mark.parametrize("game", [Row(), Drop(), planted(key=lambda _, state: tuple(state))])
def test_a_sound_game_passes(game):
    report = check_game(game, games=30)
    assert (report.games, report.plies, report.longest_game) == (30, 150, 5)


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1, 1e9])
def test_the_verdict_on_rewards_does_not_depend_on_their_unit(unit):
    with pytest.raises(GameError, match=r"^rewards .* whose sum is not 0.* play \[\d(, \d){4}\]"):
        check_game(at_the_end([unit, -0.9 * unit], value_range=None))
    steps = {"rewards": lambda *_: [0.3 * unit, -0.3 * unit], "step_rewards": True}
    assert check_game(planted(value_range=(-1.5 * unit, 1.5 * unit), **steps), games=2).games == 2
    with pytest.raises(GameError, match=r"^rewards add up to"):
        check_game(planted(value_range=(-1.4 * unit, 1.4 * unit), **steps))

    def rewards(self, state):
        """A draw leaves only what rounding does."""
        if None not in state and state[0] == state[4]:
            return [(0.1 + 0.2 - 0.3) * unit, 0]
        return [unit * reward for reward in Row.rewards(self, state)]

    assert check_game(planted(rewards=rewards, value_range=None), games=20).games == 20


def test_a_key_that_misses_what_shows_only_later_is_caught():
    # The key and the observation hide the board, though it decides the rewards.
    game = planted(
        symmetries=(),
        observe=lambda _, state: np.zeros(5),
        key=lambda _, state: tuple(seat is None for seat in state) if None in state else str(state),
    )
    with pytest.raises(GameError, match=r"^key is .* before the last move"):
        check_game(game)


def test_the_moves_in_the_message_reproduce_the_fault():
    rare = [1, None, 0, None, 0]
    game = planted(observe=lambda _, state: [] if state == rare else np.zeros(5), symmetries=())
    with pytest.raises(GameError) as first:
        check_game(game, seed=3)
    state = game.initial_state()
    for move in ast.literal_eval(re.search(r"play (\[.*\])$", str(first.value))[1]):
        state = game.next_state(state, move)
    assert state == rare
    with pytest.raises(GameError, match=re.escape(str(first.value))):
        check_game(game, seed=3)


def test_an_exception_of_the_game_arrives_unchanged_with_the_moves():
    with pytest.raises(ZeroDivisionError) as raised:
        check_game(planted(next_state=lambda *_: 1 / 0))
    assert re.fullmatch(r"Raised by next_state.* play \[\d\]", raised.value.__notes__[0])


@pytest.mark.parametrize("first", [1, -1])
def test_a_search_blames_player_if_the_seats_are_one_and_minus_one(first):
    game = planted(player=lambda _, state: first if state.count(None) % 2 else -first)
    with pytest.raises(GameError, match=r"^player gave CHANCE .* seats count from 0"):
        MCTS(game, threads=1).search(game.initial_state())


def test_a_time_limit_ends_the_check_early():
    assert check_game(Row(), games=10**9, seconds=0.01).plies > 0


@pytest.mark.parametrize("arguments", [{"games": 0}, {"seconds": 0}, {"seed": -1}, {"games": 1.5}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises((ValueError, TypeError), match=next(iter(arguments))):
        check_game(Row(), **arguments)


@pytest.mark.parametrize("name", ["connect4", "gomoku:size=5", "gomoku:width=9,height=4,connect=4"])
def test_the_symmetries_of_square_and_oblong_boards_commute_with_moves(name):
    game = make_game(name)
    assert len(game.symmetries) > 0
    assert check_game(game, games=3).games == 3
