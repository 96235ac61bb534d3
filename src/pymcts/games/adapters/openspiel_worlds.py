"""Draws worlds for OpenSpiel's games. In three of them, its own draws keep some of the truth."""

import random
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import pyspiel

_HEARTS_DEAL = slice(1, 53)  # of the history, which begins with the direction of passing
_HEARTS_PASSES = 12
_EUCHRE_CARDS, _EUCHRE_HAND = 24, 5
_EUCHRE_UPCARD = 21  # an index into the history, which begins with the dealer
_EUCHRE_PARTNER_CHOICES = 29, 30  # to go alone or not, which is said just after any discard


def world_drawer(game: Any) -> Callable[[Any, int, int], Any]:
    """A function from a state, a seat and a seed of 31 bits to a world."""
    mended = {"euchre": _euchre_world, "hearts": _hearts_world, "oh_hell": _oh_hell_world}
    return mended.get(game.get_type().short_name, _world)


def _world(state: Any, seat: int, seed: int) -> Any:
    return state.resample_from_infostate(seat, pyspiel.UniformProbabilitySampler(seed, 0.0, 1.0))


def _hearts_world(state: Any, seat: int, seed: int) -> Any:
    """While cards are being passed, OpenSpiel keeps those that are on their way to the seat."""
    history = state.history()
    direction, deal, passes = history[0], history[_HEARTS_DEAL], history[_HEARTS_DEAL.stop :]
    if not direction or len(passes) >= _HEARTS_PASSES:
        return _world(state, seat, seed)
    own = sorted(deal[seat::4])
    unseen = iter(_shuffled(sorted({*deal} - {*own}), random.Random(seed)))
    deal = [own[number // 4] if number % 4 == seat else next(unseen) for number in range(52)]
    # Each seat passes three cards in turn. The others' hands are shuffled, so their first will do.
    passes = [
        card if number // 3 == seat else deal[number // 3 + 4 * (number % 3)]
        for number, card in enumerate(passes)
    ]
    return _replayed(state.get_game(), [direction, *deal, *passes])


def _euchre_world(state: Any, seat: int, seed: int) -> Any:
    """OpenSpiel keeps the undealt cards and the dealer's discard, which no information has."""
    history, rng = state.history(), random.Random(seed)
    dealer, upcard, later = history[0], history[_EUCHRE_UPCARD], history[_EUCHRE_UPCARD + 1 :]
    choice = next(
        (n for n, move in enumerate(later) if move in _EUCHRE_PARTNER_CHOICES), len(later)
    )
    discards = [n for n in range(choice) if later[n] < _EUCHRE_CARDS]
    hands: list[list[int]] = [[] for _ in range(4)]  # from the dealer, who gets the first card
    for play in state.full_history()[_EUCHRE_UPCARD + 1 + choice :]:
        if play.action < _EUCHRE_CARDS and play.action != upcard:
            hands[(play.player - dealer) % 4].append(play.action)
    own = {*history[1 + (seat - dealer) % 4 : _EUCHRE_UPCARD : 4]}
    hands[(seat - dealer) % 4] = sorted(own - {later[number] for number in discards})
    unseen = sorted({*range(_EUCHRE_CARDS)}.difference([upcard], *hands))
    while True:  # until nobody holds a card that they would have had to play
        stock = iter(_shuffled(unseen, rng))
        full = [[*hand, *islice(stock, _EUCHRE_HAND - len(hand))] for hand in hands]
        for number in discards:
            later[number] = full[0][-1]
        moves = [dealer, *_in_turn(full), upcard, *later]
        if world := _replayed(state.get_game(), moves, checks=True):
            return world


class _Knowledge(NamedTuple):
    """A seat's, in Oh Hell."""

    before_deal: list[int]
    after_deal: list[int]
    hands: list[list[int]]
    """The cards that each seat is known to have been dealt."""
    ruled_out: list[set[int]]
    """Those of the suits that it has failed to follow."""
    unseen: list[int]


@lru_cache(maxsize=1024)  # A search draws many worlds from one state.
def _oh_hell_knowledge(name: str, moves: tuple[int, ...], seat: int) -> _Knowledge:
    game = pyspiel.load_game(name)
    state, history = _replayed(game, moves), list(moves)
    seats, suits = game.num_players(), game.get_parameters()["num_suits"]
    deck = range(game.max_chance_outcomes())
    trump = 2 + seats * history[0]  # The history begins with the number of tricks and the dealer.
    plays = state.full_history()[trump + 1 + seats :]
    hands: list[list[int]] = [[] for _ in range(seats)]
    ruled_out: list[set[int]] = [set() for _ in range(seats)]
    for number, play in enumerate(plays):
        hands[play.player].append(play.action)
        if (led := plays[number - number % seats].action % suits) != play.action % suits:
            ruled_out[play.player].update(deck[led::suits])
    hands[seat] = sorted(history[2 + seat : trump : seats])
    unseen = sorted({*deck}.difference([history[trump]], *hands))
    return _Knowledge(history[:2], history[trump:], hands, ruled_out, unseen)


def _oh_hell_world(state: Any, seat: int, seed: int) -> Any:
    """OpenSpiel keeps the undealt cards. Here, the seats with the most voids get cards first."""
    game, rng = state.get_game(), random.Random(seed)
    known = _oh_hell_knowledge(str(game), tuple(state.history()), seat)
    size, seats = known.before_deal[0], range(len(known.hands))
    while True:  # until no seat is left short
        full, stock = known.hands.copy(), known.unseen
        for who in sorted(seats, key=lambda who: -len(known.ruled_out[who])):
            if missing := size - len(full[who]):
                cards = _shuffled(sorted({*stock} - known.ruled_out[who]), rng)[:missing]
                full[who], stock = full[who] + cards, [*{*stock}.difference(cards)]
        if all(len(hand) == size for hand in full):
            return _replayed(game, [*known.before_deal, *_in_turn(full), *known.after_deal])


def _shuffled(cards: list[int], rng: random.Random) -> list[int]:
    """Twice as quick as `rng.sample`."""
    return sorted(cards, key=lambda _: rng.random())


def _in_turn(hands: list[list[int]]) -> Iterable[int]:
    return chain.from_iterable(zip(*hands, strict=True))


def _replayed(game: Any, history: Iterable[int], checks: bool = False) -> Any:
    """With `checks`, None if a move is illegal."""
    state = game.new_initial_state()
    for move in history:
        if checks and move not in state.legal_actions():
            return None
        state.apply_action(move)
    return state
