import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from pymcts import SearchConfig, Uniform, make_game, self_play
from pymcts.errors import EvaluatorError
from pymcts.nn.model import ModelSpec
from pymcts.nn.symmetry import Symmetries
from pymcts.training.config import DataConfig
from pymcts.training.replay import Samples, slide_window, window_capacity
from pymcts.training.workers.jobs import check_episodes


def table(*rows):
    """Rows of position, iteration, value, and the share of the first of two actions."""
    position, iteration, value, share = torch.tensor(rows, dtype=torch.float32).T
    legal = torch.ones(len(rows), 2, dtype=torch.bool)
    policies = torch.stack([share, 1 - share], 1)
    return Samples(
        position[:, None],
        legal,
        policies,
        value[:, None],
        iteration.long(),
        *torch.empty(3, len(value), 0),
    )


@pytest.fixture(scope="module")
def episodes():
    return self_play(make_game("tictactoe"), Uniform(), SearchConfig(8), games=4, seed=0)


@pytest.mark.parametrize(
    ("how", "value", "share"),
    [("average", 0.25, 0.45), ("latest", 0, 0.6), ("latest_max", 0.5, 0.4)],
)
def test_three_ways_to_merge(how, value, share):
    window = table((7, 1, 1, 0), (3, 1, -1, 1), (7, 2, 0.5, 0.2), (7, 2, -1, 1), (7, 2, 0.5, 0.6))
    merged = window.merged(how)
    found = {int(x): (float(v), float(p[0])) for x, _, p, v, *_ in zip(*merged, strict=True)}
    assert merged.size == 2
    assert found == {3: (-1, 1), 7: pytest.approx((value, share))}


def test_merging_holds_one_copy_of_the_positions():
    boards = torch.arange(1000.0).remainder(900)[:, None].repeat(1, 500)
    window = table(*[(0, 1, 0, 0)] * 1000)._replace(observations=boards)
    tracemalloc.start()  # It sees NumPy's arrays, in which the positions are sorted.
    merged = window.merged("average")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sorted(merged.observations[:, 0].tolist()) == list(range(900))
    assert peak < 1.2 * boards.nbytes


def test_positions_with_other_legal_moves_are_not_merged():
    window = table((7, 1, 1, 1), (7, 1, 0, 1))
    window.legal[0, 1] = False
    assert window.merged("average").size == 2


@pytest.mark.parametrize(
    ("config", "most", "kept"),
    [
        (DataConfig(window_iterations=2, warm_up=2), 99, [3, 3, 4, 4]),
        (DataConfig(window_iterations=None, warm_up=2), 3, [3, 4, 4]),
        (DataConfig(window_iterations=1, warm_up=5), 99, [2, 3, 3, 4, 4]),
    ],
)
def test_the_window_keeps_the_newest(config, most, kept):
    window = None
    for iteration in range(1, 5):
        window = slide_window(window, table(*[(0, iteration, 0, 0)] * 2), iteration, config, most)
    assert window.iterations.tolist() == kept


def test_the_windows_memory_is_known_at_the_start(episodes):
    spec, sample = ModelSpec.of(make_game("tictactoe"), "g"), Samples.of(episodes, 1, 0).rows(0)
    assert window_capacity(DataConfig(window_mb=1), spec) == 2**20 // sum(
        part.nbytes for part in sample
    )
    with pytest.raises(ValueError, match=r"raise data\.window_mb"):
        window_capacity(DataConfig(window_mb=1, window_samples=10**6), spec)


def test_the_value_target_mixes_in_the_searchs_value(episodes):
    episode = episodes[0]
    mixed = Samples.of([episode], 1, search_weight=0.25).values[:, 0]
    assert not np.allclose(episode.values, episode.search_values)
    np.testing.assert_allclose(
        mixed, 0.75 * episode.values + 0.25 * episode.search_values, atol=1e-6
    )


def test_board_mask_and_policy_turn_together(episodes):
    symmetries, samples = Symmetries.of(make_game("tictactoe")), Samples.of(episodes, 1, 0)
    turned = samples.turned(symmetries, torch.arange(samples.size) % 8)
    assert not torch.equal(turned.observations, samples.observations)
    assert torch.equal(turned.legal, turned.observations.sum(1).flatten(1) == 0)
    assert not turned.policies[~turned.legal].any()
    assert torch.equal(*(each.canonical(symmetries).observations for each in (turned, samples)))


def test_a_nan_target_is_refused_with_the_workers_name(episodes):
    spoiled = replace(episodes[2], values=episodes[2].values * np.nan)
    with pytest.raises(EvaluatorError, match="game 2 from node7 has non-finite values"):
        check_episodes([episodes[0], spoiled], "node7")
