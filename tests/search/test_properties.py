"""Any valid settings, and any order of calls, give sound results."""

import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties import (
    SEEDED,
    built_in,
    check_result,
    configs,
    games,
    moves,
    resources,
    search_and_check,
)
from toys import Stub, after, check_tree, random_state

import pymcts
from pymcts import MCTS, PlayConfig


class PlantedError(Exception):
    pass


class Flaky(Stub):
    """Raises once, after `fuse` more calls."""

    fuse = math.inf

    def __call__(self, observations):
        self.fuse -= 1
        if self.fuse == -1:
            raise PlantedError
        return super().__call__(observations)


@SEEDED
@given(games, built_in, configs, resources, st.integers(0, 30))
def test_any_valid_settings_give_a_sound_result_at_any_threads(game, evaluator, config, how, plies):
    state = random_state(game, plies, plies)
    one, other = (
        search_and_check(MCTS(game, evaluator or Stub(game), config, **how | {"threads": n}), state)
        for n in (1, 2)
    )
    assert one.stats.simulations == one.visits.sum() <= config.simulations
    assert (one.action, one.value) == (other.action, other.value)
    assert np.array_equal(one.visits, other.visits)


@SEEDED
@given(games, built_in, configs, resources, st.integers(0, 3), st.sampled_from([0, 0.5, 1]))
def test_any_self_play_passes_the_audit_and_replays(game, evaluator, config, how, count, fast):
    play = PlayConfig(max_moves=6, fast_fraction=fast, fast_simulations=2, temperature_moves=2)
    episodes = pymcts.self_play(
        game, evaluator or Stub(game), config, games=count, play=play, audit=True, **how
    )
    assert [episode.id for episode in episodes] == list(range(count))
    for episode in episodes:
        assert game.is_terminal(after(game, episode.actions)) != episode.truncated
        assert np.allclose(episode.policies.sum(axis=1, where=episode.legal), 1)
        assert np.isfinite([episode.values, episode.search_values]).all()


CALLS = ["search", "go on", "go on", "advance", "advance", "many", "swap", "fail"]


@SEEDED
@given(games, configs, resources, st.randoms(use_true_random=True))
def test_calls_in_any_order_leave_the_search_usable(game, config, how, rng):
    net = Flaky(game)
    mcts = MCTS(game, net, config, **how)
    with pytest.raises(ValueError, match="no tree"):
        mcts.search()
    search_and_check(mcts, root := game.initial_state())
    for call in rng.choices(CALLS, k=16):
        legal, elsewhere = moves(game, root), random_state(game, rng.randrange(99), 8)
        with suppress(PlantedError):
            if call == "search":
                search_and_check(mcts, root := elsewhere)
            elif call == "go on" and legal and game.player(root) != pymcts.CHANCE:
                check_result(game, root, mcts.search())
            elif call == "go on":
                with pytest.raises(ValueError, match=r"is over|chance moves next"):
                    mcts.search()
            elif call == "advance":
                with pytest.raises(ValueError, match="illegal"):
                    mcts.advance(max(legal, default=0) + 1)
                if legal:
                    mcts.advance(action := rng.choice(legal))
                    root = game.next_state(root, action)
            elif call == "many":
                for result in mcts.search_many([elsewhere] * rng.randrange(3)):
                    check_result(game, elsewhere, result)
            elif call == "swap":
                mcts.set_evaluator(rng.choice([net, pymcts.Uniform(), pymcts.Rollout()]))
            else:
                net.fuse = rng.randrange(4)
        check_tree(mcts)
