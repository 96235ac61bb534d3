"""Whist with twenty cards: follow suit if you can, spades are trumps, and partners sit opposite.

pymcts train examples/whist.py:Whist
"""

import numpy as np

import pymcts

SUITS, RANKS = "shdc", "TJQKA"  # Card c has the suit c // 5 and the rank c % 5.


def name(card):
    return RANKS[card % 5] + SUITS[card // 5]


def tricks(played):
    return [played[first : first + 4] for first in range(0, len(played), 4)]


def winner(trick):
    led = trick[0][1] // 5
    return max(trick, key=lambda play: (play[1] < 5, play[1] // 5 == led, play[1]))[0]


class Whist(pymcts.Game):
    """A state is (each seat's cards, the pairs of seat and card that have been played)."""

    num_players, num_actions, observation_shape = 4, 20, (162,)
    partnerships, zero_sum, value_range = ((0, 2), (1, 3)), True, (-5, 5)

    def initial_state(self):
        return (), ()

    def sample_outcome(self, state, rng):
        return rng.integers(2**31)  # The deal is this seed.

    def next_state(self, state, action):
        (hands, played), seat = state, self.player(state)
        if seat == pymcts.CHANCE:
            deck = np.random.default_rng(action).permutation(20).reshape(4, 5)
            return tuple(map(frozenset, deck.tolist())), ()
        return tuple(hand - {action} for hand in hands), (*played, (seat, action))

    def player(self, state):
        hands, played = state
        if not played:
            return 0 if hands else pymcts.CHANCE
        return (played[-1][0] + 1) % 4 if len(played) % 4 else winner(played[-4:])

    def legal_actions(self, state):
        hand, played = sorted(state[0][self.player(state)]), state[1]
        led = played[-(len(played) % 4)][1] // 5 if len(played) % 4 else None
        return [card for card in hand if card // 5 == led] or hand

    def is_terminal(self, state):
        return len(state[1]) == 20

    def rewards(self, state):
        won = [winner(trick) % 2 for trick in tricks(state[1])] if self.is_terminal(state) else []
        return [won.count(side) - won.count(1 - side) for side in (0, 1, 0, 1)]

    def information(self, state, seat):
        return state[0][seat], state[1]

    def resample(self, state, seat, rng):
        """Deals the unseen cards again, until nobody holds a suit that they failed to follow."""
        hands, played = state
        led = [played[ply - ply % 4][1] // 5 for ply in range(len(played))]
        voids = {(who, led[ply]) for ply, (who, card) in enumerate(played) if card // 5 != led[ply]}
        owners = [who for who in range(4) if who != seat for _ in hands[who]]
        unseen = sorted(frozenset().union(*hands) - hands[seat])
        while True:
            rng.shuffle(unseen)
            dealt = list(zip(owners, unseen, strict=True))
            if not any((who, card // 5) in voids for who, card in dealt):
                new = [frozenset(card for who, card in dealt if who == each) for each in range(4)]
                return (*new[:seat], hands[seat], *new[seat + 1 :]), played

    def observe(self, state):
        """The mover's cards; those that each seat has played; this trick's; each side's tricks."""
        (hands, played), mover = state, self.player(state)
        seen, done = np.zeros(162, np.float32), len(played) // 4 * 4
        seen[list(hands[mover])] = 1
        for ply, (seat, card) in enumerate(played):
            seen[20 * (1 + (seat - mover) % 4 + 3 * (ply >= done)) + card] = 1
        for trick in tricks(played[:done]):
            seen[160 + (winner(trick) - mover) % 2] += 1
        return seen

    def render_information(self, state, seat):
        rows = ["  ".join(f"{who}: {name(card)}" for who, card in row) for row in tricks(state[1])]
        return "\n".join([*rows, "Your cards: " + " ".join(map(name, sorted(state[0][seat])))])

    def action_name(self, state, action):
        return name(action) if state[0] else str(action)
