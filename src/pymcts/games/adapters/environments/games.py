"""An environment as a game: by copying it at every step, or else by only ever stepping forward.

In both, an outcome of chance is a seed.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pymcts.errors import GameError
from pymcts.games.adapters.environments.copies import Blank, Copy, own_copy, seeded_globals
from pymcts.games.adapters.environments.drivers import Driver, Moment
from pymcts.games.adapters.environments.spaces import Floats
from pymcts.games.adapters.environments.trial import Findings
from pymcts.games.answers import MAX_DRAWN_OUTCOME
from pymcts.games.environment import Environment
from pymcts.games.game import CHANCE, State

DISCOUNT = 0.99
_ROUNDING = 1e-6


class _Draw(NamedTuple):
    """Chance is to finish this action. Without a state before it, it is to reset."""

    before: "_Copied | None" = None
    action: int = 0


class _Adapter(Environment):
    """The answers that are read from a state's `moment`."""

    def __init__(self, name: str, driver: Driver, findings: Findings) -> None:
        self.name, self.time_limit = name, driver.time_limit
        self._driver, self._findings = driver, findings
        self.is_random = findings.drawing_share > 0
        self.num_players, self.num_actions = driver.seats, driver.actions.count
        self.observation_shape = driver.encoder.shape
        if not driver.is_board_game:
            self.value_range, self.zero_sum = None, False
            self.step_rewards, self.discount = True, DISCOUNT

    def __repr__(self) -> str:
        return f"<game {self.name}>"

    def sample_outcome(self, state: State, rng: np.random.Generator) -> int:
        return int(rng.integers(MAX_DRAWN_OUTCOME + 1))

    def player(self, state: State) -> int:
        return CHANCE if type(state) is _Draw else int(state.moment.player)

    def is_terminal(self, state: State) -> bool:
        return type(state) is not _Draw and state.moment.is_over

    def _is_truncated(self, state: State) -> bool:
        return type(state) is not _Draw and state.moment.is_truncated

    def rewards(self, state: State) -> Sequence[float]:
        rewards = (0.0,) * self.num_players if type(state) is _Draw else state.moment.rewards
        if self.num_players > 1 and self.zero_sum and abs(sum(rewards)) > _ROUNDING * max(rewards):
            raise GameError(
                f"{self.name} gave the rewards {rewards}, though in random play they summed to 0; "
                "set the game's zero_sum to False"
            )
        return rewards

    def legal_actions(self, state: State) -> Sequence[int]:
        return () if type(state) is _Draw else state.moment.legal

    def observe(self, state: State) -> Floats:
        observation: Floats = state.moment.observation.copy()
        return observation

    def render(self, state: State) -> str:
        if type(state) is _Draw:
            return "The environment draws a seed."
        return np.array2string(state.moment.observation, precision=3, suppress_small=True)

    def own_action(self, action: int) -> Any:
        return self._driver.actions.for_environment(action)

    def _call(
        self, method: Callable[[Any, int], Moment], env: Any, number: int, seed: int
    ) -> tuple[Moment, bool]:
        """Resets or steps. Also says whether that drew from the global generators."""
        if not self._findings.uses_globals:
            return method(env, number), False
        with seeded_globals(seed) as has_drawn:
            return method(env, number), has_drawn()


class _Copied:
    """Owns its environment, and never steps it. It is its own key."""

    __slots__ = "_contents", "_hash", "env", "moment"

    def __init__(self, moment: Moment, env: Any) -> None:
        self.moment, self.env = moment, env
        self._hash = hash(moment.key)
        self._contents: list[Any] | None = None

    def copy(self, seed: int) -> Copy:
        copy = Copy(self.env, seed)
        self._contents = copy.contents
        return copy

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, _Copied) and self.moment.key == other.moment.key):
            return False
        ours, theirs = (each._contents or each.copy(0).contents for each in (self, other))
        return ours == theirs


