from functools import cache
from itertools import groupby, takewhile

import numpy as np
import pytest
from cards import WHIST
from toys import Corridor, Dice, ExtraTurns, Stub, ThreeWay, Treasure, after

import pymcts
from pymcts import PUCT, Dirichlet, PlayConfig, SearchConfig, Uniform, self_play

CONNECT4 = pymcts.make_game("connect4")


def connect4_games(config=None, games=40, **play):
    config = config or SearchConfig(20)
    return self_play(CONNECT4, Stub(CONNECT4), config, games=games, play=PlayConfig(**play), seed=0)


@pytest.mark.parametrize("game", [CONNECT4, Dice(), ExtraTurns(), ThreeWay(), Treasure()], ids=type)
def test_an_episode_replays_to_its_samples(game):
    episodes = self_play(game, Stub(game), SearchConfig(12), games=6, seed=0)
    assert [episode.id for episode in episodes] == list(range(6))
    for episode in episodes:
        states = [after(game, episode.actions[:ply]) for ply in range(len(episode.actions) + 1)]
        rewards = np.array([game.rewards(state) for state in states[1:]], float)
        assert game.is_terminal(states[-1])
        assert not episode.truncated
        np.testing.assert_allclose(episode.returns, rewards.sum(0), rtol=1e-6)
        decisions = [ply for ply, s in enumerate(states[:-1]) if game.player(s) != pymcts.CHANCE]
        assert episode.plies.tolist() == decisions
        assert episode.search_values.shape == episode.values.shape
        for row, ply in enumerate(decisions):
            state = states[ply]
            np.testing.assert_array_equal(episode.observations[row], game.observe(state))
            assert np.flatnonzero(episode.legal[row]).tolist() == game.legal_actions(state)
            assert episode.policies[row, episode.legal[row]].sum() == pytest.approx(1)
            onward = game.discount ** np.arange(len(rewards) - ply) @ rewards[ply:]
            expected = np.roll(onward, -game.player(state))[: episode.values[row].size]
            np.testing.assert_allclose(np.ravel(episode.values[row]), expected, rtol=1e-6)


def test_a_draw_is_worth_nothing_and_is_no_truncation():
    (episode,) = self_play(Corridor(1), Uniform(), SearchConfig(5))
    assert (episode.truncated, episode.values.tolist()) == (False, [0])


def test_an_endless_game_is_cut_off():
    play = PlayConfig(max_moves=30)
    (episode,) = self_play(Corridor(), Uniform(), SearchConfig(5), play=play)
    assert (episode.truncated, len(episode.actions), episode.simulations) == (True, 30, 150)


def test_a_cut_off_stream_of_rewards_ends_in_the_search_value():
    game = Treasure(depth=50)
    (episode,) = self_play(game, Uniform(), SearchConfig(30), play=PlayConfig(max_moves=3), seed=0)
    assert episode.values[-1] == episode.search_values[-1] > 0


@pytest.mark.parametrize("game", [CONNECT4, Dice(), ExtraTurns(), ThreeWay(), Treasure()], ids=type)
@pytest.mark.parametrize("fast", [0, 0.4])
def test_a_trace_makes_each_search_value_a_lambda_return(game, fast):
    plain, traced = (
        self_play(game, Stub(game), SearchConfig(12), games=4, play=play, seed=0)
        for play in (PlayConfig(fast_fraction=fast, value_trace=trace) for trace in (0, 0.8))
    )
    for episode, actual in zip(plain, traced, strict=True):
        states = [after(game, episode.actions[:ply]) for ply in range(len(episode.actions) + 1)]
        later, until = np.zeros(game.num_players), len(episode.actions)  # by seat
        for row, ply in reversed(list(enumerate(episode.plies))):
            for state in reversed(states[ply + 1 : until + 1]):
                later = game.rewards(state) + game.discount * later
            own, mover = np.atleast_1d(episode.search_values[row]), game.player(states[ply])
            by_seat = np.roll(own if len(own) == len(later) else [*own, *-own], mover)
            policy = episode.policies[row]
            share = 0.8 * policy[episode.actions[ply]] / policy.max()
            later, until = (1 - share) * by_seat + share * later, ply
            expected = np.roll(later, -mover)[: len(own)]
            assert np.atleast_1d(actual.search_values[row]) == pytest.approx(expected, 1e-5, 1e-4)


