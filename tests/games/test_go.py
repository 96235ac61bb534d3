import random
from collections import Counter

import numpy as np
import pyspiel
import pytest

import pymcts
from pymcts import check_game, make_game
from pymcts.games.go import black_lead
from pymcts.games.notation import move_names, play_moves
from pymcts.games.playthrough import Playthrough

OWN, ENEMY, EMPTY, ATARI, TWO, THREE, BARRED, LAST, EARLIER, OURS, THEIRS, PASSED, WHITE = range(13)


def position(moves, name="go:size=5"):
    return play_moves(Playthrough.start(make_game(name)), moves)


def marked(line, plane):
    """The names of the points that are set in that plane."""
    points = np.flatnonzero(line.game.observe(line.state)[plane])
    return {line.game.action_name(line.state, point) for point in points}


def board_of(state, size):
    """OpenSpiel's, in our order of points."""
    black, white = np.reshape(state.observation_tensor(0), (4, size, size))[:2, ::-1]
    return "".join(np.where(black, "X", np.where(white, "O", ".")).flat)


def compare_with_openspiel(size, komi, games, seed):
    """OpenSpiel bars only the simple ko, so it may allow more moves: those that repeat a board."""
    ours, rng, seen = make_game(f"go:size={size},komi={komi}"), random.Random(seed), Counter()
    settings = {"board_size": size, "komi": komi, "max_game_length": 3 * size * size}
    theirs = pyspiel.load_game("go", settings)
    turned = [*np.arange(size * size).reshape(size, size)[::-1].flat, size * size]
    for _ in range(games):
        state, other, boards = ours.initial_state(), theirs.new_initial_state(), set()
        while not ours.is_terminal(state):
            assert not other.is_terminal()
            boards.add(ours.grid_cells(state))
            legal, wider = ours.legal_actions(state), {turned[a] for a in other.legal_actions()}
            assert wider.issuperset(legal)
            for action in wider.difference(legal):
                assert board_of(other.child(turned[action]), size) in boards
                seen["superko"] += 1
            action = rng.choice(legal)
            state = ours.next_state(state, action)
            other.apply_action(turned[action])
            assert action == size * size or ours.grid_cells(state) not in boards
        assert ours.grid_cells(state) == board_of(other, size)
        assert other.is_terminal()
        assert ours.rewards(state) == other.returns()
        assert np.sign(black_lead(ours, state)) == other.returns()[0]
        seen[other.returns()[0]] += 1
    return seen


def test_the_small_board_agrees_with_openspiel_through_superko_and_draws():
    seen = compare_with_openspiel(5, 1.0, games=400, seed=0)
    assert seen.keys() == {"superko", -1, 0, 1}


@pytest.mark.parametrize(("size", "games"), [(8, 10), (9, 20), (11, 4), (12, 3), (19, 1)])
def test_larger_boards_agree_with_openspiel(size, games):
    assert compare_with_openspiel(size, 7.5, games, seed=size).total() >= games


@pytest.mark.slow
@pytest.mark.parametrize(("size", "komi", "games"), [(5, 0.0, 2000), (7, 3.0, 500), (9, 7.5, 500)])
def test_thousands_of_games_agree_with_openspiel(size, komi, games):
    assert compare_with_openspiel(size, komi, games, seed=1).keys() >= {-1, 1}


@pytest.mark.parametrize("size", [5, 9, 13])
def test_go_passes_the_checker(size):
    game = make_game(f"go:size={size}")
    assert len(game.symmetries) == 8
    assert check_game(game, games=2).games == 2


def test_a_ko_can_be_retaken_only_after_a_threat():
    ko = position("B3 D4 C4 D2 C2 E3 D3 C3")
    assert marked(ko, BARRED) == {"D3"}
    assert "D3" not in move_names(ko).values()
    assert "D3" in move_names(play_moves(ko, "A5 A1")).values()


def test_suicide_is_illegal_unless_it_captures():
    assert "A1" not in move_names(position("A2 E5 B1")).values()
    line = position("A2 A3 B1 B2 E5 A1")
    assert marked(line, OWN) == {"B1", "E5"}


def test_the_planes_show_liberties_recent_moves_and_territory():
    line = position("A2 A3 B1 E5 C3")
    assert (marked(line, OWN), marked(line, ENEMY)) == ({"A3", "E5"}, {"A2", "B1", "C3"})
    assert (marked(line, TWO), marked(line, THREE)) == ({"A2", "A3", "E5"}, {"B1"})
    assert (marked(line, LAST), marked(line, EARLIER)) == ({"C3"}, {"E5"})
    assert (marked(line, OURS), marked(line, THEIRS)) == (set(), {"A1"})
    assert [len(marked(line, plane)) for plane in (EMPTY, ATARI, PASSED, WHITE)] == [20, 0, 0, 25]
    passed = play_moves(line, "pass")
    assert [len(marked(passed, plane)) for plane in (LAST, PASSED, WHITE)] == [0, 25, 0]
    assert marked(position("A1 A2"), ATARI) == {"A1"}


@pytest.mark.parametrize(("komi", "result"), [(24.5, 1), (25, 0), (-3, 1), ("25.0", 0), (100, -1)])
def test_komi_is_added_to_the_area_of_white(komi, result):
    assert position("C3 pass pass", f"go:size=5,komi={komi}").returns == (result, -result)


@pytest.mark.parametrize("options", ["size=4", "size=20", "komi=a", "komi=nan", "komi=1e10"])
def test_odd_options_are_refused(options):
    with pytest.raises(ValueError, match=r"must be a (whole )?number from"):
        make_game(f"go:{options}")


def test_the_solver_passes_to_win_and_never_to_lose():
    winning = position("C3 pass")
    search = pymcts.MCTS(winning.game, pymcts.Uniform(), pymcts.SearchConfig(100), seed=0).search
    assert (search(winning.state).action, search(winning.state).proven) == (25, 1)
    assert search(position("C3").state).policy[25] == 0


def test_rollouts_fill_no_eyes():
    """Black owns the board with two eyes. Filling either would lose everything."""
    eyes = {"A1", "E5"}
    points = [column + row for column in "ABCDE" for row in "12345" if column + row not in eyes]
    line = position(" pass ".join(points))
    config = pymcts.SearchConfig(0, solver=False)
    result = pymcts.MCTS(line.game, pymcts.Rollout(200), config, seed=0).search(line.state)
    assert result.value == -1
