"""Batches, threads and the cache change the speed and nothing else."""

import numpy as np
import pytest
from toys import Corridor, Dice, Nim, Stub, after, check_tree, random_state

import pymcts
from pymcts import MCTS, PUCT, UCT, Gumbel, Rollout, SearchConfig

CONNECT4 = pymcts.make_game("connect4")
GOMOKU = pymcts.make_game("gomoku:size=6,connect=4")
START = CONNECT4.initial_state()


def summary(result):
    stats = result.stats
    counts = (stats.simulations, stats.evaluations, stats.cache_hits, stats.collisions)
    return (result.action, result.visits.tolist(), result.q.tolist(), result.value, counts)


def moves(episodes):
    return [(episode.actions, episode.policies.tolist()) for episode in episodes]


@pytest.mark.parametrize("pipeline", [False, True])
@pytest.mark.parametrize("rule", [PUCT(), UCT(), Gumbel()], ids=repr)
@pytest.mark.parametrize("make", [Stub, lambda game: Rollout()], ids=["network", "rollouts"])
def test_results_do_not_depend_on_threads(make, rule, pipeline):
    states = [random_state(GOMOKU, seed, seed % 9) for seed in range(12)]

    def results(threads):
        options = {"batch_size": 16, "threads": threads, "seed": 1, "pipeline": pipeline}
        mcts = MCTS(GOMOKU, make(GOMOKU), SearchConfig(600, rule=rule, noise=True), **options)
        one = mcts.search(states[2])
        check_tree(mcts)
        config = SearchConfig(24, rule=rule, leaves=3)
        episodes = pymcts.self_play(GOMOKU, make(GOMOKU), config, games=12, **options)
        return list(map(summary, [one, *mcts.search_many(states[:4])])), moves(episodes)

    assert results(1) == results(2) == results(8)


@pytest.mark.parametrize("game", [CONNECT4, Dice()], ids=type)
def test_with_one_leaf_a_game_depends_only_on_its_seed_and_id(game):
    def play(cache_mb=64, **options):
        config = SearchConfig(30, cache_mb=cache_mb)
        return moves(pymcts.self_play(game, Stub(game), config, seed=3, **options))

    games = play(games=10, batch_size=1)
    assert games == play(games=10, batch_size=4, pipeline=True)
    assert games == play(games=10, batch_size=64, cache_mb=0)
    assert games == play(games=10, batch_size=7, cache_mb=0.001)
    assert games[6:] == play(games=4, first_game=6)
    assert len({str(actions) for actions, _ in games}) > 5


def test_the_last_games_of_a_pipeline_share_one_batch():
    """Half of the games end at once, which leaves each of the two lanes half full."""
    net, decided = Stub(CONNECT4), after(CONNECT4, [0, 1, 0, 1, 0, 1])
    config = SearchConfig(50, leaves=1, cache_mb=0)
    MCTS(CONNECT4, net, config, batch_size=8, pipeline=True).search_many([START, decided] * 8)
    assert net.batches.count(8) >= 48


def test_search_many_equals_separate_searches():
    states = [random_state(CONNECT4, seed, 12) for seed in range(20)]
    mcts = MCTS(CONNECT4, Stub(CONNECT4), SearchConfig(80, leaves=1), batch_size=8)
    for state, result in zip(states, mcts.search_many(states), strict=True):
        np.testing.assert_array_equal(result.visits, mcts.search(state).visits)


def test_a_stream_fixes_a_search_whatever_came_before():
    mcts = MCTS(CONNECT4, Rollout(), SearchConfig(100), seed=0)
    first, other = mcts.search_many([START, START], streams=[7, 8])
    assert summary(mcts.search_many([START], streams=[7])[0]) == summary(first) != summary(other)


@pytest.mark.parametrize("pipeline", [False, True])
def test_one_tree_fills_its_batches_as_it_grows(pipeline):
    net = Stub(GOMOKU)
    mcts = MCTS(GOMOKU, net, SearchConfig(3000, cache_mb=0), batch_size=32, pipeline=pipeline)
    result = mcts.search(GOMOKU.initial_state())
    assert net.batches[:3] == [1, 1, 1]
    assert max(net.batches) == 32
    assert np.mean(net.batches[-30:-2]) > 30
    assert sum(net.batches) == result.stats.evaluations


def test_many_games_fill_their_batches():
    net = Stub(CONNECT4)
    pymcts.self_play(CONNECT4, net, SearchConfig(16, cache_mb=0), games=200, batch_size=16, seed=0)
    assert max(net.batches) == 16
    assert np.mean(net.batches) > 14


def test_leaves_caps_what_one_tree_has_pending():
    net = Stub(GOMOKU)
    MCTS(GOMOKU, net, SearchConfig(200, leaves=4), batch_size=32).search(GOMOKU.initial_state())
    assert max(net.batches) == 4


