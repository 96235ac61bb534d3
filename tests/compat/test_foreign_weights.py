import functools
import hashlib
import io
import json
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from compat.gomoku import ArrayNet, played

import pymcts
from pymcts.cli.app import main
from pymcts.compat.alphazero_gomoku import MCTS, batches, load_slap_model
from pymcts.compat.fingerprints import fingerprint
from pymcts.nn import save_model
from pymcts.nn.storage import foreign

PLANES = torch.tensor(played([7, 8, 14]).current_state().copy()).float()[None]


@pytest.fixture(scope="module")
def net():
    return ArrayNet().module


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="policy.model", reader=pymcts.load_model, **options):
        (tmp_path / name).write_bytes(content)
        return reader(tmp_path / name, **options)

    return write_and_load


def theano_arrays(net):
    arrays = [weight.numpy() for weight in net.state_dict().values()]
    return [np.flip(array, (2, 3)).copy() if array.ndim == 4 else array.T for array in arrays]


def python_2_pickle(arrays):
    """Which stored its bytes as strings."""

    def one(array):
        data = array.tobytes()
        return (
            b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1("
            + b"".join(b"J" + extent.to_bytes(4, "little") for extent in array.shape)
            + b"tcnumpy\ndtype\nU\2f4K\0K\1\x87R(K\3U\1<NNN"
            + b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb\x89T"
            + len(data).to_bytes(4, "little")
            + data
            + b"tb"
        )

    return b"\x80\2](" + b"".join(map(one, arrays)) + b"e."


def torch_file(content, **options):
    buffer = io.BytesIO()
    torch.save(content, buffer, **options)
    return buffer.getvalue()


def torch_reads_safely(content):
    try:
        return bool(torch.load(io.BytesIO(content), weights_only=True))
    except pickle.UnpicklingError:
        return False


def slap_weights(net):
    torch.manual_seed(1)
    unused = torch.nn.Linear(36, 36).state_dict()
    return net.state_dict() | {f"act_fc2.{name}": weight for name, weight in unused.items()}


FORMATS = {
    "python 2": lambda net: python_2_pickle(theano_arrays(net)),
    "protocol 2": lambda net: pickle.dumps(theano_arrays(net), 2),
    "protocol 4": lambda net: pickle.dumps([a.astype(">f8") for a in theano_arrays(net)], 4),
    "protocol 5": lambda net: pickle.dumps(theano_arrays(net), 5),
    "torch": lambda net: torch_file(net.state_dict()),
    "old torch": lambda net: torch_file(net.state_dict(), _use_new_zipfile_serialization=False),
    "slap": functools.cache(lambda net: torch_file(slap_weights(net))),
}
load_without_slap = functools.partial(load_slap_model, use_slap=False)


@pytest.fixture(autouse=True)
def _stand_in_for_a_shipped_file(monkeypatch, net):
    digest = hashlib.sha256(FORMATS["slap"](net)).hexdigest()[:16]
    monkeypatch.setitem(foreign.SHIPPED_BY_SLAP, digest, foreign.SlapSettings(use_slap=False))


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_is_told_by_its_content_and_becomes_an_ordinary_model(
    load, net, tmp_path, kind
):
    if kind == "old torch" and not torch_reads_safely(FORMATS[kind](net)):
        with pytest.raises(pymcts.FileError, match="format from before torch"):
            load(FORMATS[kind](net))
        return
    model = load(FORMATS[kind](net))
    assert model.spec.game == f"gomoku:planes={'slap' if kind == 'slap' else 'flipped'},size=6"
    save_model(model, tmp_path / "converted")
    torch.testing.assert_close(pymcts.load_model(tmp_path / "converted")(PLANES), net(PLANES))


@pytest.mark.parametrize("kind", ["torch", "slap"])
@pytest.mark.parametrize(
    "rename",
    [
        lambda key: f"module.{key}",
        lambda key: f"_orig_mod.{key}",
        lambda key: f"module._orig_mod.module.{key}",
        lambda key: f"policy_value_net.{key}",
        lambda key: key.replace("conv2.", "conv2._orig_mod."),
    ],
    ids=["DataParallel", "compiled", "nested", "attribute", "one layer compiled"],
)
def test_weights_saved_from_a_wrapper_load(load, net, kind, rename):
    weights = slap_weights(net) if kind == "slap" else net.state_dict()
    content = torch_file({rename(key): tensor for key, tensor in weights.items()})
    model = load(content, reader=load_without_slap) if kind == "slap" else load(content)
    assert model.spec == load(FORMATS[kind](net)).spec
    torch.testing.assert_close(model(PLANES), net(PLANES))


def test_planes_of_the_same_shape_but_other_row_order_are_refused(load, net):
    game = pymcts.make_game("gomoku:size=6,connect=4,planes=slap")
    assert load(FORMATS["slap"](net), game=game)
    with pytest.raises(pymcts.FileError, match="planes=flipped"):
        load(FORMATS["torch"](net), game=game)


def test_models_with_different_planes_meet_in_the_arena(net, tmp_path, capsys):
    for kind in ("python 2", "slap"):
        (tmp_path / kind).write_bytes(FORMATS[kind](net))
    players = [f"{tmp_path / kind}:4" for kind in ("python 2", "slap")]
    assert main(["arena", "gomoku:size=6,connect=4", *players, "--games", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)
    assert main(["arena", "gomoku:size=8", *players]) == 2


def test_batched_mode_runs_the_numpy_classs_weights_in_torch(monkeypatch):
    class NumpyNet:
        def __init__(self):
            self.inner = ArrayNet()
            self.params = theano_arrays(self.inner.module)

        def policy_value_fn(self, board):
            return self.inner.policy_value_fn(board)

    net = NumpyNet()
    monkeypatch.setitem(batches.KNOWN_CALLBACKS, fingerprint(net.policy_value_fn), "params")
    MCTS(net.policy_value_fn, n_playout=50, batched=True).get_move_probs(played([7]))
    assert len(net.inner.batches) < 10


def test_slaps_preprocessing_is_stated_and_never_taken_from_a_name(load, net):
    assert load(FORMATS["slap"](net), "v12_s0(4)_Adam.model").spec.slap is None
    own = torch_file(slap_weights(net) | {"conv1.bias": torch.zeros(32)})
    for reader in pymcts.load_model, load_slap_model:
        with pytest.raises(pymcts.FileError, match=r"load_slap_model\(path, use_slap=\.\.\.\)"):
            load(own, "v12_s0(4)_Adam.model", reader)
    assert load(own, reader=load_slap_model, use_slap="replace").spec.slap == "replace"

    wide = torch_file(slap_weights(net) | {"conv1.weight": torch.zeros(32, 8, 3, 3)})
    with pytest.raises(pymcts.FileError, match="cc_fn="):
        load(wide, reader=load_without_slap)
    assert load(wide, reader=load_without_slap, cc_fn="stone_pos").spec.planes == "position"


def test_slaps_extra_layer_is_used_if_it_has_been_trained(load, net):
    trained = slap_weights(net)
    trained["act_fc2.weight"] *= 1.1
    logits = F.linear(net(PLANES)[0].relu(), trained["act_fc2.weight"], trained["act_fc2.bias"])
    torch.testing.assert_close(
        load(torch_file(trained), reader=load_without_slap)(PLANES)[0], logits
    )


def test_slaps_repeated_block_is_unrolled_to_the_depth_that_its_counters_show(load):
    torch.manual_seed(0)
    convolution, norm, dense = torch.nn.Conv2d, torch.nn.BatchNorm2d, torch.nn.Linear
    block = {f"conv{i}": convolution(256, 256, 3, padding=1, bias=False) for i in (1, 2)}
    net = torch.nn.ModuleDict(
        {"conv1": convolution(4, 256, 3, padding=1, bias=False), "bn1": norm(256)}
        | {"ResBlock": torch.nn.ModuleDict(block | {"bn": norm(256)})}
        | {"act_conv1": convolution(256, 2, 1), "act_bn": norm(2)}
        | {"act_fc1": dense(72, 36), "act_fc2": dense(36, 36)}
        | {"val_conv1": convolution(256, 1, 1), "val_bn": norm(1)}
        | {"val_fc1": dense(36, 256), "val_fc2": dense(256, 1)}
    )

    def forward(planes):
        x, shared = net.bn1(net.conv1(planes)).relu(), net.ResBlock
        for _ in range(2):
            x = (x + shared.bn(shared.conv2(shared.bn(shared.conv1(x)).relu()))).relu()
        hidden = net.val_fc1(net.val_bn(net.val_conv1(x)).relu().flatten(1)).relu()
        logits = net.act_fc1(net.act_bn(net.act_conv1(x)).relu().flatten(1))
        return logits, net.val_fc2(hidden).tanh()

    with pytest.raises(pymcts.FileError, match="num_ResBlock"):
        load(torch_file(net.state_dict()), reader=load_without_slap)
    forward(torch.rand(2, 4, 6, 6))
    net.eval()
    model = load(torch_file(net.state_dict()), reader=load_without_slap)
    torch.testing.assert_close(model(PLANES), forward(PLANES))


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("dump", [pickle.dumps, torch_file])
def test_a_file_cannot_run_code(load, tmp_path, dump):
    with pytest.raises(pymcts.FileError, match=r"no NumPy array|more than tensors"):
        load(dump([Touch(tmp_path / "ran")]))
    assert not (tmp_path / "ran").exists()


def flip_a_weight(net):
    content = bytearray(FORMATS["torch"](net))
    content[len(content) // 2] ^= 1
    return bytes(content)


def zip_of_zeros(net):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("data", b"")
        archive.filelist[0].file_size = 1 << 30
    return content.getvalue()


def with_weight(name, weight):
    return lambda net: torch_file(net.state_dict() | {name: weight})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (flip_a_weight, "checksum"),
        (zip_of_zeros, "limit"),
        (lambda net: FORMATS["python 2"](net)[:-500], "damaged"),
        (lambda net: pickle.dumps(theano_arrays(net)[1:]), "15 arrays"),
        (lambda net: pickle.dumps([array.T for array in theano_arrays(net)]), "does not fit"),
        (lambda net: pickle.dumps([np.array([None])] * 16), "real numbers"),
        (lambda net: b"\x80\2Nr\xff\xff\xff\x7f.", "short list"),  # asks for a memo of 32 GB
        (lambda net: b"\x80\2N" + b"\x85" * 100_000 + b".", "short list"),
        (lambda net: torch_file({"state_dict": net.state_dict()}), "no bare state dict"),
        (lambda net: torch_file({"weight": torch.ones(1)}), "its owner's architecture"),
        (with_weight("conv1.bias", torch.full([32], torch.nan)), "not finite"),
        (with_weight("conv1.bias", torch.ones(1).expand(1 << 40)), "larger than the file"),
        (with_weight("act_fc1.bias", torch.ones(35)), "no square board"),
        (with_weight("act_fc1.bias", torch.ones(21 * 21)), "size"),
    ],
)
def test_a_faulty_file_is_refused_by_its_fault(load, net, make, message):
    with pytest.raises(pymcts.FileError, match=message):
        load(make(net))


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at, source = rng.randrange(2, len(content)), rng.randrange(len(content))
        piece = rng.choice([rng.randbytes(1), content[source : source + rng.randrange(30)]])
        content[at : at + rng.choice([0, len(piece)])] = piece
    return bytes(content)


@pytest.mark.parametrize("kind", ["python 2", "protocol 2", "protocol 5", "old torch"])
def test_mutated_files_raise_only_file_errors(load, net, kind):
    small = torch.nn.ParameterList(torch.ones([2] * weight.ndim) for weight in net.parameters())
    content, rng = FORMATS[kind](small), random.Random(0)
    for _ in range(300):
        with pytest.raises(pymcts.FileError):
            load(mutated(content, rng))
