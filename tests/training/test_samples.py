import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import Dice, Nim, ThreeWay
from training.tiny import are_equal, played, run, same_weights, window_of

from pymcts import SearchConfig, Uniform, make_game, self_play
from pymcts.nn.devices import CPU
from pymcts.nn.storage.tensors import TensorFile
from pymcts.nn.symmetry import Symmetries
from pymcts.training import replay
from pymcts.training.config import DataConfig
from pymcts.training.folder import TrainingFolder
from pymcts.training.merging import merged
from pymcts.training.samples import PackedSamples, turned
from pymcts.training.window import Window, most_samples

GAME = make_game("tictactoe")


def table(*rows):
    """Rows of position, iteration, value, and the share of the first of two actions."""
    position, iteration, value, share = torch.tensor(rows, dtype=torch.float32).T
    return {
        "observations": position[:, None],
        "legal": torch.ones(len(rows), 2, dtype=torch.bool),
        "policies": torch.stack([share, 1 - share], 1),
        "values": value[:, None],
        "iterations": iteration.long(),
    }


def rows_of(samples, which):
    return {name: column[which] for name, column in samples.items()}


class Counting(Nim):
    """Its observations need more bits in some games than in others."""

    observation_shape = (4,)

    def observe(self, state):
        number = hash(state) % 11
        return [number % 2, 200 * (number == 3), -0.0, 0.5 if number == 5 else 1]


@pytest.mark.parametrize("game", [GAME, Dice(), ThreeWay(), Counting()], ids=type)
def test_the_engine_packs_the_samples_that_self_play_gives(game):
    episodes = self_play(game, Uniform(), SearchConfig(30), games=8, seed=0)
    samples = played(game, search_weight=0.25).unpacked()

    def joined(name):
        return np.concatenate([getattr(episode, name) for episode in episodes])

    for name in ("legal", "policies"):
        np.testing.assert_array_equal(samples[name], joined(name))
    mixed = 0.75 * joined("values") + 0.25 * joined("search_values")
    np.testing.assert_allclose(samples["values"].squeeze(1), mixed, atol=1e-6)
    seen = []
    for episode in episodes:
        state = game.initial_state()
        for ply, action in enumerate(episode.actions):
            seen += [np.float32(game.observe(state))] if ply in episode.plies else []
            state = game.next_state(state, action)
    assert samples["observations"].numpy().tobytes() == np.stack(seen).tobytes()
    assert joined("observations").tobytes() == np.stack(seen).tobytes()


@pytest.mark.parametrize(
    ("how", "value", "share"),
    [("average", 0.25, 0.45), ("latest", 0, 0.6), ("latest_max", 0.5, 0.4)],
)
def test_three_ways_to_merge(how, value, share):
    window = table((7, 1, 1, 0), (3, 1, -1, 1), (7, 2, 0.5, 0.2), (7, 2, -1, 1), (7, 2, 0.5, 0.6))
    result = merged(PackedSamples.of(window), how).unpacked()
    columns = (result[name][:, 0].tolist() for name in ("observations", "values", "policies"))
    found = {position: tuple(rest) for position, *rest in zip(*columns, strict=True)}
    assert len(result["values"]) == 2
    assert found == {3: (-1, 1), 7: pytest.approx((value, share))}


def test_merging_holds_one_copy_of_the_positions():
    boards = torch.arange(1000.0).remainder(900)[:, None].repeat(1, 500)
    window = PackedSamples.of(table(*[(0, 1, 0, 0)] * 1000) | {"observations": boards})
    tracemalloc.start()  # It sees NumPy's arrays, in which the positions are sorted.
    result = merged(window, "average")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sorted(result.unpacked()["observations"][:, 0].tolist()) == list(range(900))
    assert peak < 1.2 * boards.nbytes


def test_positions_with_other_legal_moves_are_not_merged():
    window = table((7, 1, 1, 1), (7, 1, 0, 1))
    window["legal"][0, 1] = False
    assert merged(PackedSamples.of(window), "average").size == 2


def test_merging_averages_the_next_policies_of_different_moves():
    window = table((7, 1, 0, 1), (7, 1, 0, 1), (3, 1, 0, 1))
    window["next_policies"] = torch.tensor([[1.0, 0], [0, 1], [0, 0]])
    result = merged(PackedSamples.of(window), "average").unpacked()
    assert result["next_policies"].tolist() == [[0, 0], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("config", "kept"),
    [
        (DataConfig(window_iterations=2, warm_up=2), [3, 3, 4, 4]),
        (DataConfig(window_iterations=None, window_samples=3, warm_up=2), [3, 4, 4]),
        (DataConfig(window_iterations=1, warm_up=5), [2, 3, 3, 4, 4]),
        (DataConfig(window_iterations=1, window_share=0.5, warm_up=2), [3, 3, 4, 4]),
    ],
)
def test_the_window_keeps_the_newest(config, kept):
    window = Window(PackedSamples.of(table((0, 0, 0, 0))), CPU)
    for iteration in range(1, 5):
        new = PackedSamples.of(table(*[(iteration, iteration, 0, iteration / 8)] * 2))
        window.slide(new, iteration, config)
    samples = window.contents().unpacked()
    assert samples["iterations"].tolist() == kept
    assert (
        samples["observations"][:, 0].tolist() == (8 * samples["policies"][:, 0]).tolist() == kept
    )
    assert window.first_iteration == kept[0]