def test_with_hidden_cards_a_trace_goes_on_from_the_same_seats_next_search():
    game = pymcts.make_game(WHIST)
    plain, traced = (
        self_play(game, Stub(game), SearchConfig(4), play=PlayConfig(value_trace=trace), seed=0)[0]
        for trace in (0, 0.8)
    )
    later = {}  # by mover
    for row, ply in reversed(list(enumerate(plain.plies))):
        mover, policy = plain.movers[row], plain.policies[row]
        share = 0.8 * policy[plain.actions[ply]] / policy.max()
        onward = later.get(mover, plain.values[row])
        later[mover] = (1 - share) * plain.search_values[row] + share * onward
        assert traced.search_values[row] == pytest.approx(later[mover], abs=1e-4)
    assert len(later) == 4


def minimax(game):
    """The value of a state for seat 0."""

    @cache
    def value(state):
        if game.is_terminal(state):
            return game.rewards(state)[0]
        best = min if game.player(state) else max
        return best(value(game.next_state(state, each)) for each in game.legal_actions(state))

    return value


@pytest.mark.parametrize("fast", [0, 0.4])
def test_proofs_give_the_last_positions_exact_targets_and_the_others_their_result(fast):
    game = pymcts.make_game("tictactoe")
    value, corrected, unproven = minimax(game), 0, 0
    plain, proven = (
        self_play(game, Uniform(), SearchConfig(2), games=40, play=play, seed=0)
        for play in (PlayConfig(fast_fraction=fast, proof_simulations=n) for n in (0, 150))
    )
    for before, episode in zip(plain, proven, strict=True):
        assert (episode.actions, *episode.returns) == (before.actions, *before.returns)
        result = episode.returns[0]
        for row, ply in reversed(list(enumerate(episode.plies))):
            state, sign = after(game, episode.actions[:ply]), 1 - 2 * episode.movers[row]
            if episode.search_values[row] != before.search_values[row] or ply >= 5:
                result = value(state)
                assert episode.search_values[row] == sign * result
                for action in np.flatnonzero(episode.policies[row]):
                    assert value(game.next_state(state, action)) == result
            unproven += ply == 0 and np.array_equal(episode.policies[0], before.policies[0])
            assert episode.values[row] in (sign * result, sign * value(state))
            result = sign * episode.values[row]
            corrected += episode.values[row] != before.values[row]
    assert min(corrected, unproven) > 10


def test_a_proof_keeps_to_the_first_moves():
    game = pymcts.make_game("gomoku:width=3,height=1,connect=1")
    play = PlayConfig(first_moves=[2], proof_simulations=100)
    (episode,) = self_play(game, Uniform(), SearchConfig(2), play=play)
    assert episode.policies.tolist() == [[0, 0, 1]]


def test_proofs_need_a_game_that_can_be_solved_but_not_a_search_that_solves():
    play, config = PlayConfig(proof_simulations=50), SearchConfig(2, solver=False)
    (episode,) = self_play(CONNECT4, Uniform(), config, play=play, seed=0)
    assert episode.search_values[-1] == 1
    with pytest.raises(ValueError, match="proof_simulations needs a game with a value_range"):
        self_play(Treasure(), config=config, play=play)


def test_chance_follows_its_odds():
    game = Dice(goal=30, odds=0.2)
    rolls = [
        action
        for episode in self_play(game, Uniform(), SearchConfig(0), games=60, seed=0)
        for ply, action in enumerate(episode.actions)
        if ply not in episode.plies
    ]
    assert np.mean(np.equal(rolls, 3)) == pytest.approx(0.2, abs=0.03)


def test_noise_is_on_unless_set():
    def distinct(noise):
        episodes = connect4_games(SearchConfig(20, noise=noise, temperature=0), games=10)
        return len({tuple(episode.actions) for episode in episodes})

    assert distinct(False) == 1 < distinct(None)


def test_temperature_ends_after_its_moves():
    greedy = np.array(
        [
            [
                policy[action] == policy.max()
                for policy, action in zip(e.policies[:6], e.actions[:6], strict=True)
            ]
            for e in connect4_games(temperature_moves=3)
        ]
    )
    assert greedy[:, 3:].all()
    assert not greedy[:, :3].all(0).any()


def test_gumbel_stops_sampling_after_the_temperature_moves():
    def distinct_games(moves):
        config, play = SearchConfig(16, rule=pymcts.Gumbel()), PlayConfig(temperature_moves=moves)
        episodes = pymcts.self_play(CONNECT4, Stub(CONNECT4), config, games=24, play=play, seed=0)
        return len({tuple(episode.actions) for episode in episodes})

    assert distinct_games(0) == 1
    assert 1 < distinct_games(1) <= 7


