"""Whatever a model file holds, it gives a model that runs or a FileError."""

import io
import json
import pickle
import pickletools
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcts import FileError, load_model
from pymcts.nn.storage.container import _digest
from pymcts.nn.storage.tensors import TensorFile, _memory

FUZZ = settings(derandomize=True, database=None, deadline=None, max_examples=120)
SAMPLES = [
    TensorFile.read(path, "model") for path in sorted((Path(__file__).parent / "data").iterdir())
]

words = st.sampled_from(
    ["model", "checkpoint", "add", "replace", "plain", "columns", "none", "net"]
)
anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1, 9)
    | st.integers()
    | st.floats()
    | words
    | st.text(),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(words | st.text(), inner, max_size=2)
    ),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "net"

    def write_and_load(content):
        path.write_bytes(content)
        return load_model(path)

    return write_and_load


def runs_or_is_refused(load, content):
    try:
        model = load(content)
    except FileError:
        return
    spec = model.spec
    if np.prod(spec.observation_shape, dtype=float) < 1e5:
        logits, values = model(torch.zeros(2, *spec.observation_shape))
        assert (logits.shape, values.shape) == ((2, spec.num_actions), (2, spec.value_size))


def places(node):
    """Each (container, key) of a JSON document."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@FUZZ
@given(st.sampled_from(SAMPLES), st.data())
def test_any_metadata_under_a_good_checksum(load, sample, data):
    header = json.loads(json.dumps({"kind": "model", "version": 1, "info": sample.info}))
    container, key = data.draw(st.sampled_from(list(places(header))))
    if data.draw(st.integers(0, 5)):
        container[key] = data.draw(anything)
    else:
        del container[key]
    text = json.dumps(header)
    metadata = {"pymcts": text, "sha256": _digest(text, sample.tensors, _memory)}
    runs_or_is_refused(load, safetensors.torch.save(sample.tensors, metadata))


DTYPES = [torch.bool, torch.int8, torch.float16, torch.float64, torch.complex64, torch.float8_e5m2]
CHANGES = [
    *(lambda tensor, dtype=dtype: tensor.to(dtype) for dtype in DTYPES),
    *(torch.flatten, torch.neg, torch.sum, lambda tensor: tensor[None][:0]),
]


@pytest.mark.filterwarnings("error")
@FUZZ
@given(st.sampled_from(SAMPLES), st.sampled_from(CHANGES), st.data())
def test_any_tensor_under_a_good_checksum(load, sample, change, data):
    name = data.draw(st.sampled_from(sorted(sample.tensors)))
    tensors = {**sample.tensors, name: change(sample.tensors[name])}
    runs_or_is_refused(load, TensorFile("model", tensors, sample.info).to_bytes())


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("model.net.tower.0.weight", "is complex"), ("model.symmetries.actions", "not permutations")],
)
def test_a_complex_tensor_is_not_cut_down_to_a_real_one(load, name, complaint):
    sample = next(sample for sample in SAMPLES if sample.info["model"]["slap"])
    tensors = {**sample.tensors, name: sample.tensors[name] + 1j}
    with pytest.raises(FileError, match=complaint):
        load(TensorFile("model", tensors, sample.info).to_bytes())


def torch_file(**options):
    content = io.BytesIO()
    torch.save(torch.nn.Linear(2, 2).state_dict(), content, **options)
    return content.getvalue()


ZIPPED = zipfile.ZipFile(io.BytesIO(torch_file()))
OLD = torch_file(_use_new_zipfile_serialization=False)


def with_pickle(data):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in ZIPPED.namelist():
            archive.writestr(name, data if name.endswith("data.pkl") else ZIPPED.read(name))
    return content.getvalue()


def opcodes(data):
    starts = [start for _, _, start in pickletools.genops(data)]
    return [data[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True)]


PICKLES = {
    "protocol 2": (pickle.dumps([np.ones((1, 2), np.float32) for _ in range(16)], 2), bytes),
    "protocol 5": (pickle.dumps([np.ones((1, 2), np.float32) for _ in range(16)], 5), bytes),
    "torch": (ZIPPED.read("archive/data.pkl"), with_pickle),
}


@pytest.mark.parametrize("kind", PICKLES)
@settings(FUZZ, max_examples=60)
@given(st.data())
def test_any_rearrangement_of_a_pickle(load, kind, data):
    """Whole opcodes, which get further into the unpickler than changed bytes do."""
    whole, pack = PICKLES[kind]
    steps = opcodes(whole)
    for _ in range(data.draw(st.integers(1, 3))):
        at, cut = data.draw(st.integers(1, len(steps) - 1)), data.draw(st.integers(0, 2))
        steps[at : at + cut] = data.draw(st.lists(st.sampled_from(steps), max_size=2))
    with pytest.raises(FileError):
        load(pack(b"".join(steps)))


DEEP_KEY = b"\x80\2}N" + b"\x85" * 500_000 + b"Ns."


@pytest.mark.parametrize(
    "content", [with_pickle(DEEP_KEY), OLD[:21] + DEEP_KEY], ids=["zip", "old"]
)
def test_a_key_deep_enough_to_overflow_the_stack_is_never_hashed(load, content):
    with pytest.raises(FileError, match="short list"):
        load(content)


def test_no_variable_turns_off_the_restricted_loading(load, tmp_path, monkeypatch):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(FileError, match="more than tensors"):
        load(with_pickle(pickle.dumps(Touch(), 2)))
    assert not (tmp_path / "ran").exists()