def test_a_collision_is_no_simulation():
    mcts = MCTS(Corridor(), Stub(Corridor()), SearchConfig(50, leaves=64), batch_size=64)
    result = mcts.search(0)
    assert result.stats.collisions > 0
    assert result.visits[0] == result.stats.simulations == 50
    check_tree(mcts)


@pytest.mark.parametrize("pipeline", [False, True])
def test_an_ending_does_not_soak_up_the_budget_while_a_better_line_waits(pipeline):
    class Quit(Corridor):
        """Quit at once for a draw, or walk a line that looks won."""

        num_actions = 2

        def legal_actions(self, state):
            return [0, 1] if state == 0 else [0]

        def next_state(self, state, action):
            return np.inf if action else state + 1

        def player(self, state):
            return 0

    def hopeful(rows):
        return np.zeros((len(rows), 2)), np.full(len(rows), 0.8)

    config = SearchConfig(400, solver=False, leaves=32, cache_mb=0)
    assert MCTS(Quit(), hopeful, config, pipeline=pipeline).search(0).visits[0] > 350


def test_virtual_loss_keeps_leaves_apart():
    def collisions(virtual_loss):
        config = SearchConfig(1000, leaves=16, virtual_loss=virtual_loss, solver=False)
        return MCTS(CONNECT4, Stub(CONNECT4), config).search(START).stats.collisions

    assert collisions(1) < collisions(0) / 2


def test_no_position_is_evaluated_twice():
    seen, stub = [], Stub(CONNECT4)

    def net(observations):
        seen.extend(row.tobytes() for row in observations)
        return stub(observations)

    results = MCTS(CONNECT4, net, SearchConfig(300, leaves=4)).search_many([START] * 8)
    assert len(seen) == len(set(seen)) == sum(result.stats.evaluations for result in results)
    assert sum(result.stats.cache_hits for result in results) >= 7 * len(seen)


def test_a_warm_cache_changes_nothing_but_the_work():
    net = Stub(CONNECT4)
    net.weights_version = 0
    mcts = MCTS(CONNECT4, net, SearchConfig(300), batch_size=1)
    cold, warm = mcts.search(START), mcts.search(START)
    assert summary(cold)[:4] == summary(warm)[:4]
    assert warm.stats.evaluations == 0
    mcts.set_evaluator(Stub(CONNECT4, seed=1))
    fresh = MCTS(CONNECT4, Stub(CONNECT4, seed=1), SearchConfig(300), batch_size=1)
    assert summary(mcts.search()) == summary(fresh.search(START))


def test_equal_observations_with_other_legal_actions_are_kept_apart():
    class Blind(Nim):
        def observe(self, state):
            return [0]

    results = MCTS(Blind(), Stub(Blind()), SearchConfig(0)).search_many([(2, 0), (9, 0)])
    assert [np.count_nonzero(result.policy) for result in results] == [2, 3]


@pytest.mark.parametrize("planes", ["stones", "flipped"])
def test_symmetric_positions_share_one_canonical_evaluation(planes):
    game = pymcts.make_game(f"gomoku:size=6,connect=4,planes={planes}")
    net = Stub(game)
    net.weights_version = 0
    mcts = MCTS(game, net, SearchConfig(0, canonical=True))
    policy = mcts.search(after(game, [1, 8, 20])).policy
    for symmetry in game.symmetries:
        image = after(game, np.argsort(symmetry.actions)[[1, 8, 20]])
        np.testing.assert_array_equal(mcts.search(image).policy, policy[symmetry.actions])
    assert net.batches == [1]


@pytest.mark.parametrize("pipeline", [False, True])
def test_a_kept_batch_is_never_overwritten(pipeline):
    kept, stub = [], Stub(CONNECT4)

    def net(observations):
        kept.append((observations[:, 0], observations[:, 0].copy()))
        return stub(observations)

    pymcts.self_play(CONNECT4, net, SearchConfig(8), games=8, batch_size=4, pipeline=pipeline)
    assert all(np.array_equal(view, copy) for view, copy in kept)


def test_an_evaluator_may_reuse_its_arrays_and_return_any_layout():
    stub, store = Stub(CONNECT4), np.zeros((7, 8), np.float32)

    def thrifty(observations):
        logits, values = stub(observations)
        store[:, : len(logits)] = logits.T
        return store.T[: len(logits)], values.astype(np.float64).tolist()

    options = {"games": 16, "batch_size": 8, "pipeline": True, "seed": 0}
    plain = pymcts.self_play(CONNECT4, stub, SearchConfig(10), **options)
    assert moves(pymcts.self_play(CONNECT4, thrifty, SearchConfig(10), **options)) == moves(plain)
