"""Gymnasium's and PettingZoo's environments as games. Importing this loads Gymnasium.

An environment's *layers* are its wrappers, from the outside in, and then the environment itself.

choice.py      decides which game an environment becomes; start reading there
games.py       the two games: one is searched by copying, and the other only steps forward
drivers.py     resets and steps either library's environments
actions.py     numbers their actions; observations.py reads their observations
layers.py      what the layers declare, and what is known of the libraries' own
trial.py       plays at random, to verify the copies and find what an episode leaves to the next
originals.py   the first copy of the user's object; references.py follows what objects refer to
instances.py   seeded calls to a copy; copies.py makes the copies
sources.py     where each episode gets its instance

self_contained.py decides whether an environment that declares nothing could hold a secret.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium

from pymcts._support.arguments import real
from pymcts.errors import GameError
from pymcts.games.adapters.environments.choice import game_of
from pymcts.games.adapters.environments.layers import DECLARATIONS, go_board_size, refuse_secrets
from pymcts.games.environment import Environment
from pymcts.games.spec import GameSpec


def named_environment(spec: GameSpec) -> Environment:
    """The options go to the environment's constructor, except for `discount` and declarations."""
    options = {name: _literal(text) for name, text in spec.options.items()}
    discount = options.pop("discount", None)
    declarations = {name: options.pop(name) for name in DECLARATIONS if name in options}
    # A declaration changes no rule, so a run or a model keeps its game's name when one is added.
    rules = {key: text for key, text in spec.options.items() if key not in DECLARATIONS}
    name = str(replace(spec, options=rules))
    try:
        maker = _gymnasium_maker if spec.kind == "gymnasium" else _pettingzoo_maker
        make = partial(_made, maker(spec.name, options), declarations)
        env = make()
    except Exception as error:  # Each library, and each environment, has errors of its own.
        raise GameError(f"{spec} cannot be used: {error}") from error
    with _naming_errors(name):
        game = game_of(name, env, make)
    if "action_bins" in declarations and game.action_bins is None:
        raise GameError(f"action_bins is for continuous actions, and those of {name} are not")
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
    with _naming_errors(name):
        return game_of(name, env, make)


@contextmanager
def _naming_errors(name: str) -> Iterator[None]:
    try:
        yield
    except GameError as error:
        raise GameError(f"{name} cannot be used: {error}") from error.__cause__
    except Exception as error:
        error.add_note(f"Raised in a copy of {name}, which pymcts tried with random legal actions")
        raise


def _made(construct: Callable[[], Any], declarations: Mapping[str, Any]) -> Any:
    with go_board_size():
        env = construct()
    vars(env).update(declarations)
    return env


def _gymnasium_maker(name: str, options: Mapping[str, Any]) -> Callable[[], Any]:
    """It goes by the spec and not the id, which another process may not have registered."""
    spec = gymnasium.make(name, disable_env_checker=True, **options).spec
    assert spec is not None
    return partial(gymnasium.make, spec)


def _pettingzoo_maker(name: str, options: Mapping[str, Any]) -> Callable[[], Any]:
    import pettingzoo

    has_family = "/" in name or name.replace("_v", "-v") in pettingzoo.aec_registry
    spec = pettingzoo.spec("aec", name if has_family else f"classic/{name}")
    refuse_secrets(str(spec.entry_point))  # Do so before it asks for a missing package.
    return partial(pettingzoo.make, "aec", spec, **options)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError, TypeError):
        return text
