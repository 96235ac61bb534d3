"""Networks, their files, and the evaluators that run them. Importing this loads torch.

`networks` has the built-in nets, `ties` makes them symmetric, and `dynamics` has MuZero's. `growth`
carries a net to a larger one, or to another board. `model` joins a net to its preprocessing, which
uses `symmetry`. `runtimes/` runs a module for the search, on one of the `devices`, and `storage/`
saves and loads weights.
"""

from pymcts.nn.runtimes.native import NativeEvaluator
from pymcts.nn.runtimes.onnx import OnnxEvaluator
from pymcts.nn.runtimes.pytorch import TorchEvaluator
from pymcts.nn.storage.models import load_model, save_model

__all__ = ["NativeEvaluator", "OnnxEvaluator", "TorchEvaluator", "load_model", "save_model"]
