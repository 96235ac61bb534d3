"""An environment as a game: by copying it at every step, or else by only ever stepping forward.

In both, an outcome of chance is a seed.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pymcts.errors import GameError
from pymcts.games.adapters.environments.actions import Actions
from pymcts.games.adapters.environments.drivers import Driver, TimeStep
from pymcts.games.adapters.environments.instances import Instance
from pymcts.games.adapters.environments.layers import has_certain_table
from pymcts.games.adapters.environments.observations import Floats
from pymcts.games.adapters.environments.self_contained import might_hide, why_not_self_contained
from pymcts.games.adapters.environments.sources import Copies, Source
from pymcts.games.adapters.environments.trial import KEPT_ELSEWHERE, Findings, Trial
from pymcts.games.answers import MAX_DRAWN_OUTCOME
from pymcts.games.environment import Environment, with_bins
from pymcts.games.game import CHANCE, State

DISCOUNT = 0.99
_ROUNDING = 1e-6
_STEPS_ALL_VERIFIED, _STEPS_BETWEEN_CHECKS = 1000, 16


class _Chance(NamedTuple):
    """Chance is to draw the seed for `action` in the state `before`, or without one for a reset."""

    before: "_CopiedState | None" = None
    action: int = 0


class _Adapter(Environment):
    """What both games have in common. Each of their states but `_Chance` holds a `TimeStep`."""

    def __init__(self, name: str, driver: Driver) -> None:
        self.name, self.time_limit = name, driver.time_limit
        self.num_players = driver.seats
        self._drive_with(driver)
        self._arrange(driver.channels_last)
        if not driver.is_board_game:
            self.value_range, self.zero_sum = None, False
            self.step_rewards, self.discount = True, DISCOUNT

    def __repr__(self) -> str:
        return f"<game {self.name}>"

    def sample_outcome(self, state: State, rng: np.random.Generator) -> int:
        return int(rng.integers(MAX_DRAWN_OUTCOME + 1))

    def player(self, state: State) -> int:
        return CHANCE if type(state) is _Chance else int(state.step.player)

    def is_terminal(self, state: State) -> bool:
        return type(state) is not _Chance and state.step.is_over

    def _is_truncated(self, state: State) -> bool:
        return type(state) is not _Chance and state.step.is_truncated

    def rewards(self, state: State) -> Sequence[float]:
        rewards = (0.0,) * self.num_players if type(state) is _Chance else state.step.rewards
        if self.num_players > 1 and self.zero_sum and abs(sum(rewards)) > _ROUNDING * max(rewards):
            raise GameError(
                f"{self.name} gave the rewards {rewards}, though in random play they summed to 0; "
                "set the game's zero_sum to False"
            )
        return rewards

    def legal_actions(self, state: State) -> Sequence[int]:
        return () if type(state) is _Chance else state.step.legal

    def observe(self, state: State) -> Floats:
        observation: Floats = state.step.observation.take(self._layout)
        return observation

    def render(self, state: State) -> str:
        if type(state) is _Chance:
            return "The environment draws a seed."
        return np.array2string(self.observe(state), precision=3, suppress_small=True)

    def own_action(self, action: int) -> Any:
        return self._driver.actions.for_environment(action)

    def with_channels(self, channels_last: Sequence[bool] | None) -> Environment:
        default = self._driver.unrecorded_channels_last
        wanted = default if channels_last is None else list(channels_last)
        if len(wanted) != len(default) or wanted == (self.channels_last or default):
            return self
        game = copy.copy(self)
        game._arrange(wanted)
        return game

    def with_bins(self, count: int) -> Environment:
        game, driver = copy.copy(self), copy.copy(self._driver)
        driver.actions = Actions(driver.actions.space, count)
        game._drive_with(driver)
        return game

    def _drive_with(self, driver: Driver) -> None:
        self._driver = driver
        self.num_actions, self.action_bins = driver.actions.count, driver.actions.bins

    def _arrange(self, channels_last: list[bool]) -> None:
        needs_no_record = channels_last == self._driver.unrecorded_channels_last
        self.channels_last = None if needs_no_record else channels_last
        self._layout = self._driver.observations.layout(channels_last)
        self.observation_shape = self._layout.shape

    def _pass_settings_to(self, other: "_Adapter") -> Environment:
        """Gives `other` this game's discount, `zero_sum`, bins and order of axes."""
        other.discount, other.zero_sum = self.discount, self.zero_sum
        return with_bins(other.with_channels(self.channels_last), self.action_bins)


