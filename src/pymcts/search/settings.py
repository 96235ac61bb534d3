"""Resolves the defaults of a configuration, and puts it in the engine's terms."""

import dataclasses
import math
from functools import singledispatch
from typing import Any, NamedTuple, Self, TypeVar

from pymcts import _core
from pymcts._support.arguments import flag, real, whole
from pymcts.games import CHANCE, Game
from pymcts.games.environment import is_single
from pymcts.games.game import hides_information, legal_action
from pymcts.games.length import move_limit
from pymcts.search.config import PUCT, UCT, CustomRule, Dirichlet, Gumbel, PlayConfig, SearchConfig
from pymcts.search.evaluators import BaseEvaluator

_LARGEST_USUAL_BATCH = 2048
_MAX_BATCH_BYTES = 2**31
_DEFAULT_CAUTION = 0.5  # Outside self-play. At small budgets it beats the most visited move.
_NODE_BYTES = 100  # the least that a node takes, with its edge and its moves

_Record = TypeVar("_Record")


def fill(record: _Record, source: Any) -> _Record:
    """Copies a dataclass's fields to the engine's record, but none that a user's subclass adds.

    A field that is None keeps the engine's default.
    """
    ours = next(kind for kind in type(source).__mro__ if kind.__module__.startswith("pymcts."))
    for field in dataclasses.fields(ours):
        if (value := getattr(source, field.name)) is not None:
            setattr(record, field.name, value)
    return record


@singledispatch
def core_rule(rule: object) -> Any:
    """The engine's policy for a rule. The arena and the TSP register rules of their own."""
    raise TypeError(f"{rule!r} is no rule")


core_rule.register(PUCT, lambda rule: fill(_core.Puct(), rule))
core_rule.register(UCT, lambda rule: fill(_core.Uct(), rule))
core_rule.register(Gumbel, lambda rule: fill(_core.Gumbel(), rule))
core_rule.register(CustomRule, _core.Custom)


class Budget(NamedTuple):
    """Where one search ends, at the latest."""

    simulations: int = _core.ENDLESS
    seconds: float | None = None

    @classmethod
    def of(cls, simulations: int | None, seconds: float | None) -> Self:
        """None sets no limit."""
        return cls(
            _core.ENDLESS if simulations is None else whole("simulations", simulations),
            None if seconds is None else real("seconds", seconds, high=1e9, exclusive=True),
        )


def search_settings(
    game: Game, config: SearchConfig, evaluator: BaseEvaluator, self_play: bool
) -> _core.Settings:
    solvable = _is_solvable(game, evaluator)
    if hides_information(game) and (config.solver or config.transpositions):
        raise ValueError("a game with hidden information takes no solver and no transpositions")
    if config.solver and not solvable:
        raise ValueError("the solver needs a game with a value_range and without step_rewards")
    noise = self_play if config.noise is None else config.noise
    # Gumbel noise already makes the move a sample, so it needs no temperature.
    samples_move = self_play and not (isinstance(config.rule, Gumbel) and noise)

    settings = _core.Settings()
    rule = core_rule(config.rule)
    has_default_caution = isinstance(config.rule, PUCT) and config.rule.caution is None
    if isinstance(rule, _core.Puct) and has_default_caution and not self_play:
        rule.caution = _DEFAULT_CAUTION
    settings.rule = rule
    settings.simulations, settings.seconds = Budget.of(config.simulations, config.seconds)
    settings.rollout_weight = config.rollout_weight
    settings.transpositions = config.transpositions
    # The engine counts only its own memory, so it gets its share of the limit. A node's latent
    # state counts twice, since their table doubles when it is full.
    growth = 1 + 2 * evaluator._latent_bytes // _NODE_BYTES
    settings.memory_bytes = in_bytes(config.memory_mb) // growth
    settings.leaves = config.leaves or (1 if self_play else None)
    settings.virtual_loss = config.virtual_loss
    settings.solver = solvable if config.solver is None else config.solver
    if noise:
        settings.noise = fill(_core.Dirichlet(), Dirichlet() if noise is True else noise)
    settings.temperature = float(samples_move) if config.temperature is None else config.temperature
    # A rule that imitates another project's must try the moves in the game's order, as that does.
    is_own_rule = isinstance(rule, _core.Puct | _core.Uct | _core.Gumbel | _core.Custom)
    settings.shuffle = evaluator._shuffles_moves and is_own_rule
    return settings


def _is_solvable(game: Game, evaluator: BaseEvaluator) -> bool:
    is_open = evaluator._steps_game and not hides_information(game)
    return is_open and game.value_range is not None and not game.step_rewards


