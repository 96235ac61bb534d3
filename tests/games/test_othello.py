import random

import pytest

from pymcts import check_game, make_game


def test_perft_to_depth_9_where_the_first_passes_come(perft):
    game = make_game("othello")
    counts = [perft(game, depth, chains_from=65) for depth in (1, 2, 3, 4, 5, 6, 9)]
    assert counts == [4, 12, 56, 244, 1396, 8200, 3_005_288]


def flips(cells, size, action, stone):
    """The rule, cell by cell."""
    found = []
    for down, right in [(d, r) for d in (-1, 0, 1) for r in (-1, 0, 1) if d or r]:
        (row, column), run = divmod(action, size), []
        while 0 <= (row := row + down) < size and 0 <= (column := column + right) < size:
            if cells[row * size + column] in (".", stone):
                found += run if cells[row * size + column] == stone else []
                break
            run.append(row * size + column)
    return found if cells[action] == "." else []


def test_the_small_board_follows_the_rules_through_passes_and_draws():
    game, rng, passes, results = make_game("othello:size=6"), random.Random(0), 0, set()
    for _ in range(60):
        state = game.initial_state()
        cells = [mark for mark in game.render(state) if mark in "XO."]
        while not game.is_terminal(state):
            stone = "XO"[game.player(state)]
            legal = [cell for cell in range(36) if flips(cells, 6, cell, stone)] or [36]
            assert list(game.legal_actions(state)) == legal
            action = rng.choice(legal)
            passes += action == 36
            for cell in [] if action == 36 else [action, *flips(cells, 6, action, stone)]:
                cells[cell] = stone
            state = game.next_state(state, action)
        assert not any(flips(cells, 6, cell, stone) for cell in range(36) for stone in "XO")
        result = (cells.count("X") > cells.count("O")) - (cells.count("X") < cells.count("O"))
        assert list(game.rewards(state)) == [result, -result]
        results.add(result)
    assert passes > 0
    assert results == {-1, 0, 1}


@pytest.mark.parametrize("size", [6, 8])
def test_othello_passes_the_checker(size):
    game = make_game(f"othello:size={size}")
    assert len(game.symmetries) == 4
    assert check_game(game, games=8).games == 8
