"""`init` with another net than its own."""

import pytest
import torch
from training.tiny import run, same_weights

from pymcts import FileError, load_model, make_game
from pymcts.nn.growth import can_grow, grow
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec, NetConfig

OTHER_STEM = {"net.stem": 1}


class Wide(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.last = torch.nn.Linear(18, width), torch.nn.Linear(width, 10)

    def forward(self, planes):
        outputs = self.last(self.first(planes.flatten(1)).relu())
        return outputs[:, :9], outputs[:, 9].tanh()


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    run(path := tmp_path_factory.mktemp("old"), 2)
    return path


def spec_of(game, **net):
    return ModelSpec.of(make_game(game), game, net=NetConfig(**net))


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize(
    ("game", "heads"),
    [
        ("connect4", {}),
        ("connect4", {"policy_head": "columns"}),
        ("othello", {"policy_head": "cells", "value_head": "pooled"}),
        ("examples/nim.py:Nim", {}),
    ],
)
def test_a_grown_net_gives_the_same_outputs_and_all_of_it_can_learn(game, heads, batch_norm):
    torch.manual_seed(0)
    shared = heads | {"batch_norm": batch_norm}
    small = Model(spec_of(game, blocks=1, channels=5, head_channels=2, hidden=6, **shared))
    large = Model(spec_of(game, blocks=3, channels=16, head_channels=4, hidden=20, **shared))
    observations = torch.rand(16, *small.spec.observation_shape)
    for weight in small.parameters():
        weight.data.normal_(std=0.2)
    small(observations)  # gives batch norm statistics of its own
    assert can_grow(small.spec, large.spec)
    assert not can_grow(large.spec, small.spec)
    grow(small, large)
    torch.testing.assert_close(large.eval()(observations), small.eval()(observations))

    optimizer = torch.optim.SGD(large.parameters(), 1e-3)
    for _ in range(3):
        optimizer.zero_grad()
        sum(output.square().mean() for output in large(observations)).backward()
        optimizer.step()
    assert all(weight.grad[len(weight) // 2 :].any() for weight in large.parameters())


def test_a_larger_net_starts_as_the_old_one_and_with_its_samples(old, tmp_path):
    (row,) = run(tmp_path, 1, {"net.blocks": 2, "net.channels": 24}, init=old)
    planes, start = torch.rand(8, 2, 3, 3), load_model(tmp_path / "untrained.safetensors")
    assert start.spec.net.channels == 24
    torch.testing.assert_close(start(planes), load_model(old)(planes))
    assert row["window"] > row["new_samples"]


SHARED_HEADS = {"net.policy_head": "cells", "net.value_head": "pooled"}


@pytest.fixture(scope="module")
def small_board(tmp_path_factory):
    run(path := tmp_path_factory.mktemp("small"), 1, SHARED_HEADS, "go:size=5")
    return path


@pytest.mark.parametrize("larger_net", [{}, {"net.channels": 16, "net.blocks": 1}])
def test_weights_move_to_another_board_without_their_samples(small_board, tmp_path, larger_net):
    (row,) = run(tmp_path, 1, larger_net, "go:size=6", init=small_board)
    assert row["window"] == row["new_samples"]
    start = load_model(tmp_path / "untrained.safetensors", game=make_game("go:size=6"))
    planes = torch.rand(8, 13, 6, 6)
    torch.testing.assert_close(start(planes), load_model(small_board).net(planes))


@pytest.mark.parametrize("head", ["policy", "value"])
def test_a_dense_head_ties_a_net_to_its_board(tmp_path, head):
    run(tmp_path / "old", 1, SHARED_HEADS | {f"net.{head}_head": "dense"}, "gomoku:size=5")
    with pytest.raises(FileError, match="the model is for gomoku:size=5"):
        run(tmp_path / "new", game="gomoku:size=6", init=tmp_path / "old")


def test_weights_do_not_move_to_a_board_with_other_planes(small_board, tmp_path):
    with pytest.raises(FileError, match="the model is for go:size=5"):
        run(tmp_path, game="othello:size=6", init=small_board)


def test_another_kind_of_net_rehearses_once_though_the_run_is_resumed(old, tmp_path):
    settings = OTHER_STEM | {"optimizer.schedule": "constant"}
    rows = run(tmp_path / "new", 3, settings, init=old)
    assert rows[0]["window"] > rows[0]["new_samples"]
    for iterations in (0, 1, 3):
        run(tmp_path / "resumed", iterations, settings, init=old)
    assert same_weights(tmp_path / "new", tmp_path / "resumed")


def test_a_module_of_ones_own_learns_from_a_built_in_nets_samples(old, tmp_path):
    (row,) = run(tmp_path, net=Wide(8), init=old)
    assert row["window"] > row["new_samples"]


def test_a_wider_module_starts_from_the_samples_of_a_narrower_one(tmp_path, caplog):
    torch.manual_seed(0)
    caplog.set_level("INFO", "pymcts")
    run(tmp_path / "narrow", 2, net=Wide(8))
    net, phases = Wide(32), []
    before = net.last.weight.clone()
    settings = {"data.warm_up": 9999}  # So the only steps are those on the old samples.
    (row,) = run(
        tmp_path / "wide", 1, settings, net=net, init=tmp_path / "narrow", on_status=phases.append
    )
    assert "starts from its samples" in caplog.text
    assert phases[0].phase == "the samples of init"
    assert not torch.equal(net.last.weight, before)
    assert row["window"] > row["new_samples"]
    (row,) = run(tmp_path / "built-in", init=tmp_path / "narrow")
    assert row["window"] > row["new_samples"]


def test_a_model_file_that_fits_no_way_is_refused_and_leaves_no_folder(old, tmp_path):
    with pytest.raises(FileError, match=r"does not fit the network.*only from a run"):
        run(tmp_path / "new", 1, OTHER_STEM, init=old / "model.safetensors")
    assert not (tmp_path / "new").exists()
