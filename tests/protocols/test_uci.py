"""UCI in both directions. python-chess is the GUI and the referee."""

import io
import json
import random
import shlex
import sys
import time

import chess
import chess.engine
import chess.pgn
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymcts
from pymcts.arena import PlayerError, play_match
from pymcts.cli.app import main
from pymcts.protocols.lines import Lines
from pymcts.protocols.uci.limits import Limits
from pymcts.protocols.uci.server import LONGEST_COMMAND, serve_uci

GAME = pymcts.make_game("chess")
ENGINE = [sys.executable, "-m", "pymcts", "engine", "chess"]
MATE_IN_ONE = "6k1/5ppp/8/8/8/8/8/R3K3 w Q - 0 1"


@pytest.fixture
def uci(converse):
    return lambda *lines: converse("uci", "chess", *lines).splitlines()


@pytest.fixture(scope="module")
def engine():
    with chess.engine.SimpleEngine.popen_uci([*ENGINE, "--threads", "1"], timeout=60) as engine:
        yield engine


def test_it_takes_what_lichess_bot_sets(engine):
    options = {"Move Overhead": 100, "Threads": 1, "Hash": 64, "SyzygyPath": "./syzygy/"}
    engine.configure(options | {"UCI_ShowWDL": True})
    info = engine.analyse(chess.Board(MATE_IN_ONE), chess.engine.Limit(nodes=500))
    assert (info["score"].white().mate(), info["wdl"].white().wins) == (1, 1000)
    assert info["pv"] == [chess.Move.from_uci("a1a8")]


def test_only_a_proof_gets_a_decisive_score(engine):
    guess = engine.analyse(chess.Board(), chess.engine.Limit(nodes=2), multipv=2)
    assert all(abs(info["score"].relative.score()) < 200 for info in guess)
    lost = chess.Board("kbK5/pp6/RP6/8/8/8/8/8 b - - 0 1")
    found = engine.analyse(lost, chess.engine.Limit(nodes=5000), multipv=2)
    assert [info["score"].relative.mate() for info in found] == [-1, -1]


def test_several_lines_of_chosen_moves(engine):
    moves = [chess.Move.from_uci(each) for each in ("a2a3", "h2h4", "g1f3")]
    found = engine.analyse(
        chess.Board(), chess.engine.Limit(nodes=300), multipv=5, root_moves=moves
    )
    assert {info["pv"][0] for info in found} == set(moves)
    assert {info["nodes"] for info in found} == {300}


def test_an_endless_analysis_outlasts_its_proof_until_it_is_stopped(engine):
    with engine.analysis(chess.Board(MATE_IN_ONE)) as analysis:
        assert analysis.get()["score"].is_mate()
        time.sleep(0.2)
        assert analysis.would_block()
    assert analysis.wait().move.uci() == "a1a8"


@pytest.mark.parametrize("start", [518, 3])
def test_a_game_with_pondering_and_hardly_any_time(engine, start):
    board, rng = chess.Board.from_chess960_pos(start), random.Random(0)
    board.chess960 = start != 518
    while not board.is_game_over() and board.ply() < 30:
        limit = chess.engine.Limit(white_clock=rng.choice([0.001, 2]), black_clock=1)
        result = engine.play(board, limit, ponder=True)
        board.push(result.move)  # python-chess has checked it.
        replies = list(board.legal_moves)
        if replies:
            board.push(
                result.ponder if result.ponder and rng.random() < 0.5 else rng.choice(replies)
            )
    assert board.ply() >= 30 or board.is_checkmate()


def test_castling_is_written_as_the_gui_asks(uci):
    position = "position fen 4k3/8/8/8/8/8/8/4K2R w K - 0 1"
    assert uci(position, "go nodes 1 searchmoves e1g1")[-1].startswith("bestmove e1g1")
    as_960 = "setoption name UCI_Chess960 value true"
    assert uci(as_960, position, "go nodes 1 searchmoves e1h1")[-1].startswith("bestmove e1h1")


@pytest.mark.parametrize(
    "position",
    [
        "startpos moves " + "g1f3 g8f6 f3g1 f6g8 " * 300,
        "fen 7k/8/8/8/8/8/8/K7 w - - 0 1 moves a1a2",
        "fen 7k/8/8/8/8/8/8/KR6 w - - 120 90",
    ],
    ids=["repetition", "material", "fifty moves"],
)
def test_it_moves_where_a_draw_could_have_been_claimed(new_engine, position):
    engine, written = new_engine("chess"), []
    serve_uci(
        engine,
        Lines(io.BytesIO(f"position {position}\ngo".encode()), LONGEST_COMMAND),
        written.append,
    )
    assert chess.Move.from_uci(written[-1].split()[1])


