"""Who plays, and the strings that name them."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from pymcts import _core
from pymcts._support.files import BUNDLED
from pymcts.errors import FileError
from pymcts.games import Game, NativeGame, as_seen_by, spec_of
from pymcts.search import PUCT, UCT, Rollout, SearchConfig, core_rule

_PLAYOUTS = 1000
_MODEL_SIMULATIONS = 400


@dataclass(frozen=True)
class Player:
    name: str
    evaluator: Any = field(default=None, repr=False)
    """Anything that `MCTS` takes. With None, every move is drawn at random."""
    config: SearchConfig = field(default_factory=SearchConfig)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"a player's name must be a string, not {type(self.name).__name__}")
        if not isinstance(self.config, SearchConfig):
            raise TypeError(f"config must be a SearchConfig, not {self.config!r}")


@dataclass(frozen=True)
class GomokuPUCT(PUCT):
    """AlphaZero_Gomoku's formula: an untried move has Q = 0, and ties go to the lowest action."""

    c: float = 5.0


@core_rule.register
def _gomoku_puct(rule: GomokuPUCT) -> Any:
    core = _core.GomokuPuct()
    core.c = rule.c
    return core


def pure_config(playouts: int) -> SearchConfig:
    """With `Rollout()`, AlphaZero_Gomoku's pure MCTS, whose first playout only expands the root."""
    return SearchConfig(max(playouts - 1, 0), rule=GomokuPUCT(), solver=False, leaves=1)


def make_player(spec: str, game: Game) -> Player:
    """`random`, `uct:1000`, `pure:1000`, or a model with an optional budget: `runs/c4:400`."""
    if not isinstance(spec, str):
        raise TypeError(f"a player is a Player or a string such as 'uct:1000', not {spec!r}")
    if not isinstance(game, Game):
        raise TypeError(f"game must be a pymcts.Game, as from make_game, not {game!r}")
    name, budget = _parse(spec)
    if name == "random":
        return Player(spec)
    if name in ("uct", "pure"):
        playouts = _PLAYOUTS if budget is None else budget
        config = pure_config(playouts) if name == "pure" else SearchConfig(playouts, rule=UCT())
        return Player(spec, Rollout(), config)

    from pymcts.nn import find_model, load_model

    config = SearchConfig(_MODEL_SIMULATIONS if budget is None else budget)
    try:
        find_model(name)
    except FileError as error:
        raise FileError(f"{error}; the other players are random, uct:N and pure:N") from None
    model = load_model(name)
    player = Player(spec, model, config)
    if reason := model.spec.mismatch(game_for(player, game)):
        raise FileError(f"{name}: {reason}")
    return player


def default_player(game: Game) -> Player:
    """The game's bundled model, or else as much UCT as answers within moments."""
    name = _bundled_name(game)
    for path in BUNDLED.glob("*.safetensors"):
        if path.stem == name:  # Loaded by its path, since a user's file may have that name.
            return replace(make_player(str(path), game), name=name)
    return make_player("uct:20000" if isinstance(game, NativeGame) else "uct:1000", game)


def game_for(player: Player, game: Game) -> Game:
    """The game to search: the same, but with the input planes that a model was trained on."""
    trained_on = getattr(getattr(player.evaluator, "spec", None), "game", None)
    return as_seen_by(game, trained_on) if isinstance(trained_on, str) else game


def as_player(player: Player | str, game: Game) -> Player:
    return player if isinstance(player, Player) else make_player(player, game)


def _bundled_name(game: Game) -> str | None:
    """A bundled model is named after its built-in game and that game's size, as in gomoku8."""
    spec = spec_of(game)
    if spec is None or spec.kind != "builtin":
        return None
    options = {name: value for name, value in spec.options.items() if name != "size"}
    is_standard = options in ({}, {"connect": "5"})
    return spec.name + spec.options.get("size", "") if is_standard else None


def _parse(spec: str) -> tuple[str, int | None]:
    """A model's path may hold colons, so only digits after the last one are a budget."""
    found = re.fullmatch(r"(.+):([0-9]{1,18})", spec)
    name, budget = (found[1], int(found[2])) if found else (spec, None)
    if not name.strip() or not name.isprintable():
        raise ValueError(f"{spec!r} names no player")
    if spec.startswith("random:"):
        raise ValueError(f"{spec!r}: the random player does not search, so it takes no budget")
    if name.startswith(("uct:", "pure:")):
        raise ValueError(f"{spec!r}: the budget must be a whole number, as in uct:1000")
    return name, budget
