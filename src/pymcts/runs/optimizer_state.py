"""An optimiser's state as named tensors, for a checkpoint."""

from collections.abc import Mapping

from torch import Tensor
from torch.optim import Optimizer


def optimizer_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    """Moments and step counts. Rates and decay are left to the configuration."""
    return {
        f"{index}.{name}": value
        for index, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
        if value is not None
    }


def restore_optimizer(optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        index, name = key.split(".", 1)
        state.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    # Fused optimisers walk memory in order, so each moment needs its parameter's strides.
    for parameter, moments in optimizer.state.items():
        for name, value in moments.items():
            if value.dim():
                moments[name] = parameter.detach().clone().copy_(value)
