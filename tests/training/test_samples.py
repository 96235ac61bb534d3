import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from training.tiny import run, same_weights

from pymcts import SearchConfig, Uniform, make_game, self_play
from pymcts.errors import EvaluatorError
from pymcts.nn import TensorFile
from pymcts.nn.symmetry import Symmetries
from pymcts.training.config import DataConfig, TrainConfig
from pymcts.training.folder import TrainingFolder
from pymcts.training.replay import (
    PackedSamples,
    Samples,
    pack_episodes,
    slide_window,
    window_capacity,
)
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
        *torch.empty(4, len(value), 0),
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
    merged = PackedSamples.of(window).merged(how).unpacked()
    found = {int(x): (float(v), float(p[0])) for x, _, p, v, *_ in zip(*merged, strict=True)}
    assert merged.size == 2
    assert found == {3: (-1, 1), 7: pytest.approx((value, share))}


def test_merging_holds_one_copy_of_the_positions():
    boards = torch.arange(1000.0).remainder(900)[:, None].repeat(1, 500)
    window = table(*[(0, 1, 0, 0)] * 1000)._replace(observations=boards)
    window = PackedSamples.of(window)
    tracemalloc.start()  # It sees NumPy's arrays, in which the positions are sorted.
    merged = window.merged("average")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sorted(merged.unpacked().observations[:, 0].tolist()) == list(range(900))
    assert peak < 1.2 * boards.nbytes


def test_positions_with_other_legal_moves_are_not_merged():
    window = table((7, 1, 1, 1), (7, 1, 0, 1))
    window.legal[0, 1] = False
    assert PackedSamples.of(window).merged("average").size == 2


def test_merging_averages_the_next_policies_of_different_moves():
    window = table((7, 1, 0, 1), (7, 1, 0, 1), (3, 1, 0, 1))
    window = window._replace(next_policies=torch.tensor([[1.0, 0], [0, 1], [0, 0]]))
    merged = PackedSamples.of(window).merged("average").unpacked()
    assert merged.next_policies.tolist() == [[0, 0], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("config", "kept"),
    [
        (DataConfig(window_iterations=2, warm_up=2), [3, 3, 4, 4]),
        (DataConfig(window_iterations=None, window_samples=3, warm_up=2), [3, 4, 4]),
        (DataConfig(window_iterations=1, warm_up=5), [2, 3, 3, 4, 4]),
    ],
)
def test_the_window_keeps_the_newest(config, kept):
    window = None
    for iteration in range(1, 5):
        new = PackedSamples.of(table(*[(iteration, iteration, 0, iteration / 8)] * 2))
        window = slide_window(window, new, iteration, config)
    samples = window.unpacked()
    assert samples.iterations.tolist() == kept
    assert samples.observations[:, 0].tolist() == (8 * samples.policies[:, 0]).tolist() == kept


def test_the_window_keeps_within_its_memory(episodes):
    new, window = PackedSamples.of(Samples.of(episodes * 10, 1, 0)), None
    for _ in range(10):
        window = slide_window(window, new, 1, DataConfig(window_mb=2**-5))
    assert window.nbytes == pytest.approx(2**15, rel=0.02)
    with pytest.raises(ValueError, match=r"raise data\.window_mb"):
        window_capacity(DataConfig(window_mb=1, window_samples=10**6), new)


def test_the_default_window_holds_a_million_positions_of_chess():
    pytest.importorskip("pyspiel")
    game = make_game("openspiel:chess")
    games = self_play(game, Uniform(), SearchConfig(0), games=2, threads=1, seed=0)
    packed = pack_episodes(games, 1, TrainConfig(game="chess"), extras=False)
    assert window_capacity(DataConfig(), packed) > 1_000_000
    assert all(map(torch.equal, packed.unpacked(), Samples.of(games, 1, 0.5)))


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.integers(0, 5), min_size=1, max_size=4),
    shape=st.sampled_from([(1,), (9,), (3, 2, 3)]),
    actions=st.sampled_from([1, 7, 40_000]),
)
def test_packing_loses_nothing(seed, sizes, shape, actions):
    rng, parts = np.random.default_rng(seed), []
    for rows in sizes:
        choices = np.float32([0, 1, 255, 2, 256, -1, 0.5, 1e-40])
        kinds = rng.choice([2, 2, 4, 8], shape)  # how many of those each column draws from
        legal = rng.random((rows, actions)) < min(rng.random(), 30 / actions)
        policies, following = (np.float32(legal * rng.integers(0, 3, legal.shape)) for _ in "ab")
        plain = np.float32(rng.random((3, rows, 1)))
        columns = choices[rng.integers(0, kinds, (rows, *shape))], legal, policies, plain[0]
        columns += (np.arange(rows), plain[1], plain[2], following, plain[1].repeat(4, 1))
        parts.append(Samples(*map(torch.from_numpy, columns)))
    whole = Samples(*map(torch.cat, zip(*parts, strict=True)))
    packed = PackedSamples.join([PackedSamples.of(part) for part in parts])
    assert all(map(torch.equal, packed.unpacked(), whole))
    stored = PackedSamples.from_tensors(packed.last(3).tensors())
    assert all(map(torch.equal, stored.unpacked(), whole.rows(slice(-3, None))))
    which = torch.from_numpy(rng.permutation(whole.size))
    assert all(map(torch.equal, packed.unpacked(which), whole.rows(which)))


def test_a_run_resumes_alike_from_plain_and_from_packed_replay_files(tmp_path, monkeypatch):
    settings = {"optimizer.schedule": "constant"}
    run(tmp_path / "plain", 3, settings)
    run(tmp_path / "mixed", 1, settings)
    monkeypatch.setattr("pymcts.training.folder.PLAIN_REPLAY_BYTES", 0)
    for iterations in (2, 3):
        run(tmp_path / "mixed", iterations, settings)
    paths = map(TrainingFolder(tmp_path / "mixed").replay.path, (1, 2, 3))
    assert [TensorFile.read(path, "replay").version for path in paths] == [1, 2, 2]
    assert same_weights(tmp_path / "plain", tmp_path / "mixed")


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
