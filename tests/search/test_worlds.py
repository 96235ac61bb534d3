"""The search with hidden information."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from cards import WHIST, Guess
from hypothesis import given, settings
from hypothesis import strategies as st

import pymcts
from pymcts import MCTS, PUCT, UCT, Gumbel, Rollout, SearchConfig
from pymcts.games.playthrough import Playthrough

GAME = pymcts.make_game(WHIST)
torch.manual_seed(0)
NET = pymcts.nn.make_model(GAME, blocks=1, hidden=16).eval()


def flat(observations):
    return np.zeros((len(observations), 4), "f4"), np.zeros(len(observations), "f4")


def told(mcts, result):
    arrays = result.visits, result.q, result.policy, result.priors
    rest = result.action, result.value, result.proven, result.principal_variation
    stats = replace(result.stats, seconds=0, memory_bytes=0)
    return [each.tolist() for each in arrays], rest, stats, mcts.lines(20), str(mcts.root)


@settings(max_examples=40, deadline=None)
@given(
    st.integers(0, 2**32),
    st.integers(1, 17),
    st.sampled_from([Rollout(), NET]),
    st.sampled_from([PUCT(), UCT(), Gumbel()]),
    st.sampled_from([1, 8]),
)
def test_nothing_depends_on_the_true_state(seed, plies, evaluator, rule, batch_size):
    """The second search goes on in the kept tree, and the third has the first's cache."""
    truth = list(Playthrough.start(GAME).at_random(random.Random(seed), 99))[plies].state
    other = GAME.resample(truth, GAME.player(truth), np.random.default_rng(seed))
    config = SearchConfig(20, rule=rule, noise=True, temperature=1)

    def searches(state):
        mcts = MCTS(GAME, evaluator, config, seed=seed, batch_size=batch_size)
        return [told(mcts, mcts.search(*each)) for each in ([state], [], [state])]

    assert searches(truth) == searches(other)


def test_a_kept_tree_does_not_outlive_a_move():
    state = GAME.next_state(GAME.initial_state(), 0)
    mcts = MCTS(GAME, config=SearchConfig(50), seed=0)
    result = mcts.search(state)
    shown = {action: (child.visits, child.state) for action, child in mcts.root.children.items()}
    assert shown == {each: (result.visits[each], None) for each in GAME.legal_actions(state)}
    assert mcts.root.to_dot().count("->") == 5
    mcts.advance(action := result.action)
    assert mcts.root.state == GAME.next_state(state, action)
    assert mcts.search().visits.sum() == 50


@pytest.mark.parametrize("evaluator", [Rollout(), flat], ids=["rollouts", "net"])
@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize(
    ("price", "best", "value"), [(0.3, Guess.ASK, 0.7), (0.9, Guess.TAKE, 0.2)]
)
def test_it_pays_to_see_only_if_that_is_worth_it(evaluator, batch_size, price, best, value):
    mcts = MCTS(Guess(price), evaluator, SearchConfig(3000), seed=0, batch_size=batch_size)
    result = mcts.search((1, ()))
    assert (result.action, result.proven, result.visits.sum()) == (best, None, 3000)
    assert result.q[best] == pytest.approx(value, abs=0.05)
    assert result.q[0] < 0.2  # A blind guess is worth 0.


class Reply(Guess):
    """Seat 1 then decides the game, and a net's values say the opposite of what happens."""

    def legal_actions(self, state):
        return [0, 1] if state[1] else [0]

    def is_terminal(self, state):
        return len(state[1]) == 2

    def rewards(self, state):
        won = self.is_terminal(state) * (1 if state[1][-1:] == (0,) else -1)
        return won, -won


def test_a_net_moves_the_other_seats_by_its_priors_and_rollouts_by_the_rule():
    def net(observations):
        logits = np.tile(np.log([0.8, 0.2, 1, 1], dtype="f4"), (len(observations), 1))
        return logits, np.ones(len(observations), "f4")

    by_net, by_rollouts = (
        MCTS(Reply(), each, SearchConfig(2000), seed=0).search((0, ())) for each in (net, Rollout())
    )
    assert by_net.q[0] == pytest.approx(0.8 - 0.2, abs=0.06)
    assert by_rollouts.q[0] < -0.9