class _CopiedState:
    """A state with an instance of its own, of which only copies are stepped. It is its own key."""

    __slots__ = "_contents", "_key", "instance", "step"

    def __init__(self, instance: Instance, step: TimeStep) -> None:
        self.instance, self.step, self._key = instance, step, step.key
        self._contents: list[Any] | None = None

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, _CopiedState) and self._key == other._key):
            return False
        for each in self, other:
            each._contents = each._contents or each.instance.contents()
        return self._contents == other._contents


class CopiedEnvironment(_Adapter):
    """A step that draws no random number is certain. After any other, chance has a turn.

    If most steps draw, chance has its turn after all of them, which spares trying each one first.
    """

    def __init__(self, name: str, driver: Driver, findings: Findings, source: Copies) -> None:
        super().__init__(name, driver)
        self._findings, self._source = findings, source
        self._is_certain = has_certain_table(source.original.instance.env)
        self.is_random = findings.drawing_share > 0
        self.is_single = source.is_single
        self._steps = 0
        self._reset_seed: int | None = None  # Only `from_reset` sets one.
        self.undeclared_layer: str | None = None
        """The name of a layer that declares nothing. Any sign of a secret then stops a search."""
        self.logs: frozenset[str] = frozenset()
        """The attributes that its episodes add to, which are not taken for loaded data."""

    def initial_state(self) -> State:
        if self._reset_seed is None and self._findings.starts_at_random:
            return _Chance()
        return self.next_state(_Chance(), self._reset_seed or 0)

    def from_reset(self, seed: int) -> Environment:
        game = copy.copy(self)
        game._reset_seed = seed
        return game

    def _is_truncated(self, state: State) -> bool:
        return self._reset_seed is None and super()._is_truncated(state)

    def sample_outcome(self, state: State, rng: np.random.Generator) -> int:
        """Where every seed gives the same step, one will do, and a search need not try others."""
        is_certain = self._is_certain and state.before is not None
        return 0 if is_certain else super().sample_outcome(state, rng)

    def next_state(self, state: State, action: int) -> State:
        if type(state) is not _Chance:
            if self._is_certain and self._reset_seed is not None:
                return self._step(state, action, 0)[0]
            if self._findings.drawing_share > 0.5:
                return _Chance(state, action)
            after, has_drawn = self._step(state, action, 0, watch=True)
            self._refuse_doubt("a step draws random numbers" if has_drawn else None)
            return _Chance(state, action) if has_drawn else after
        if state.before is not None:
            return self._step(state.before, state.action, action)[0]
        reset = partial(self._driver.reset, seed=action)
        return _CopiedState(*self._source.original.instance.branch(reset, action)[:2])

    def render(self, state: State) -> str:
        if type(state) is _Chance or getattr(state.instance.env, "render_mode", None) != "ansi":
            return super().render(state)
        return str(state.instance.branch(lambda env: env.render(), 0).answer)

    def state_of(self, env: Any, observation: Any, info: Mapping[str, Any]) -> State:
        look = partial(self._driver.look, observation=observation, info=info)
        instance = self._source.original.copy_of(env)
        if self.undeclared_layer:  # The user may have loaded data since the game was made.
            stack = Trial(self._driver, instance).started_layers()
            self._refuse_doubt(why_not_self_contained(stack, self.num_actions, self.logs))
        return _CopiedState(*instance.advance(look, 0)[:2])

    def without_copies(self) -> Environment:
        why = "this view of it only steps forward"
        return self._pass_settings_to(
            ForwardEnvironment(self.name, self._driver, self._source, why)
        )

    def with_copies(self) -> Environment:
        game = copy.copy(self)
        game._source = Copies(
            self._source.original
        )  # An Agent begins no episode, so none is watched.
        return game

    def _step(
        self, state: _CopiedState, action: int, seed: int, watch: bool = False
    ) -> tuple[_CopiedState, bool]:
        move = partial(self._driver.step, action=action)
        instance, step, has_drawn = state.instance.branch(move, seed, watch=watch)
        if self._is_check_due() and state.instance.branch(move, seed).answer.key != step.key:
            raise GameError(f"{self.name} cannot be searched: {KEPT_ELSEWHERE}")
        if step.is_over:
            self._source.finish(instance, step)
        return _CopiedState(instance, step), has_drawn

    def _refuse_doubt(self, doubt: str | None) -> None:
        if doubt and self.undeclared_layer:
            why = might_hide(doubt, self.undeclared_layer)
            raise GameError(f"{self.name} cannot be searched: {why}")

    def _is_check_due(self) -> bool:
        """Whether to repeat this step, and compare the results.

        The user's code may use a generator that pymcts cannot seed, in a step the trial missed.
        """
        self._steps += 1
        is_due = self._steps <= _STEPS_ALL_VERIFIED or self._steps % _STEPS_BETWEEN_CHECKS == 0
        return is_due and self._findings.uses_globals


