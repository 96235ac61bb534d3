"""The private copy of a module that a search runs."""

import copy
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pymcts.errors import EvaluatorError


def inference_copy(module: nn.Module, device: torch.device) -> nn.Module:
    """In eval mode on `device`, with no gradients, and no denormal weights to slow it down."""
    # A copy made in inference mode could never be changed outside it.
    with torch.inference_mode(False), torch.no_grad():
        try:
            clone = _copy(module).eval()
        except Exception as error:
            raise EvaluatorError(
                f"the search runs a copy of the module, but copying it failed ({error}); "
                "pass a function that calls the module instead"
            ) from error
        for weight in clone.to(device).parameters():
            weight.requires_grad_(False)  # one by one, since a ScriptModule lacks this method
            if weight.dtype == torch.float32:
                weight.masked_fill_(weight.abs() < torch.finfo(weight.dtype).tiny, 0)
    return clone


def faster_form(plain: nn.Module, example: Tensor) -> nn.Module:
    """`plain` with batch norm folded and channels last, as far as it still gives the same output.

    Many modules allow only part of that: `view` fails on channels-last, for one.
    """
    if not any(type(layer) is nn.Conv2d for layer in plain.modules()):
        return plain
    with torch.inference_mode(False), torch.no_grad():
        expected = plain(example.clone())
        best = plain
        for rewrite in (_fold_batch_norm, _channels_last):
            try:
                candidate = rewrite(_copy(best))
                if agree(candidate(example.clone()), expected, 1e-4):
                    best = candidate
            except Exception:
                continue
    return best


def agree(given: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> bool:
    """Whether two replies are equal, to `tolerance` and ten times that share of their size."""
    return all(
        ours.numel() == theirs.numel()
        and torch.allclose(ours.flatten(), theirs.flatten(), rtol=10 * tolerance, atol=tolerance)
        for ours, theirs in zip(given, expected, strict=True)
    )


def _copy(module: nn.Module) -> nn.Module:
    """Shares settings kept in a "dotdict", whose KeyError for any attribute stops a deep copy."""
    attributes = (value for layer in module.modules() for value in vars(layer).values())
    shared = {
        id(value): value
        for value in attributes
        if isinstance(value, dict) and hasattr(type(value), "__getattr__")
    }
    return copy.deepcopy(module, shared)


def _fold_batch_norm(module: nn.Module) -> nn.Module:
    """Tracing only finds the pairs. The module keeps its own `forward`."""
    layers = dict(module.named_modules())
    if not any(type(layer) is nn.BatchNorm2d for layer in layers.values()):
        return module
    graph = fx.Tracer().trace(_copy(module))
    calls = {node: str(node.target) for node in graph.nodes if node.op == "call_module"}
    uses = Counter(calls.values())
    for node, name in calls.items():
        source = node.args[0] if node.args else None
        if not isinstance(source, fx.Node) or source not in calls or len(source.users) != 1:
            continue
        convolution, norm = layers[calls[source]], layers[name]
        if type(convolution) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
            continue
        if uses[name] == uses[calls[source]] == 1 and norm.track_running_stats:
            module.set_submodule(calls[source], fuse_conv_bn_eval(convolution, norm))
            module.set_submodule(name, nn.Identity())
    return module


def _channels_last(module: nn.Module) -> nn.Module:
    for layer in module.modules():
        if type(layer) is nn.Conv2d:
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return module
