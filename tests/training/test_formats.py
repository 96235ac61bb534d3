"""A run that version 1 wrote (data/run_v1) must open for good. Never make it again."""

import shutil
from pathlib import Path

import pytest
import torch

from pymcts import load_model, train
from pymcts.training.metrics import read_metrics

RUN = Path(__file__).parent / "data" / "run_v1"


@pytest.mark.parametrize("source", [RUN, RUN / "checkpoints/000001.safetensors"])
def test_its_model_gives_the_same_answers(source):
    planes = torch.zeros(1, 2, 3, 3)
    planes[0, 1, 2, 1] = 1
    logits, value = load_model(source)(planes)
    assert [*logits[0, :3].tolist(), value.item()] == pytest.approx(
        [0.0412, 0.0312, 0.0412, -0.2799], abs=1e-4
    )


def test_it_resumes_with_its_config_and_replay(tmp_path, caplog):
    train("tictactoe", shutil.copytree(RUN, tmp_path / "run"), iterations=2)
    first, second = read_metrics(tmp_path / "run/metrics.csv")
    assert second["games"] == 4
    assert second["window"] == first["new_samples"] + second["new_samples"]
    assert not caplog.text
