"""Reading the original's `args`."""

from dataclasses import dataclass
from typing import Any

from pymcts import _core
from pymcts._support.arguments import real, whole
from pymcts.compat.trees import Batching

MAX_MOVES = 10_000
"""A game still going after this many moves is a draw."""


def optional(args: Any, name: str, default: Any) -> Any:
    """The usual `args` is a dict whose missing attributes raise KeyError."""
    try:
        return getattr(args, name)
    except (AttributeError, KeyError):
        return default


@dataclass(frozen=True)
class SearchOptions:
    simulations: int
    c: float
    batching: Batching
    always_flip: bool
    noise_weight: float | None
    """Only alpha-nagibator has one, so it also selects that project's formula."""
    noise_alpha: float

    @classmethod
    def read(cls, args: Any) -> "SearchOptions":
        epsilon = optional(args, "epsilon", None)
        weight = None if epsilon is None else real("args.epsilon", epsilon, high=1)
        alpha = optional(args, "dirAlpha", None) if weight else 1
        if alpha is None:
            raise TypeError(
                "args.epsilon selects alpha-nagibator's noise, which needs args.dirAlpha"
            )
        return cls(
            whole("args.numMCTSSims", optional(args, "numMCTSSims", None)),
            real("args.cpuct", optional(args, "cpuct", None)),
            Batching.of(optional(args, "batched", False)),
            bool(optional(args, "alwaysFlip", False)),
            weight,
            real("args.dirAlpha", alpha, low=1e-6, high=1e6),
        )

    def rule(self) -> Any:
        rule: Any
        if self.noise_weight is None:
            rule = _core.GeneralPuct()
        else:
            rule = _core.NagibatorPuct()
            rule.noise_weight, rule.noise_alpha = self.noise_weight, self.noise_alpha
        rule.c = self.c
        return rule
