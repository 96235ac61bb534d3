"""Learning from PGN, SGF and the arena's saved games."""

import logging
import tracemalloc

import numpy as np
import pytest
import torch
from training.tiny import arguments, run, same_weights, samples

import pymcts
from pymcts.arena import play_match, save_matches
from pymcts.arena.files import save_pgn, save_sgf
from pymcts.cli.app import main
from pymcts.errors import FileError
from pymcts.games.playthrough import Playthrough
from pymcts.records.files import recorded_games
from pymcts.records.record import Record
from pymcts.training import records as records_module
from pymcts.training.records import samples_of
from pymcts.training.samples import Targets

CHESS, GO = pymcts.make_game("chess"), pymcts.make_game("go:size=5")

ANNOTATED = """[Event "Café"]
[White "Réti"]
[Result "0-1"]

{An opening comment,

over two paragraphs} 1. f3?! $2 e5 (1... d5 2. g4 (2. e4) e5) 2. g4?? {[%clk 0:01:00]} ; ouch
2... Qh4# 0-1

"""
UNMARKED = ANNOTATED.replace("??", "").replace("$2", "")


def read(path, game):
    """Each game's moves and returns, or the reason why it cannot be used."""
    found = []
    for _, reader in recorded_games([path], game):
        try:
            moves, returns, *_ = reader()
            names = [line.game.action_name(line.state, action) for line, action in moves]
            found.append((" ".join(names), tuple(returns)))
        except ValueError as error:
            found.append(str(error))
    return found


def written(folder, name, text, encoding="utf-8", newline="\n"):
    (folder / name).write_text(text, encoding, newline=newline)
    return folder / name


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
def test_pgn_gives_its_main_line_in_any_encoding(tmp_path, encoding, newline):
    path = written(tmp_path, "games.PGN", 2 * ANNOTATED, encoding, newline)
    assert read(path, CHESS) == 2 * [("f3 e5 g4 Qh4#", (-1, 1))]


@pytest.mark.parametrize(
    ("fen", "moves"),
    [
        ("r3k2r/8/8/8/8/8/8/R3K2R w KQkq - 0 1", "O-O O-O-O"),
        ("r3k2r/8/8/8/8/8/8/R3K2R b KQkq - 0 1", "O-O O-O-O"),
        ("1r4kr/pp4pp/8/8/8/8/PP4PP/RK4R1 w AGbh - 0 1", "O-O-O O-O"),
        ("7k/PP6/8/8/8/7K/pp6/8 w - - 0 1", "a8=N b1=R b8=Q+ Kh7 Kh4 a1=B"),
        ("4k3/3p4/8/4P3/8/8/8/4K3 b - - 0 1", "d5 exd6"),
        ("4k2n/8/8/8/8/8/P7/4K2N w - - 0 1", " ".join(3 * ["Ng3 Ng6 Nh1 Nh8"])),
    ],
    ids=["castling", "black first", "chess960", "promotions", "en passant", "no draw claimed"],
)
def test_pgn_from_a_position(tmp_path, fen, moves):
    path = written(tmp_path, "a.pgn", f'[SetUp "1"]\n[FEN "{fen}"]\n\n{moves} 1/2-1/2\n')
    assert read(path, CHESS) == [(moves, (0, 0))]


def test_a_pgn_game_ends_at_its_result_and_not_at_an_empty_line(tmp_path):
    text = """[Result "0-1"]
1. e4 e5 {as in a game that ended 1-0
once}

2. ♘f3 ♞c6 0-1
[Result "½-½"]
[FEN "6k1/5ppp/8/8/8/8/8/4K2R w KQkq - 0 1"]

1. O-O
[Result "1-0"]
1. d4 1-0
1. c4 0-1"""
    assert read(written(tmp_path, "a.pgn", text), CHESS) == [
        ("e4 e5 Nf3 Nc6", (-1, 1)),
        ("O-O", (0, 0)),
        ("d4", (1, -1)),
        ("c4", (-1, 1)),
    ]


def test_a_bad_pgn_game_spoils_no_other(tmp_path):
    games = [
        '[Result "*"]\n\n1. e4 e5 *',
        '[Result "1-0"]\n\n1. e4 e5 2. Ke3 d6 1-0',
        '[Variant "Atomic"]\n\n1. e4 1-0',
        '[FEN "8/8 w"]\n\n1. e4 1-0',
        '[Result "1-0"]\n\n1. e4 -- 2. d4 1-0',
        '[Result "1-0"]\n\n1. e4 e5 2. Sf3 Sc6 1-0',
        '[Result "1-0"]\n\n1. e4 e5 {never closed 1-0',
        '[Result "1-0"]\n\n1. f3 e5 2. g4 Qh4# 1-0',
        '[Result "*"]\n\n1. f3 e5 2. g4 Qh4# *',
    ]
    *reasons, last = read(written(tmp_path, "a.pgn", "\n\n".join(games)), CHESS)
    words = ["no result", "Ke3", "Atomic", "fen", "null move", "'Sf3'", "closed", "contradict"]
    assert all(word.lower() in why.lower() for word, why in zip(words, reasons, strict=True))
    assert last == ("f3 e5 g4 Qh4#", (-1, 1))


