"""What one search means: signs, chance, priors, budgets and the move that it plays."""

import itertools
import threading

import numpy as np
import pytest
from toys import Corridor, Dice, ExtraTurns, Nim, Stub, ThreeWay, Treasure, after, check_tree

import pymcts
from pymcts import MCTS, PUCT, UCT, Dirichlet, Gumbel, Rollout, SearchConfig, Uniform

CONNECT4 = pymcts.make_game("connect4")
START = CONNECT4.initial_state()
RULES = [PUCT(), UCT(), Gumbel()]


def constant(logits, value=0.0):
    return lambda rows: (np.tile(logits, (len(rows), 1)), np.full(len(rows), value))


@pytest.mark.parametrize("solver", [False, True])
@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_extra_turn_keeps_the_sign(rule, solver):
    config = SearchConfig(300, rule=rule, solver=solver)
    result = MCTS(ExtraTurns(), Uniform(), config).search((4, 0))  # take two, then two more
    assert result.action == 1
    assert result.q[1] > 0.7


def test_a_value_for_the_opponent_counts_against_the_mover():
    result = MCTS(Nim(), constant([0, 0, 0], 1.0), SearchConfig(1)).search((10, 0))
    assert result.q[result.visits.argmax()] == -1


def test_each_of_three_players_plays_for_itself():
    result = MCTS(ThreeWay(), Rollout(), SearchConfig(500), seed=0).search((3, 2))
    assert (result.action, result.proven) == (2, 1)


def test_values_of_three_players_start_with_the_mover():
    def net(rows):
        return np.zeros((len(rows), 3)), np.tile([0.125, 0.25, 0.5], (len(rows), 1))

    result = MCTS(ThreeWay(), net, SearchConfig(1)).search((20, 1))
    assert result.q[result.visits.argmax()] == 0.5  # seat 1 is last after seat 2


@pytest.mark.parametrize(("odds", "best"), [(0.1, 0), (0.9, 1)])
def test_chance_is_weighed_by_its_odds(odds, best):
    mcts = MCTS(Dice(odds=odds), Rollout(), SearchConfig(1500), seed=0)
    assert mcts.search((3, 3, 0, False)).action == best
    check_tree(mcts)


def test_a_gamble_is_worth_its_expectation():
    config = SearchConfig(20_000, solver=False)
    result = MCTS(Dice(odds=0.25), Uniform(), config, seed=0).search((3, 5, 0, False))
    assert result.q[1] == pytest.approx(0.25 - 0.75, abs=0.03)
    assert result.proven is None


@pytest.mark.parametrize("batch_size", [1, 32])
def test_collisions_do_not_bend_the_odds(batch_size):
    class Gamble(Corridor):
        """One time in ten the game is lost at once; otherwise it goes on for ever, looking won."""

        def player(self, state):
            return pymcts.CHANCE if state == 1 else 0

        def chance_outcomes(self, state):
            return [(0, 0.9), (1, 0.1)]

        def next_state(self, state, action):
            return -1 if action else state + 1

        def is_terminal(self, state):
            return state < 0

        def rewards(self, state):
            return [-1, 1]

    config = SearchConfig(800, cache_mb=0)
    result = MCTS(Gamble(), constant([0], 1.0), config, batch_size=batch_size, seed=0).search(0)
    assert result.q[0] == pytest.approx(0.8, abs=0.06)


def test_the_evaluator_never_sees_a_chance_node():
    class Watched(Dice):
        def observe(self, state):
            assert not state[3]
            return super().observe(state)

    game = Watched()
    assert MCTS(game, Stub(game), SearchConfig(200)).search((0, 0, 0, False)).visits.sum() == 200


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_unbounded_rewards_find_the_best_path_at_any_scale(scale):
    game = Treasure(depth=3, scale=scale)

    def worth(path):
        return sum(0.9**ply * game.rewards(path[: ply + 1])[0] for ply in range(3))

    best = max(itertools.product(range(3), repeat=3), key=worth)
    result = MCTS(game, Rollout(), SearchConfig(3000, rule=UCT()), seed=0).search(())
    assert tuple(result.principal_variation) == best
    assert result.q[best[0]] == pytest.approx(worth(best), rel=0.05)


