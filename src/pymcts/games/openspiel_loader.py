"""Loads a game from OpenSpiel, which is optional and trusts its parameters."""

import difflib
import functools
import importlib
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from pymcts._support.optional import require
from pymcts.errors import GameError

_TRIAL_SECONDS = 60
_UNPLAYABLE = 65  # the trial's exit status, after it has printed the reason
_TRIAL = f"""
import sys, pyspiel
if sys.argv[1].partition("(")[0] in pyspiel.registered_names():
    try:
        game = pyspiel.load_game(sys.argv[1])
        state, kind = game.new_initial_state(), game.get_type()
        if kind.dynamics.name == "SEQUENTIAL" and state.legal_actions():
            state.apply_action(state.legal_actions()[0])
    except Exception as error:
        print(str(error).partition("Available games")[0].strip() or repr(error), end="")
        sys.exit({_UNPLAYABLE})
"""


def load_openspiel(name: str, refuse: Callable[[str, Any], None]) -> Any:
    """The pyspiel.Game. `refuse(name, game_type)` raises for a kind that the caller cannot use."""
    require("a game from OpenSpiel", "pyspiel", pip="open_spiel", error=GameError)
    import pyspiel

    name = re.sub(r"\s*([(,=)])\s*", r"\1", name).removesuffix("()")
    short_name = name.partition("(")[0]
    if short_name not in pyspiel.registered_names():
        importlib.import_module("open_spiel.python.games")  # registers those written in Python
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    if short_name not in kinds:
        close = difflib.get_close_matches(short_name, kinds)
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        raise ValueError(f"OpenSpiel has no game {short_name!r}{hint}")

    # A wrapper, such as misere(game=...), has its true kind only once it is loaded.
    kind = kinds[short_name]
    if kind.default_loadable:
        refuse(name, kind)
    elif name == short_name:
        takes = ", ".join(kind.parameter_specification)
        raise ValueError(f"openspiel:{name} needs parameters, in brackets; it takes {takes}")
    if name != short_name:
        _try_in_another_process(name)
    try:
        game = pyspiel.load_game(name)
    except pyspiel.SpielError as error:
        raise ValueError(f"OpenSpiel cannot play {name!r}: {error}") from None
    refuse(name, game.get_type())
    return game


@functools.lru_cache
def _try_in_another_process(name: str) -> None:
    """Some parameters, such as connect_four(rows=0), crash OpenSpiel and its process."""
    command = [sys.executable, "-P", "-c", _TRIAL, name]
    try:
        trial = subprocess.run(command, capture_output=True, timeout=_TRIAL_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise ValueError(f"OpenSpiel did not start {name!r} within {_TRIAL_SECONDS} s") from None
    if trial.returncode == _UNPLAYABLE:
        raise ValueError(f"OpenSpiel cannot play {name!r}: {trial.stdout.decode(errors='replace')}")
    if trial.returncode not in (0, 1):  # 1: only this process can import pyspiel
        raise ValueError(f"OpenSpiel crashes on {name!r}; check its parameters")
