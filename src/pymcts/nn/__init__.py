"""Networks, their files, and the evaluators that run them. Its names load torch on first use.

`spec` describes a model. `networks` has the built-in nets, `ties` makes them symmetric, and
`dynamics` has MuZero's. `growth` carries a net to a larger one, or to another board. `model` joins
a net to its preprocessing, which uses `symmetry`. `layers/` turns a net into a list of layers.
`runtimes/` runs a net for the search, on one of the `devices`, and `storage/` saves and loads
weights.
"""

from typing import TYPE_CHECKING

from pymcts._support.lazy import lazy_names

if TYPE_CHECKING:
    from pymcts.nn.model import make_model
    from pymcts.nn.runtimes.native import NativeEvaluator
    from pymcts.nn.runtimes.onnx import OnnxEvaluator
    from pymcts.nn.runtimes.pytorch import TorchEvaluator
    from pymcts.nn.storage.models import load_model, save_model

__all__ = [
    "NativeEvaluator",
    "OnnxEvaluator",
    "TorchEvaluator",
    "load_model",
    "make_model",
    "save_model",
]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "NativeEvaluator": "runtimes.native",
        "OnnxEvaluator": "runtimes.onnx",
        "TorchEvaluator": "runtimes.pytorch",
        "load_model": "storage.models",
        "make_model": "model",
        "save_model": "storage.models",
    },
)
