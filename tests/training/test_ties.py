"""`net.symmetry`: a net whose weights are tied answers a turned board with the turned answer."""

import pytest
import torch
from training.tiny import run

from pymcts import load_model, make_game
from pymcts.nn.model import Model
from pymcts.nn.networks import weight_ties
from pymcts.nn.spec import ModelSpec
from pymcts.training.folder import TrainingFolder
from pymcts.training.resolving import resolve_config

BOARD = "gomoku:size=5,connect=4"
TIED = {"net.blocks": 1, "net.channels": 16, "net.hidden": 16, "optimizer.rate": 0.05}
MIRROR, TRANSPOSE = (lambda board: board.flip(-1)), (lambda board: board.mT)


@torch.no_grad()
def asymmetry(model, turn):
    """The largest change of a logit or a value, as a share of how much they differ anyway."""
    torch.manual_seed(0)
    planes = torch.randn(16, *model.spec.observation_shape)
    area = planes[0, 0].numel()
    (logits, values), (turned, turned_values) = model(planes), model(turn(planes))
    cells = turn(logits[:, :area].view_as(planes[:, 0])).flatten(1)
    expected = torch.cat([cells, logits[:, area:]], 1)
    return max(
        (turned - expected).abs().max() / cells.std(),
        (turned_values - values).abs().max() / values.std(),
    )


def is_symmetric(model):
    return max(asymmetry(model, MIRROR), asymmetry(model, TRANSPOSE)) < 0.01


def random_model(**net):
    torch.manual_seed(0)
    heads = {"policy_head": "cells", "value_head": "pooled", "batch_norm": False}
    model = Model(ModelSpec.of(make_game("go:size=5"), "go", net=heads | net)).eval()
    for weights in model.parameters():
        weights.data.normal_(std=0.05)
    model.net.value[1].bias.data.fill_(0.5)  # so that the value head's units fire
    for tie in weight_ties(model.net, model.spec.net):
        tie.make_equal()
    return model


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize(("channels", "stem"), [(5, 3), (8, 1), (21, 5), (48, 3)])
def test_a_tied_net_turns_its_answer_with_the_board(channels, stem, batch_norm):
    net = {"channels": channels, "hidden": channels, "stem": stem, "batch_norm": batch_norm}
    assert is_symmetric(random_model(symmetry="square", **net))
    assert not is_symmetric(random_model(**net))


def test_a_mirrored_net_still_tells_rows_from_columns():
    model = random_model(symmetry="mirror")
    assert asymmetry(model, MIRROR) < 0.01
    assert asymmetry(model, TRANSPOSE) > 0.1


def test_a_square_net_frees_about_a_seventh_of_its_weights():
    """Tying too many would be symmetric too."""
    model = random_model(symmetry="square", channels=40)
    largest = max(weight_ties(model.net, model.spec.net), key=lambda tie: len(tie.first))
    assert 1 / 8 <= len(largest.first.unique()) / len(largest.first) < 1 / 6


@pytest.mark.parametrize(
    "settings",
    [{}, {"optimizer.name": "adamw", "runtime": "torch"}, {"optimizer.clip_quantile": 0.5}],
    ids=["native", "torch", "clipped"],
)
def test_training_keeps_the_ties(tmp_path, settings):
    run(tmp_path, 1, TIED | settings, BOARD)
    run(tmp_path, 2, TIED | settings, BOARD)
    trained, untrained = load_model(tmp_path), load_model(tmp_path / "untrained.safetensors")
    assert is_symmetric(trained)
    assert not any(
        map(torch.equal, trained.net.tower.parameters(), untrained.net.tower.parameters())
    )


def test_a_net_that_grows_by_whole_groups_keeps_its_outputs_and_its_ties(tmp_path):
    run(tmp_path / "old", 1, TIED, BOARD)
    larger = TIED | {"net.blocks": 2, "net.channels": 43, "net.hidden": 24}
    run(tmp_path / "new", 1, larger, BOARD, init=tmp_path / "old")
    planes, start = torch.rand(8, 3, 5, 5), load_model(tmp_path / "new/untrained.safetensors")
    torch.testing.assert_close(start(planes), load_model(tmp_path / "old")(planes))
    assert is_symmetric(load_model(tmp_path / "new"))


@pytest.mark.parametrize(
    "old", [{"net.symmetry": "none"}, {"net.symmetry": "mirror"}, {"net.channels": 12}], ids=str
)
def test_weights_that_lack_the_ties_leave_the_new_net_only_their_samples(tmp_path, old):
    run(tmp_path / "old", 1, TIED | old, BOARD)
    settings = TIED | {"net.symmetry": "square"}
    (row,) = run(tmp_path / "new", 1, settings, BOARD, init=tmp_path / "old")
    assert row["window"] > row["new_samples"]
    assert is_symmetric(load_model(tmp_path / "new"))


def test_a_net_can_be_untied(tmp_path):
    run(tmp_path / "old", 1, TIED, BOARD)
    settings = TIED | {"net.symmetry": "none"}
    (row,) = run(tmp_path / "new", 1, settings, BOARD, init=tmp_path / "old")
    assert "teacher_score" not in row
    assert not is_symmetric(load_model(tmp_path / "new"))


@pytest.mark.parametrize(
    ("name", "recipe", "settings", "expected"),
    [
        ("gomoku:size=8", None, {}, "square"),
        ("gomoku:size=8,planes=slap", None, {}, "square"),
        ("othello", None, {}, "square"),
        ("connect4", None, {}, "mirror"),
        ("examples/capture_go.py", None, {}, "square"),
        ("examples/capture_go.py", "placing", {}, "square"),
        ("gomoku:width=6,height=5", None, {}, "mirror"),
        ("gomoku:size=8,planes=flipped", None, {}, "mirror"),  # Its rows are not the actions'.
        ("examples/hex.py", None, {}, None),
        ("examples/hex.py", "gomoku", {}, None),
        ("examples/nim.py:Nim", "connect4", {}, None),
        ("gomoku:size=8", None, {"symmetry.mode": "replace"}, None),
        ("gomoku:size=8", None, {"symmetry.mode": "none"}, None),
        ("gomoku:size=8", None, {"symmetry.planes": "position"}, None),
        ("examples/hex.py", None, {"net.symmetry": "square"}, "square"),
    ],
    ids=str,
)
def test_a_recipe_ties_only_what_holds_for_the_run(tmp_path, name, recipe, settings, expected):
    config = resolve_config(make_game(name), name, TrainingFolder(tmp_path), recipe, settings)
    assert config.net.symmetry == expected


def test_ties_do_not_follow_the_weights_into_a_game_that_lacks_the_symmetry(tmp_path):
    run(tmp_path / "old", 1, TIED, BOARD)
    run(tmp_path / "new", 1, TIED, "examples/hex.py", init=tmp_path / "old")
    assert load_model(tmp_path / "new").spec.net.symmetry is None
