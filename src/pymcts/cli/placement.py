"""The players of a command, each on the device that `--device` names, or else on the faster one."""

import random
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any

import typer

from pymcts._support.text import printable
from pymcts.arena import Player, make_player
from pymcts.arena.parser import default_player, with_model
from pymcts.arena.players import game_for
from pymcts.games import CHANCE, Game
from pymcts.games.playthrough import Playthrough
from pymcts.search import MCTS

Device = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="cpu, cuda, cuda:1 or mps; by default, whichever proves faster."
    ),
]

_TRIAL_SECONDS = 0.03
_MOST_POSITIONS = 128
_PLIES = 30


def placed_player(
    spec: str | None,
    game: Game,
    device: str | None,
    threads: int | None,
    games: int = 1,
    weights: Path | None = None,
) -> Player:
    """None names the game's usual player. `games` are played at once.

    `weights` is a file to take the place of the model that `spec` names.
    """
    if spec is None:
        player = default_player(game, device)
    elif weights is None:
        player = make_player(spec, game, device=device)
    else:
        player = with_model(spec, weights, game, device)
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(player.evaluator, torch.nn.Module):
        return player  # It has no net, or has been told where to run.
    from pymcts.nn.devices import faster_device
    from pymcts.nn.runtimes import make_evaluator

    seen, evaluators = game_for(player, game), {}

    def trial(place: Any) -> Callable[[], float]:
        evaluators[place] = make_evaluator(None, player.evaluator, seen, place)
        return _brief_search(replace(player, evaluator=evaluators[place]), seen, threads, games)

    if (chosen := faster_device(trial)) is None:
        return player
    say_chosen(player.name, chosen)
    return replace(player, evaluator=evaluators[chosen])


def say_chosen(name: str, device: object) -> None:
    print(printable(f"{name} runs on {device}, by a short trial; see --device"), file=sys.stderr)


def _brief_search(
    player: Player, game: Game, threads: int | None, games: int
) -> Callable[[], float]:
    """Searches as the command will, so that the batches have the same sizes."""
    count = 1 if player.config.seconds else min(-(-games // game.num_players), _MOST_POSITIONS)
    lines = Playthrough.start(game).at_random(random.Random(0), _PLIES)
    states = list(islice(cycle(line.state for line in lines if line.mover != CHANCE), count))
    leaves = 1 if count > 1 else player.config.leaves
    config = replace(player.config, seconds=_TRIAL_SECONDS, solver=False, cache_mb=0, leaves=leaves)
    mcts = MCTS(game, player.evaluator, config, threads=threads, seed=0)
    return lambda: sum(result.stats.evaluations for result in mcts.search_many(states))