@pytest.mark.parametrize(
    ("encoding", "named"), [("utf-8", ""), ("utf-16", ""), ("shift_jis", "CA[Shift_JIS]")]
)
def test_an_sgf_collection(tmp_path, encoding, named):
    games = [  # In Shift JIS, the second byte of this character is a bracket.
        f"(;{named}SZ[5]PB[江]RE[B+R]C[a (;B[aa\\]) comment];B[cc](;W[bb];B[])(;W[dd]))",
        "(;SZ[5]HA[2]AB[bb][dd]RE[W+0.5];W[cc];B[cb])",
        "(;SZ[5]RE[Draw];B[cc])",
        "(;SZ[5]RE[Void];B[cc])",
        "(;SZ[9]RE[B+R];B[cc])",
        "(;SZ[5]RE[B+R];B[cc];W[cc])",
        "(;SZ[5]RE[B+R];B[cc]",
        "(;SZ[5]KM[6目半]RE[White+R];B[cc])",
    ]
    *found, cut_short, last = read(written(tmp_path, "a.sgf", "\n".join(games), encoding), GO)
    assert found == [
        ("C3 B4 pass", (1, -1)),
        ("C3 C4", (-1, 1)),
        ("C3", (0, 0)),
        "RE[Void] names no winner",
        "its board has size 9, not 5",
        "move 2, W[cc], is illegal",
    ]
    assert "end of SGF data" in cut_short
    assert last == ("C3", (-1, 1))


@pytest.mark.parametrize(("game", "save"), [(CHESS, save_pgn), (GO, save_sgf)], ids=["pgn", "sgf"])
def test_the_arenas_two_formats_give_the_same_games(tmp_path, game, save):
    match = play_match(game, "random", "random", games=6, opening_moves=0, seed=1)
    own = tmp_path / f"games.{save.__name__[-3:]}"
    save(game, [match], own)
    save_matches([match], tmp_path / "games.json")
    expected = read(tmp_path / "games.json", game)
    assert [returns for _, returns in expected] == [each.returns for each in match.records]
    assert read(own, game) == expected


def test_a_random_opening_is_not_learned(tmp_path):
    game = pymcts.make_game("connect4")
    match = play_match(game, "uct:8", "uct:8", games=2, opening_moves=3)
    save_matches([match], tmp_path / "games")
    lengths = [len(moves.split()) for moves, _ in read(tmp_path / "games", game)]
    assert lengths == [len(each.actions) - 3 for each in match.records]
    assert read(tmp_path / "games", GO)[0].startswith("it is a game of connect4")


class Purse(pymcts.Game):
    """Three seats draw twice each, and a coin decides who is paid."""

    num_players, num_actions, observation_shape = 3, 2, (2,)
    step_rewards, discount, value_range = True, 0.9, None

    def initial_state(self):
        return ()

    def next_state(self, state, action):
        return (*state, action)

    def legal_actions(self, state):
        return [0, 1]

    def player(self, state):
        return pymcts.CHANCE if len(state) % 2 else len(state) // 2 % 3

    def chance_outcomes(self, state):
        return [(0, 0.5), (1, 0.5)]

    def is_terminal(self, state):
        return len(state) == 12

    def rewards(self, state):
        return [len(state) * (seat == sum(state) % 3) for seat in range(3)]

    def observe(self, state):
        return np.array([len(state), sum(state) / 7])


@pytest.mark.parametrize("game", [Purse(), pymcts.make_game("checkers")], ids=["purse", "checkers"])
def test_a_records_samples_are_those_of_self_play(game):
    (episode,) = pymcts.self_play(game, pymcts.Uniform(), pymcts.SearchConfig(4), games=1, seed=0)
    line, moves = Playthrough.start(game), []
    for action in episode.actions:
        moves.append((line, int(action)))
        line = line.after(action)
    found = samples_of([Record(moves, line.returns)], game, Targets(extras=True), 0, 1).unpacked()
    assert np.array_equal(found["observations"], episode.observations)
    assert np.array_equal(found["legal"], episode.legal)
    assert np.allclose(found["values"].flatten(), episode.values.flatten())
    assert torch.equal(found["policies"].sum(1), torch.ones(len(episode.plies)))
    assert np.array_equal(found["policies"].argmax(1), np.array(episode.actions)[episode.plies])
    assert np.array_equal(found["moves_left"].flatten(), len(moves) - episode.plies)


