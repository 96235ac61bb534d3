"""The speed of the built-in chess."""

import pytest
from workloads import plain, simulations_of, trivial

import pymcts
from pymcts import _core
from pymcts.games.chess import USUAL_START

KIWIPETE = "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq -"


@pytest.mark.parametrize(("fen", "depth"), [(USUAL_START, 6), (KIWIPETE, 5)], ids=["start", "busy"])
def test_perft_counts_100_million_nodes_a_second(race, target, fen, depth):
    rates = race({"nodes": lambda: _core.chess_perft(fen, depth)}, rounds=3)
    target(rates["nodes"] / 1e8, 1, rates)


@pytest.mark.filterwarnings("ignore:a tenth or more")
def test_self_play_against_openspiels_chess(race, target):
    def play(name, games):
        game, moves = pymcts.make_game(name), pymcts.PlayConfig(max_moves=100)
        options = {"games": games, "batch_size": games, "threads": 1, "seed": 0, "play": moves}
        return simulations_of(pymcts.self_play(game, trivial(game, games), plain(32), **options))

    ways = {"built in": lambda: play("chess", 64), "OpenSpiel": lambda: play("openspiel:chess", 8)}
    rates = race(ways, rounds=3)
    target(rates["built in"] / rates["OpenSpiel"], 50, rates, floor=25)
