"""A stored run of format version 1, which every later pymcts must open. Never write it again."""

import shutil
from pathlib import Path

import pytest

from pymcts import FileError, tsp
from pymcts.runs.metrics import read_metrics
from pymcts.tsp.config import ValidationSet
from pymcts.tsp.network import pack_policy
from pymcts.tsp.pomo import validate

RUN = Path(__file__).parent / "data" / "run_v1"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(RUN, tmp_path / "run")


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoints/000001.safetensors"])
def test_stored_weights_score_what_their_run_recorded(name):
    scores = validate(tsp.load_policy(RUN / name), [ValidationSet(cities=12, instances=8)])
    (row,) = read_metrics(RUN / "metrics.csv")
    assert scores["length_12"] == pytest.approx(row["length_12"], rel=1e-5)


def test_a_stored_run_resumes(run):
    rows = []
    tsp.train(run, {"epochs": 2}, threads=1, on_epoch=rows.append)
    assert [(row["iteration"], row["cities"]) for row in rows] == [(2, 6)]
    assert len(read_metrics(run / "metrics.csv")) == 2


def test_a_newer_checkpoint_is_refused_by_name(run, monkeypatch):
    newer = pack_policy(tsp.load_policy(run))
    with monkeypatch.context() as patch:
        patch.setattr("pymcts.nn.storage.tensors.VERSION", 2)
        newer.write(run / "checkpoints" / "000002.safetensors")
    with pytest.raises(FileError, match=r"000002\.safetensors has format version 2"):
        tsp.train(run, {"epochs": 3})


def test_a_newer_configuration_is_refused_by_name(run):
    config = run / "config.toml"
    config.write_text(config.read_text().replace("version = 1", "version = 2"))
    with pytest.raises(FileError, match=r"config\.toml has format version 2"):
        tsp.train(run)
