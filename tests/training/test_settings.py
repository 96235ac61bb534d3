import re
from dataclasses import fields

import pytest

from pymcts import PUCT, UCT, Gumbel, SearchConfig, make_game
from pymcts.errors import FileError
from pymcts.games import native
from pymcts.games.registry import describe_game
from pymcts.nn.model import Model
from pymcts.nn.symmetry import Symmetries
from pymcts.search import Dirichlet, PlayConfig
from pymcts.settings import parse_assignments, read_toml
from pymcts.training import recipes
from pymcts.training.config import TrainConfig
from pymcts.training.folder import RunFolder
from pymcts.training.resolve import model_spec, resolve_config


def configure(*assignments):
    return TrainConfig.from_tables({"game": "g"}, parse_assignments(assignments))


def resolve(tmp_path, name, source=None, *changes):
    game = make_game(name)
    return resolve_config(game, describe_game(game), RunFolder(tmp_path / "run"), source, *changes)


def test_every_engine_setting_is_offered():
    table = configure().model_dump()
    assert list(table["search"]) == [field.name for field in fields(SearchConfig)]
    assert list(table["play"]) == [field.name for field in fields(PlayConfig)]


def test_rules_are_chosen_by_name_and_forget_the_last_ones_settings():
    assert configure("search.rule.c=2").search.rule == PUCT(2)
    assert configure("search.rule={name='puct', c=2}", "search.rule.name=uct").search.rule == UCT()
    chosen = configure("search.rule.c=2", "search.rule=gumbel", "search.rule.considered=4")
    assert chosen.search.rule == Gumbel(considered=4)


def test_another_optimizer_keeps_the_rest_of_its_table():
    assert configure("optimizer={name='adam', steps=9}", "optimizer.name=sgd").optimizer.steps == 9


def test_a_written_config_reads_back_equal(tmp_path):
    config = configure(
        "search.noise={weight=0.1, losing_weight=0.4}",
        "play.move_noise.alpha=0.3",
        "play.first_moves=[1, 2]",
        "data.window_iterations=none",
        "stages=[{iteration=3, optimizer.steps=9, data.merge='none'}]",
    )
    assert config.search.noise == Dirichlet(0.1, losing_weight=0.4)
    assert config.data.window_iterations is None
    config.write(tmp_path / "config.toml")
    assert TrainConfig.from_tables(read_toml(tmp_path / "config.toml")) == config


def test_stages_apply_from_their_iteration_on():
    config = configure(
        "stages=[{iteration=9, optimizer.steps=7}, {iteration=5, data.window_samples=900}]"
    )
    found = [(config.at(i).data.window_samples, config.at(i).optimizer.steps) for i in (4, 5, 9)]
    assert found == [(None, None), (900, None), (900, 7)]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("optimiser.rate=1", "did you mean 'optimizer'?"),
        (
            "search.simulation=1",
            "search: unknown setting 'simulation'; did you mean 'simulations'?",
        ),
        ("search.simulations=1.5", "simulations must be a whole number"),
        ("search.rule=best", "rule must be one of puct, uct, gumbel"),
        ("net.blocks=true", "net.blocks: should be a valid integer"),
        ("net=3", "net: should be a table"),
        ("optimizer.rate=nan", "optimizer.rate: should be a finite number"),
        ("evaluation.gate=0.5", "greater than 0.5"),
        ("data.window_samples=100", "must be at least data.warm_up and optimizer.batch_size"),
        ("stages=[{iteration=2, net.blocks=1}]", "unknown setting 'net'"),
        ("stages=[{optimizer.steps=1}]", "needs the iteration"),
        ("stages=[{iteration=2, optimizer.steps=0}]", "optimizer.steps"),
        ("net.blocks", "expected KEY=VALUE"),
    ],
)
def test_a_mistake_is_named_in_one_line(assignment, message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        configure(assignment)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    (path := tmp_path / "a.toml").write_text("# é\n[net]\nblocks = 4\n", encoding, newline=newline)
    assert read_toml(path) == {"net": {"blocks": 4}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "a.toml has format version 2"),
        ("game = 'othello'", "a.toml is for othello, not connect4"),
        ("[net", "a.toml is not valid TOML"),
    ],
)
def test_an_unusable_file_is_refused(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(FileError, match=message):
        resolve(tmp_path, "connect4", tmp_path / "a.toml")


def test_a_file_left_in_a_new_run_folder_is_used_rather_than_overwritten(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/config.toml").write_text("net.blocks = 17")
    assert resolve(tmp_path, "connect4").net.blocks == 17


def test_a_board_size_has_its_own_recipe_under_the_users_changes(tmp_path, monkeypatch):
    files = {
        "gomoku": "blocks=5\nhidden=5\nstem=5",
        "gomoku8": "blocks=8\nhidden=8",
        "my": "hidden=1",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(f"[net]\n{text}")
        monkeypatch.setitem(recipes.RECIPES, name, tmp_path / name)
    assert resolve(tmp_path, "gomoku:size=9").net.blocks == 5
    net = resolve(tmp_path, "gomoku:size=8", tmp_path / "my", {"net.channels": 2}).net
    assert (net.stem, net.blocks, net.hidden, net.channels) == (5, 8, 1, 2)
    assert resolve(tmp_path, "gomoku:size=8", "my").net.stem == 3  # A named recipe stands alone.


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        *((name, None) for name in native.BUILTIN),
        ("gomoku:size=8", None),
        ("gomoku:size=8,planes=slap", "slap"),
        ("checkers", "nagibator"),
    ],
)
def test_each_recipe_builds_its_model(tmp_path, name, recipe):
    assert (recipe or name.partition(":")[0]) in recipes.RECIPES
    game = make_game(name)
    spec = model_spec(game, resolve(tmp_path, name, recipe), own_net=False)
    assert Model(spec, None, Symmetries.of(game)).spec.mismatch(game) is None
