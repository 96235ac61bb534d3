import json
import random

import pytest
import torch

from pymcts import load_model, make_game
from pymcts.errors import FileError
from pymcts.nn import model_file, save_model, tensor_file
from pymcts.nn.model import Model, ModelSpec
from pymcts.nn.symmetry import Symmetries
from pymcts.nn.tensor_file import TensorFile


class Own(torch.nn.Module):
    def __init__(self, outputs=10):
        super().__init__()
        self.layer = self.tied = torch.nn.Linear(18, outputs)

    def forward(self, planes):
        outputs = self.layer(planes.flatten(1))
        return outputs[:, :9], outputs[:, 9].tanh()


def saved(path, module=None, **options):
    game, net = (
        make_game("tictactoe"),
        None if module else {"blocks": 0, "channels": 2, "hidden": 2},
    )
    spec = ModelSpec.of(game, "tictactoe", net=net, **options)
    model = Model(spec, module, Symmetries.of(game)).eval()
    save_model(model, path)
    return model


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "net.safetensors"


@pytest.mark.parametrize(
    "options", [{}, {"slap": "add"}, {"slap": "replace", "planes": "position"}]
)
def test_a_file_records_its_preprocessing(path, options):
    model, planes = saved(path, **options), torch.rand(4, 2, 3, 3).round()
    loaded = load_model(path)
    assert all(map(torch.equal, loaded(planes), model(planes)))
    assert loaded.canonical == (options.get("slap") == "replace")
    assert not loaded.training


def test_an_own_architecture_needs_its_module(path):
    model, planes = saved(path, Own()), torch.rand(4, 2, 3, 3)
    with pytest.raises(FileError, match="module=MyNet"):
        load_model(path)
    with pytest.raises(FileError, match=r"net.layer.bias is \[10\] in the file and \[11\]"):
        load_model(path, module=Own(11))
    assert torch.equal(load_model(path, module=Own())(planes)[0], model(planes)[0])


def test_a_bundled_name_loads_and_an_unknown_one_lists_them(path, monkeypatch):
    saved(path)
    monkeypatch.setattr(model_file, "BUNDLED", path.parent)
    assert load_model("net").spec.game == "tictactoe"
    with pytest.raises(FileError, match="bundled: net"):
        load_model("nett")


def test_another_games_model_is_refused(path):
    saved(path)
    with pytest.raises(FileError, match="the model is for tictactoe"):
        load_model(path, game=make_game("connect4"))


def test_a_newer_format_is_refused_by_name(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tensor_file, "VERSION", 2)
        saved(path)
    with pytest.raises(FileError, match=r"net.safetensors has format version 2"):
        load_model(path)


def test_any_flipped_bit_or_cut_is_noticed(path):
    saved(path, slap="replace")
    whole, draw = path.read_bytes(), random.Random(0)
    for _ in range(200):
        place, flipped = draw.randrange(len(whole)), bytearray(whole)
        flipped[place] ^= 1 << draw.randrange(8)
        for content in (flipped, whole[:place]):
            path.write_bytes(content)
            with pytest.raises(FileError, match=r"net\.safetensors"):
                load_model(path)


ODD = [None, -1, 0, 4096, 2**24, 10**30, 1.5, True, "add", "", [], [0], [2**24] * 3, {}, {"a": 1}]


def test_odd_metadata_under_a_good_checksum_loads_or_is_refused(path):
    saved(path, slap="replace")
    file, refused = TensorFile.read(path, "model"), 0
    spec = file.info["model"]
    for key in [*spec, *(f"net.{key}" for key in spec["net"])]:
        for value in ODD:
            changed = json.loads(json.dumps(spec))
            (changed["net"] if "." in key else changed)[key.removeprefix("net.")] = value
            try:
                model = model_file.unpack_model(
                    TensorFile("model", file.tensors, {"model": changed}), ""
                )
            except FileError:
                refused += 1
            else:
                assert model(torch.zeros(1, *model.spec.observation_shape))[0].shape == (1, 9)
    assert refused > 200


def test_symmetries_that_are_no_permutations_are_refused(path):
    saved(path, slap="replace")
    file = TensorFile.read(path, "model")
    file.tensors["model.symmetries.actions"][1, 0] = 99
    file.write(path)
    with pytest.raises(FileError, match="not permutations"):
        load_model(path)
