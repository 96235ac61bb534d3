import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pymcts
from pymcts import GameError, make_game
from pymcts.games.adapters.plugin import load_table

# Quick to compile, since it includes none of the headers.
OTHER_VERSION = """
#include "version.h"
extern "C" __attribute__((visibility("default"))) const int* pymcts_game_table() {
  static const int version = VERSION;
  return &version;
}
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYMCTS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_hex_is_one_game_in_python_in_cpp_and_in_openspiel(examples):
    python, native = (make_game(f"{examples}/hex.{suffix}:size=5") for suffix in ("py", "cpp"))
    games, rng = [python, native, make_game("openspiel:hex(board_size=5)")], random.Random(0)
    for _ in range(100):
        states = [game.initial_state() for game in games]
        while not python.is_terminal(states[0]):
            legal = python.legal_actions(states[0])
            assert [list(g.legal_actions(s)) for g, s in zip(games, states, strict=True)] == [
                legal
            ] * 3
            assert np.array_equal(python.observe(states[0]), native.observe(states[1]))
            action = rng.choice(legal)
            states = [g.next_state(s, action) for g, s in zip(games, states, strict=True)]
        assert python.render(states[0]) == native.render(states[1])
        assert python.grid_spec == native.grid_spec
        for game, state in zip(games, states, strict=True):
            assert game.is_terminal(state)
            assert tuple(game.rewards(state)) == python.rewards(states[0])


def test_a_plugin_that_lists_no_identity_has_the_same_canonical_forms(examples):
    def seen(suffix):
        game, rows = make_game(f"{examples}/hex.{suffix}:size=4"), []

        def net(observations):
            rows.extend(observations.tolist())
            return np.zeros((len(observations), 16)), np.zeros(len(observations))

        config = pymcts.SearchConfig(100, canonical=True)
        pymcts.MCTS(game, net, config, batch_size=1).search(game.initial_state())
        return rows

    assert seen("cpp") == seen("py")


def test_the_quick_playout_of_hex_wins_as_often_as_random_moves(examples):
    def value(game, seed):
        mcts = pymcts.MCTS(game, pymcts.Rollout(1000), pymcts.SearchConfig(0), seed=seed)
        return mcts.search(game.initial_state()).value

    python, native = (
        np.mean([value(game, seed) for seed in range(3)])
        for game in (make_game(f"{examples}/hex.{suffix}:size=3") for suffix in ("py", "cpp"))
    )
    assert native == pytest.approx(python, abs=0.12)
    assert native > 0.2


@pytest.mark.parametrize("name", ["nim.py", "hex.py", "hex.cpp", "hex.cpp:size=13"])
def test_the_examples_pass_the_checker(examples, name):
    assert pymcts.check_game(make_game(f"{examples}/{name}"), games=5).games == 5


def test_a_compiled_game_needs_no_compiler_again(examples, monkeypatch):
    make_game(examples / "hex.cpp")
    monkeypatch.setenv("PATH", "")
    assert make_game(f"{examples}/hex.cpp:size=3").num_actions == 9


def test_prebuilt_libraries_load_and_keep_apart_games_of_one_name(examples, tmp_path):
    first, second = tmp_path / "first.so", tmp_path / "second.so"
    command = ["c++", "-std=c++20", "-shared", "-fPIC", "-I", pymcts.get_include()]
    subprocess.run([*command, examples / "hex.cpp", "-o", first], check=True)
    shutil.copy(first, second)
    assert make_game(f"{first}:size=3").num_actions == 9
    assert load_table(first) != load_table(second)


PADDED = """
#include <pymcts/plugin.h>
struct Steps {
  struct State { char player; int left; };
  pymcts::Spec spec() const { return {.num_actions = 2, .observation_shape = {1}}; }
  State initial_state() const { return {0, 30}; }
  State next_state(const State& state, int action) const {
    State next;
    std::memset(&next, action, sizeof next);  // so that its padding depends on the way here
    next.player = 1 - state.player;
    next.left = state.left - action - 1;
    return next;
  }
  void legal_actions(const State&, pymcts::Actions& out) const { out.add_bits(0, 3); }
  int player(const State& state) const { return state.player; }
  bool is_terminal(const State& state) const { return state.left <= 0; }
  void rewards(const State&, std::span<float>) const {}
  void observe(const State&, std::span<float>) const {}
};
PYMCTS_EXPORT_GAME(Steps)
"""


def test_padding_in_a_state_does_not_hide_a_transposition(tmp_path, cache):
    (tmp_path / "steps.cpp").write_text(PADDED)
    game = make_game(tmp_path / "steps.cpp")
    config = pymcts.SearchConfig(10_000, transpositions=True)
    result = pymcts.MCTS(game, pymcts.Uniform(), config).search(game.initial_state())
    assert result.proven == 0
    assert result.stats.nodes < 70


def test_another_table_version_is_refused_and_an_edited_include_recompiles(tmp_path, cache):
    (tmp_path / "game.cpp").write_text(OTHER_VERSION)
    for version in (1, 999, 1):
        (tmp_path / "version.h").write_text(f"#define VERSION {version}")
        with pytest.raises(GameError, match=f"table version {version}.* compile it again"):
            make_game(tmp_path / "game.cpp")
    assert len(list(cache.iterdir())) == 2


def test_a_library_rebuilt_since_it_was_loaded_is_not_taken_for_the_old_one(tmp_path):
    source, library = tmp_path / "game.cpp", tmp_path / "game.so"
    source.write_text(OTHER_VERSION)
    for version, complaint in ((998, "version 998"), (999, "has changed since")):
        (tmp_path / "version.h").write_text(f"#define VERSION {version}")
        subprocess.run(["c++", "-shared", "-fPIC", source, "-o", library], check=True)
        with pytest.raises(GameError, match=complaint):
            make_game(library)


@pytest.mark.slow
def test_a_state_over_the_limit_is_refused(examples, tmp_path):
    source = (examples / "hex.cpp").read_text()
    (tmp_path / "big.cpp").write_text(
        source.replace("struct State {", "struct State { char ballast[65536];")
    )
    with pytest.raises(GameError, match="over the limit of 65536"):
        make_game(tmp_path / "big.cpp")


def test_a_compile_error_shows_the_line_and_leaves_nothing(tmp_path, cache):
    (tmp_path / "game.cpp").write_text("\nint broken = ;")
    with pytest.raises(GameError, match=r"(?s)does not compile.*game.cpp:2.*int broken"):
        make_game(tmp_path / "game.cpp")
    assert not list(cache.iterdir())


@pytest.mark.parametrize(("variable", "value"), [("CXX", "no-such-c++ -O2"), ("PATH", "")])
def test_a_missing_compiler_is_named(examples, cache, monkeypatch, variable, value):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv(variable, value)
    with pytest.raises(GameError, match=r"needs a C\+\+20 compiler"):
        make_game(examples / "hex.cpp")


def test_a_compiler_setting_that_is_no_command_is_named(examples, cache, monkeypatch):
    monkeypatch.setenv("CXX", "'g++")
    with pytest.raises(GameError, match="CXX is no command"):
        make_game(examples / "hex.cpp")


@pytest.mark.parametrize("name", ["-o.cpp", "a b;$(touch made)'.cpp", '`touch made`"*é.cpp'])
def test_a_file_name_stays_a_file_name(tmp_path, cache, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text("int no_game;")
    with pytest.raises(GameError, match="PYMCTS_EXPORT_GAME"):
        make_game(name)
    assert {path.name for path in tmp_path.iterdir()} == {name, "cache"}


def test_a_name_that_the_compiler_would_take_for_a_list_of_options_is_refused(tmp_path, cache):
    (tmp_path / "@game.cpp").touch()
    with pytest.raises(ValueError, match="starts with @"):
        make_game(tmp_path / "@game.cpp")


def test_a_file_that_is_no_library_is_refused(tmp_path):
    (tmp_path / "game.so").write_text("text")
    with pytest.raises(GameError, match=r"cannot load .*game.so"):
        make_game(tmp_path / "game.so")


def test_a_cache_that_cannot_be_written_is_named(examples, cache):
    cache.write_text("a file in the folder's place")
    with pytest.raises(pymcts.FileError, match="into the cache"):
        make_game(examples / "hex.cpp")


BITS = """
#include <pymcts/plugin.h>

