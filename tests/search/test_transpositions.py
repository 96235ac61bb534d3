"""The search on a graph, in which positions with equal keys share a node."""

import random
import runpy
import zlib
from pathlib import Path

import numpy as np
import pytest
from toys import Dice, ExtraTurns, Nim, Stub, ThreeWay, Walk, after, random_state

import pymcts
from pymcts import MCTS, PUCT, UCT, Gumbel, Rollout, SearchConfig, StateEvaluator, Uniform
from pymcts.games.native import user_state

LAKE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "frozen_lake.py"))
FrozenLake = LAKE["FrozenLake"]
CONNECT4 = pymcts.make_game("connect4")


def graph(simulations, **changes):
    return SearchConfig(simulations, transpositions=True, **changes)


def check_graph(mcts):
    """Nothing is pending, visits add up, every node can be reached, and none is there twice."""
    tree, game = mcts._tree, mcts.game
    reached, keys = [tree.root()], []
    for index in reached:
        node = tree.node(index)
        edges = node["edges"].values()
        assert node["pending"] == sum(edge["pending"] for edge in edges) == 0
        own = 0 if node["player"] == pymcts.CHANCE else 1
        assert node["visits"] == own + sum(edge["visits"] for edge in edges)
        if index != tree.root() and (edges or node["outcome"] is None):
            keys.append(game.key(user_state(game, node["state"])))
        reached += {edge["child"] for edge in edges} - {None, *reached}
    assert len(reached) == len(tree)
    assert len(set(keys)) == len(keys)


class Map(pymcts.Game):
    """One player follows `roads` from "start". A place that is a number ends the game with it."""

    num_players = 1
    num_actions = 3

    def __init__(self, **roads):
        self.roads = roads

    def initial_state(self):
        return "start"

    def next_state(self, state, action):
        return self.roads[state][action]

    def legal_actions(self, state):
        return range(len(self.roads[state]))

    def player(self, state):
        return 0

    def is_terminal(self, state):
        return not isinstance(state, str)

    def rewards(self, state):
        return [state if self.is_terminal(state) else 0]


def search_map(game, simulations, **priors):
    def evaluate(states):
        return np.log([priors.get(state, [1, 1, 1]) for state in states]), np.zeros(len(states))

    mcts = MCTS(game, StateEvaluator(evaluate), graph(simulations, solver=False), batch_size=1)
    mcts.search("start")
    return mcts.root


def test_a_child_that_another_parent_visited_often_is_still_preferred():
    """Were the child's own visits used in the formula, "side" would turn to its losing move."""
    game = Map(start=["good", "side"], side=["good", -1], good=[0.5])
    side = search_map(game, 2000, start=[1, 1, 1], side=[1, 1, 1]).children[1]
    assert side.visits > 20
    assert side.children[0].visits > 4 * side.children[1].visits
    assert side.value > 0.25


def test_a_bad_child_that_is_popular_elsewhere_does_not_drag_a_parent_down():
    """Were simulations backed up to all parents, "wise" would take on the value of "bad"."""
    game = Map(start=["bad", "wise"], wise=["bad", 0.5], bad=[-0.5])
    bad, wise = search_map(game, 400, start=[20, 1, 1], wise=[1, 20, 1]).children.values()
    assert bad.visits > 20
    choices = wise.children
    expected = sum(child.visits * child.q for child in choices.values()) / wise.visits
    assert wise.value == pytest.approx(expected, abs=1e-3)
    assert wise.value > 0.48


@pytest.mark.parametrize("rule", [PUCT(), UCT(), Gumbel()], ids=type)
def test_without_equal_keys_the_graph_is_the_tree(rule):
    class Unshared(ThreeWay):
        def key(self, state):
            return object()

    game = Unshared(30)
    ours, theirs = (
        MCTS(game, Stub(game), config, batch_size=1).search(game.initial_state())
        for config in (
            graph(200, rule=rule, solver=False),
            SearchConfig(200, rule=rule, solver=False),
        )
    )
    np.testing.assert_array_equal(ours.visits, theirs.visits)
    np.testing.assert_allclose(ours.q, theirs.q)


