"""Neither the unit of a game's rewards nor the zero of its final ones changes a search."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties import SEEDED
from toys import Stub, Walk, check_tree

import pymcts
from pymcts import MCTS, PUCT, UCT, Gumbel, PlayConfig, Rollout, SearchConfig, Uniform, self_play


class Lottery(pymcts.Game):
    """A random tree of moves and tosses. A state is the path; `seed` fixes all that lies on it."""

    num_actions = 3
    observation_shape = (1,)

    def __init__(self, seed, players, step_rewards, bounded, unit=1, zero=0):
        self.seed, self.unit, self.zero = seed, unit, zero
        self.num_players, self.zero_sum, self.step_rewards = players, False, step_rewards
        self.value_range = (unit * zero, unit * (zero + 100)) if bounded else None

    def draw(self, state, purpose, count):
        return random.Random(hash((self.seed, purpose, *state))).randrange(count)

    def initial_state(self):
        return ()

    def next_state(self, state, action):
        return (*state, action)

    def legal_actions(self, state):
        return range(2 + self.draw(state, 0, 2))

    def chance_outcomes(self, state):
        return [(0, 0.75), (1, 0.25)]

    def player(self, state):
        tossing = state and self.draw(state, 1, 4) == 0
        return pymcts.CHANCE if tossing else self.draw(state, 2, self.num_players)

    def is_terminal(self, state):
        return len(state) >= 3 + self.draw(state, 3, 3)

    def rewards(self, state):
        amounts = np.array([self.draw(state, 4 + seat, 10_000) for seat in range(self.num_players)])
        if self.is_terminal(state):
            return self.unit * (self.zero + amounts / 256)
        return self.unit * amounts / 1024 * self.step_rewards

    def observe(self, state):
        return [hash(state) % 2**20]


def net_for(game):
    def net(observations):
        logits, values = Stub(game)(observations)
        return logits, game.unit * (game.zero + 20 + np.round(1024 * values) / 64)

    return net


@SEEDED
@given(
    seed=st.integers(0, 2**20),
    shape=st.tuples(st.integers(1, 3), st.booleans(), st.booleans()),
    unit=st.sampled_from([2.0**-40, 2.0**-7, 1, 2.0**30]),  # which round as 1 does
    zero=st.sampled_from([-4096, -20, 0, 4096]),
    rule=st.sampled_from([PUCT(), PUCT(forced_playouts=2), UCT(), Gumbel()]),
    evaluator=st.sampled_from([lambda _: Rollout(), lambda _: Uniform(), net_for]),
    leaves=st.sampled_from([1, 4]),
)
def test_a_search_is_the_same_in_any_units(seed, shape, unit, zero, rule, evaluator, leaves):
    def search(game):
        config = SearchConfig(60, rule=rule, leaves=leaves)
        mcts = MCTS(game, evaluator(game), config, threads=1, seed=seed)
        result = mcts.search(())
        check_tree(mcts)
        return result

    plain, other = search(Lottery(seed, *shape)), search(Lottery(seed, *shape, unit, zero))
    np.testing.assert_array_equal(other.visits, plain.visits)
    assert other.value / unit - zero == pytest.approx(plain.value, abs=0.01)


class Gamble(Walk):
    """Keep 10 (action 0), or toss for 0 or 18, which comes three times in four."""

    def __init__(self, unit, zero):
        super().__init__(2, unit, zero, bounded=False)

    def next_state(self, state, action):
        if state[0] == 0:
            return (1, 0) if action else (2, 10)
        return (2, 18 * action)

    def player(self, state):
        return pymcts.CHANCE if state[0] == 1 else 0

    def chance_outcomes(self, state):
        return [(0, 0.25), (1, 0.75)]

    def rewards(self, state):
        return [self.unit * (self.zero + state[1]) * self.is_terminal(state)]


@pytest.mark.parametrize("rule", [PUCT(), UCT()], ids=repr)
@pytest.mark.parametrize(("unit", "zero"), [(1, 0), (1e-3, -500), (7e4, 30)])
def test_one_unlucky_sample_does_not_bury_the_better_move(rule, unit, zero):
    mcts = MCTS(Gamble(unit, zero), Rollout(), SearchConfig(800, rule=rule), seed=0)
    assert sum(result.action for result in mcts.search_many([(0, 0)] * 100)) >= 95


def test_a_kept_subtree_keeps_the_scale():
    class Delayed(Gamble):
        """One forced move, which pays a fortune, comes first."""

        step_rewards = True

        def legal_actions(self, state):
            return [0] if state[0] < 0 else [0, 1]

        def next_state(self, state, action):
            return (0, 0) if state[0] < 0 else super().next_state(state, action)

        def rewards(self, state):
            return [1e6] if state == (0, 0) else super().rewards(state)

    def visits(split):
        mcts = MCTS(Delayed(1, 0), Uniform(), SearchConfig(300, leaves=1), seed=0)
        mcts.search((-1, 0))
        if not split:
            mcts.search()
        mcts.advance(0)
        return mcts.search().visits if split else mcts.search().visits * 2 / 3

    np.testing.assert_allclose(visits(True), visits(False), atol=40)


class Trap(Walk):
    """Finish at once (action 1), or enter a loop that has no way out."""

    def next_state(self, state, action):
        return (self.goal, 1) if action and state[0] == 0 else (1, 0)


@pytest.mark.parametrize("bounded", [True, False])
@pytest.mark.parametrize("zero", [-1000, 1, 1000])
def test_a_rollout_that_is_cut_off_is_worse_than_any_ending(bounded, zero):
    game = Trap(zero=zero, bounded=bounded)
    with pytest.warns(RuntimeWarning, match="rollout was cut off"):
        result = MCTS(game, Rollout(), SearchConfig(10, solver=False), seed=0).search((0, 0))
    assert result.action == 1
    assert result.q[0] < result.q[1] == zero - 1


class Lake(pymcts.Game):
    """Each step costs 0.1. A hole, two steps away, costs 1 more. The goal, six away, pays 1."""

    num_actions, num_players, observation_shape = 4, 1, (1,)
    step_rewards, zero_sum, value_range = True, False, None
    cells = "S....H.H...HH..G"

    def initial_state(self):
        return 0, 0

    def player(self, state):
        return 0

    def legal_actions(self, state):
        return range(4)

    def next_state(self, state, action):
        place = np.add(divmod(state[0], 4), [(0, -1), (1, 0), (0, 1), (-1, 0)][action])
        return int(place.clip(0, 3) @ (4, 1)), state[1] + 1

    def is_terminal(self, state):
        return self.cells[state[0]] in "HG" or state[1] == 30

    def rewards(self, state):
        return [{"H": -1.1, "G": 1}.get(self.cells[state[0]], -0.1)]

    def observe(self, state):
        return [state[0]]


@pytest.mark.parametrize("transpositions", [False, True])
def test_a_near_and_bad_ending_does_not_hide_a_far_and_good_one(transpositions):
    game, config = Lake(), SearchConfig(5000, transpositions=transpositions)
    mcts, state = MCTS(game, Uniform(), config, seed=0), game.initial_state()
    while not game.is_terminal(state):
        state = game.next_state(state, mcts.search(state).action)
    assert state == (game.cells.index("G"), 6)


def stalling_net(observations):
    return np.tile([0, -np.inf], (len(observations), 1)), np.full(len(observations), -50)


def test_a_game_that_is_cut_off_gets_the_lowest_return_and_a_warning():
    with pytest.warns(RuntimeWarning, match="cut off at max_moves"):
        (episode,) = self_play(
            Walk(), stalling_net, SearchConfig(0), play=PlayConfig(max_moves=5), seed=0
        )
    assert episode.truncated
    assert episode.returns.tolist() == [-100]
    assert episode.values.tolist() == [-100] * 5


@pytest.mark.filterwarnings("ignore:a tenth or more")
@pytest.mark.parametrize("zero", [-1000, 0, 1000])
def test_without_a_range_it_gets_less_than_any_game_that_ended(zero):
    game, play = Walk(12, zero=zero, bounded=False), PlayConfig(max_moves=60)
    episodes = self_play(game, Uniform(), SearchConfig(2), games=60, play=play, seed=0)
    cut, ended = ([e.returns[0] for e in episodes if e.truncated == kind] for kind in (True, False))
    assert zero - 91 < max(cut) < min(ended)


@pytest.mark.filterwarnings("error")
def test_games_that_end_give_no_warning():
    assert not any(each.truncated for each in self_play(Walk(2), games=3, config=SearchConfig(8)))
