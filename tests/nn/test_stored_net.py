"""A model file gives the same list of layers without torch as its module does."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pymcts
from pymcts.errors import FileError
from pymcts.nn import NativeEvaluator, load_model, save_model
from pymcts.nn.layers.lowering import lower
from pymcts.nn.model import Model
from pymcts.nn.runtimes.stored import StoredNet
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage.finding import find_model
from pymcts.nn.storage.models import pack_model
from pymcts.nn.storage.tensors import TensorFile
from pymcts.search.evaluators import NotCoveredError


@st.composite
def specs(draw):
    is_board = draw(st.booleans())
    net = {
        "blocks": draw(st.sampled_from([0, 1, 2, 11])),
        "channels": draw(st.integers(1, 9)),
        "hidden": draw(st.integers(1, 9)),
        "stem": draw(st.sampled_from([1, 3, 5])),
        "value_head": draw(st.sampled_from(["dense", "pooled"])),
        "dropout": draw(st.sampled_from([0, 0.3])),
        "extra_layer": draw(st.booleans()),
        "batch_norm": draw(st.booleans()),
    }
    if is_board:
        net["kind"] = draw(st.sampled_from(["residual", "residual", "plain"]))
        net["policy_head"] = draw(st.sampled_from(["dense", "cells", "columns"]))
    return ModelSpec(
        game="any",
        observation_shape=[2, 3, 4] if is_board else draw(st.sampled_from([[5], [2, 3]])),
        num_actions=draw(st.sampled_from([12, 14] if "cells" in net.values() else [4, 12, 14])),
        value_size=draw(st.sampled_from([1, 3])),
        value_range=draw(st.sampled_from([None, [-1, 1], [0, 5]])),
        net=net,
    )


@settings(deadline=None)
@given(specs())
def test_any_built_in_net_gives_its_modules_layers(tmp_path_factory, spec):
    model = Model(spec).eval()
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.1, 1)
    save_model(model, path := tmp_path_factory.getbasetemp() / "stored.safetensors")
    stored, expected = StoredNet.read(path)._lowered, lower(model, spec.observation_shape, "native")
    assert stored.design() == expected.design()
    for ours, theirs in zip(stored.parameters, expected.parameters, strict=True):
        assert np.array_equal(ours, theirs.detach())


@pytest.mark.filterwarnings("ignore:a tenth or more")
@pytest.mark.parametrize(
    ("name", "game"), [("connect4", "connect4"), ("go9", "go:size=9,komi=0.5")]
)
def test_it_plays_the_games_that_its_module_does(name, game):
    game, stored = pymcts.make_game(game), StoredNet.read(find_model(name))
    played = [
        pymcts.self_play(
            game, net, pymcts.SearchConfig(8), play=pymcts.PlayConfig(max_moves=6), seed=0
        )[0]
        for net in (
            NativeEvaluator(load_model(name), game),
            stored,
            pickle.loads(pickle.dumps(stored)),
        )
    ]
    assert len({(tuple(each.actions), each.search_values.tobytes()) for each in played}) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda tensors: tensors.pop("model.net.tower.0.bias"),
        lambda tensors: tensors.update({"model.net.value.99.weight": torch.ones(1, 1)}),
        lambda tensors: tensors.update({"model.net.other.weight": torch.ones(1, 1)}),
        lambda tensors: tensors.update({"model.net.tower.0.weight": torch.ones(3)}),
        lambda tensors: tensors.update({"model.net.tower.0.bias": torch.tensor(1.0)}),
    ],
)
def test_weights_that_do_not_fit_are_not_played(tmp_path, change):
    file = pack_model(pymcts.nn.make_model(pymcts.make_game("connect4")))
    change(tensors := dict(file.tensors))
    TensorFile(file.kind, tensors, file.info).write(tmp_path / "net")
    with pytest.raises(NotCoveredError, match="do not fit"):
        StoredNet.read(tmp_path / "net")


def test_a_changed_weight_is_noticed(tmp_path):
    content = bytearray(find_model("connect4").read_bytes())
    content[-5] ^= 1
    (tmp_path / "net").write_bytes(content)
    with pytest.raises(FileError, match="checksum"):
        StoredNet.read(tmp_path / "net")