def test_softmax_covers_only_legal_actions():
    result = MCTS(Nim(), constant([0, 0, 1000]), SearchConfig(0)).search((2, 0))
    np.testing.assert_array_equal(result.policy, [0.5, 0.5, 0])


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_a_likely_action_that_is_illegal_below_the_root_never_reaches_the_game(rule):
    class Strict(Nim):
        def next_state(self, state, action):
            assert action in self.legal_actions(state)
            return super().next_state(state, action)

    config = SearchConfig(100, rule=rule, solver=False, noise=True)
    result = MCTS(Strict(), constant([0, 0, 9]), config, seed=0).search((4, 0))
    assert result.visits.sum() == 100
    assert np.isfinite([*result.policy, *result.q]).all()


def test_an_observation_is_read_by_its_shape_and_not_as_it_lies_in_memory():
    class Transposed(Nim):
        observation_shape = (3, 2)

        def observe(self, state):
            return np.arange(6, dtype=np.float32).reshape(2, 3).T

    seen = pymcts.Stepper.search(Transposed(), [(5, 0)]).take()
    assert seen.tolist() == [[[0, 3], [1, 4], [2, 5]]]


def test_the_game_and_the_evaluator_are_called_on_the_calling_thread_only():
    game, stub, callers = Nim(30), Stub(Nim()), set()
    step = game.next_state
    game.next_state = lambda *given: callers.add(threading.get_ident()) or step(*given)
    for played, answer in ((game, stub), (CONNECT4, Stub(CONNECT4))):

        def net(rows, answer=answer):
            callers.add(threading.get_ident())
            return answer(rows)

        pymcts.self_play(played, net, SearchConfig(4), games=8, threads=4, pipeline=True)
    assert callers == {threading.get_ident()}


@pytest.mark.parametrize("size", [3, 8, 20])
def test_no_simulations_give_the_prior(size):
    game = pymcts.make_game(f"gomoku:size={size},connect=3")
    logits = np.random.default_rng(0).normal(0, 5, size * size).astype(np.float32)
    result = MCTS(game, constant(logits, 0.5), SearchConfig(0)).search(game.initial_state())
    weights = np.exp(np.float64(logits - logits.max()))
    np.testing.assert_allclose(result.policy, weights / weights.sum(), rtol=2e-6)
    assert (result.action, result.value, result.visits.sum()) == (logits.argmax(), 0.5, 0)


def test_no_simulations_do_not_look_ahead():
    state = after(CONNECT4, [0, 1, 0, 1, 0, 1])
    result = MCTS(CONNECT4, constant(np.arange(7)), SearchConfig(0)).search(state)
    assert (result.action, result.proven) == (6, None)


@pytest.mark.parametrize("simulations", [1, 2, 7, 100])
@pytest.mark.parametrize("batch_size", [1, 64])
@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_visits_sum_to_the_budget(rule, batch_size, simulations):
    config = SearchConfig(simulations, rule=rule, leaves=batch_size)
    result = MCTS(CONNECT4, Stub(CONNECT4), config, batch_size=batch_size).search(START)
    assert result.visits.sum() == result.stats.simulations == simulations
    assert result.policy.sum() == pytest.approx(1)


def test_noise_never_reaches_an_illegal_action():
    config = SearchConfig(50, noise=Dirichlet(1, 0.03), solver=False, temperature=1)
    result = MCTS(Nim(), constant([0, 9, 9]), config).search((1, 0))
    np.testing.assert_array_equal(result.policy, [1, 0, 0])


def noisy_priors(noise, seed, value=0.0):
    mcts = MCTS(
        Nim(), constant([0, 0, 0], value), SearchConfig(1, noise=noise, cache_mb=0), seed=seed
    )
    mcts.search((10, 0))
    return list(mcts._tree.node(0)["priors"].values())


@pytest.mark.parametrize("alpha", [0.003, 0.3, 5])
def test_root_noise_has_the_moments_of_a_dirichlet(alpha):
    priors = np.array([noisy_priors(Dirichlet(1, alpha), seed) for seed in range(1500)])
    np.testing.assert_allclose(priors.mean(0), 1 / 3, atol=0.04)
    np.testing.assert_allclose(priors.var(0), 2 / 9 / (3 * alpha + 1), rtol=0.12)


def test_noise_can_grow_as_the_position_worsens():
    noise = Dirichlet(0, 0.3, losing_weight=1)
    np.testing.assert_allclose(noisy_priors(noise, 0, value=1), 1 / 3)
    assert noisy_priors(noise, 0, value=-1) == noisy_priors(Dirichlet(1, 0.3), 0)


