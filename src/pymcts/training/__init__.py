"""The self-play trainer. Its parts load on first use, so that the light ones need no torch."""

from typing import TYPE_CHECKING, Any

from pymcts.training.status import Status

if TYPE_CHECKING:
    from pymcts.training.start import train

__all__ = ["Status", "train"]


def __getattr__(name: str) -> Any:
    if name != "train":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pymcts.training.start import train

    return train
