"""Self-play."""

from collections.abc import Callable

from pymcts._core import Exclusive
from pymcts.games import Game
from pymcts.search.config import PlayConfig, SearchConfig
from pymcts.search.evaluators import Evaluator, Rollout, prepare
from pymcts.search.jobs import Games
from pymcts.search.results import Episode
from pymcts.search.session import Session
from pymcts.search.settings import Resources


def self_play(
    game: Game,
    evaluator: Evaluator = Rollout(),
    config: SearchConfig = SearchConfig(),
    *,
    games: int = 1,
    first_game: int = 0,
    play: PlayConfig = PlayConfig(),
    batch_size: int | None = None,
    threads: int | None = None,
    seed: int | None = None,
    pipeline: bool | None = None,
    audit: bool = False,
    on_episode: Callable[[Episode], None] | None = None,
) -> list[Episode]:
    """Plays `games` games side by side, and returns them in order of their ids.

    Ids count from `first_game`, and a game's random numbers depend only on its id and `seed`.
    `on_episode` sees each game as it ends. `audit` checks every batch against the engine's log.
    """
    resources = Resources(batch_size, threads, pipeline)
    session = Session.configured(game, prepare(evaluator), config, resources, self_play=True)
    with Exclusive("self_play"):
        session.refresh()
        playing = Games(
            session,
            play,
            games=games,
            first_game=first_game,
            seed=seed,
            audit=audit,
            on_episode=on_episode,
        )
        session.run(*playing.remaining())
        return playing.results()
