"""Networks, their files, and the evaluators that run them. Importing this loads torch."""

from pymcts.nn.evaluator import TorchEvaluator
from pymcts.nn.evaluator_onnx import OnnxEvaluator
from pymcts.nn.model_file import load_model, save_model

# isort: split
# The inside interface: for the other packages of pymcts, and not public.
from pymcts.nn.evaluator_copy import copy_module
from pymcts.nn.evaluator_onnx import has_onnx, random_positions, require_onnx
from pymcts.nn.evaluator_runtimes import Runtime, choose_device, make_evaluator
from pymcts.nn.evaluator_threads import torch_threads
from pymcts.nn.legacy import SlapSettings, load_legacy, model_from_theano
from pymcts.nn.model import Model, ModelSpec
from pymcts.nn.model_file import RUN_MODEL, find_model, pack_model
from pymcts.nn.networks import NetConfig, value_layer
from pymcts.nn.planes import ExtraPlanes
from pymcts.nn.symmetry import Symmetries, canonical_openings
from pymcts.nn.tensor_file import TensorFile, prefixed
from pymcts.nn.weights import load_weights, require_weights

__all__ = ["OnnxEvaluator", "TorchEvaluator", "load_model", "save_model"]
