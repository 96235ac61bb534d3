"""The one recipe for environments that can be searched."""

import numpy as np
import pytest
import torch
from games.walks import started

import pymcts
from pymcts.arena.parser import make_player
from pymcts.arena.solo import play_alone
from pymcts.training.recipes import recipe_for
from pymcts.training.value_units import typical_return

CLIFF = "gymnasium:CliffWalking-v1"


@pytest.mark.parametrize("name", [CLIFF, "gymnasium:FrozenLake-v1", "gymnasium:CartPole-v1"])
def test_certain_and_random_steps_get_the_same_recipe(name):
    assert recipe_for(pymcts.make_game(name), name) == "environment"


@pytest.mark.parametrize(("options", "seeds"), [("", 1), (":is_slippery=true", 20)])
def test_a_step_with_one_outcome_draws_one_seed(options, seeds):
    game, rng = pymcts.make_game(CLIFF + options), np.random.default_rng(0)
    stepping = game.next_state(started(game), 0)
    assert len({game.sample_outcome(stepping, rng) for _ in range(20)}) == seeds


def test_an_untrained_net_expects_the_usual_reward_and_not_the_falls(tmp_path):
    game = pymcts.make_game(f"{CLIFF}:max_episode_steps=10")
    expected = -np.cumsum(0.99 ** np.arange(10)).mean()
    assert typical_return(game, 1000) == pytest.approx(expected, abs=0.01)
    values = pymcts.train(game, tmp_path, iterations=0, settings={"threads": 1})(torch.eye(48))[1]
    assert values.flatten().tolist() == pytest.approx([expected] * 48, abs=0.01)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_it_finds_the_far_end_of_the_cliff(tmp_path):
    pymcts.train(CLIFF, tmp_path, iterations=150, seed=1, settings={"threads": 1})
    game = pymcts.make_game(CLIFF)
    assert play_alone(game, make_player(str(tmp_path), game), range(1), 100, 0, 1).returns[0] >= -17