def play_settings(
    game: Game, play: PlayConfig, evaluator: BaseEvaluator, search: _core.Settings
) -> _core.PlaySettings:
    if not isinstance(play, PlayConfig):
        raise TypeError(f"play must be a PlayConfig, not {play!r}")
    if play.first_moves and game.player(game.initial_state()) == CHANCE:
        raise ValueError("first_moves needs a game in which a seat, not chance, moves first")
    if play.proof_simulations and not _is_solvable(game, evaluator):
        raise ValueError(
            "proof_simulations needs a game with a value_range and without step_rewards or hidden "
            "information, and cannot be used with a learned model"
        )
    settings = _core.PlaySettings()
    settings.search = search
    settings.max_moves = move_limit(game, play.max_moves)
    settings.temperature_moves = play.temperature_moves
    if play.move_noise is not None:
        settings.move_noise = fill(_core.Dirichlet(), play.move_noise)
    for move in play.first_moves or ():
        # The engine trusts these, and a faulty game may call anything legal.
        whole("each of first_moves", move, 0, game.num_actions - 1)
        legal_action(game, game.initial_state(), move)
    settings.first_moves = sorted(set(play.first_moves or ()))
    settings.fast_fraction = play.fast_fraction
    settings.fast_simulations = play.fast_simulations
    settings.epsilon = play.epsilon
    settings.value_trace = play.value_trace
    settings.proof_simulations = play.proof_simulations
    return settings


@dataclasses.dataclass(frozen=True)
class Resources:
    """How the caller asked for the work to be run. None leaves a choice to `scheduler_settings`."""

    batch_size: int | None = None
    threads: int | None = None
    pipeline: bool | None = None

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            whole("batch_size", self.batch_size, 1, 65_536)
        if self.threads is not None:
            whole("threads", self.threads, 1, 1024)
        if self.pipeline is not None:
            flag("pipeline", self.pipeline)


def scheduler_settings(
    game: Game,
    config: SearchConfig,
    evaluator: BaseEvaluator,
    resources: Resources,
    self_play: bool,
) -> _core.SchedulerSettings:
    settings = _core.SchedulerSettings()
    accelerated = evaluator.accelerated
    settings.threads = resources.threads or available_cores()
    settings.leaves = config.leaves or 1
    settings.leaves_are_fixed = bool(config.leaves or self_play)
    settings.calls_back = isinstance(config.rule, CustomRule)
    usual_batch = evaluator._usual_batch(game, self_play)
    row_bytes = _row_bytes(game)
    most_rows = _MAX_BATCH_BYTES // row_bytes
    settings.batch_size = resources.batch_size or min(usual_batch, most_rows)
    if not evaluator._shares_batches and (config.leaves or self_play):
        # A batch need only hold the leaves of one tree.
        settings.batch_size = min(resources.batch_size or most_rows, settings.leaves)
    if self_play and is_single(game):
        settings.batch_size = 1
    pipeline = accelerated if resources.pipeline is None else resources.pipeline
    # A batch size of 1 promises the sequential search, and a second batch would break that.
    settings.pipeline = pipeline and settings.batch_size > 1
    # In a pipeline, the caller is not counted among `threads` if it only waits for a device,
    # or if the user set no limit.
    settings.caller_sleeps = accelerated or resources.threads is None
    # Evening out makes the last games end together, by starting them early and pausing some. A
    # timed search would lose time by that, and a Stepper would restart more games after an error.
    settings.evens_out = self_play and config.seconds is None and not evaluator._is_caller
    if (needed := settings.batch_size * row_bytes) > _MAX_BATCH_BYTES:
        raise ValueError(
            f"batch_size={settings.batch_size} needs {needed >> 20:,} MB; the limit is 2,048"
        )
    return settings


def batch_for_trees(game: Game, usual: int, trees: int) -> int:
    """On an accelerator, which does far more with large batches, and has two in flight."""
    return max(usual, min(trees // 2, _LARGEST_USUAL_BATCH, _MAX_BATCH_BYTES // _row_bytes(game)))


def _row_bytes(game: Game) -> int:
    return 4 * (math.prod(map(int, game.observation_shape)) + 3 * int(game.num_actions))


def in_bytes(megabytes: float) -> int:
    return int(float(megabytes) * 2**20)  # a NumPy scalar would overflow


def available_cores() -> int:
    """The cores that this process may run on, within its container's CPU quota."""
    import loky

    return int(loky.cpu_count())
