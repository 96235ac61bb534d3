"""slap's weights, with the settings that its files leave out."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from pymcts._support.arguments import whole

if TYPE_CHECKING:
    from pymcts.nn.model import Model

_PLANES: Final = {"cc_state": "centred", "stone_pos": "position", "cc_pos": "centred_position"}


def load_slap_model(
    path: str | os.PathLike[str],
    *,
    use_slap: str | bool | None = None,
    cc_fn: Any = None,
    num_ResBlock: int | None = None,
    extra_act_fc: bool | None = None,
) -> "Model":
    """The arguments are those of slap's `PolicyValueNet`; `cc_fn` may also be the function's name.

    `use_slap` must be stated, and so must `cc_fn` for a net with eight input planes, except for
    the files that slap ships. The other two are read from the weights if left at None.
    """
    from pymcts.nn.storage.foreign import SlapSettings, foreign_model
    from pymcts.nn.storage.pickles import read_pickle

    if use_slap not in (None, False, True, "replace"):
        raise ValueError(f"use_slap must be 'replace' or False, not {use_slap!r}")
    name = getattr(cc_fn, "__name__", cc_fn)
    if name not in (None, *_PLANES):
        raise ValueError(f"cc_fn must be one of {', '.join(_PLANES)}, not {cc_fn!r}")
    settings = SlapSettings(
        None if use_slap is None else bool(use_slap),
        _PLANES.get(name),
        None if num_ResBlock is None else whole("num_ResBlock", num_ResBlock, 0, 128),
        None if extra_act_fc is None else bool(extra_act_fc),
    )
    return foreign_model(read_pickle(Path(path)), Path(path), settings)
