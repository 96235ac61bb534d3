from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session", autouse=True)
def plugin_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYMCTS_CACHE", str(tmp_path_factory.mktemp("plugins")))
        yield


@pytest.fixture(scope="session")
def perft():
    """Counts a native game's lines of `depth` turns; actions from `chains_from` may keep one."""

    def from_start(game, depth, chains_from):
        core = game.core  # which skips the checks of every argument

        def count(state, depth):
            total, mover = 0, core.player(state)
            for action in core.legal_actions(state):
                if depth == 1 and action < chains_from:
                    total += 1
                    continue
                child = core.next_state(state, action)
                left = depth - (core.player(child) != mover)
                total += count(child, left) if left else 1
            return total

        return count(core.initial_state(), depth)

    return from_start