@pytest.mark.parametrize("rule", [PUCT(), UCT(), Gumbel()], ids=type)
@pytest.mark.parametrize("game", [CONNECT4, Dice(12), ThreeWay(40), FrozenLake()], ids=type)
def test_the_graph_stays_whole_under_virtual_loss_noise_and_advance(game, rule):
    net = Stub(game)

    def evaluate(states):
        logits, values = net(np.array([[zlib.crc32(repr(game.key(s)).encode())] for s in states]))
        return logits, abs(values)

    config = graph(300, rule=rule, leaves=8, noise=True)
    mcts, rng = (
        MCTS(game, StateEvaluator(evaluate), config, seed=1, pipeline=True),
        random.Random(0),
    )
    result = mcts.search(game.initial_state())
    assert result.visits.sum() == result.stats.simulations
    for _ in range(4):
        check_graph(mcts)
        kept = mcts.root.children[result.action].children
        visits = {action: child.visits for action, child in kept.items()}
        mcts.advance(result.action)
        assert {action: child.visits for action, child in mcts.root.children.items()} == visits
        while mcts.root.player == pymcts.CHANCE:
            mcts.advance(rng.choice(game.chance_outcomes(mcts.root.state))[0])
        if mcts.root.player is None:
            break
        result = mcts.search()


@pytest.mark.parametrize("leaves", [1, 16])
@pytest.mark.parametrize("stones", [40, 41, 42, 43])
def test_the_solver_proves_what_a_tree_could_not_hold(stones, leaves):
    game = Nim(stones)
    result = MCTS(game, Stub(game), graph(20_000, leaves=leaves)).search((stones, 0))
    assert result.proven == (1 if stones % 4 else -1)
    assert stones % 4 in (0, result.action + 1)
    assert game.is_terminal(after(game, result.principal_variation))
    assert result.stats.nodes <= 2 * stones + 6


@pytest.mark.parametrize("game", [pymcts.make_game("tictactoe"), ExtraTurns(11)], ids=type)
def test_proofs_agree_with_the_trees(game):
    for seed in range(20):
        state = random_state(game, seed, seed % 5)
        ours, theirs = (
            MCTS(game, Rollout(), config, seed=seed).search(state)
            for config in (graph(10**6), SearchConfig(10**6))
        )
        assert ours.proven == theirs.proven is not None


def test_results_do_not_depend_on_the_threads():
    def play(threads):
        config = graph(60, leaves=4)
        return pymcts.self_play(CONNECT4, Stub(CONNECT4), config, games=6, threads=threads, seed=0)

    for one, other in zip(play(1), play(3), strict=True):
        np.testing.assert_array_equal(one.search_values, other.search_values)


def test_the_slippery_lake_gets_the_best_moves_and_most_of_its_exact_value():
    mcts = MCTS(FrozenLake(), Uniform(), graph(10_000), seed=0)
    result = mcts.search((0, None), simulations=30_000)
    assert result.stats.nodes < 100
    assert 0.7 < result.value < 14 / 17
    assert len(result.principal_variation) < 30
    best_moves = {0: 0, 4: 0, 8: 3, 9: 1, 10: 0, 13: 2, 14: 1}
    assert {cell: mcts.search((cell, None)).action for cell in best_moves} == best_moves


@pytest.mark.parametrize("seed", range(4))
def test_a_move_out_of_favour_is_worth_what_its_outcomes_now_are(seed):
    mcts = MCTS(FrozenLake(), Uniform(), graph(3000), seed=seed)
    mcts.search((0, None))
    for move in mcts.root.children.values():
        if len(outcomes := move.children.values()) == 3:
            assert move.q == pytest.approx(np.mean([each.value for each in outcomes]), abs=1e-6)


def test_a_shared_node_is_equal_by_every_path_so_that_a_walk_ends():
    mcts = MCTS(FrozenLake(), Uniform(), graph(3000), seed=0)
    nodes, seen, waiting = mcts.search((0, None)).stats.nodes, set(), [mcts.root]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += node.children.values()
    assert len(seen) == nodes


def test_an_untried_move_keeps_what_the_graph_knows_of_its_position():
    def first_move_or_none(states):
        return np.tile([0.0, -50, -50], (len(states), 1)), np.zeros(len(states))

    mcts = MCTS(Nim(30), StateEvaluator(first_move_or_none), graph(20, solver=False))
    assert mcts.search((30, 0)).visits[2] == 0
    mcts.advance(2)  # Three stones, which three moves of one stone take as well.
    assert (mcts.root.state, mcts.root.visits) == ((27, 1), 18)
    check_graph(mcts)


class Toll(Walk):
    """Each step costs 1 and a step back 3, so the key does not cover the last reward."""

    step_rewards = True
    discount = 0.9

    def next_state(self, state, action):
        return max(state[0] + (1 if action else -1), 0), action

    def rewards(self, state):
        return [self.unit * (-1 if state[1] else -3)]

    def key(self, state):
        return state[0]


