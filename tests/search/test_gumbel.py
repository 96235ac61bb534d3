import json

import numpy as np
import pytest
from toys import Nim, Stub, Walk

import pymcts
from pymcts import MCTS, Gumbel, SearchConfig


class StoredTree(pymcts.Game):
    """One of mctx's saved trees, as both game and network. A state is a place in `nodes`."""

    observation_shape = (1,)
    value_range = -1024, 1024
    step_rewards = True

    def __init__(self, saved):
        discount = saved["env_config"]["discount"]
        self.num_players, self.discount = (2 if discount < 0 else 1), abs(discount)
        self.num_actions = len(saved["tree"]["child_stats"])
        self.nodes, self.depths = [saved["tree"]], [0]

    def initial_state(self):
        return 0

    def next_state(self, state, action):
        self.nodes.append(self.nodes[state]["child_stats"][action])
        self.depths.append(self.depths[state] + 1)
        return len(self.nodes) - 1

    def legal_actions(self, state):
        return range(self.num_actions)

    def player(self, state):
        return self.depths[state] % self.num_players

    def is_terminal(self, state):
        return False

    def rewards(self, state):
        reward = self.nodes[state].get("reward", 0)
        return np.roll([reward, -reward][: self.num_players], self.player(state) - 1)

    def observe(self, state):
        return [state]

    def evaluate(self, observations):
        node = self.nodes[int(observations[0, 0])]
        return np.log([[child["prior"] for child in node["child_stats"]]]), [node["raw_value_view"]]


@pytest.mark.parametrize("name", ["gumbel_muzero_tree", "gumbel_muzero_reward_tree"])
def test_every_visit_count_equals_mctx(shared_data, name):
    saved = json.loads((shared_data / "gumbel" / f"{name}.json").read_text())
    game, settings = StoredTree(saved), saved["algorithm_config"]
    rule = Gumbel(
        considered=settings["max_num_considered_actions"],
        c_visit=settings["qtransform_kwargs"].get("maxvisit_init", 50),
        c_scale=settings["qtransform_kwargs"]["value_scale"] * game.value_range[1],
        rescale=False,
    )
    simulations = saved["tree"]["visit"] - 1
    mcts = MCTS(game, game.evaluate, SearchConfig(simulations, rule=rule), batch_size=1)
    mcts.search(0)
    nodes = [mcts._tree.node(index) for index in range(len(mcts._tree))]
    assert len(nodes) == simulations + 1
    assert [node["visits"] for node in nodes] == [game.nodes[n["state"]]["visit"] for n in nodes]


def test_without_rescaling_the_unit_of_unbounded_rewards_still_changes_nothing():
    def policy(unit):
        config = SearchConfig(32, rule=Gumbel(rescale=False))
        game = Walk(4, unit, bounded=False)
        return MCTS(game, pymcts.Rollout(), config, seed=0).search(game.initial_state()).policy

    assert policy(2.0**-14).tolist() == policy(2.0**14).tolist() != [0.5, 0.5]


@pytest.mark.parametrize("unit", [2.0**-14, 1, 2.0**14])
def test_without_rescaling_a_small_gap_between_step_rewards_stays_small(unit):
    class Tips(Walk):
        step_rewards = True

        def is_terminal(self, state):
            return state[1] == 2

        def rewards(self, state):
            return [unit * {(1, 1): 1.01, (0, 1): 0.99}.get(state, 0)]

    game = Tips(bounded=False)
    config = SearchConfig(2, rule=Gumbel(considered=2, rescale=False))
    policy = MCTS(game, pymcts.Uniform(), config).search(game.initial_state()).policy
    assert np.log(policy[1] / policy[0]) == pytest.approx((50 + 1) * 0.1 * 0.02, rel=1e-3)


@pytest.mark.parametrize("leaves", [1, 4])
def test_halving_spends_the_budget_on_schedule(leaves):
    game = pymcts.make_game("gomoku:size=8")
    config = SearchConfig(48, rule=Gumbel(considered=8), leaves=leaves, noise=True)
    result = MCTS(game, Stub(game), config, seed=0).search(game.initial_state())
    if leaves == 1:
        assert sorted(result.visits[result.visits > 0]) == [2, 2, 2, 2, 6, 6, 14, 14]
    assert np.count_nonzero(result.visits) == 8
    assert result.visits[result.action] == result.visits.max()


def test_the_policy_is_the_prior_sharpened_by_completed_q():
    def net(rows):  # values for the mover at 10, 9 and 8 stones
        values = [{10: 0.0, 9: 0.5, 8: -0.25}[int(row[0])] for row in rows]
        return np.tile(np.log([0.5, 0.3, 0.2]), (len(rows), 1)), values

    config = SearchConfig(2, rule=Gumbel(considered=2))
    result = MCTS(Nim(), net, config, batch_size=1).search((10, 0))
    mixed = (0 + 2 * (0.5 * -0.5 + 0.3 * 0.25) / 0.8) / 3
    weights = [0.5, 0.3, 0.2] * np.exp(5.1 * (np.array([-0.5, 0.25, mixed]) + 0.5) / 0.75)
    np.testing.assert_allclose(result.policy, weights / weights.sum(), rtol=1e-5)
    assert result.action == 1


def test_gumbel_noise_samples_from_the_prior():
    def net(rows):
        return np.tile(np.log([0.6, 0.3, 0.1]), (len(rows), 1)), np.zeros(len(rows))

    mcts = MCTS(Nim(), net, SearchConfig(3, rule=Gumbel(), noise=True), seed=0)
    actions = [result.action for result in mcts.search_many([(30, 0)] * 2000)]
    np.testing.assert_allclose(np.bincount(actions) / 2000, [0.6, 0.3, 0.1], atol=0.03)
