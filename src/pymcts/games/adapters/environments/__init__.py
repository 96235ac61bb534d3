"""Gymnasium's and PettingZoo's environments as games. Importing this loads Gymnasium.

drivers.py steps either kind, and spaces.py reads their spaces. copies.py copies one, trial.py
tests those copies, and games.py has the two games that may come of it.
"""

import ast
import copy
import random
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium

from pymcts._support.arguments import real
from pymcts.errors import GameError
from pymcts.games.adapters.environments.copies import Blank, seeded_globals
from pymcts.games.adapters.environments.drivers import (
    Driver,
    GymnasiumDriver,
    PettingZooDriver,
    refuse_secrets,
    secrecy,
)
from pymcts.games.adapters.environments.games import (
    CopiedEnvironment,
    Copies,
    ForwardEnvironment,
    Pool,
)
from pymcts.games.adapters.environments.trial import Findings, try_copies, why_uncopyable
from pymcts.games.environment import Environment
from pymcts.games.game import CHANCE
from pymcts.games.spec import GameSpec

_STEPS_FOR_SUMS = 300


def named_environment(spec: GameSpec) -> Environment:
    """The options go to the environment's constructor, except for `discount`."""
    options = {name: _literal(text) for name, text in spec.options.items()}
    discount = options.pop("discount", None)
    try:
        maker = _gymnasium_maker if spec.kind == "gymnasium" else _pettingzoo_maker
        make = maker(spec.name, options)
        env = make()
    except Exception as error:  # Each library, and each environment, has errors of its own.
        raise GameError(f"{spec} cannot be used: {error}") from error
    game = _adapt(str(spec), env, make)
    if discount is not None:
        game.discount = real("discount", discount, high=1, exclusive=True)
    return game


def given_environment(env: Any) -> Environment:
    """`env` itself is left alone, unless there is no way to get another instance."""
    if isinstance(env, gymnasium.Env):
        spec = env.unwrapped.spec
        return _adapt(f"gymnasium:{spec.id if spec else type(env.unwrapped).__name__}", env, None)
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise GameError("give one environment, not a vector of them; pymcts makes its own copies")
    name = env.metadata.get("name", type(env.unwrapped).__name__)
    if isinstance(env, sys.modules["pettingzoo"].ParallelEnv):
        raise GameError(f"pettingzoo:{name} cannot be used: {secrecy('its agents move at once')}")
    return _adapt(f"pettingzoo:{name}", env, None)


def _adapt(name: str, env: Any, make: Callable[[], Any] | None) -> Environment:
    layer = env
    while isinstance(layer, gymnasium.Wrapper):
        if getattr(layer, "update_running_mean", False):
            warnings.warn(
                f"each episode starts from the statistics that {type(layer).__name__} has now, so "
                "a net would not be trained on what your own loop shows it. Play a few episodes "
                "first, and then set its update_running_mean to False",
                RuntimeWarning,
                stacklevel=1,
            )
        layer = layer.env
    game = _game_of(name, env, make)
    if game.num_players == 2 and game.step_rewards and not game.is_single:
        game.zero_sum = _seems_zero_sum(game.without_copies())
    return game


def _seems_zero_sum(game: Environment) -> bool:
    """In random play. The game refuses any later rewards that are not."""
    rng, state, paid = random.Random(0), game.initial_state(), []
    for seed in range(_STEPS_FOR_SUMS):
        if game.player(state) == CHANCE or game.is_terminal(state):
            state = game.next_state(game.initial_state(), seed)
        state = game.next_state(state, rng.choice(game.legal_actions(state)))
        paid += [rewards] if any(rewards := game.rewards(state)) else []
    return bool(paid) and not any(map(sum, paid))


def _game_of(name: str, env: Any, make: Callable[[], Any] | None) -> Environment:
    try:
        driver = (GymnasiumDriver if isinstance(env, gymnasium.Env) else PettingZooDriver)(env)
    except GameError as error:
        raise GameError(f"{name} cannot be used: {error}") from None
    try:
        blank = Blank(env)
    except Exception as error:  # Each type has its own way to refuse.
        findings = Findings(why_uncopyable(error))
    else:
        findings = try_copies(driver, blank)
        if findings.may_hide and driver.seats > 1 and findings.fault is None:
            warnings.warn(
                f"{name} starts at random, and pymcts cannot tell whether it deals hidden cards. "
                "If it does, the search sees them, and its results are false",
                RuntimeWarning,
                stacklevel=1,
            )
        if findings.fault is None:
            return CopiedEnvironment(name, driver, findings, blank)
        if findings.hides and driver.seats > 1:
            raise GameError(
                f"{name} cannot be used: {secrecy('it deals its players hidden cards')}"
            )
        if findings.hides:
            return ForwardEnvironment(name, driver, findings, Copies(blank))
    return ForwardEnvironment(name, driver, findings, Pool(env, make) if make else _pool_of(env))


def _pool_of(env: Any) -> Pool:
    """Each episode begins with a reset, so a copy that has lost its state will do."""
    try:
        make = partial(copy.deepcopy, copy.deepcopy(env))
        return Pool(make(), make)
    except Exception:  # Each type has its own way to refuse.
        return Pool(env, None)


def _gymnasium_maker(name: str, options: Mapping[str, Any]) -> Callable[[], Any]:
    """By its spec, since another process may lack the registration."""
    spec = gymnasium.make(name, disable_env_checker=True, **options).spec
    assert spec is not None
    return partial(gymnasium.make, spec)


def _pettingzoo_maker(name: str, options: Mapping[str, Any]) -> Callable[[], Any]:
    import pettingzoo

    has_family = "/" in name or name.replace("_v", "-v") in pettingzoo.aec_registry
    spec = pettingzoo.spec("aec", name if has_family else f"classic/{name}")
    refuse_secrets(str(spec.entry_point))  # before it asks for packages that would not help
    return partial(pettingzoo.make, "aec", spec, **options)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError, TypeError):
        return text
