"""The window of recent samples that the net trains on."""

import math

from pymcts.nn import ModelSpec
from pymcts.training.config import DataConfig
from pymcts.training.samples import Samples


def capacity(config: DataConfig, spec: ModelSpec) -> int:
    """The most samples in the window. Refuses settings under which training could not go on."""
    sample_bytes = 4 * (math.prod(spec.observation_shape) + spec.value_size + 2)
    sample_bytes += 5 * spec.num_actions
    fitting = int(config.window_mb * 2**20 // sample_bytes)
    needed = config.window_samples or config.warm_up
    if needed > fitting:
        raise ValueError(
            f"{needed:,} samples of this game take {needed * sample_bytes / 2**20:,.1f} MB; "
            f"raise data.window_mb from {config.window_mb:g}"
        )
    return config.window_samples or fitting


def slide(
    window: Samples | None, new: Samples, iteration: int, config: DataConfig, most: int
) -> Samples:
    """The window with `new` added and the oldest dropped.

    It reaches back past `window_iterations` rather than fall below `warm_up`, which would end
    training unnoticed.
    """
    joined = new if window is None else Samples.join([window, new])
    size = joined.size
    if config.window_iterations is not None:
        recent = int((joined.iterations > iteration - config.window_iterations).sum())
        size = min(size, max(recent, config.warm_up))
    return joined.rows(slice(joined.size - min(size, most), None))
