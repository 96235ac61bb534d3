import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import Dice, Nim, ThreeWay, Treasure

from pymcts import PUCT, UCT, Gumbel, SearchConfig, make_game
from pymcts._support.settings import parse_assignments, read_toml
from pymcts.errors import FileError
from pymcts.games import native
from pymcts.games.registry import describe_game
from pymcts.nn.model import Model
from pymcts.nn.symmetry import Symmetries
from pymcts.search import Dirichlet, PlayConfig
from pymcts.training import recipes
from pymcts.training.config import TrainConfig
from pymcts.training.folder import TrainingFolder
from pymcts.training.resolving import resolve_config


def configure(*assignments):
    return TrainConfig.from_tables({"game": "g"}, parse_assignments(assignments))


def resolve(tmp_path, name, source=None, *changes):
    game = make_game(name)
    return resolve_config(
        game, describe_game(game), TrainingFolder(tmp_path / "run"), source, *changes
    )


def test_every_engine_setting_is_offered():
    table = configure().model_dump()
    assert list(table["search"]) == [field.name for field in fields(SearchConfig)]
    assert list(table["play"]) == [field.name for field in fields(PlayConfig)]


def test_rules_are_chosen_by_name_and_forget_the_last_ones_settings():
    assert configure("search.rule.c=2").search.rule == PUCT(2)
    assert configure("search.rule={name='puct', c=2}", "search.rule.name=uct").search.rule == UCT()
    chosen = configure("search.rule.c=2", "search.rule=gumbel", "search.rule.considered=4")
    assert chosen.search.rule == Gumbel(considered=4)


def test_naming_the_same_rule_again_keeps_its_fields():
    rule = configure("search.rule={name='gumbel',rescale=false}", "search.rule=gumbel").search.rule
    assert rule == Gumbel(rescale=False)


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


def test_settings_from_python_are_written_as_plain_toml(tmp_path):
    stage = {"iteration": 2, "data.merge": None, "play.first_moves": np.arange(2)}
    table = {"game": "g", "search.simulations": np.int64(5), "stages": [stage]}
    (config := TrainConfig.from_tables(table)).write(tmp_path / "config.toml")
    assert TrainConfig.from_tables(read_toml(tmp_path / "config.toml")).at(2) == config.at(2)


def test_a_written_stage_leaves_nothing_to_a_later_default(tmp_path):
    stages = "{iteration=2, search.rule='gumbel', play.move_noise.alpha=1}"
    stages += ", {iteration=3, search.rule.considered=4}, {iteration=4, search.rule='gumbel'}"
    configure(f"stages=[{stages}]").write(tmp_path / "config.toml")
    first, second, third = read_toml(tmp_path / "config.toml")["stages"]
    assert first["search"]["rule"] == {"name": "gumbel", **vars(Gumbel())}
    assert third["search"]["rule"] == {"name": "gumbel", **vars(Gumbel(considered=4))}
    assert first["play"]["move_noise"] == {"weight": 0.25, "alpha": 1, "losing_weight": "none"}
    assert second["search"] == {"rule": {"considered": 4}}


def test_pythons_spellings_are_understood():
    table = parse_assignments(["a=True", "b=None", "c=.5", "d=.hidden/run:4", " e = 'x' "])
    assert table == {"a": True, "b": "none", "c": 0.5, "d": ".hidden/run:4", "e": "x"}


def leaves(table, prefix=""):
    for key, value in table.items():
        if isinstance(value, dict) and key != "rule":
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def test_the_manual_lists_every_key_with_its_default():
    page = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
    rows = re.findall(r"^\| `([a-z_.]+)` \| `(.*?)` \|", page.partition("## Settings")[2], re.M)
    keys = [key for key, _ in leaves(configure().model_dump()) if key != "game"]
    assert sorted(key for key, _ in rows) == sorted(keys)
    assert configure(*(f"{key}={default}" for key, default in rows)) == configure()


KEYS = [key for key, _ in leaves(configure().model_dump())]
KEYS += ["search", "search.rule.name", "search.rule.c", "search.noise.alpha", "net.", "."]
SCALARS = st.sampled_from([0, 1, 7, 0.5, True, "none", "gumbel", "latest", 2**63, -1, 1e999])
VALUES = st.recursive(
    SCALARS | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["name", "iteration", "weight", *KEYS]), inner, max_size=2
        )
    ),
    max_leaves=4,
)


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {as_toml(each)}' for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return tomli_w.dumps({"x": value})[4:-1]


