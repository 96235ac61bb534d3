"""slap's four extra input planes, made from the mover's stones (plane 0) and the opponent's."""

from typing import Literal

import torch
from torch import Tensor

ExtraPlanes = Literal["centred", "position", "centred_position"]


@torch.fx.wrap
def with_extra_planes(planes: Tensor, kind: ExtraPlanes) -> Tensor:
    """[batch, P, H, W] to [batch, P + 4, H, W]."""
    own, opponent = planes[:, 0], planes[:, 1]
    _, height, width = own.shape
    down = torch.linspace(-1, 1, height, device=planes.device).to(planes)[:, None].expand_as(own)
    across = torch.linspace(-1, 1, width, device=planes.device).to(planes).expand_as(own)
    if kind == "centred":
        extra = torch.stack([own, opponent, down, across], 1)
    else:
        extra = torch.stack([own * down, own * across, opponent * down, opponent * across], 1)
    if kind != "position":
        stones = (own + opponent != 0).to(planes.dtype)
        extra = extra.gather(2, _centring(stones.amax(2))[:, None, :, None].expand_as(extra))
        extra = extra.gather(3, _centring(stones.amax(1))[:, None, None, :].expand_as(extra))
    return torch.cat([planes, extra], 1)


def _centring(occupied: Tensor) -> Tensor:
    """The cyclic order of lines that leaves equal margins round the occupied ones: [batch, N]."""
    lines = occupied.shape[1]
    excess = occupied.flip(1).argmax(1) - occupied.argmax(1)
    shift = excess.div(2, rounding_mode="floor")  # exported to ONNX, `//` rounds towards zero
    return (torch.arange(lines, device=occupied.device) - shift[:, None]) % lines
