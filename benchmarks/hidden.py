"""The search with hidden information, beside OpenSpiel's ISMCTSBot. Intervals are at 95%.

    python benchmarks/hidden.py random leduc_poker --deals 10000
    python benchmarks/hidden.py speed oh_hell --deals 10
    python benchmarks/hidden.py match oh_hell runs/oh_hell:100 ismcts:1000
    python benchmarks/hidden.py exploitability kuhn_poker runs/kuhn:100,temperature=1

A player is one of pymcts's, or `ismcts:N`: OpenSpiel's C++ bot, playing its most visited move.
In oh_hell, that bot's worlds give away which cards are undealt. `blind:N` is OpenSpiel's Python
bot with the worlds that pymcts draws.
"""

import argparse
import random
import statistics
import time
from collections import defaultdict
from functools import partial
from itertools import chain
from timeit import timeit

import numpy as np
import pyspiel
from open_spiel.python import policy
from open_spiel.python.algorithms import ismcts, mcts
from open_spiel.python.algorithms.exploitability import exploitability

import pymcts
from pymcts.arena import Match, Player, make_player, play_match
from pymcts.games.adapters.openspiel_worlds import world_drawer
from pymcts.games.playthrough import Playthrough

UCT_C = {"kuhn_poker": 2}  # Otherwise 13, which is half the range of the other games' returns.


def player(spec: str, game: pymcts.Game) -> Player:
    name, _, simulations = spec.partition(":")
    if name not in ("ismcts", "blind"):
        return make_player(spec, game)
    c, final = UCT_C.get(game.name, 13), pyspiel.ISMCTSFinalPolicyType.MAX_VISIT_COUNT
    bot = pyspiel.ISMCTSBot(0, pyspiel.RandomRolloutEvaluator(1, 0), c, int(simulations), -1, final)
    if name == "blind":
        spiel, rng = pyspiel.load_game(game.name), np.random.RandomState(0)
        rollouts, draw = mcts.RandomRolloutEvaluator(1, rng), world_drawer(spiel)
        bot = ismcts.ISMCTSBot(spiel, rollouts, c, int(simulations), random_state=rng)
        bot.set_resampler(lambda state, seat: draw(state, seat, int(rng.randint(2**31))))
    return Player(spec, choose=lambda position: bot.step(position.state))


def interval(numbers: list[float]) -> str:
    margin = 1.96 * statistics.stdev(numbers) / len(numbers) ** 0.5
    return f"{statistics.fmean(numbers):.3f} ± {margin:.3f}"


def returns_alone(match: Match, who: int) -> list[float]:
    """For each deal: the player's mean return where it has one seat, and the other all the rest."""
    returns = defaultdict(list)
    for game in match.records:
        if game.lineup.count(who) == 1:
            returns[game.opening].append(game.returns[game.lineup.index(who)])
    return list(map(statistics.fmean, returns.values()))


def play(game: pymcts.Game, first: str, second: str, deals: int) -> Match:
    games = deals * (2 if game.num_players == 2 else 2 * game.num_players)
    began = time.perf_counter()
    match = play_match(game, player(first, game), player(second, game), games=games, threads=1)
    print(f"{match}, in {time.perf_counter() - began:.0f} s")
    return match


def against_random(game: pymcts.Game, specs: list[str], deals: int) -> None:
    """Both get the same deals."""
    ours, theirs = (returns_alone(play(game, spec, "random", deals), 0) for spec in specs)
    leads = [a - b for a, b in zip(ours, theirs, strict=True)]
    print(f"mean returns: {interval(ours)} and {interval(theirs)}; lead {interval(leads)}")


def lead(match: Match) -> str:
    """The first player's mean return in a seat, less the second's."""
    leads = defaultdict(list)
    for record in match.records:
        seats = zip(record.lineup, record.returns, strict=True)
        leads[record.opening] += (2 * value * (1 - 2 * who) for who, value in seats)
    return interval(list(map(statistics.fmean, leads.values())))


def head_to_head(game: pymcts.Game, specs: list[str], deals: int) -> None:
    print(f"lead: {lead(play(game, *specs, deals))}")


def speed(game: pymcts.Game, specs: list[str], deals: int) -> None:
    """In the positions of random games, in turn with OpenSpiel's Python bot."""
    rng, (_, _, count) = random.Random(0), specs[0].partition(":")
    games = [Playthrough.start(game).at_random(rng, 1000) for _ in range(deals)]
    lines = [x for x in chain(*games) if x.mover != pymcts.CHANCE and len(x.options()) > 1]
    chosen, spiel = make_player(specs[0], game), pyspiel.load_game(game.name)
    ours = pymcts.MCTS(game, chosen.evaluator, chosen.config, seed=0, threads=1)
    theirs = ismcts.ISMCTSBot(spiel, mcts.RandomRolloutEvaluator(), 13, int(count))
    seconds = np.zeros(2)
    for line in lines:
        seconds += (
            timeit(partial(ours.search, line.state), number=1),
            timeit(partial(theirs.step, line.state.state), number=1),
        )
    own, other = int(count) * len(lines) / seconds
    print(f"simulations a second: {own:,.0f} and {other:,.0f}, {own / other:.1f}x")


def exploit(game: pymcts.Game, specs: list[str], searches: int) -> None:
    """A player's strategy is the share of its searches, by seed, that play each move."""
    states, lines = {}, [Playthrough.start(game)]
    while lines:
        line = lines.pop()
        lines += map(line.after, line.options())
        if line.mover not in (None, pymcts.CHANCE):
            states[game.information(line.state, line.mover)] = line.state
    spiel = pyspiel.load_game(game.name)
    for spec in specs:
        chosen, table = make_player(spec, game), policy.TabularPolicy(spiel)
        search = pymcts.MCTS(game, chosen.evaluator, chosen.config, seed=0, threads=1)
        for information, state in states.items():
            actions = [result.action for result in search.search_many([state] * searches)]
            shares = np.bincount(actions, minlength=game.num_actions) / searches
            table.policy_for_key(information)[:] = shares
        print(f"{spec}: exploitability {exploitability(spiel, table):.3f}")


def main() -> None:
    works = {
        "random": against_random,
        "speed": speed,
        "match": head_to_head,
        "exploitability": exploit,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", choices=works)
    parser.add_argument("game")
    parser.add_argument("players", nargs="*", default=["uct:100", "ismcts:100"])
    parser.add_argument("--deals", type=int, default=100, help="or searches of each position")
    options = parser.parse_args()
    game = pymcts.make_game(f"openspiel:{options.game}")
    works[options.work](game, options.players, options.deals)


if __name__ == "__main__":
    main()
