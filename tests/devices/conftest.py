import threading

import numpy as np
import pytest

from pymcts.nn.runtimes import pytorch
from pymcts.nn.runtimes.accelerator import FixedSizes


@pytest.fixture
def calls(monkeypatch):
    """The rows and the number type of each batch that reaches the device."""
    seen, call = [], FixedSizes.__call__

    def noted(self, rows, *legal):
        seen.append((len(rows), rows.dtype))
        return call(self, rows, *legal)

    monkeypatch.setattr(FixedSizes, "__call__", noted)
    return seen


@pytest.fixture
def runners(monkeypatch):
    """The thread on which each copy of a net, with its graphs, was made."""
    made, make = [], pytorch._Runner
    monkeypatch.setattr(
        pytorch, "_Runner", lambda *x: made.append(threading.current_thread().name) or make(*x)
    )
    return made


@pytest.fixture
def cities(tmp_path):
    points = np.random.default_rng(0).random((9, 2))
    np.savetxt(path := tmp_path / "cities.csv", points, delimiter=",", header="x,y", comments="")
    return path