class Paid(Guess):
    """One line of play, in which ply n pays seat 0 the amount n."""

    step_rewards, value_range, discount = True, None, 0.5

    def legal_actions(self, state):
        return [0]

    def rewards(self, state):
        return len(state[1]), -len(state[1])


@pytest.mark.parametrize("evaluator", [Rollout(), flat], ids=["rollouts", "net"])
def test_step_rewards_are_discounted_across_the_others_moves(evaluator):
    result = MCTS(Paid(), evaluator, SearchConfig(9, rollout_weight=1)).search((0, ()))
    assert result.q[0] == pytest.approx(1 + 2 / 2 + 3 / 4)


def test_a_leaf_is_part_net_and_part_rollout():
    result = MCTS(Paid(), flat, SearchConfig(1, rollout_weight=0.2)).search((0, ()))
    assert result.q[0] == pytest.approx(1 + 2 / 2 + 0.2 * 3 / 4)


def test_information_with_equal_hashes_is_told_apart():
    class Colliding(Guess):
        def information(self, state, seat):
            coin, actions = super().information(state, seat)
            return None if coin is None else -1 - coin, actions  # hash(-1) == hash(-2)

    assert MCTS(Colliding(), seed=0).search((0, ()), simulations=3000).q[Guess.ASK] > 0.65


def test_the_moves_of_the_root_are_compared_in_the_same_worlds():
    class Lottery(Guess):
        def is_terminal(self, state):
            return bool(state[1])

        def rewards(self, state):
            return state[0] or 0, -(state[0] or 0)

    for seed in range(5):
        result = MCTS(Lottery(), config=SearchConfig(3, rule=UCT()), seed=seed).search((0, ()))
        assert result.q[0] == result.q[Guess.TAKE] == result.q[Guess.ASK]


def test_a_search_that_is_stopped_within_a_descent_can_go_on():
    def stopping(observations):
        calls.append(len(observations))
        if len(calls) == 2:
            mcts.stop()
        return NET(torch.tensor(observations))

    calls, mcts = [], MCTS(GAME, stopping, SearchConfig(30), seed=0, batch_size=1)
    with torch.no_grad():
        first = mcts.search(GAME.next_state(GAME.initial_state(), 0))
        assert (first.stats.simulations, mcts.search().visits.sum()) == (0, 30)


def test_self_play_and_a_stepper_play_the_same_games():
    config, net = (
        SearchConfig(4),
        lambda batch: [x.detach().numpy() for x in NET(torch.tensor(batch))],
    )
    episodes = pymcts.self_play(GAME, net, config, games=3, seed=1, audit=True)
    stepper = pymcts.Stepper.self_play(GAME, config, games=3, seed=1)
    while (batch := stepper.take()) is not None:
        stepper.give(*net(batch))
    assert [each.actions for each in stepper.results()] == [each.actions for each in episodes]
    assert [len(each.policies) for each in episodes] == [20] * 3


def test_a_temperature_mixes_the_moves():
    def moves(spec):
        player, state = (
            pymcts.arena.make_player(spec, GAME),
            GAME.next_state(GAME.initial_state(), 0),
        )
        results = MCTS(GAME, player.evaluator, player.config, seed=0).search_many([state] * 12)
        return {result.policy[result.action] == result.policy.max() for result in results}

    assert (moves("uct:40"), moves("uct:40,temperature=1")) == ({True}, {True, False})


@pytest.mark.parametrize("option", ["solver", "transpositions"])
def test_what_would_read_the_whole_state_is_refused(option):
    with pytest.raises(ValueError, match="hidden information"):
        MCTS(Guess(), config=SearchConfig(**{option: True}))
