"""Gymnasium's and PettingZoo's environments as games. Importing this loads Gymnasium.

layers.py     what an environment and its wrappers declare, and what is known of the libraries'
drivers.py    resets and steps either kind; spaces.py reads their spaces
copies.py     copies one; references.py finds what a copy still shares with the user's object
instances.py  pymcts's own instances, with a simulator's snapshots
trial.py      verifies the copies, and finds chance and what an episode leaves to the next
origins.py    whether an environment that declares nothing could hold a secret
sources.py    where each episode gets its instance
games.py      the two games that may come of it
choice.py     which of them an environment becomes
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium

from pymcts._support.arguments import real
from pymcts.errors import GameError
from pymcts.games.adapters.environments.choice import game_of
from pymcts.games.adapters.environments.layers import DECLARATIONS, board_size_of, refuse_secrets
from pymcts.games.environment import Environment
from pymcts.games.spec import GameSpec


def named_environment(spec: GameSpec) -> Environment:
    """The options go to the environment's constructor, except for `discount` and declarations."""
    options = {name: _literal(text) for name, text in spec.options.items()}
    discount = options.pop("discount", None)
    declarations = {name: options.pop(name) for name in DECLARATIONS if name in options}
    # A declaration changes no rule, so a run or a model keeps its game's name when one is added.
    name = str(GameSpec(spec.kind, spec.name, options=_without(spec.options, declarations)))
    try:
        maker = _gymnasium_maker if spec.kind == "gymnasium" else _pettingzoo_maker
        make = partial(_made, maker(spec.name, options), declarations)
        env = make()
    except Exception as error:  # Each library, and each environment, has errors of its own.
        raise GameError(f"{spec} cannot be used: {error}") from error
    with _blaming(name):
        game = game_of(name, env, make)
    if discount is not None:
        game.discount = real("discount", discount, high=1, exclusive=True)
    return game


def given_environment(env: Any, make: Callable[[], Any] | None = None) -> Environment:
    """`env` itself is left alone. `make` is the function that made it, if the user gave that."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise GameError("give one environment, not a vector of them; pymcts makes its own copies")
    if isinstance(env, gymnasium.Env):
        spec = env.unwrapped.spec
        name = f"gymnasium:{spec.id if spec else type(env.unwrapped).__name__}"
    else:
        metadata = getattr(env, "metadata", {})
        name = f"pettingzoo:{metadata.get('name', type(env.unwrapped).__name__)}"
    with _blaming(name):
        return game_of(name, env, make)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except GameError as error:
        raise GameError(f"{name} cannot be used: {error}") from error.__cause__
    except Exception as error:
        error.add_note(f"Raised in a copy of {name}, which pymcts tried with random legal actions")
        raise


def _without(options: Mapping[str, str], names: Mapping[str, Any]) -> dict[str, str]:
    return {name: value for name, value in options.items() if name not in names}


def _made(construct: Callable[[], Any], declarations: Mapping[str, Any]) -> Any:
    with board_size_of():
        env = construct()
    vars(env).update(declarations)
    return env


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
