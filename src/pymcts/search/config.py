"""Settings of a search, and of self-play."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pymcts._support.arguments import check_subclass, flag, real, whole

_PerMove: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class PUCT:
    """AlphaZero's rule: the move with the highest `Q + c * prior * sqrt(N) / (1 + n)`."""

    c: float = 1.5
    _: KW_ONLY
    fpu: float = 0.2
    """First-play urgency: an untried move has its parent's Q less `fpu * sqrt(tried prior)`."""
    forced_playouts: float = 0.0
    """KataGo's k: a tried root move gets at least `sqrt(k * prior * N)` visits, and the policy
    leaves out those that it did not earn."""
    caution: float | None = None
    """Above 0, the best move is the well-visited one with the highest `Q - caution / sqrt(n)`, and
    at 0 the most visited. None is 0.5, but 0 in self-play."""

    def __post_init__(self) -> None:
        for name in ("c", "fpu", "forced_playouts"):
            real(name, getattr(self, name), high=1e6)
        if self.caution is not None:
            real("caution", self.caution, high=1e6)


@dataclass(frozen=True)
class UCT:
    """Tries every move once, then the one with the highest `Q + c * sqrt(ln N / n)`."""

    c: float = 2**0.5

    def __post_init__(self) -> None:
        real("c", self.c, high=1e6)


@dataclass(frozen=True, kw_only=True)
class Gumbel:
    """Sequential halving over sampled root moves (Danihelka et al., 2022), for small budgets."""

    considered: int = 16
    c_visit: float = 50.0
    c_scale: float = 0.1
    rescale: bool = True
    """Whether each node's Q values are stretched to span 0 to 1."""

    def __post_init__(self) -> None:
        whole("considered", self.considered, 1)
        real("c_visit", self.c_visit, high=1e6)
        real("c_scale", self.c_scale, high=1e6)
        flag("rescale", self.rescale)


RULES: dict[str, PUCT | UCT | Gumbel] = {"puct": PUCT(), "uct": UCT(), "gumbel": Gumbel()}


@dataclass(frozen=True)
class CustomRule:
    """The move with the highest of `fn(q, visits, priors)`, which are arrays over a node's moves.

    `q` runs from -1 to 1, and an untried move has the value of the node. Pending descents count in
    `visits`, and as virtual losses in `q`.
    """

    fn: Callable[[_PerMove, _PerMove, _PerMove], ArrayLike]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"a CustomRule needs a function of q, visits and priors: {self.fn!r}")

    def _scores(self, q: _PerMove, visits: _PerMove, priors: _PerMove) -> _PerMove:
        """The engine calls this at each step of a descent, and trusts the result."""
        given = self.fn(q, visits, priors)
        scores = np.asarray(given)
        if scores.shape != q.shape or scores.dtype.kind not in "biuf":
            raise ValueError(
                f"the CustomRule must give a score for each of {len(q)} moves, not {given!r:.200}"
            )
        if np.isnan(scores).any():
            raise ValueError(f"the CustomRule gave the scores {scores} for the visits {visits}")
        return scores


@dataclass(frozen=True)
class Dirichlet:
    """Root noise: priors become `(1 - weight) * prior + weight * Dirichlet(alpha)`."""

    weight: float = 0.25
    alpha: float | None = None
    """None spreads a concentration of 10.83 over the legal moves."""
    _: KW_ONLY
    losing_weight: float | None = None
    """If set, the weight slides from `weight` in a won position to this in a lost one."""

    def __post_init__(self) -> None:
        real("weight", self.weight, high=1)
        if self.alpha is not None:
            real("alpha", self.alpha, low=1e-6, high=1e6)
        if self.losing_weight is not None:
            real("losing_weight", self.losing_weight, high=1)