struct Counter {
  struct State { uint64_t count; };

  explicit Counter(pymcts::Options& options) : last(options.integer("last", 63, 1, 99)) {}
  pymcts::Spec spec() const { return {.num_actions = 2, .observation_shape = {130}}; }
  State initial_state() const { return {1}; }
  State next_state(State s, int action) const { return {2 * s.count + action}; }
  int player(const State&) const { return 0; }
  bool is_terminal(const State& s) const { return s.count > 40; }
  void legal_actions(const State&, pymcts::Actions& out) const { out.add_bits(0, 3); }
  void rewards(const State&, std::span<float>) const {}
  void observe(const State& s, pymcts::Bits& out) const {
    out.add(s.count, 3);
    out.add(~s.count, 64);
    out.add(s.count << 57, last);
  }
  int last;
};

PYMCTS_EXPORT_GAME(Counter)
"""


def test_an_observation_of_bits_reaches_every_reader_alike(tmp_path, cache):
    def expected(actions):
        count = int("1" + "".join(map(str, actions)), 2)
        parts = (count, 3), (~count, 64), (count << 57, 63)
        return [bits >> i & 1 for bits, size in parts for i in range(size)]

    def evaluate(rows):
        seen.extend(rows.tolist())
        return np.zeros((len(rows), 2)), np.zeros(len(rows))

    (tmp_path / "bits.cpp").write_text(BITS)
    game = make_game(tmp_path / "bits.cpp")
    assert game.observe(game.initial_state()).tolist() == expected([])
    for evaluate.accepts_bytes in False, True:
        seen = []
        (episode,) = pymcts.self_play(game, evaluate, pymcts.SearchConfig(0), seed=0)
        assert seen == [expected(episode.actions[:ply]) for ply in episode.plies]
        assert episode.observations.tolist() == seen
    for last, fault in (62, "fewer"), (64, "more"):
        with pytest.raises(GameError, match=f"observe gave {fault} bits"):
            pymcts.self_play(make_game(f"{tmp_path}/bits.cpp:last={last}"), evaluate)


def test_a_library_with_the_shorter_table_of_0_2_still_plays(tmp_path, cache):
    """What follows its table in memory must not be taken for an entry."""
    old_table = """
    extern "C" [[gnu::visibility("default")]] const pymcts::GameTable* pymcts_game_table() {
      static pymcts::GameTable table = pymcts::kGameTable<Counter>;
      table.version = 3;
      table.observe_bits = [](const void*, const void*, uint64_t*) { throw 0; };
      return &table;
    }"""
    (tmp_path / "old.cpp").write_text(BITS.replace("PYMCTS_EXPORT_GAME(Counter)", old_table))
    game = make_game(tmp_path / "old.cpp")
    (episode,) = pymcts.self_play(game, pymcts.Uniform(), pymcts.SearchConfig(2))
    assert episode.observations[0].tolist() == game.observe(game.initial_state()).tolist()
