"""docs/limits.md: each limit can be reached, and one more is refused before any work is done."""

from pathlib import Path

import numpy as np
import pytest
from toys import Dice, Nim, Stub

import pymcts
from pymcts import MCTS, GameError, PlayConfig, Rollout, SearchConfig, Stepper, Uniform
from pymcts.search.settings import available_cores

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()


def search(game, evaluator, state=(5, 0)):
    result = MCTS(game, evaluator, SearchConfig(20), batch_size=1).search(state)
    assert result.action in game.legal_actions(state)


def with_actions(count):
    game = Nim()
    game.num_actions = count
    game.legal_actions = lambda state: range(count) if state == (5, 0) else [0]
    game.next_state = lambda state, action: (state[0] - 1, 1 - state[1])
    search(game, Stub(game))


def with_outcomes(count):
    game = Dice()
    game.chance_outcomes = lambda state: [(count - 1, 1.0)]
    search(game, Uniform(), game.initial_state())


def with_players(count):
    game = Nim()
    game.num_players = count
    search(game, Rollout())


def with_observation(size):
    game = Nim()
    game.observation_shape = (size,)
    game.observe = lambda state: np.zeros(size, np.float32)
    assert Stepper.search(game, [(5, 0)], batch_size=1).take().shape == (1, size)


def stated(name, limit):
    return any(name in row and f" {limit:,}" in row for row in PAGE.splitlines())


@pytest.mark.parametrize(
    ("name", "limit", "use"),
    [
        ("num_actions", 65_535, with_actions),
        ("chance_outcomes", 65_535, with_outcomes),
        ("num_players", 16, with_players),
        ("observation_shape", 4_194_304, with_observation),
    ],
)
def test_the_limits_of_a_game(name, limit, use):
    assert stated(name, limit)
    use(limit)
    with pytest.raises(GameError, match=name):
        use(limit + 1)


@pytest.mark.parametrize(
    ("name", "limit", "take"),
    [
        ("simulations", 2**31 - 1, SearchConfig),
        ("memory_mb", 8192, SearchConfig),
        ("cache_mb", 65_536, SearchConfig),
        ("leaves", 8192, SearchConfig),
        ("max_moves", 1_000_000, PlayConfig),
        ("count", 1000, Rollout),
        ("batch_size", 65_536, lambda **given: MCTS(Nim(), **given)),
        ("threads", 1024, lambda **given: MCTS(Nim(), **given)),
    ],
)
def test_the_limits_of_a_setting(name, limit, take):
    assert stated(name, limit)
    take(**{name: limit})
    with pytest.raises(ValueError, match=name):
        take(**{name: limit + 1})


def test_too_many_games_and_too_large_a_batch_are_refused():
    with pytest.raises(ValueError, match="games must be from 0 to 1,000,000"):
        pymcts.self_play(Nim(), games=1_000_001)
    game = Nim()
    game.observation_shape = (2**22,)
    with pytest.raises(ValueError, match="the limit is 2,048"):
        MCTS(game, Stub(game), batch_size=128)


@pytest.mark.parametrize("leaves", [None, 8192])
@pytest.mark.parametrize("evaluator", [Uniform(), Stub(Nim())], ids=type)
def test_the_default_batch_shrinks_to_fit_the_largest_observation(evaluator, leaves):
    game = Nim(1)
    game.observation_shape, game.observe = (2**22,), lambda state: np.zeros(2**22, np.float32)
    (episode,) = pymcts.self_play(game, evaluator, SearchConfig(1, leaves=leaves))
    assert episode.actions == [0]


def test_the_default_threads_keep_to_a_containers_quota(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda cores: 1)
    assert available_cores() == 1


def test_the_most_leaves_fit_the_pending_counts():
    game = pymcts.make_game("gomoku")
    config = SearchConfig(20_000, leaves=8192, virtual_loss=0)
    result = MCTS(game, Uniform(), config, batch_size=8192).search(game.initial_state())
    assert result.visits.sum() == 20_000


@pytest.mark.slow
def test_chance_that_never_lets_a_seat_move_is_refused():
    game = Dice()
    game.next_state = lambda state, action: (0, 0, 0, True)
    with pytest.raises(GameError, match="chance keeps moving"):
        MCTS(game, Uniform()).search(game.initial_state())
