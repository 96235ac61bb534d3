"""Networks, their files, and the evaluators that run them. Importing this loads torch."""

from pymcts.nn.evaluator import TorchEvaluator
from pymcts.nn.evaluator_onnx import OnnxEvaluator
from pymcts.nn.model_file import load_model, save_model

__all__ = ["OnnxEvaluator", "TorchEvaluator", "load_model", "save_model"]
