"""The players of a game: fixed strategies, and learners that keep regrets."""

from abc import ABC, abstractmethod

import numpy as np

from pymcts.regret.game import Strategy, flatten
from pymcts.regret.sequence_form import Floats, Seat


class Player(ABC):
    """Subclass it to plug in another learner. Arrays have an entry per action of each infostate."""

    seat: Seat
    strategy: Floats

    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def sit(self, seat: Seat) -> None:
        """Called by a new trainer: start afresh, from the uniform strategy."""
        self.seat = seat
        self.strategy = seat.normalised(np.ones(seat.size))

    @abstractmethod
    def update(self, regrets: Floats) -> None:
        """Learns from one iteration's counterfactual regrets, by setting `strategy`."""

    def weight(self, iteration: int) -> float:
        """How much an iteration, counted from 1, adds to the average strategy."""
        return 1.0


class FixedStrategy(Player):
    def __init__(self, strategy: Strategy, name: str | None = None) -> None:
        super().__init__(name)
        self._given = strategy

    def sit(self, seat: Seat) -> None:
        self.seat = seat
        self.strategy = flatten(seat, self._given)

    def update(self, regrets: Floats) -> None:
        """Learns nothing."""


class RegretMatching(Player):
    """Plays in proportion to the positive sums of regret (Hart and Mas-Colell, 2000)."""

    def sit(self, seat: Seat) -> None:
        super().sit(seat)
        self.regrets = np.zeros(seat.size)

    def update(self, regrets: Floats) -> None:
        self.regrets += regrets
        self.strategy = self.seat.normalised(np.maximum(self.regrets, 0))


class RegretMatchingPlus(RegretMatching):
    """Keeps each sum of regrets at zero or above, so an action that turns good is soon played."""

    def update(self, regrets: Floats) -> None:
        super().update(regrets)
        np.maximum(self.regrets, 0, out=self.regrets)


class CFR(RegretMatching):
    """Regret matching at every infostate (Zinkevich et al., 2007). Only the name differs."""


class CFRPlus(RegretMatchingPlus):
    """The plus rule at every infostate, with later iterations counting more (Tammelin, 2014)."""

    def weight(self, iteration: int) -> float:
        return float(iteration)
