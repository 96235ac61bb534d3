"""mctx's `muzero_policy` and `gumbel_muzero_policy`, on torch tensors or NumPy arrays.

docs/learned-models.md lists what differs from mctx. B is the number of roots, and A of actions.
"""

from pymcts.compat.mctx.policies import (
    gumbel_muzero_policy,
    muzero_policy,
    qtransform_by_min_max,
    qtransform_by_parent_and_siblings,
    qtransform_completed_by_mix_value,
)
from pymcts.compat.mctx.records import (
    PolicyOutput,
    RecurrentFnOutput,
    RootFnOutput,
    SearchSummary,
    Tree,
)

__all__ = [
    "PolicyOutput",
    "RecurrentFnOutput",
    "RootFnOutput",
    "SearchSummary",
    "Tree",
    "gumbel_muzero_policy",
    "muzero_policy",
    "qtransform_by_min_max",
    "qtransform_by_parent_and_siblings",
    "qtransform_completed_by_mix_value",
]
