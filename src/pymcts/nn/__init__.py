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

# isort: split
# The inside interface: for the other packages of pymcts, and not public.
from pymcts.nn.devices import (
    CPU,
    allows_threads,
    choose_device,
    faster_device,
    free_memory,
    has_bfloat16,
    has_graphs,
    seeded,
    send,
)
from pymcts.nn.dynamics import LearnedModel
from pymcts.nn.growth import can_grow, grow, keeps_ties, on_board_of
from pymcts.nn.model import Algorithm, ExtraPlanes, Model, ModelSpec, make_net, tensor_pair
from pymcts.nn.networks import NetConfig, unnormalised_block_ends, value_layer, weight_ties
from pymcts.nn.revival import revive_value_units
from pymcts.nn.runtimes import Runtime, choose_runtime, make_evaluator, uses_device
from pymcts.nn.runtimes.checks import Watch
from pymcts.nn.runtimes.copying import all_but_weights, copy_module
from pymcts.nn.runtimes.cuda import WARM_UP_RUNS, CaptureError, CudaStream, launches
from pymcts.nn.runtimes.native import NativeTraining
from pymcts.nn.runtimes.onnx import has_onnx, random_positions, require_onnx
from pymcts.nn.runtimes.threads import torch_threads
from pymcts.nn.storage.container import (
    MisfitError,
    TensorFile,
    load_weights,
    prefixed,
    require_weights,
)
from pymcts.nn.storage.exported import OnnxFile, export_onnx
from pymcts.nn.storage.legacy import SlapSettings, load_legacy, model_from_theano
from pymcts.nn.storage.models import RUN_MODEL, find_model, pack_model
from pymcts.nn.symmetry import Symmetries, canonical_openings
from pymcts.nn.ties import NetSymmetry

__all__ = ["NativeEvaluator", "OnnxEvaluator", "TorchEvaluator", "load_model", "save_model"]