def test_the_ring_is_kept_as_it_wraps_round_and_a_pass_draws_each_row_once():
    def rows(start):
        return PackedSamples.of(table(*[(start + n + 0.5, start, 0, 0) for n in range(7)]))

    window, rings = Window(rows(0), CPU), set()
    for start in range(0, 700, 7):
        window.add(rows(start), 30, room=40)
        rings.add(window.ring)
    assert len(rings) <= 3
    window.shuffle()
    drawn = torch.cat([window.draw(6, 1)["observations"] for _ in range(5)])
    assert sorted(drawn.flatten().tolist()) == [n + 0.5 for n in range(670, 700)]
    runs = window.draw(30, 2)["observations"].view(30, 2)
    assert sorted(runs.diff().flatten().tolist()) == [-29] + [1] * 29


def test_the_window_keeps_within_its_memory():
    new = played(GAME, games=40)
    window = Window(new, CPU)
    for _ in range(10):
        window.slide(new, 1, DataConfig(window_mb=2**-5))
    assert window.size == window.ring.size
    assert sum(x.nbytes for x in window.ring.columns.values()) == pytest.approx(2**15, rel=0.02)
    with pytest.raises(ValueError, match=r"raise data\.window_mb"):
        most_samples(DataConfig(window_mb=1, window_samples=10**6), new)


def test_the_default_window_holds_a_million_positions_of_chess():
    pytest.importorskip("pyspiel")
    packed = played(make_game("openspiel:chess"), games=2, simulations=0)
    assert most_samples(DataConfig(), packed) > 1_000_000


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
        columns = {"observations": choices[rng.integers(0, kinds, (rows, *shape))], "legal": legal}
        columns |= {"policies": policies, "next_policies": following, "iterations": np.arange(rows)}
        columns |= dict(zip(("values", "outcomes", "moves_left"), plain, strict=True))
        columns["steps"] = plain[1].repeat(4, 1)
        parts.append({name: torch.from_numpy(column) for name, column in columns.items()})
    whole = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    packed = PackedSamples.join([PackedSamples.of(part) for part in parts])
    assert are_equal(packed.unpacked(), whole)
    for limit in (-1, 2**30):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(replay, "PLAIN_BYTES", limit)
            stored = replay.replay_samples(replay.replay_file(packed.last(3), {}))
        assert are_equal(stored.unpacked(), rows_of(whole, slice(-3, None)))
    which = torch.from_numpy(rng.permutation(packed.size))
    assert are_equal(packed.unpacked(which), rows_of(whole, which))
    window = window_of(parts[0])
    for part in parts[1:]:
        window.add(PackedSamples.of(part), 6, room=8)
    assert are_equal(window.contents().unpacked(), rows_of(whole, slice(-6, None)))


def test_a_run_resumes_alike_from_plain_and_from_packed_replay_files(tmp_path, monkeypatch):
    settings = {"optimizer.schedule": "constant"}
    run(tmp_path / "plain", 3, settings)
    run(tmp_path / "mixed", 1, settings)
    monkeypatch.setattr(replay, "PLAIN_BYTES", 0)
    for iterations in (2, 3):
        run(tmp_path / "mixed", iterations, settings)
    paths = map(TrainingFolder(tmp_path / "mixed").replay.path, (1, 2, 3))
    assert [TensorFile.read(path, "replay").version for path in paths] == [1, 2, 2]
    assert same_weights(tmp_path / "plain", tmp_path / "mixed")


def test_board_mask_and_policy_turn_together():
    symmetries, packed = Symmetries.of(GAME), played(GAME)
    samples = packed.unpacked()
    forms = turned(samples, symmetries, torch.arange(packed.size) % 8)
    assert not torch.equal(forms["observations"], samples["observations"])
    assert torch.equal(forms["legal"], forms["observations"].sum(1).flatten(1) == 0)
    assert not forms["policies"][~forms["legal"]].any()
    ours, theirs = (x.canonical(symmetries).unpacked() for x in (PackedSamples.of(forms), packed))
    assert torch.equal(ours["observations"], theirs["observations"])