class CopiedEnvironment(_Adapter):
    """A step that draws no random number is certain. After any other, chance has a turn.

    If most steps draw, chance has its turn after all of them, which spares trying each one first.
    """

    def __init__(self, name: str, driver: Driver, findings: Findings, blank: Blank) -> None:
        super().__init__(name, driver, findings)
        self._blank = blank

    def initial_state(self) -> State:
        return _Draw() if self._findings.starts_at_random else self.next_state(_Draw(), 0)

    def next_state(self, state: State, action: int) -> State:
        if type(state) is not _Draw:
            return self._certain_step(state, action) or _Draw(state, action)
        if state.before is not None:
            env = state.before.copy(action).env
            return _Copied(self._call(self._driver.step, env, state.action, action)[0], env)
        env = self._blank.copy(action).env
        return _Copied(self._call(self._driver.reset, env, action, action)[0], env)

    def render(self, state: State) -> str:
        env = None if type(state) is _Draw else state.copy(0).env
        is_text = getattr(env, "render_mode", None) == "ansi"
        return str(env.render()) if env and is_text else super().render(state)

    def state_of(self, env: Any, observation: Any, info: Mapping[str, Any]) -> State:
        return _Copied(self._driver.look(env, observation, info), own_copy(env))

    def without_copies(self) -> Environment:
        findings = self._findings._replace(fault="this view of it only steps forward")
        forward = ForwardEnvironment(self.name, self._driver, findings, Copies(self._blank))
        forward.discount, forward.zero_sum = self.discount, self.zero_sum
        return forward

    def _certain_step(self, state: _Copied, action: int) -> _Copied | None:
        if self._findings.drawing_share > 0.5:
            return None
        copy = state.copy(0)
        moment, has_drawn = self._call(self._driver.step, copy.env, action, 0)
        return None if has_drawn or copy.has_drawn() else _Copied(moment, copy.env)


@dataclass(eq=False)
class _Instance:
    env: Any
    state: object = None
    """The one that it is in."""


class Copies:
    """A new instance for each episode, so that none depends on an earlier one."""

    def __init__(self, blank: Blank) -> None:
        self._blank = blank

    def take(self, seed: int) -> _Instance:
        return _Instance(self._blank.copy(seed).env)

    def give_back(self, instance: _Instance) -> None:
        pass


class Pool:
    """Instances that serve one episode after another. Without `make`, there is only the first."""

    def __init__(self, first: Any, make: Callable[[], Any] | None) -> None:
        self.make, self._idle = make, [_Instance(first)]

    def __reduce__(self) -> tuple[Any, ...]:
        if self.make is None:
            raise TypeError("there is only one instance of the environment")
        return _new_pool, (self.make,)

    def take(self, seed: int) -> _Instance:
        if self.make is None:
            return self._idle[0]
        return self._idle.pop() if self._idle else _Instance(self.make())

    def give_back(self, instance: _Instance) -> None:
        if self.make is not None:
            self._idle.append(instance)


def _new_pool(make: Callable[[], Any]) -> Pool:
    return Pool(make(), make)


@dataclass(eq=False, slots=True)
class _Reached:
    moment: Moment
    instance: _Instance | None
    """The one that reached it, and has perhaps gone on since."""
    history: list[int]
    """The seed, and then the actions. Later states add theirs to the same list."""
    length: int


class ForwardEnvironment(_Adapter):
    """Needs only `reset` and `step`. The seed of the reset decides all of an episode's luck."""

    def __init__(
        self, name: str, driver: Driver, findings: Findings, source: Copies | Pool
    ) -> None:
        super().__init__(name, driver, findings)
        self._source = source
        self.why_unsearchable = findings.fault
        self.repeats = isinstance(source, Copies)
        self.is_single = isinstance(source, Pool) and source.make is None

    def initial_state(self) -> State:
        return _Draw()

    def next_state(self, state: State, action: int) -> State:
        if type(state) is _Draw:
            instance = self._source.take(action)
            moment, _ = self._call(self._driver.reset, instance.env, action, action)
            return self._enter(instance, moment, [action])
        if state.instance is None or state.instance.state is not state:
            state = self._replay(state)
        instance, seed = state.instance, state.history[0] * 1_000_003 + state.length
        instance.state = None  # in case the step fails halfway
        moment, _ = self._call(self._driver.step, instance.env, action, seed)
        state.history.append(action)
        return self._enter(instance, moment, state.history)

    def state_of(self, env: Any, observation: Any, info: Mapping[str, Any]) -> State:
        return _Reached(self._driver.look(env, observation, info), None, [], 0)

    def without_copies(self) -> Environment:
        return self

    def _enter(self, instance: _Instance, moment: Moment, history: list[int]) -> _Reached:
        state = _Reached(moment, instance, history, len(history))
        instance.state = None if moment.is_over else state
        if moment.is_over:
            self._source.give_back(instance)
        return state

    def _replay(self, state: _Reached) -> State:
        again = self.initial_state()
        for action in state.history[: state.length]:
            again = self.next_state(again, action)
        if not state.length or again.moment.key != state.moment.key:
            raise GameError(
                f"{self.name} cannot go back to an earlier state: {self._findings.fault}"
            )
        return again