def test_step_rewards_and_discounts_reach_their_exact_value_in_any_unit():
    games = [Toll(5, unit, bounded=False) for unit in (1, 1024)]
    small, large = (MCTS(game, Uniform(), graph(20_000)).search((0, 1)) for game in games)
    assert small.action == 1
    assert small.q[1] == pytest.approx(-sum(0.9**step for step in range(5)), rel=0.02)
    assert small.q[0] == pytest.approx(-3 + 0.9 * small.q[1], rel=0.02)
    np.testing.assert_array_equal(small.visits, large.visits)


def test_final_rewards_without_a_range_may_have_any_zero():
    games = [Walk(4, zero=zero, bounded=False) for zero in (-64, 64)]
    low, high = (MCTS(game, Uniform(), graph(500)).search((0, 0)) for game in games)
    assert low.action == high.action == 1
    assert high.value - low.value == pytest.approx(128, abs=0.5)


def test_a_game_that_only_goes_round_ends_each_simulation():
    root = search_map(Map(start=["a"], a=["b", "a"], b=["start"]), 100)
    assert (root.visits, root.value) == (101, 0)
    assert root.to_dot(50).count("seat 0") == 4


def test_keys_with_equal_hashes_are_told_apart():
    class Clash(Nim):
        def key(self, state):
            return (2 * state[0] + state[1]) * (2**61 - 1) * 2**64  # Each hashes to 0.

    ours, theirs = (
        MCTS(game, Uniform(), graph(2000)).search((21, 0)) for game in (Clash(21), Nim(21))
    )
    assert (ours.proven, ours.stats.nodes) == (1, theirs.stats.nodes)


def test_a_key_that_cannot_be_hashed_is_named():
    class Listed(Nim):
        def key(self, state):
            return list(state)

    with pytest.raises(pymcts.GameError, match=r"key gave \[.*hashable"):
        MCTS(Listed(), Uniform(), graph(10)).search((10, 0))


def test_advance_keeps_the_true_state_where_a_node_holds_another():
    class Remembering(Nim):
        def next_state(self, state, action):
            return *super().next_state(state, action), *state[2:], action

        def key(self, state):
            return state[:2]

    for first, second in (0, 2), (2, 0):
        mcts = MCTS(Remembering(30), Uniform(), graph(200, solver=False))
        mcts.search((30, 0))
        mcts.advance(first)
        mcts.advance(second)
        assert mcts.root.state == (26, 0, first, second)


class Lake(FrozenLake):
    """Any square lake, with a chance of slipping to either side."""

    def __init__(self, cells, slip, discount=1.0):
        self.cells, self.side, self.slip = cells, round(len(cells) ** 0.5), slip
        self.discount = discount

    def chance_outcomes(self, state):
        shares = self.slip, 1 - 2 * self.slip, self.slip
        return [((state[1] + turn - 1) % 4, share) for turn, share in enumerate(shares) if share]

    def next_state(self, state, action):
        if state[1] is None:
            return state[0], action
        row, column = np.add(divmod(state[0], self.side), LAKE["STEPS"][action]).tolist()
        is_inside = 0 <= row < self.side and 0 <= column < self.side
        return (self.side * row + column if is_inside else state[0]), None

    def is_terminal(self, state):
        return self.cells[state[0]] in "HG"

    def rewards(self, state):
        return [float(self.cells[state[0]] == "G")]

    def exact_value(self):
        """By value iteration. A move and its outcome are two discounted steps."""
        moves = np.zeros((len(self.cells), 4, len(self.cells)))
        for cell, action in np.ndindex(moves.shape[:2]):
            for outcome, share in self.chance_outcomes((cell, action)):
                moves[cell, action, self.next_state((cell, action), outcome)[0]] += share
        cells, values = np.array(list(self.cells)), np.zeros(len(self.cells))
        for _ in range(3000):
            onward = np.where(np.isin(cells, ["H", "G"]), cells == "G", self.discount * values)
            values = self.discount * (moves @ onward).max(axis=1)
        return values[0]


@pytest.mark.parametrize("rule", [PUCT(), Gumbel(), Gumbel(rescale=False)], ids=repr)
@pytest.mark.parametrize(
    "game",
    [
        Lake(LAKE["LAKE"], 1 / 3),
        Lake(LAKE["LAKE"], 1 / 3, discount=0.99),
        Lake("S.....H.H......H..H....HG", 1 / 3),
        Lake("S...HH.H.H.H.H.G", 1 / 3),  # It is worth far less than Uniform() says.
        Lake("S..H.H....H.H..G", 0, discount=0.95),
    ],
    ids=["usual", "discounted", "larger", "trap", "certain"],
)
def test_where_positions_recur_the_value_nears_the_exact_one(game, rule):
    for seed in range(3):
        result = MCTS(game, Uniform(), graph(5000, rule=rule), seed=seed).search((0, None))
        assert result.value == pytest.approx(game.exact_value(), abs=0.06)
