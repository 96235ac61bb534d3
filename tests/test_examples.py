"""The examples that are programs run, and use only public names."""

import ast
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*words):
    done = subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("bot", r"mine against uct:100: \+\d+"),
        ("frozen_lake", r"won 1\d of 20"),
        ("heuristic", r"heuristic against uct:50: \+\d+"),
        ("live_analysis", r"stopped by stop\nseat 0 to move"),
        pytest.param("own_loop", r"trained against untrained: \+[6-9]\d", marks=pytest.mark.slow),
        ("formula", r"error 0\.\d+ with .*x"),
        ("own_rule", r"slower_decay against puct: \+\d+"),
    ],
)
def test_an_example_runs(name, output):
    assert re.search(output, run(f"examples/{name}.py"))


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_an_example_opens_no_private_name(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pymcts"):
            assert {each.name for each in node.names} <= {*import_module(node.module).__all__}
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            assert not re.match("_[a-z]", node.attr)
