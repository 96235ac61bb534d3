"""The device that *_cases.py run on: the stand-in (test_standin.py), or a real one (make gpu)."""

import importlib
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from pymcts import make_game
from pymcts.nn import devices
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec

NAME = os.environ.get("PYMCTS_TEST_DEVICE", "standin")
IS_STANDIN = NAME == "standin"
standin = importlib.import_module("devices.standin") if IS_STANDIN else None
DEVICE = devices.usable_device(NAME)
HERE = {"device": NAME, "net.blocks": 1, "search.simulations": 2, "threads": 2}
EXAMPLES = Path(__file__).parents[2] / "examples"
GAME = make_game("connect4")
BOARDS = np.float32(np.random.default_rng(0).random((40, 2, 6, 7)) < 0.3)

only_standin = pytest.mark.skipif(not IS_STANDIN, reason="looks inside the stand-in")
only_with_graphs = pytest.mark.skipif(not devices.has_graphs(DEVICE), reason="needs CUDA")
needs_graphs = pytest.mark.filterwarnings("error:this (module|net) runs (without|unfused)")


def small_model(seed=0, **net):
    torch.manual_seed(seed)
    model = Model(ModelSpec.of(GAME, "connect4", net={"blocks": 1, "channels": 8} | net))
    model(torch.from_numpy(BOARDS))  # Batch norm gets statistics that folding has to carry.
    return model