@dataclass(frozen=True)
class SearchConfig:
    """How one position is searched. None means a default that depends on the use."""

    simulations: int | None = 800
    """New visits below the root. 0 gives the masked prior; None leaves the end to `seconds`."""
    _: KW_ONLY
    rule: PUCT | UCT | Gumbel | CustomRule = PUCT()
    solver: bool | None = None
    """Prove wins, draws and losses. On wherever values are bounded and come only at the end."""
    transpositions: bool = False
    """Positions with equal keys share a node, so the tree becomes a graph."""
    leaves: int | None = None
    """The most leaves pending in one tree: 1 in self-play; in `MCTS` it grows with the tree."""
    virtual_loss: float = 1.0
    """How many lost games a pending leaf counts as."""
    noise: Dirichlet | bool | None = None
    """Root noise: off in `MCTS`, on in self-play. The Gumbel rule draws Gumbel noise instead."""
    temperature: float | None = None
    """The action is drawn from `policy ** (1 / temperature)`: 0 in `MCTS`; 1 in self-play, but
    0 with the Gumbel rule, whose noise already samples."""
    canonical: bool | None = None
    """Evaluate only the lexicographically largest symmetric form of each position, so that all
    forms share a cache entry. Follows the evaluator's `canonical` attribute, else off."""
    seconds: float | None = None
    memory_mb: float = 4096
    """The search ends when its tree has grown to this size."""
    cache_mb: float = 64
    """The size of the evaluation cache; 0 turns it off."""
    rollout_weight: float = 0.5
    """With hidden information and a net: the share of a leaf's value that is a random game's."""

    def __post_init__(self) -> None:
        if not isinstance(self.rule, PUCT | UCT | Gumbel | CustomRule):
            raise TypeError(
                f"rule must be PUCT(), UCT(), Gumbel() or CustomRule(fn), not {self.rule!r}"
            )
        if not isinstance(self.noise, Dirichlet | bool | None):
            raise TypeError(f"noise must be Dirichlet(), True or False, not {self.noise!r}")
        check_subclass(self.rule)
        check_subclass(self.noise)
        if isinstance(self.noise, Dirichlet) and isinstance(self.rule, Gumbel):
            raise ValueError("Gumbel draws its own noise, so it takes True or False, not Dirichlet")
        if self.simulations is not None:
            whole("simulations", self.simulations)
        elif self.seconds is None:
            raise ValueError("simulations can be None only with `seconds`")
        flag("transpositions", self.transpositions)
        for name in ("solver", "canonical"):
            if getattr(self, name) is not None:
                flag(name, getattr(self, name))
        if self.leaves is not None:
            whole("leaves", self.leaves, 1, 8192)
        if self.temperature is not None:
            real("temperature", self.temperature)
        if self.seconds is not None:
            real("seconds", self.seconds, high=1e9, exclusive=True)
        real("rollout_weight", self.rollout_weight, high=1)
        real("virtual_loss", self.virtual_loss, high=1e6)
        real("memory_mb", self.memory_mb, high=8192, exclusive=True)
        real("cache_mb", self.cache_mb, high=65_536)


@dataclass(frozen=True, kw_only=True)
class PlayConfig:
    """How self-play gets from one search to the next."""

    max_moves: int | None = None
    """A game is cut off, and marked truncated, after this many actions and chance outcomes.
    None is 1,000, or the game's own limit where that is known and higher."""
    temperature_moves: int | None = None
    """After this many searched moves the best one is played. None keeps the temperature."""
    move_noise: Dirichlet | None = None
    """Mixed into the distribution that a move is drawn from, but not into the training target."""
    first_moves: Sequence[int] | None = None
    """The only actions open in the initial state."""
    fast_fraction: float = 0.0
    """Playout-cap randomisation: the share of moves searched quickly, without noise or sample."""
    fast_simulations: int = 16
    value_trace: float = 0.0
    """TD's lambda: the share of a sample's `search_values` that comes from later searches."""
    proof_simulations: int = 0
    """After a game, its last positions get exact targets, if so many rollouts can solve each."""
    epsilon: float = 0.0
    """The chance, at each move, of beginning a run of one random action."""

    def __post_init__(self) -> None:
        if self.max_moves is not None:
            whole("max_moves", self.max_moves, 1, 1_000_000)
        if self.temperature_moves is not None:
            whole("temperature_moves", self.temperature_moves)
        if not isinstance(self.move_noise, Dirichlet | None):
            raise TypeError(f"move_noise must be Dirichlet() or None, not {self.move_noise!r}")
        check_subclass(self.move_noise)
        if self.first_moves is not None:
            moves = tuple(whole("each of first_moves", move) for move in self.first_moves)
            if not moves:
                raise ValueError("first_moves is empty")
            object.__setattr__(self, "first_moves", moves)
        real("fast_fraction", self.fast_fraction, high=1)
        whole("fast_simulations", self.fast_simulations)
        real("epsilon", self.epsilon, high=1)
        real("value_trace", self.value_trace, high=1)
        whole("proof_simulations", self.proof_simulations, 0, 100_000)


class TrialPlay(PlayConfig):
    """A PlayConfig without the warning about games that are cut off, for pymcts's own trials."""

    @classmethod
    def like(cls, play: PlayConfig, **changes: Any) -> Self:
        return cls(**vars(play) | changes)
