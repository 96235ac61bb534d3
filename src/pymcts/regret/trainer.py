"""Repeated play, in which the players learn from their regrets."""

import sys
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from pymcts._support.arguments import checked_seed, flag, whole
from pymcts.errors import Error
from pymcts.regret.game import Game, Solution
from pymcts.regret.log import Entry, Log
from pymcts.regret.players import CFRPlus, Player
from pymcts.regret.sequence_form import Floats, Seat


class Trainer:
    """Each iteration plays one game, and then updates the players in turn.

    Regrets are exact, against the others' mixed strategies; with `sampled`, against the actions
    that the others drew. `log` keeps every `log_every`-th iteration, or none.
    """

    def __init__(
        self,
        game: Game,
        players: Sequence[Player],
        *,
        sampled: bool = False,
        log_every: int | None = 1,
        seed: int = 0,
    ) -> None:
        if not isinstance(game, Game):
            raise TypeError(f"game must come from pymcts.regret, as by make_game; not {game!r}")
        if not all(isinstance(player, Player) for player in players):
            raise TypeError(f"players must be objects such as RegretMatching(), not {players!r}")
        if not len(players) == len(set(map(id, players))) == game.num_players:
            raise ValueError(f"the game needs {game.num_players} players, each its own object")
        self.game = game
        self.players = tuple(players)
        self.iterations = 0
        self._names = [player.name or f"P{number}" for number, player in enumerate(players)]
        self.log = Log(game, self._names, log_every)
        self._sampled = flag("sampled", sampled)
        self._rng = np.random.default_rng(checked_seed(seed))
        self._payoff_sums = np.zeros(game.num_players)
        self._plan_sums = [np.zeros(seat.size) for seat in game.seats]
        for player, seat in zip(players, game.seats, strict=True):
            player.sit(seat)

    def train(
        self, iterations: int = 1000, *, freeze: Collection[Player] = (), progress: bool = True
    ) -> Floats:
        """Returns the mean payoffs of this call's games. Players in `freeze` do not learn."""
        whole("iterations", iterations, 1)
        if not isinstance(freeze, Collection) or any(x not in self.players for x in freeze):
            raise ValueError(f"freeze must be a list of this trainer's players, not {freeze!r}")
        self.log._reserve(iterations)
        learners = [number for number, player in enumerate(self.players) if player not in freeze]
        total = np.zeros(self.game.num_players)
        shown = progress and sys.stderr.isatty()  # Even a hidden bar slows a small game.
        for _ in _with_bar(range(iterations)) if shown else range(iterations):
            total += self._iterate(learners)
        return total / iterations

    @property
    def average_payoffs(self) -> Floats:
        """[players]: the mean of the games of all calls."""
        return self._payoff_sums / max(self.iterations, 1)

    def solution(self) -> Solution:
        """The average strategies of all calls, which are what converges, and their exact value."""
        return self.game._solution(self._averages() if self.iterations else self._strategies())

    def _iterate(self, learners: list[int]) -> Floats:
        game, strategies = self.game, self._strategies()
        plans = list(map(Seat.plan, game.seats, strategies))
        for player, total, plan in zip(self.players, self._plan_sums, plans, strict=True):
            total += player.weight(self.iterations + 1) * plan[:-1]
        if self._sampled:
            pairs = zip(game.seats, strategies, strict=True)
            plans = [seat.plan(seat.sample(strategy, self._rng)) for seat, strategy in pairs]
        # One ending is drawn by its probability. It counts only for the payoffs and the log.
        reach = np.cumsum(game._reach(plans))
        terminal = int(np.searchsorted(reach, self._rng.random() * reach[-1], side="right"))
        if self.log._wants(self.iterations):
            self.log._add(Entry(self.iterations, terminal, strategies, self._averages()))
        self._payoff_sums += game._payoffs[:, terminal]
        self.iterations += 1

        for number in learners:
            player, seat = self.players[number], game.seats[number]
            player.update(seat.regrets(strategies[number], game._gains(number, plans)))
            if not self._sampled:  # Alternating updates converge much sooner than joint ones.
                plans[number] = seat.plan(self._strategy(number))
        return game._payoffs[:, terminal]

    def _strategies(self) -> list[Floats]:
        return [self._strategy(number) for number in range(len(self.players))]

    def _strategy(self, number: int) -> Floats:
        seat, strategy = self.game.seats[number], np.array(self.players[number].strategy, float)
        if strategy.shape != (seat.size,) or not np.all(
            (strategy >= 0) & (np.abs(seat.totals(strategy) - 1) < 1e-6)
        ):
            raise Error(f"the strategy of {self._names[number]} is no distribution: {strategy}")
        return strategy

    def _averages(self) -> list[Floats]:
        return list(map(Seat.normalised, self.game.seats, self._plan_sums))


def solve(game: Game, iterations: int = 1000) -> Solution:
    """CFR+ in every seat. It nears a Nash equilibrium in two-player zero-sum games."""
    trainer = Trainer(game, [CFRPlus() for _ in getattr(game, "seats", ())], log_every=None)
    trainer.train(iterations, progress=False)
    return trainer.solution()


def _with_bar(steps: range) -> Iterable[int]:
    from pymcts._support.terminal import progress  # It imports rich.

    with progress("Training", len(steps)) as bar:
        for step in steps:
            yield step
            bar.advance()
