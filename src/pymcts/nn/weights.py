"""Puts stored tensors into a module."""

from collections.abc import Mapping

from torch import Tensor, nn

from pymcts.errors import FileError


def load_weights(
    module: nn.Module, weights: Mapping[str, Tensor], name: str, assign: bool = False
) -> None:
    """`load_state_dict` that changes nothing unless everything fits."""
    wanted = module.state_dict()
    for key in sorted(wanted.keys() | weights.keys()):
        ours, theirs = (
            list(side[key].shape) if key in side else None for side in (wanted, weights)
        )
        if ours != theirs:
            raise FileError(
                f"{name} does not fit the network: {key} is {theirs or 'absent'} in the file "
                f"and {ours or 'absent'} in the network"
            )
        if weights[key].is_complex() and not wanted[key].is_complex():
            raise FileError(f"{name} does not fit the network: {key} is complex in the file")
    module.load_state_dict({k: v.to(wanted[k].dtype) for k, v in weights.items()}, assign=assign)
