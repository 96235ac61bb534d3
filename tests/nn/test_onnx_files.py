"""What torch's exporters write by default is a player, and gives the module's answers."""

import shutil

import numpy as np
import pytest
import torch
from torch import nn

import pymcts
from pymcts.arena import make_player, play_match
from pymcts.nn.storage import container

pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters' own

GAME = pymcts.make_game("connect4")
ROWS = (np.random.default_rng(0).random((11, 2, 6, 7)) < 0.3).astype(np.float32)


class Net(nn.Module):
    def __init__(self, finish=lambda logits, values: (logits, values)):
        super().__init__()
        tower = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Dropout2d(0.3), nn.ReLU(), nn.Flatten()
        tower += nn.AlphaDropout(), nn.FeatureAlphaDropout()
        self.layers, self.finish = nn.Sequential(*tower, nn.Dropout(), nn.Linear(80, 8)), finish
        self.layers[1].running_mean.normal_()

    def forward(self, x):
        out = self.layers(x.to(self.layers[0].weight.dtype).reshape(-1, 2, 6, 7))
        return self.finish(out[:, :7], out[:, 7:].tanh())


def export(net, path, example, dynamo=False):
    if dynamo:
        pytest.importorskip("onnxscript")
    path.parent.mkdir(exist_ok=True)
    torch.onnx.export(net, example, path, dynamo=dynamo)
    return path


def evaluator_of(path):
    return make_player(str(path), GAME).evaluator


def assert_same(evaluator, net):
    with torch.no_grad():
        logits, values = net.eval()(torch.tensor(ROWS))
    for count in (1, 3, 11):
        ours = evaluator(ROWS[:count])
        np.testing.assert_allclose(ours[0], logits[:count], atol=1e-4)
        np.testing.assert_allclose(ours[1].ravel(), values[:count].ravel(), atol=1e-4)


@pytest.mark.parametrize(
    "example",
    [
        torch.zeros(1, 2, 6, 7),
        torch.zeros(4, 2, 6, 7),
        torch.zeros(2, 6, 7),
        torch.zeros(1, 2, 6, 7, dtype=torch.float64),
        torch.zeros(3, 2, 6, 7, dtype=torch.uint8),
    ],
    ids=["one", "four", "unbatched", "float64", "bytes"],
)
def test_the_shape_and_the_type_of_the_example_do_not_matter(tmp_path, example):
    net = Net(lambda logits, values: (logits.squeeze(), values.squeeze()))
    path = export(net, tmp_path / "net.onnx", (example,))
    assert_same(evaluator_of(path), net)
    assert play_match(GAME, f"{path}:4", "random", games=2).games == 2


def test_the_newer_exporters_pair_of_files_plays_in_eval_mode_wherever_it_lies(
    tmp_path, monkeypatch
):
    net, folder = Net(), tmp_path / "new"
    path = export(net, folder / "net.onnx", (torch.zeros(2, 2, 6, 7),), dynamo=True)
    weights = folder / "net.onnx.data"
    (tmp_path / weights.name).write_bytes(bytes(weights.stat().st_size))  # another net's
    monkeypatch.chdir(tmp_path)
    (tmp_path / "latest.onnx").symlink_to(path)
    (cache := tmp_path / "cache").mkdir()
    for number, file in enumerate((path, weights)):
        (cache / file.name).symlink_to(shutil.copy(file, cache / f"blob{number}"))
    for name in (path, "latest.onnx", cache / "net.onnx"):
        assert_same(evaluator_of(name), net)

    for limit in (1, path.stat().st_size):  # The second file counts too.
        with monkeypatch.context() as patch:
            patch.setattr(container, "MAX_BYTES", limit)
            with pytest.raises(pymcts.FileError, match="larger than the limit"):
                evaluator_of(path)

    loaded = evaluator_of(path)
    weights.write_bytes(bytes(weights.stat().st_size))  # as the next export would
    assert_same(loaded, net)
    weights.write_bytes(b"short")
    with pytest.raises(pymcts.FileError, match="damaged"):
        evaluator_of(path)
    weights.unlink()
    (tmp_path / weights.name).unlink()
    with pytest.raises(pymcts.FileError, match=r"keeps its weights in net\.onnx\.data"):
        evaluator_of(path)


@pytest.mark.parametrize("shape", [lambda x: x, lambda x: x.squeeze().double().view(1, 7)])
def test_a_final_softmax_gives_the_priors(tmp_path, shape):
    net = Net(lambda logits, values: (shape(logits.softmax(1)), values)).eval()
    path = export(net, tmp_path / "net.onnx", (torch.zeros(1, 2, 6, 7),))
    result = pymcts.MCTS(GAME, evaluator_of(path), pymcts.SearchConfig(0)).search(
        GAME.initial_state()
    )
    np.testing.assert_allclose(
        result.priors, net(torch.zeros(1, 2, 6, 7))[0][0].detach(), atol=1e-6
    )


def test_a_file_that_does_not_fit_is_told_why(tmp_path):
    path = export(Net(), tmp_path / "net.onnx", (torch.zeros(1, 6, 7, 2),))
    with pytest.raises(
        ValueError, match=r"takes \[1, 6, 7, 2\], but an observation is \[2, 6, 7\]"
    ):
        play_match(GAME, str(path), "random")
    export(Net(lambda logits, _: logits), path, (torch.zeros(1, 2, 6, 7),))
    with pytest.raises(pymcts.FileError, match="gives logits and values first"):
        evaluator_of(path)
