import json
import math
import os
import random
from pathlib import Path

import pytest
import safetensors.torch
import torch

from pymcts import MCTS, SearchConfig, load_model, make_game
from pymcts.errors import FileError
from pymcts.games import registry
from pymcts.nn import save_model
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage import container, models
from pymcts.nn.storage.tensors import TensorFile
from pymcts.nn.symmetry import Symmetries

DATA = Path(__file__).parent / "data"
# Between them, every layer of the residual nets. Three logits and a value, as first recorded.
STORED = {
    "slap": [0.07923, -0.3362, -0.23912, 0.23921],
    "spatial": [0.48273, 0.47089, 0.47089, -0.12394],
    "dense": [-1.09379, 0.70857, 0.70486, -0.01298],
    "environment": [-0.0336, -0.1576, 11.1071],
}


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
    assert TensorFile.read(path, "model").info["model"].keys() == ModelSpec.model_fields.keys()


def test_an_own_architecture_needs_its_module(path):
    model, planes = saved(path, Own()), torch.rand(4, 2, 3, 3)
    with pytest.raises(FileError, match="module=MyNet"):
        load_model(path)
    with pytest.raises(FileError, match=r"net.layer.bias is \[10\] in the file and \[11\]"):
        load_model(path, module=Own(11))
    assert torch.equal(load_model(path, module=Own())(planes)[0], model(planes)[0])


def test_a_bundled_name_loads_and_an_unknown_one_lists_them(path, monkeypatch):
    saved(path)
    monkeypatch.setattr("pymcts.nn.storage.finding.BUNDLED", path.parent)
    assert load_model("net").spec.game == "tictactoe"
    with pytest.raises(FileError, match="bundled: net"):
        load_model("nett")


def test_another_games_model_is_refused(path):
    saved(path)
    with pytest.raises(FileError, match="the model is for tictactoe"):
        load_model(path, game=make_game("connect4"))


def test_a_newer_format_is_refused_by_name(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pymcts.nn.storage.tensors.VERSION", 2)
        saved(path)
    with pytest.raises(FileError, match=r"net.safetensors has format version 2"):
        load_model(path)


def test_a_newer_format_is_named_whatever_else_has_changed(path):
    header = json.dumps({"__metadata__": {"pymcts": '{"version": 7}'}, "of": "another layout"})
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode())
    with pytest.raises(FileError, match="has format version 7; this pymcts reads version 1"):
        load_model(path)


@pytest.mark.parametrize("name", STORED)
def test_a_stored_file_of_version_1_gives_the_outputs_that_it_did(name):
    model = load_model(DATA / f"{name}_v1.safetensors")
    shape = model.spec.observation_shape
    logits, values = model((torch.arange(math.prod(shape)) % 5 == 1).float().view(1, *shape))
    assert [*logits[0, :3].tolist(), values[0, 0].item()] == pytest.approx(STORED[name], abs=1e-4)


@pytest.mark.parametrize("game", ["{}/named.py:Named", "{}/named.cpp", "openspiel:hex"])
def test_loading_and_searching_never_make_the_game_that_a_file_names(path, game, monkeypatch):
    tictactoe = make_game("tictactoe")
    for suffix in ("py", "cpp"):
        path.with_name(f"named.{suffix}").touch()
    save_model(Model(ModelSpec.of(tictactoe, game.format(path.parent), net={})), path)
    monkeypatch.setattr(registry, "_build", lambda spec: pytest.fail(f"made {spec}"))
    model = load_model(path, game=tictactoe)
    assert MCTS(tictactoe, model, SearchConfig(2)).search(tictactoe.initial_state()).visits.any()


@pytest.mark.parametrize(
    ("start", "size", "limit"), [(b"", 8 << 30, "8 GB"), (b"\x80\2", 256 << 20, "256 MB")]
)
def test_a_file_over_the_limit_is_refused_unread(path, start, size, limit):
    if os.name == "nt":
        pytest.skip("needs sparse files")
    path.write_bytes(start)
    os.truncate(path, size + 1)
    with pytest.raises(FileError, match=f"larger than the limit of {limit}"):
        load_model(path)
    path.unlink()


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
                model = models.unpack_model(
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


def test_empty_symmetries_of_any_claimed_size_are_refused_without_memory(path):
    saved(path, slap="replace")
    file = TensorFile.read(path, "model")
    file.info["model"]["observation_shape"] = [2**16] * 3
    file.tensors["model.symmetries.observations"] = torch.zeros(0, 2**48)
    file.write(path)
    with pytest.raises(FileError, match="not permutations"):
        load_model(path)


def test_a_file_past_the_limit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    safetensors.torch.save_file(Own().layer.state_dict(), path := tmp_path / "plain.safetensors")
    monkeypatch.setattr(container, "MAX_BYTES", path.stat().st_size - 1)
    with pytest.raises(FileError, match="larger than the limit"):
        load_model(path, module=Own().layer)