def test_it_has_no_move_after_a_mate_or_a_refused_position(uci):
    mated = uci(f"position fen {MATE_IN_ONE} moves a1a8", "go")
    assert mated == ["info depth 0 score mate 0", "bestmove (none)"]
    refused = uci("position startpos moves e2e5", "go", "position startpos", "go")
    assert "'e2e5' is illegal" in refused[0]
    assert refused[2] == "bestmove (none)" != refused[-1]


def test_it_keeps_its_tree(converse, new_engine):
    engine = new_engine("chess", "uct")
    converse("uci", engine, "go nodes 2000", "position startpos moves e2e4", "go nodes 10")
    assert engine.mcts.root.visits > 20


@given(
    st.integers(-(10**6), 10**7), st.integers(0, 10**5), st.integers(0, 100), st.integers(0, 5000)
)
def test_a_move_never_gets_more_than_half_of_the_clock(clock, increment, moves, overhead):
    words = f"wtime 999999999 btime {clock} binc {increment} movestogo {moves}".split()
    assert (
        0 <= 1000 * Limits.read(words).seconds(1, overhead) <= max(clock - overhead, 0) / 2 + 1e-6
    )


WORDS = "uci isready setoption name value Hash MultiPV ucinewgame position startpos fen moves "
WORDS += "e2e4 e7e5 go stop ponderhit searchmoves wtime nodes -1 0 3 99999999999999999999 é "
WORDS += "K7/8/8/8/8/8/8/7k w -"


@settings(max_examples=100, deadline=None)
@given(st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=7).map(" ".join), max_size=6))
def test_any_commands_leave_it_answering(converse, lines):
    written = converse("uci", "chess", *lines, "position startpos", "go nodes 2").splitlines()
    assert chess.Move.from_uci(written[-1].split()[1]) in chess.Board().legal_moves


def read_pgn(path):
    with path.open() as file:
        games = list(iter(lambda: chess.pgn.read_game(file), None))
    assert not any(game.errors for game in games)
    return games


@pytest.mark.filterwarnings("ignore:a tenth or more")
@pytest.mark.parametrize(
    "name", ["chess", "chess:chess960=3", "chess:fen=7k/8/8/8/8/8/1r6/K6R b - - 0 40"]
)
def test_a_match_against_an_engine_is_saved_as_pgn(tmp_path, name):
    game, program = pymcts.make_game(name), f"uci:{shlex.join(ENGINE)} uct,nodes=30,Threads=1"
    options = {"games": 2, "max_moves": 60, "opening_moves": 0, "seed": 0}
    match = play_match(game, program, "random", save=tmp_path / "games.pgn", **options)
    for record, saved in zip(match.records, read_pgn(tmp_path / "games.pgn"), strict=True):
        state = game.initial_state()
        for action in record.actions:
            state = game.next_state(state, action)
        assert saved.end().board().fen() == game.state_text(state)
        assert saved.headers["Black" if record.lineup[0] else "White"].startswith("uci:")
        assert (saved.headers["Result"] == "*") == record.truncated


@pytest.mark.parametrize(
    ("option", "fault"),
    [("Contempt=3", "has no option Contempt; it has 'Threads"), ("hash=0", "Hash must be a whole")],
)
def test_an_option_that_an_engine_would_ignore_is_refused(option, fault):
    with pytest.raises(PlayerError, match=fault):
        play_match(GAME, f"uci:{shlex.join(ENGINE)},{option}", "random", games=2)


def test_analyse_starts_from_a_position(capsys):
    assert (
        main(
            [
                "analyse",
                "chess",
                "uct:500",
                "--position",
                MATE_IN_ONE,
                "--moves",
                "Ra2",
                "Kh8",
                "--json",
            ]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["main_line"] == ["Ra8#"]


@pytest.mark.programs
@pytest.mark.parametrize("name", ["chess", "chess:chess960=700"])
def test_a_match_against_stockfish(debian_program, tmp_path, name):
    stockfish = f"uci:{debian_program('stockfish')},nodes=2000,Skill Level=20,UCI_Elo=2800"
    match = play_match(
        pymcts.make_game(name), "uct:200", stockfish, games=4, save=tmp_path / "a.pgn"
    )
    assert match.score == 0
    assert all(game.end().board().is_checkmate() for game in read_pgn(tmp_path / "a.pgn"))