@dataclass(eq=False)
class _Episode:
    instance: Instance
    again: Callable[[], Instance]
    """Gives an instance in which to play it from the start once more."""
    history: list[int]
    """The seed, and then the actions."""


@dataclass(eq=False, slots=True)
class _ForwardState:
    step: TimeStep
    episode: _Episode | None
    """The episode that reached this state, and has perhaps gone on since. None for an Agent's."""
    length: int
    """Of the episode's history at this state."""


class ForwardEnvironment(_Adapter):
    """Needs only `reset` and `step`. The seed of the reset decides all of an episode's luck."""

    def __init__(self, name: str, driver: Driver, source: Source, why_unsearchable: str) -> None:
        super().__init__(name, driver)
        self._source, self.why_unsearchable = source, why_unsearchable
        self.repeats, self.is_single = source.repeats, source.is_single
        self.searchable: CopiedEnvironment | None = None
        """What an Agent searches, if the only obstacle is that episodes depend on each other."""

    def initial_state(self) -> State:
        return _Chance()

    def next_state(self, state: State, action: int) -> State:
        if type(state) is _Chance:
            return self._begin(*self._source.take(action), action)
        if state.episode is None or state.episode.instance.state is not state:
            state = self._replay(state)
        episode, seed = state.episode, state.episode.history[0] * 1_000_003 + state.length
        episode.instance.state = None  # in case the step fails halfway
        step = episode.instance.advance(partial(self._driver.step, action=action), seed).answer
        episode.history.append(action)
        return self._enter(episode, step)

    def state_of(self, env: Any, observation: Any, info: Mapping[str, Any]) -> State:
        return _ForwardState(self._driver.look(env, observation, info), None, 0)

    def without_copies(self) -> Environment:
        return self

    def with_copies(self) -> Environment:
        return self._pass_settings_to(self.searchable) if self.searchable else self

    def _begin(self, instance: Instance, again: Callable[[], Instance], seed: int) -> _ForwardState:
        instance.state = None
        step = instance.advance(partial(self._driver.reset, seed=seed), seed).answer
        return self._enter(_Episode(instance, again, [seed]), step)

    def _enter(self, episode: _Episode, step: TimeStep) -> _ForwardState:
        state = _ForwardState(step, episode, len(episode.history))
        if step.is_over:
            self._source.finish(episode.instance, step)
        else:
            episode.instance.state = state
        return state

    def _replay(self, state: _ForwardState) -> State:
        if episode := state.episode:
            seed, *actions = episode.history[: state.length]
            again = self._begin(episode.again(), episode.again, seed)
            for action in actions:
                again = again if again.step.is_over else self.next_state(again, action)
            if again.step.key == state.step.key:
                return again
        raise GameError(f"{self.name} cannot go back to an earlier state: {self.why_unsearchable}")