PAIRS = st.tuples(st.sampled_from(KEYS), VALUES.map(as_toml) | st.text(max_size=4)).map("=".join)
STAGES = PAIRS.map("stages=[{{iteration=2, {}}}]".format)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(PAIRS | STAGES | st.text(max_size=6), min_size=1, max_size=2))
def test_any_assignments_are_refused_or_survive_the_run_folder(tmp_path_factory, assignments):
    try:
        config = configure(*assignments)
    except ValueError:
        return
    config.write(path := tmp_path_factory.getbasetemp() / "fuzzed.toml")
    again = TrainConfig.from_tables(read_toml(path))
    assert again.at(9).model_dump(exclude={"stages"}) == config.at(9).model_dump(exclude={"stages"})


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
        ("stages=[{iteration=2, net.blocks=1}]", "but not net"),
        ("stages=[{optimizer.steps=1}]", "needs the iteration"),
        ("stages=[{iteration=2, optimizer.steps=0}]", "optimizer.steps"),
        ("net.blocks", "expected KEY=VALUE"),
        ("simulations=9", "did you mean 'search.simulations' or 'evaluation.simulations'?"),
        ("net.rate=1", "did you mean 'optimizer.rate'?"),
        ("log.threads=1", "did you mean 'threads'?"),  # as after a [table] line in a file
        ("Net.blocks=1", "did you mean 'net'?"),
        ("net.blocks=1\nseed=2", "net.blocks: should be a valid integer"),
        pytest.param("a." * 5000 + "a=1", "nested too deeply", id="deep"),
        ("evaluation.reference=-1", "evaluation.reference: should be an iteration, a player or"),
        ("evaluation.games=2000000", "evaluation.games"),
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
        pytest.param("#" * 2**20 + "\n", "a.toml is larger than the limit of 1 MB", id="large"),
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


def test_the_users_file_and_settings_go_on_top_of_the_games_recipe(tmp_path, monkeypatch):
    for name, text in {"gomoku": "stem=5\nblocks=5\nhidden=5", "my": "blocks=1\nhidden=1"}.items():
        (tmp_path / name).write_text(f"[net]\n{text}")
        monkeypatch.setitem(recipes.RECIPES, name, tmp_path / name)
    net = resolve(tmp_path, "gomoku:size=8", tmp_path / "my", {"net.hidden": 2}).net
    assert (net.stem, net.blocks, net.hidden) == (5, 1, 2)
    assert resolve(tmp_path, "gomoku:size=8", "my").net.stem == 3  # A named recipe stands alone.


class TransposedHex(type(make_game("examples/hex.py:Hex"))):
    def observe(self, state):
        return super().observe(state).transpose(0, 2, 1)


class RareDice(Nim):
    def chance_outcomes(self, state):
        return [(0, 1.0)]


def test_cells_share_the_policys_weights_only_if_they_are_the_actions(tmp_path):
    def head(game):
        recipe = recipes.read_recipe(recipes.recipe_for(game, "own"))
        return TrainConfig.from_tables({"game": "own"}, recipe).net.policy_head

    boards = "examples/hex.py:Hex", "examples/hex.py:Hex:size=2", "examples/capture_go.py"
    for name in (*boards, "othello", "tictactoe"):
        assert head(make_game(name)) == "cells"
    gridless = make_game("examples/hex.py:Hex")
    gridless.grid_spec = None
    for game in (TransposedHex(), gridless, Nim(), make_game("connect4")):
        assert head(game) == "dense"
    assert head(make_game("checkers")) == "moves"
    added = resolve(tmp_path, "examples/hex.py:Hex", None, {"symmetry.mode": "add"})
    assert added.net.policy_head == "dense"  # SLAP's 'add' works with no other.


def test_an_own_game_gets_gumbel_only_if_it_is_a_duel_without_chance():
    def rule(game):
        recipe = recipes.read_recipe(recipes.recipe_for(game, "own"))
        return TrainConfig.from_tables({"game": "own"}, recipe).search.rule

    assert rule(Nim()) == Gumbel(considered=8, rescale=False, c_scale=0.5)
    assert rule(Treasure()) == rule(Dice()) == rule(ThreeWay()) == rule(RareDice()) == PUCT()


@pytest.mark.parametrize(
    ("name", "recipe"), [("hex", "placing"), ("breakthrough", "moving"), ("pig", "other")]
)
def test_openspiels_games_get_the_recipe_of_their_kind(name, recipe):
    pytest.importorskip("pyspiel")
    assert recipes.recipe_for(make_game(f"openspiel:{name}"), f"openspiel:{name}") == recipe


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
    spec = resolve(tmp_path, name, recipe).model_spec(game)
    assert Model(spec, None, Symmetries.of(game)).spec.mismatch(game) is None
