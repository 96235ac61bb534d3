"""What goes into a policy, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeAlias

from pymcts import _core
from pymcts.compat.mctx.arrays import Array


class _Record:
    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)  # type: ignore[type-var]


@dataclass(frozen=True)
class RootFnOutput(_Record):
    prior_logits: Array  # [B, A]
    value: Array  # [B]
    embedding: Any  # arrays of [B, ...], in any nest of tuples, lists, dicts and dataclasses


@dataclass(frozen=True)
class RecurrentFnOutput(_Record):
    reward: Array  # [B]
    discount: Array  # [B]: negative if the other player moves next, and 0 at the end
    prior_logits: Array  # [B, A]
    value: Array  # [B]


RecurrentFn: TypeAlias = Callable[[Any, Any, Array, Any], tuple[RecurrentFnOutput, Any]]


@dataclass(frozen=True)
class SearchSummary(_Record):
    visit_counts: Array  # [B, A]
    visit_probs: Array  # [B, A]
    value: Array  # [B]
    qvalues: Array  # [B, A]; 0 for an action without a visit


@dataclass(frozen=True)
class GumbelMuZeroExtraData(_Record):
    root_gumbel: Array  # [B, A]: the noise that was added to the root's logits


@dataclass(frozen=True, eq=False)
class Tree:
    ROOT_INDEX: ClassVar[int] = 0

    num_actions: int
    num_simulations: int
    extra_data: GumbelMuZeroExtraData | None
    _searches: list[_core.Search] = field(repr=False)
    _summary: SearchSummary = field(repr=False)

    def summary(self) -> SearchSummary:
        return self._summary


@dataclass(frozen=True)
class PolicyOutput(_Record):
    action: Array  # [B]
    action_weights: Array  # [B, A]: the target for the policy
    search_tree: Tree
