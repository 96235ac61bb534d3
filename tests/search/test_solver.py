import csv
import functools

import numpy as np
import pytest
from toys import Dice, ExtraTurns, Nim, Stub, after, check_tree, random_state

import pymcts
from pymcts import MCTS, PUCT, UCT, Gumbel, Rollout, SearchConfig, Uniform

CONNECT4 = pymcts.make_game("connect4")
TICTACTOE = pymcts.make_game("tictactoe")


def minimax(game):
    @functools.cache
    def first_seats_value(state):
        if game.is_terminal(state):
            return game.rewards(state)[0]
        values = [first_seats_value(game.next_state(state, a)) for a in game.legal_actions(state)]
        return max(values) if game.player(state) == 0 else min(values)

    return first_seats_value


@pytest.mark.parametrize("rule", [PUCT(), UCT()], ids=repr)
@pytest.mark.parametrize("game", [TICTACTOE, Nim(11), ExtraTurns(11)], ids=type)
def test_proofs_equal_minimax(game, rule):
    value = minimax(game)
    mcts = MCTS(game, Rollout(), SearchConfig(10**6, rule=rule), batch_size=8, seed=0)
    for seed in range(25):
        state = random_state(game, seed, 1 + seed % 6)
        result = mcts.search(state)
        assert result.stats.stopped_by == "proof"
        assert result.value == result.proven == value(state) * (1 - 2 * game.player(state))
        assert value(game.next_state(state, result.action)) == value(state)
        for action in result.principal_variation:
            state = game.next_state(state, action)
        assert game.is_terminal(state)
        check_tree(mcts)


@pytest.mark.parametrize("rule", [PUCT(), UCT(), Gumbel()], ids=repr)
def test_tictactoe_is_proven_a_draw(rule):
    mcts = MCTS(TICTACTOE, Rollout(), SearchConfig(50_000, rule=rule), seed=0)
    assert mcts.search(TICTACTOE.initial_state()).proven == 0


def test_a_proven_draw_is_played_although_the_visits_go_elsewhere():
    class Offer(Nim):
        """At the start, action 0 takes a draw."""

        def next_state(self, state, action):
            return (0, 0) if state == (99, 0) and action == 0 else super().next_state(state, 0)

        def rewards(self, state):
            return [0, 0]

        def observe(self, state):
            return [state[1]]

    def second_seat_leads(rows):
        return np.zeros((len(rows), 3)), rows[:, 0] - 0.5

    result = MCTS(Offer(), second_seat_leads, SearchConfig(50)).search((99, 0))
    assert (result.action, result.visits[0], result.policy[0], result.proven) == (0, 1, 1, None)
    assert result.value > -0.05


def test_the_solver_never_contradicts_solved_connect_four(shared_data):
    rows = [
        row
        for path in sorted((shared_data / "connect4").glob("*.tsv"))
        for row in csv.DictReader(path.read_text().splitlines(), delimiter="\t")
    ]
    states = [after(CONNECT4, [int(column) - 1 for column in row["moves"]]) for row in rows]
    config = SearchConfig(500, leaves=4)
    results = MCTS(CONNECT4, Rollout(), config, seed=0).search_many(states)
    for row, result in zip(rows, results, strict=True):
        outcomes = {a: np.sign(int(row[f"c{a + 1}"])) for a in range(7) if row[f"c{a + 1}"]}
        assert all(
            outcomes[a] == -1 for a in outcomes if result.q[a] == -1 and not result.visits[a]
        )
        if result.proven is not None:
            assert result.proven == outcomes[result.action] == np.sign(int(row["score"]))
    assert sum(result.proven is not None for result in results) > len(rows) / 4


def test_the_quickest_win_is_played_against_the_prior():
    def likes_two(rows):
        return np.tile([0, 20, 0], (len(rows), 1)), np.zeros(len(rows))

    result = MCTS(ExtraTurns(), likes_two, SearchConfig(100)).search(
        (3, 0)
    )  # two, then one wins too
    assert (result.action, result.proven, result.principal_variation) == (2, 1, [2])


def test_the_slowest_loss_is_played():
    state = after(TICTACTOE, [0, 1, 4])  # lost, but at once unless 8 is blocked
    result = MCTS(TICTACTOE, Uniform(), SearchConfig(1000)).search(state)
    assert (result.action, result.proven, result.policy[8]) == (8, -1, 1)


@pytest.mark.parametrize("rule", [PUCT(), UCT(), Gumbel()], ids=repr)
def test_an_immediate_win_or_block_needs_one_simulation(rule):
    net = Stub(CONNECT4)
    mcts = MCTS(CONNECT4, net, SearchConfig(1, rule=rule))
    win, block = mcts.search_many([after(CONNECT4, [5, 1] * 3), after(CONNECT4, [5, 1, 5, 1, 5])])
    assert (win.action, win.proven, win.stats.evaluations) == (5, 1, 1)
    assert (block.action, block.stats.evaluations) == (5, 2)


def test_chance_is_proven_only_when_all_outcomes_agree():
    mcts = MCTS(Dice(), Uniform(), SearchConfig(2000), seed=0)
    assert mcts.search((3, 5, 0, False)).proven is None
    assert mcts.search((0, 5, 0, False)).proven == -1


@pytest.mark.parametrize("simulations", range(4, 12))
def test_a_proven_loss_is_not_played_though_it_is_above_the_range(simulations):
    class Loose(Nim):
        value_range = (-2, 2)

    def likes_three(rows):
        return np.tile([0, 0, 9], (len(rows), 1)), np.zeros(len(rows))

    result = MCTS(Loose(), likes_three, SearchConfig(simulations), batch_size=1).search((5, 0))
    assert result.q[2] == -1
    assert result.policy[2] == 0


def test_a_discounted_proof_is_exact():
    class Impatient(Nim):
        discount = 0.5

    result = MCTS(Impatient(), Uniform(), SearchConfig(1000)).search((5, 0))
    assert (result.action, result.proven) == (0, 0.25)