@pytest.mark.parametrize(
    ("name", "game", "text"),
    [("a.pgn", CHESS, ANNOTATED), ("a.sgf", GO, f"(;SZ[5]RE[B+R]C[{200 * 'x'}];B[cc])\n")],
    ids=["pgn", "sgf"],
)
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, name, game, text):
    monkeypatch.setattr("pymcts.records.sgf.LONGEST_GAME", 2**12)
    read(written(tmp_path, name, text), game)  # which imports its library
    path = written(tmp_path, name, 5000 * text)
    tracemalloc.start()
    count = sum(1 for _ in recorded_games([path], game))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 5000
    assert peak < path.stat().st_size / 4


@pytest.mark.filterwarnings("ignore:a tenth or more")
def test_a_run_learns_its_records_and_then_plays(tmp_path, caplog):
    """With dense heads, since so tiny a net can learn a game by heart only with those."""
    path = written(tmp_path, "a.pgn", 20 * UNMARKED + "1. e4 *\n")
    settings = {"optimizer.steps": 60, "play.max_moves": 4, "self_play.games": 2}
    with caplog.at_level(logging.WARNING, "pymcts"):
        first, second = run(tmp_path / "run", 2, settings, "chess", records=path, config="duel")
    assert (first["new_games"], first["new_samples"], first["skipped_records"]) == (20, 80, 1)
    assert (second["games"], second["simulations_per_second"] > 0) == (22, True)
    assert samples(tmp_path / "run", 1)["values"][:2].tolist() == [[-1], [1]]
    assert "recorded games: 20 used, 1 skipped" in caplog.text
    skipped = (tmp_path / "run" / "skipped_records.txt").read_text()
    assert skipped == f"{path}, game 21: it has no result\n"
    net = pymcts.load_model(tmp_path / "run" / "checkpoints" / "000001.safetensors")
    result = pymcts.MCTS(CHESS, net, pymcts.SearchConfig(0)).search(start := CHESS.initial_state())
    assert (CHESS.action_name(start, result.action), result.value < -0.5) == ("f3", True)


def test_a_resumed_run_reads_on_where_it_stopped(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(records_module, "_MOST_POSITIONS", 30)
    game, path = pymcts.make_game("tictactoe"), tmp_path / "games.json"
    save_matches([play_match(game, "random", "random", games=12, opening_moves=0)], path)
    settings = {"optimizer.schedule": "constant"}
    rows = run(tmp_path / "whole", 5, settings, records=[path])
    assert sum(row["new_games"] for row in rows if "skipped_records" in row) == 12
    for iterations in 1, 4, 5:
        run(tmp_path / "parts", iterations, settings, records=[path])
    assert caplog.text.count("resume it with the same records") == 1
    assert same_weights(tmp_path / "whole", tmp_path / "parts")


def test_the_command_takes_several_files_and_folders(tmp_path):
    (tmp_path / "more").mkdir()
    names = "a.sgf", "b.sgf", "more/c.SGF", "more/notes.txt"
    files = [written(tmp_path, name, "(;SZ[5]RE[B+R];B[cc];W[bb])") for name in names]
    words = arguments(tmp_path / "run", game="go:size=5")
    given = map(str, [*files[:2], tmp_path / "more"])
    assert main([*words, "--records", *given]) == 0
    assert len(samples(tmp_path / "run", 1)["values"]) == 6


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.pgn", "there is no file or folder"),
        ("a.pgn", "PGN is only for the game chess"),
        ("a.pgn.zst", "unpacked"),
        (".", "holds no .json file"),
    ],
)
def test_a_wrong_file_is_refused_before_the_run_begins(tmp_path, name, message):
    for each in "a.pgn", "a.pgn.zst":
        written(tmp_path, each, ANNOTATED)
    with pytest.raises(FileError, match=message):
        run(tmp_path / "run", records=tmp_path / name)
    assert not (tmp_path / "run").exists()


def test_evaluations_are_the_values_and_mistakes_are_not_learned(tmp_path):
    text = """1. e4 {[%eval 0.5] [%clk 0:01:00]} (1. d4? {[%eval 9]}) e5?! { [%eval -1.25,20] }
    2. Ke2?? {[%eval #-12]} Qh4 {[%eval 25,18]} 3. a3 $2 a6 1/2-1/2"""
    ((_, reader),) = recorded_games([written(tmp_path, "a.pgn", text)], CHESS)
    targets = Targets(search_weight=1, extras=True)
    found = samples_of([reader()], CHESS, targets, 0.25, 1).unpacked()
    after_e4 = 0.75 * np.tanh(0.5 / 5.43) + 0.25 * np.tanh(-1.25 / 5.43)
    # Of e4, e5, Qh4 and a6, for their movers. The mate that Ke2 allows is no fault of e5's.
    assert found["values"].ravel().tolist() == pytest.approx([after_e4, -after_e4, 0.75, 0])
    assert found["outcomes"].ravel().tolist() == [0, 0, 0, 0]
    assert found["next_policies"].sum(1).tolist() == [1, 0, 0, 0]