def test_gumbel_refuses_dirichlet_noise():
    with pytest.raises(ValueError, match="Gumbel draws its own"):
        SearchConfig(rule=pymcts.Gumbel(), noise=Dirichlet())


def test_move_noise_changes_the_move_but_not_the_target():
    config = SearchConfig(20, noise=False, temperature=0)
    episodes = connect4_games(config, move_noise=Dirichlet(1, 1))
    assert len({episode.actions[0] for episode in episodes}) == 7
    assert len({episode.policies[0].tobytes() for episode in episodes}) == 1


class Ledge(pymcts.Game):
    """Sixty steps. Action 0 pays 1, action 1 a little less, and action 2 is a fall."""

    num_players, num_actions, observation_shape = 1, 3, (1,)
    value_range, step_rewards = None, True

    def initial_state(self):
        return 0, 0

    def legal_actions(self, state):
        return range(3)

    def next_state(self, state, action):
        return state[0] + 1, action

    def player(self, state):
        return 0

    def is_terminal(self, state):
        return state[0] == 60

    def rewards(self, state):
        return [(1, 0.9, -1000)[state[1]]]

    def observe(self, state):
        return np.float32([state[0]])


def ledge_games(games, **play):
    def exact(rows):
        return np.zeros((len(rows), 3)), 60 - rows[:, 0]

    config = SearchConfig(3, rule=pymcts.Gumbel(c_scale=1e4), noise=False)
    return self_play(Ledge(), exact, config, games=games, play=PlayConfig(**play), seed=0)


def test_epsilon_repeats_a_random_action_with_a_long_tail():
    assert not any(any(episode.actions) for episode in ledge_games(4))
    episodes = ledge_games(600, epsilon=0.02)
    runs = [
        len(list(run)) for each in episodes for action, run in groupby(each.actions[:40]) if action
    ]
    assert 200 < len(runs) < 340  # Two thirds of 2% of the moves that are not in a run
    assert 0.4 < np.mean(np.array(runs) == 1) < 0.6
    assert 0.04 < np.mean(np.array(runs) >= 10) < 0.13
    assert all(episode.policies[:, 0].min() > 0.5 for episode in episodes)


def test_with_epsilon_a_trace_passes_a_small_loss_but_not_a_fall():
    episodes = ledge_games(100, epsilon=0.05, value_trace=1)
    assert sum(2 in episode.actions for episode in episodes) > 20
    for episode in episodes:
        before_any_fall = list(takewhile(lambda action: action != 2, episode.actions))
        expected = 60 - 0.1 * before_any_fall.count(1)
        assert episode.search_values[0] == pytest.approx(expected, abs=0.25)


def test_first_moves_limit_the_opening_only():
    episodes = connect4_games(first_moves=[0, 1])
    assert {episode.actions[0] for episode in episodes} == {0, 1}
    assert all(episode.legal[:2].sum(1).tolist() == [2, 7] for episode in episodes)


def test_fast_moves_are_cheap_and_give_no_sample():
    config = SearchConfig(20, solver=False)
    episodes = connect4_games(config, fast_fraction=0.75, fast_simulations=4)
    plies = sum(len(episode.actions) for episode in episodes)
    samples = sum(len(episode.values) for episode in episodes)
    assert samples / plies == pytest.approx(0.25, abs=0.05)
    assert sum(episode.simulations for episode in episodes) == 20 * samples + 4 * (plies - samples)


def test_forced_playouts_are_made_and_then_pruned():
    def search(k):
        config = SearchConfig(400, rule=PUCT(c=0.5, fpu=0, forced_playouts=k), solver=False)
        mcts = pymcts.MCTS(CONNECT4, Stub(CONNECT4), config, batch_size=1)
        return mcts.search(CONNECT4.initial_state())

    free, forced = search(0), search(8)
    best = forced.visits.argmax()
    assert forced.visits.max() < free.visits.max()
    assert forced.policy[best] > forced.visits[best] / 400 + 0.05


def test_each_game_is_reported_as_it_ends():
    seen = []
    episodes = self_play(CONNECT4, Uniform(), SearchConfig(5), games=20, on_episode=seen.append)
    assert sorted(seen, key=lambda episode: episode.id) == episodes
    assert self_play(CONNECT4, Uniform(), games=0) == []
