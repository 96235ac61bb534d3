"""Observations for OpenSpiel's Oh Hell and Hearts, from the mover's seat.

OpenSpiel's own tensors record each trick in a place of its own, and a net learns little from them.
Here the deck is a board of ranks by suits, so that what a net learns of one card holds for all.
A plane, like any set of cards, is an int with the bit `rank * suits + suit` for each card.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymcts.games.game import Symmetry


class Table(NamedTuple):
    """What everyone has seen of the play. The lists by seat begin with the mover."""

    won: list[int]
    """The cards in the tricks that each seat has taken."""
    voids: list[int]
    """The suits that it has failed to follow, a bit for each."""
    trick: Sequence[int]
    best: int
    """The index in `trick` of the card that is winning it."""


def replay_tricks(plays: Sequence[int], seats: int, suits: int, trumps: int | None) -> Table:
    won, voids = [0] * seats, [0] * seats
    leader = 0
    for start in range(0, len(plays) + 1, seats):
        trick, best, cards = plays[start : start + seats], 0, 0
        for turn, card in enumerate(trick):
            cards |= 1 << card
            suit, top = card % suits, trick[best]
            if suit != trick[0] % suits:
                voids[(leader + turn) % seats] |= 1 << trick[0] % suits
            if card > top if suit == top % suits else suit == trumps:
                best = turn
        if len(trick) == seats:
            leader = (leader + best) % seats
            won[leader] |= cards
    mover = (leader + len(trick)) % seats
    return Table(won[mover:] + won[:mover], voids[mover:] + voids[:mover], trick, best)


class TrickObserver(ABC):
    def __init__(self, game: Any, suits: int, ranks: int) -> None:
        self._seats, self._suits, self._ranks = game.num_players(), suits, ranks
        self._deck, self._num_actions = suits * ranks, game.num_distinct_actions()
        self._all = (1 << self._deck) - 1
        self._of_suit = [_cards(range(suit, self._deck, suits)) for suit in range(suits)]
        self._heights = [self._all & ~self._rows(ranks * n // 13) for n in (3, 6, 9, 11, 12)]
        state = game.new_initial_state()
        while state.is_chance_node():
            state.apply_action(state.legal_actions()[0])
        self.shape = [len(self._planes(state)), ranks, suits]

    def __call__(self, state: Any) -> NDArray[np.uint8]:
        planes = self._planes(state) if state.is_player_node() else [0] * self.shape[0]
        packed = np.array(planes, "<u8").view(np.uint8).reshape(-1, 8)
        return np.unpackbits(packed, 1, self._deck, "little").ravel()

    def symmetries(self, shape: Sequence[int]) -> list[Symmetry]:
        return []

    @abstractmethod
    def _planes(self, state: Any) -> list[int]: ...

    def _rows(self, count: int) -> int:
        """A number, as a plane with so many of its rows filled."""
        return self._all & (1 << count * self._suits) - 1

    def _play_planes(self, state: Any, table: Table, own: int, out: int, trumps: int) -> list[int]:
        """`own` is the mover's hand before the play, and `out` is seen to be out of the game."""
        trick, every, suits = table.trick, self._all, self._of_suit
        on_table = _cards(trick)
        gone = sum(table.won) | on_table | out
        hand, unseen = own & ~gone, every & ~(own | gone)
        legal = _cards(state.legal_actions()) & every
        masters = losers = winners = 0
        for suit in suits:
            masters |= _above(hand & suit, unseen & suit)
            others = unseen & suit
            losers |= hand & suit & (others & -others) - 1
        if trick:
            suit = suits[trick[table.best] % self._suits]
            winners = legal & (_above(suit, 1 << trick[table.best]) | trumps & ~suit)
        facts = not trick, len(trick) == self._seats - 1, winners > 0, winners == legal
        return [
            *(hand, unseen, legal, on_table, masters, losers, winners),
            *(hand & cards for cards in self._heights),
            sum(suit for suit in suits if (hand & suit).bit_count() <= 1),
            sum(suit for suit in suits if (hand & suit).bit_count() <= 3),
            *(voids * suits[0] for voids in table.voids[1:]),
            *(every * fact for fact in facts),
        ]


class OhHellObserver(TrickObserver):
    def __init__(self, game: Any) -> None:
        parameters = game.get_parameters()
        super().__init__(game, parameters["num_suits"], parameters["num_cards_per_suit"])

    def symmetries(self, shape: Sequence[int]) -> list[Symmetry]:
        """Any suit may be trumps, so all are alike."""
        entries = np.arange(np.prod(shape)).reshape(shape)
        bids = np.arange(self._deck, self._num_actions)
        return [
            Symmetry(entries[..., order], np.append(entries[0][:, order], bids))
            for order in permutations(range(self._suits))
        ]

    def _planes(self, state: Any) -> list[int]:
        seats, every = self._seats, self._all
        tricks, dealer, *moves = state.history()
        mover, end_of_deal = state.current_player(), tricks * seats
        upcard, *later = moves[end_of_deal:]
        bids, plays, suit = later[:seats], later[seats:], upcard % self._suits
        own, trumps = _cards(moves[mover:end_of_deal:seats]), self._of_suit[suit]
        table, left = replay_tricks(plays, seats, self._suits, suit), tricks - len(plays) // seats
        planes = self._play_planes(state, table, own, 1 << upcard, trumps)
        planes += trumps, planes[0] & trumps, *(every * (left > n) for n in (2, 5, 9))
        for offset, cards in enumerate(table.won):
            turn, won = (mover + offset - dealer - 1) % seats, cards.bit_count() // seats
            has_bid = turn < len(bids)
            needs = bids[turn] - self._deck - won if has_bid else -1
            facts = has_bid, 0 <= needs <= left, needs > 0, 2 * needs > left
            planes += self._rows(won), self._rows(max(needs, 0)), *(every * x for x in facts)
        return planes


class HeartsObserver(TrickObserver):
    _HEARTS, _QUEEN_OF_SPADES, _JACK_OF_DIAMONDS = 2, 1 << 43, 1 << 37

    def __init__(self, game: Any) -> None:
        super().__init__(game, suits=4, ranks=13)

    def _planes(self, state: Any) -> list[int]:
        direction, *moves = state.history()
        mover, end_of_passes = state.current_player(), 64 if direction else 52
        passes, plays = moves[52:end_of_passes], moves[end_of_passes:]
        given, taken = (
            _cards(passes[3 * seat : 3 * seat + 3]) for seat in (mover, (mover - direction) % 4)
        )
        is_passing = len(moves) < end_of_passes
        own = _cards(moves[mover:52:4]) & ~given | (0 if is_passing else taken)
        table, hearts = replay_tricks(plays, 4, 4, None), self._of_suit[self._HEARTS]
        queen, every = self._QUEEN_OF_SPADES, self._all
        planes = self._play_planes(state, table, own, 0, 0)
        hand, unseen, _, on_table = planes[:4]
        planes += hearts, self._of_suit[3], queen, given & unseen, every * is_passing
        planes += (every * bool(cards & queen) for cards in (hand, unseen, on_table))
        planes += (every * bool(on_table & hearts),)
        for cards in table.won:
            planes += cards & (hearts | self._JACK_OF_DIAMONDS), every * bool(cards & queen)
        return planes


OBSERVERS = {"oh_hell": OhHellObserver, "hearts": HeartsObserver}


def _cards(cards: Iterable[int]) -> int:
    bits = 0
    for card in cards:
        bits |= 1 << card
    return bits


def _above(cards: int, others: int) -> int:
    return cards >> others.bit_length() << others.bit_length()