def test_noise_does_not_pile_up_on_a_kept_root():
    config = SearchConfig(1, noise=Dirichlet(0.25, 0.03), solver=False)
    mcts = MCTS(Nim(), constant([0, 0, 0]), config, seed=0)
    mcts.search((10, 0))
    for _ in range(20):
        mcts.search()
        assert min(mcts._tree.node(0)["priors"].values()) >= 0.2499


@pytest.mark.parametrize("temperature", [0, 1e-300, 0.005, 0.5, 1])
def test_actions_follow_the_tempered_policy(temperature):
    config = SearchConfig(0, temperature=temperature)
    mcts = MCTS(Nim(), constant(np.log([0.6, 0.3, 0.1])), config, seed=0)
    actions = [result.action for result in mcts.search_many([(10, 0)] * 2000)]
    weights = np.array([1, 0.5, 1 / 6]) ** (1 / max(temperature, 1e-3))
    shares = np.bincount(actions, minlength=3) / 2000
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.03)


class Shuffle(Corridor):
    """From one state to the other and back (action 0), or out to a draw."""

    num_actions = 2

    def next_state(self, state, action):
        return self.length if action else 1 - state

    def legal_actions(self, state):
        return [0, 1]


@pytest.mark.parametrize("exit_logit", [-np.inf, -30])
def test_a_cycle_is_searched_as_a_path_and_cut_off_in_self_play(exit_logit):
    net = constant([0, exit_logit])
    result = MCTS(Shuffle(2), net, SearchConfig(2000, solver=False)).search(0)
    assert result.visits.sum() == 2000
    config, play = SearchConfig(0), pymcts.PlayConfig(max_moves=50)
    (episode,) = pymcts.self_play(Shuffle(2), net, config, play=play, seed=0)
    assert (episode.truncated, episode.actions) == (True, [0] * 50)


def test_a_rollout_of_an_endless_game_is_cut_off_with_one_warning():
    with pytest.warns(RuntimeWarning, match="cut off after 10000 moves") as caught:
        assert MCTS(Corridor(), Rollout(), SearchConfig(2)).search(0).value == 0
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_a_rollout_that_ends_on_its_last_move_gives_no_warning():
    assert MCTS(Corridor(10_000), Rollout(), SearchConfig(0)).search(0).value == 0


def test_the_mean_holds_past_the_reach_of_a_float():
    class Sure(Corridor):
        def rewards(self, state):
            return [0.3, -0.3]

    result = MCTS(Sure(1), Uniform(), SearchConfig(2**24 + 1, solver=False)).search(0)
    assert result.visits[0] == 2**24 + 1
    assert result.value == pytest.approx(0.3, abs=1e-6)


def test_caution_plays_the_well_visited_move_with_the_highest_lower_bound():
    game, others = pymcts.make_game("connect4"), 0
    states = [after(game, [first, second]) for first in range(7) for second in range(7)]
    plain, cautious = (
        MCTS(game, Stub(game), SearchConfig(40, rule=pymcts.PUCT(caution=caution), leaves=1))
        for caution in (0, 0.25)
    )
    for usual, result in zip(plain.search_many(states), cautious.search_many(states), strict=True):
        trusted = result.visits > 0.15 * result.visits.max()
        bounds = result.q - 0.25 / np.sqrt(result.visits.clip(1))
        assert trusted[result.action]
        assert bounds[result.action] == pytest.approx(bounds[trusted].max())
        assert result.policy.tolist() == usual.policy.tolist()
        others += result.action != usual.action
    assert others


def test_caution_is_on_in_play_and_off_in_self_play():
    game, rules = pymcts.make_game("connect4"), [pymcts.PUCT(caution=x) for x in (None, 0.5, 0)]
    states = [after(game, [first, second]) for first in range(7) for second in range(7)]
    configs = [SearchConfig(40, rule=rule, leaves=1, temperature=0) for rule in rules]
    usual, cautious, plain = (
        [result.action for result in MCTS(game, Stub(game), config).search_many(states)]
        for config in configs
    )
    assert usual == cautious != plain
    usual, cautious, plain = (
        [each.actions for each in pymcts.self_play(game, Stub(game), config, games=4, seed=0)]
        for config in configs
    )
    assert usual == plain != cautious
