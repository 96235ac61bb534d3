"""Finds out whether a user's module and loss can be trained, before the run writes anything."""

import torch
from torch import Tensor, nn

from pymcts.errors import EvaluatorError
from pymcts.nn.devices import seeded
from pymcts.nn.model import Model
from pymcts.nn.runtimes.copying import copy_module
from pymcts.nn.runtimes.onnx import random_positions
from pymcts.nn.storage.tensors import TensorFile, require_weights
from pymcts.search import SearchConfig, self_play
from pymcts.search.config import TrialPlay
from pymcts.training.lanes.jobs import Lane
from pymcts.training.own_loss import Loss, loss_terms, outputs_for_loss
from pymcts.training.samples import PackedSamples


def check_net(net: nn.Module) -> None:
    """Refuses a module that the trainer could not optimise, copy or save."""
    if hasattr(net, "_orig_mod"):
        raise TypeError("pass the net itself, and not the wrapper that torch.compile returns")
    require_weights(net)
    trained = {key: weight for key, weight in net.named_parameters() if weight.requires_grad}
    if not trained:
        raise ValueError("net has no weights to train")
    for key, weight in trained.items():
        if weight.dtype not in (torch.float32, torch.float64, torch.bfloat16):
            raise ValueError(
                f"the net's {key} is {weight.dtype}, which the optimisers cannot train; "
                "use float32 weights, as net.float() gives"
            )
    try:
        copy_module(net)
    except Exception as error:
        raise EvaluatorError(
            f"self-play runs a copy of the net, but copying it failed ({error}); "
            "keep that object outside the module"
        ) from error
    for key, value in net.state_dict().items():
        if not _can_be_saved(value):
            raise ValueError(
                f"the net's {key} cannot be saved, since a model file holds only dense tensors; "
                "make it one, or keep it out of the state dict"
            )


def try_net(model: Model, lane: Lane) -> None:
    """Plays one move and takes one gradient with `model`, which must be a spare copy."""
    with seeded(0, torch.device(lane.device)):
        search = SearchConfig(0)
        evaluator = lane.evaluator(model, search)
        self_play(lane.game, evaluator, search, games=1, play=TrialPlay(max_moves=1), threads=1)
        positions = torch.from_numpy(random_positions(lane.game, 4)).to(lane.device)
        logits, values = model.to(lane.device).train()(positions)
    if not (logits.requires_grad or values.requires_grad):
        raise ValueError("the net's outputs have no gradient, so it cannot be trained")
    torch.autograd.backward(logits.sum() + values.sum())
    for key, weight in model.net.named_parameters():
        if weight.grad is not None and weight.grad.is_sparse:
            raise ValueError(
                f"the net's {key} has a sparse gradient, which the optimisers cannot take; "
                "make its layer with sparse=False"
            )


def try_loss(loss: Loss, model: Model, packed: PackedSamples, device: torch.device) -> None:
    """`model` must be a spare copy."""
    if packed.size > 1:  # Chance may have made all of the moves.
        samples = packed.to(device).unpacked()
        with seeded(0, device):
            outputs = outputs_for_loss(model.to(device).train(), samples["observations"])
            loss_terms(loss, outputs, samples)


def _can_be_saved(value: object) -> bool:
    if not isinstance(value, Tensor):
        return False
    try:
        TensorFile.from_bytes(TensorFile("model", {"": value}, {}).to_bytes(), "", "model")
    except Exception:  # The kind of error depends on the tensor's type and layout.
        return False
    return True
