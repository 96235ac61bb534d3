"""Answers in another library's convention are read rightly, or refused with what to change."""

import numpy as np
import pytest
import torch
from toys import Dice, Nim

from pymcts import GameError, check_game
from pymcts.arena import play_match


def check(game):
    return check_game(game, games=3)


def play(game):
    return play_match(game, "random", "random", games=4).records


def nim_that_lists(convert):
    game = Nim()
    game.legal_actions = lambda state: convert(np.arange(3) < state[0])
    return game


MISREAD = {
    "np.where": (np.where, "tuple of arrays, so return np.flatnonzero"),
    "torch.where": (lambda mask: torch.where(torch.tensor(mask)), "tuple of arrays"),
    "argwhere": (np.argwhere, "flat list"),
    "pairs": (lambda mask: [(0, n) for n in np.flatnonzero(mask)], "flat list"),
    "a board of flags": (lambda mask: mask[None], "flat list"),
    "a mask": (lambda mask: mask, "looks like a mask"),
    "a list of flags": (lambda mask: mask.tolist(), "looks like a mask"),
    "a mask of integers": (lambda mask: mask.astype(np.int8), "looks like a mask"),
    "a mask of floats": (lambda mask: mask.astype(float), "looks like a mask"),
    "a mask as a tensor": (torch.tensor, "looks like a mask"),
    "floats": (lambda mask: np.flatnonzero(mask) * 1.0, r"astype\(int\)"),
    "a float tensor": (lambda mask: torch.arange(float(mask.sum())), r"astype\(int\)"),
    "a count": (lambda mask: mask.sum(), "not a list"),
}


@pytest.mark.parametrize("use", [check, play])
@pytest.mark.parametrize("name", MISREAD)
def test_actions_in_another_form_are_refused_with_advice(use, name):
    convert, advice = MISREAD[name]
    with pytest.raises(GameError, match=f"^legal_actions gave .*{advice}.* initial state"):
        use(nim_that_lists(convert))


@pytest.mark.parametrize("use", [check, play])
@pytest.mark.parametrize("container", [np.array, tuple, set, torch.tensor, dict.fromkeys])
def test_whole_numbers_may_come_in_any_container(use, container):
    assert use(nim_that_lists(lambda mask: container(np.flatnonzero(mask).tolist()))) == use(Nim())


@pytest.mark.parametrize("use", [check, play])
@pytest.mark.parametrize(
    "reward",
    [0, 0.0, None, np.float32(0), torch.tensor(0.0), {0: 0, 1: 0}, [[0, 0]], [0]],
    ids=repr,
)
def test_rewards_that_are_not_one_for_each_seat_are_refused(use, reward):
    game = Nim()
    game.rewards = lambda _: reward
    with pytest.raises(GameError, match=r"^rewards gave .*one number for each seat"):
        use(game)


@pytest.mark.parametrize("use", [check, play])
def test_outcomes_as_a_dict_are_refused_with_advice(use):
    game = Dice()
    game.chance_outcomes = lambda _: {0: 0.5, 3: 0.5}
    with pytest.raises(GameError, match=r"^chance_outcomes gave .*items\(\)"):
        use(game)


def test_an_observation_that_requires_a_gradient_is_named():
    game = Nim()
    game.observe = lambda _: torch.zeros(1, requires_grad=True)
    with pytest.raises(GameError, match=r"^observe gave a Tensor .*detach"):
        check(game)
