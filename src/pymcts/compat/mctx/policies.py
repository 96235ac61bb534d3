"""The two policies and the three Q transforms. Their formulas are in search/rules/compat/mctx.h."""

import functools
import inspect
from typing import Any

import numpy as np

from pymcts import _core
from pymcts._support.arguments import real, whole
from pymcts.compat.mctx.arrays import Array, same_kind_as
from pymcts.compat.mctx.model import RecurrentModel
from pymcts.compat.mctx.records import PolicyOutput, RecurrentFn, RootFnOutput, Tree

# --- The Q transforms. Each gives [B, A]. Set their options with functools.partial.


def qtransform_by_min_max(
    tree: Tree, node_index: int, *, min_value: float, max_value: float
) -> Array:
    """Scales Q from those bounds to 0 .. 1. An unvisited action gets 0."""
    transform = _transform(qtransform_by_min_max, min_value=min_value, max_value=max_value)
    return _apply(tree, node_index, transform)


def qtransform_by_parent_and_siblings(
    tree: Tree, node_index: int, *, epsilon: float = 1e-8
) -> Array:
    """Likewise, with the node's value and its visited actions' Q as the bounds."""
    return _apply(tree, node_index, _transform(qtransform_by_parent_and_siblings, epsilon=epsilon))


def qtransform_completed_by_mix_value(
    tree: Tree,
    node_index: int,
    *,
    value_scale: float = 0.1,
    maxvisit_init: float = 50.0,
    rescale_values: bool = True,
    use_mixed_value: bool = True,
    epsilon: float = 1e-8,
) -> Array:
    """Gumbel MuZero's sigma of the completed Q values."""
    transform = _transform(
        qtransform_completed_by_mix_value,
        value_scale=value_scale,
        maxvisit_init=maxvisit_init,
        rescale_values=rescale_values,
        use_mixed_value=use_mixed_value,
        epsilon=epsilon,
    )
    return _apply(tree, node_index, transform)


# In the order of QTransform::Kind.
_TRANSFORMS: list[Any] = [
    qtransform_by_min_max,
    qtransform_by_parent_and_siblings,
    qtransform_completed_by_mix_value,
]


def _transform(function: Any, **options: float) -> _core.QTransform:
    transform = _core.QTransform(_TRANSFORMS.index(function))
    for name, value in options.items():
        is_flag = isinstance(getattr(transform, name), bool)
        setattr(transform, name, bool(value) if is_flag else real(name, value, -1e30, 1e30))
    if not (transform.min_value < transform.max_value and transform.epsilon > 0):
        raise ValueError("min_value must be below max_value, and epsilon above 0")
    return transform


def _recognised(qtransform: Any) -> _core.QTransform:
    is_partial = isinstance(qtransform, functools.partial)
    function, options = (qtransform.func, qtransform.keywords) if is_partial else (qtransform, {})
    if function not in _TRANSFORMS:
        raise TypeError(
            "the search runs in C++, so qtransform must be one of this module's three, or a "
            f"functools.partial of one, not {qtransform!r:.100}"
        )
    inspect.signature(function).bind(None, 0, **options)  # Refuses missing and unknown options.
    return _transform(function, **options)


def _apply(tree: Tree, node_index: int, transform: _core.QTransform) -> Array:
    index = whole("node_index", node_index)
    rows = [transform.apply(search, index) for search in tree._searches]
    return same_kind_as(tree._summary.value, np.array(rows, np.float32))


# --- The policies


def muzero_policy(
    params: Any,
    rng_key: Any,
    root: RootFnOutput,
    recurrent_fn: RecurrentFn,
    num_simulations: int,
    invalid_actions: Array | None = None,
    max_depth: int | None = None,
    loop_fn: object = None,
    *,
    qtransform: Any = qtransform_by_parent_and_siblings,
    dirichlet_fraction: float = 0.25,
    dirichlet_alpha: float = 0.3,
    pb_c_init: float = 1.25,
    pb_c_base: float = 19652,
    temperature: float = 1.0,
    leaves: int = 1,
) -> PolicyOutput:
    """MuZero's search. `leaves` is how many of each tree `recurrent_fn` may get at once."""
    rule = _core.MctxPuct()
    rule.transform = _recognised(qtransform)
    rule.pb_c_init = real("pb_c_init", pb_c_init, high=1e6)
    rule.pb_c_base = real("pb_c_base", pb_c_base, high=1e30, exclusive=True)
    model = RecurrentModel(params, rng_key, root, recurrent_fn, invalid_actions, max_depth)
    if share := real("dirichlet_fraction", dirichlet_fraction, high=1):
        model.add_noise(share, real("dirichlet_alpha", dirichlet_alpha, high=1e6, exclusive=True))
    temperature = real("temperature", temperature)
    return model.search(rule, num_simulations, leaves, temperature)


def gumbel_muzero_policy(
    params: Any,
    rng_key: Any,
    root: RootFnOutput,
    recurrent_fn: RecurrentFn,
    num_simulations: int,
    invalid_actions: Array | None = None,
    max_depth: int | None = None,
    loop_fn: object = None,
    *,
    qtransform: Any = qtransform_completed_by_mix_value,
    max_num_considered_actions: int = 16,
    gumbel_scale: float = 1.0,
    leaves: int = 1,
) -> PolicyOutput:
    """Gumbel MuZero's search. `leaves` is how many of each tree `recurrent_fn` may get at once."""
    rule = _core.MctxGumbel()
    rule.transform = _recognised(qtransform)
    rule.considered = whole("max_num_considered_actions", max_num_considered_actions, 1)
    model = RecurrentModel(params, rng_key, root, recurrent_fn, invalid_actions, max_depth)
    model.draw_gumbel(real("gumbel_scale", gumbel_scale, high=1e6))
    return model.search(rule, num_simulations, leaves, temperature=0)
