import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Ground truth (perft counts, solved positions), which is not in the repository."""
    folder = Path(os.environ.get("PYMCTS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no ground truth in {folder}; set PYMCTS_DATA")
    return folder


@pytest.fixture(scope="session")
def debian_program():
    """Finds a program for the tests of `make test-programs`. Debian keeps its games apart."""

    def find(name):
        path = shutil.which(name) or shutil.which(name, path="/usr/games")
        assert path, f"{name} is not installed; docs/contributing.md lists the packages"
        return path

    return find
