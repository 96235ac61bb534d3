import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcts import MCTS, EvaluatorError, make_game
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.gtp.clock import Clock
from pymcts.protocols.gtp.notation import Vertices

GO = "go:size=5"
EXAMPLES = Path(__file__).parents[2] / "examples"
HEX = EXAMPLES / "hex.py"
ENGINE = [sys.executable, "-m", "pymcts", "engine"]
INFO = r"info move (\w+) visits \d+ winrate \d+ prior \d+ lcb \d+ order \d+ pv \1(?: (?!info)\w+)*"


def test_lines_are_cleaned_and_numbers_are_echoed(gtp):
    lines = b"\xef\xbb\xbf7 name # who?\r", "", "# nothing", "\tprotocol_version\x00", "8 jump", "9"
    replies = gtp(GO, *lines, "known_command lz-analyze", "known_command run", "quit", "name")
    unknown = ["?8 unknown command", "?9 unknown command"]
    assert replies == ["=7 pymcts", "= 2", *unknown, "= true", "= false", "="]


def test_every_listed_command_is_known(gtp):
    names = gtp(GO, "list_commands")[0][2:].split()
    assert {"genmove", "time_left", "lz-genmove_analyze", "final_score"} < set(names)
    assert set(gtp(GO, *(f"known_command {name}" for name in names))) == {"= true"}


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        ("play b C3", "illegal move"),
        ("play w F1", "illegal move"),
        ("play red A1", "syntax error: 'red' is no colour"),
        ("play b", "syntax error: missing a required argument: 'vertex'"),
        ("boardsize 4", "unacceptable size"),
        ("boardsize 9 7", "unacceptable size"),
        ("boardsize ²", "syntax error: '²' is no whole number"),
        ("komi nan", "syntax error: 'nan' is no number"),
        ("lz-analyze b 10 avoid", "syntax error: avoid takes a colour, vertices and plies"),
        ("lz-analyze avoid b Z9 1", "syntax error: 'Z9' is no vertex of this board"),
        ("lz-genmove_analyze w allow w A1 x", "syntax error: 'x' is no whole number"),
        ("fixed_handicap 2", "invalid number of stones"),
        ("set_free_handicap A1 A2", "board not empty"),
        ("loadsgf no-such-file.sgf", "cannot load file"),
        ("name" + " " * 5000, "syntax error: too many positional arguments"),
    ],
    ids=lambda text: text[:20].strip(),
)
def test_a_bad_line_is_refused_and_changes_nothing(gtp, line, reply):
    _, before, refusal, after, *undone = gtp(
        GO, "play b c3", "showboard", line, "showboard", "undo", "undo"
    )
    assert (refusal, after, undone) == (f"? {reply}", before, ["=", "? cannot undo"])


def test_columns_skip_i_and_go_counts_rows_from_the_bottom(gtp):
    *_, board, refusal = gtp("go", "boardsize 9", "play b j1", "showboard", "play w I2")
    assert board.splitlines()[-2:] == [" 1 . . . . . . . . X", "   A B C D E F G H J"]
    assert refusal == "? illegal move"


def test_colours_need_not_alternate_and_play_may_follow_two_passes(gtp):
    moves = "w A1", "w A2", "b pass", "w pass", "b pass", "w A3", "b E5"
    *played, alive = gtp(GO, *(f"play {move}" for move in moves), "final_status_list alive")
    assert (set(played), alive) == ({"="}, "= E5 A3 A2 A1")


@pytest.mark.parametrize("before", [[], ["play w C3"], ["play b pass", "play w pass"]])
def test_a_pass_that_is_only_implied_does_not_tempt_the_engine_to_end_the_game(gtp, before):
    *_, move, analysis = gtp(GO, *before, "genmove w", "lz-genmove_analyze w 0")
    assert re.fullmatch("= [A-E][1-5]", move)
    assert "move pass" not in analysis


def test_a_real_pass_is_answered_if_that_wins(gtp):
    assert gtp(GO, "genmove w", "clear_board", "play b pass", "genmove w")[-1] == "= pass"


def test_handicap_stones(gtp):
    lines = "fixed_handicap 10", "fixed_handicap 7", "set_free_handicap A1 A2", "boardsize 9"
    lines += "set_free_handicap A1 A1", "set_free_handicap B2 A1", "final_status_list alive"
    assert gtp("go", *lines) == [
        "? invalid number of stones",
        "= D4 Q16 D16 Q4 D10 Q10 K10",
        "? board not empty",
        "=",
        "? bad vertex list",
        "=",
        "= B2 A1",
    ]


def test_othello_is_named_and_its_winner_gets_the_empty_cells(gtp):
    moves = "D3 C3 B3 D2 E1 D6 D7 E3 F4"
    plays = (f"play {'bw'[ply % 2]} {move}" for ply, move in enumerate(moves.split()))
    lines = "final_score", "genmove w", "list_games", "set_game Reversi", "set_game Go"
    replies = gtp("othello", *plays, *lines)[-5:]
    assert replies == ["= B+64", "= pass", "= Othello", "=", "? unsupported game"]


@pytest.mark.parametrize(("seconds", "is_kept"), [(1000, True), (0, False)])
def test_a_tree_is_dropped_if_there_is_no_time_to_carry_it_over(new_engine, seconds, is_kept):
    engine = new_engine("connect4", "uct:5000")
    line = engine.line.after(engine.best_move(engine.line, None))
    engine.best_move(line, seconds)
    assert (engine.mcts.root.visits > 5001) == is_kept


def test_undo_takes_back_one_command_with_its_implied_pass(gtp):
    *_, alive, _, empty = gtp(
        GO, "play b A1", "genmove b", "undo", "final_status_list alive", "undo", "final_score"
    )
    assert (alive, empty) == ("= A1", "= W+7.5")


def test_komi_keeps_the_board_and_outlasts_a_new_size(gtp):
    replies = gtp(GO, "play b C3", "komi 0.5", "final_score", "boardsize 7", "final_score")
    assert replies[2::2] == ["= B+24.5", "= W+0.5"]


@pytest.mark.parametrize("game", [GO, "othello:size=6", "connect4", f"{HEX}:Hex:size=4"])
def test_two_engines_follow_each_other_to_the_end(gtp, new_engine, game):
    engines, colour = [new_engine(game), new_engine(game)], 0
    while engines[0].line.mover is not None:
        (move,) = gtp(engines[colour], f"genmove {'bw'[colour]}")
        assert gtp(engines[1 - colour], f"play {'bw'[colour]} {move[2:]}") == ["="]
        colour = 1 - colour
    assert engines[0].line.actions == engines[1].line.actions
    (score,) = gtp(engines[0], "final_score")
    assert score[2] == "0BW"[int(engines[0].line.returns[0])]


def test_othello_counts_rows_from_the_top_and_checkers_names_its_moves(gtp):
    assert gtp("othello", "play b D6", "play b D3", "genmove b") == [
        "? illegal move",
        "=",
        "? it is not black's turn",
    ]
    assert gtp("checkers", "play b c3-d4", "final_score") == ["=", "? cannot score"]


def test_the_tree_is_kept_while_the_game_goes_on(gtp, new_engine):
    engine = new_engine("connect4", "uct:2000")
    gtp(engine, "genmove b", "genmove w")
    assert engine.mcts.root.visits > 2100
    gtp(engine, "clear_board", "play b A1", "genmove w")
    assert engine.mcts.root.visits == 2001


def test_a_model_is_loaded_again_for_each_size_and_refuses_a_wrong_one(gtp, new_engine):
    engine = new_engine("gomoku:size=8", "gomoku8:4")
    refusal, _, move = gtp(engine, "boardsize 9", "boardsize 8", "genmove b")
    assert refusal == "? unacceptable size"
    assert re.fullmatch("= [A-H][1-8]", move)


def test_a_player_without_a_search_answers_every_command_that_it_lists(gtp, new_engine):
    lines = "list_commands", "known_command lz-analyze", "lz-analyze", "lz-genmove_analyze B 50"
    listed, known, refusal, move, *undone = gtp(new_engine(GO, "random"), *lines, "undo", "undo")
    assert {"lz-analyze", "lz-genmove_analyze"} & set(listed.split()) == {"lz-genmove_analyze"}
    assert (known, refusal) == ("= false", "? this player does not search, so it has no analysis")
    assert re.fullmatch("=\nplay [A-E][1-5]", move)
    assert undone == ["=", "? cannot undo"]


def test_only_go_lists_the_commands_of_go(gtp):
    listed, refusal = gtp("othello", "list_commands", "fixed_handicap 2")
    assert not re.search("handicap|loadsgf|cleanup", listed)
    assert refusal == "? only Go has fixed_handicap"


def test_the_version_passes_lizzies_check_and_names_the_release(gtp):
    (go,), (other,) = gtp(GO, "version"), gtp("othello", "version")
    assert int(go.split(" ")[1].split(".")[1]) >= 15
    assert other[2:] == metadata.version("pymcts")
    assert other[2:] in go


def variations(reply):
    return [entry.partition(" pv ")[2].split() for entry in reply.splitlines()[1].split("info")[1:]]


@pytest.mark.parametrize(
    ("options", "moves"),
    [
        ("allow b C3,d4 1", {"C3", "D4"}),
        ("allow b C3 1 allow b pass,resign, 1 allow w A1 1", {"C3", "pass"}),
        ("avoid b A1:E4,pass 1 avoid b B5:D5 1 avoid w A5 1", {"A5", "E5"}),
        ("avoid b E5:A1,pass 1", {"pass"}),
    ],
)
def test_an_analysis_tries_only_what_is_allowed_and_not_avoided(gtp, new_engine, options, moves):
    lines = f"lz-genmove_analyze b 0 {options}", "undo", "lz-genmove_analyze b 0"
    limited, _, free = gtp(new_engine(GO, "uct:200"), *lines)
    assert {line[0] for line in variations(limited)} == moves
    assert len(variations(free)) == 26


def test_moves_are_avoided_for_as_many_plies_as_asked(gtp, new_engine):
    options = "allow b A1,A2,A3 3 allow w E5 2"
    (reply,) = gtp(new_engine(GO, "uct:3000"), f"lz-genmove_analyze b 0 {options}")
    lines = variations(reply)
    assert {line[1] for line in lines} == {"E5"}
    assert {line[2] for line in lines} <= {"A1", "A2", "A3"}
    assert all(len(line) > 3 for line in lines)


def test_an_analysis_that_avoids_moves_still_knows_the_komi(gtp, new_engine):
    lines = "komi 60.5", "lz-genmove_analyze b 0 avoid b E5 3"
    words = gtp(new_engine("go:size=9", "go9:20"), *lines)[1].split()
    assert int(words[words.index("winrate") + 1]) < 2500


def test_a_fault_in_an_analysis_ends_its_reply_and_not_the_engine(gtp, monkeypatch, caplog):
    def fail(*_, **__):
        raise EvaluatorError("the net gave NaN")
        yield

    monkeypatch.setattr(MCTS, "analyse", fail)
    assert gtp(GO, "1 lz-genmove_analyze b 0", "2 name") == ["=1", "=2 pymcts"]
    assert "the net gave NaN" in caplog.text


def test_moves_on_the_same_cells_go_by_number():
    game = make_game(f"{HEX}:size=3")
    game.action_cells = lambda state, action: (0, min(action, 7))
    line, vertices = Playthrough.start(game), Vertices(game)
    assert [vertices.name(line, action) for action in (6, 7, 8)] == ["a1-a3", "7", "8"]
    assert vertices.action(line, "8") == 8


def test_genmove_analyze_reports_and_then_plays(gtp):
    reply, alive = gtp(GO, "3 lz-genmove_analyze b 0", "final_status_list alive")
    head, info, played = reply.splitlines()
    assert (head, played) == ("=3", f"play {alive[2:]}")
    assert re.fullmatch(f"({INFO} ?)+".replace(r"\1", r"\2"), info)


def test_the_clock_is_shared_out(gtp, budgets):
    lines = ["time_settings 100 0 0", "genmove b", "time_left w 24 0", "genmove w"]
    lines += ["time_left b 30 5", "genmove b", "time_settings 0 7 1", "genmove w"]
    gtp("go:size=9", *lines, "time_settings 0 1 0", "time_left b 0 0", "genmove b")
    assert budgets == pytest.approx([100 / 40.5, 24 / 40, 6, 7, None])


@pytest.mark.parametrize(
    ("settings", "left", "expected"),
    [
        ("none", "5 0", [None, None]),
        ("absolute 81", "20 0", [2, 0.5]),
        ("canadian 0 50 5", "12 3", [10, 4]),
        ("byoyomi 0 30 5", "30 4", [30, 30]),
        ("byoyomi 81 30 5", "20 0", [32, 30.5]),
        ("byoyomi 81 30 0", "20 0", [2, 0.5]),
    ],
)
def test_each_time_system_of_kgs_is_followed(gtp, budgets, settings, left, expected):
    lines = f"kgs-time_settings {settings}", "genmove b", f"time_left w {left}", "genmove w"
    assert all(reply[0] == "=" for reply in gtp("go:size=9", *lines))
    assert [seconds and round(seconds, 1) for seconds in budgets] == expected


@given(st.floats(0, 600), st.floats(1, 60), st.integers(0, 25))
def test_a_clock_whose_allowance_is_used_up_never_falls(new_engine, main, period, moves):
    line, clock = new_engine(GO, "random").line, Clock(main, period * bool(moves), moves)
    for _ in range(100):
        allowed = clock.allowance(line)
        assert 0 <= allowed <= clock.left + (0 if clock.moves_left else clock.period) + 1e-9
        clock.spend(allowed)


@pytest.mark.parametrize(
    ("player", "seconds", "expected"),
    [
        ("uct", None, {"simulations": 1000, "seconds": None}),
        ("uct", 10, {"seconds": 8.46}),
        ("uct:50", 10, {"simulations": 50, "seconds": 8.46}),
        ("uct:2s", 10, {"simulations": None, "seconds": 2}),
        ("uct:2s", -5, {"simulations": None, "seconds": 0.001}),
    ],
)
def test_a_stated_budget_holds_under_a_clock(new_engine, monkeypatch, player, seconds, expected):
    engine = new_engine(GO, player)
    monkeypatch.setattr("time.monotonic", lambda: 0)
    assert engine._budget(seconds, began=0) == pytest.approx(expected)


WORDS = st.sampled_from(
    [
        *("play", "genmove", "undo", "komi", "boardsize", "clear_board", "showboard", "lz-analyze"),
        *("lz-genmove_analyze", "time_settings", "time_left", "final_score", "final_status_list"),
        *("set_free_handicap", "place_free_handicap", "reg_genmove", "kgs-genmove_cleanup"),
        *("kgs-time_settings", "byoyomi", "loadsgf", "avoid", "allow", "dead"),
        *("b", "W", "pass", "A1", "c3", "d3", "0", "1", "5", "6", "-1", "7.5", "9" * 10, "#"),
    ]
)
LINES = st.lists(WORDS | st.text(max_size=3), max_size=4).map(" ".join) | st.binary(max_size=9)


@settings(deadline=None, max_examples=150)
@given(st.sampled_from([GO, "othello:size=6", "checkers"]), st.lists(LINES, max_size=12))
def test_any_input_gets_only_the_protocol_and_the_engine_goes_on(converse, game, lines):
    written = converse("gtp", game, *lines, "77 name")
    assert re.fullmatch(r"([=?][0-9]*( .*)?\n(.+\n)*\n)*", written)
    assert written.endswith("=77 pymcts\n\n")


def test_analysis_streams_until_the_next_line_and_prints_go_to_stderr(tmp_path):
    game = tmp_path / "noisy.py"

    game.write_text(f"{HEX.read_text()}\nprint('hello')\nimport os\nos.write(1, b'again')\n")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*ENGINE, f"{game}:Hex", "uct"], text=True, **pipes) as engine:
        print("1 lz-analyze b interval 1", file=engine.stdin, flush=True)
        assert engine.stdout.readline() == "=1\n"
        for _ in range(3):
            assert re.match(INFO, engine.stdout.readline())
        out, err = engine.communicate("2 name\n")
    assert re.fullmatch(r"(info .*\n)*\n=2 pymcts\n\n", out)
    assert (engine.returncode, sorted(re.findall("hello|again", err))) == (0, ["again", "hello"])


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (f"{EXAMPLES}/nim.py:Nim", "GTP needs a zero-sum game for two that states its grid"),
        ("go --protocol gomocup", "the Gomocup protocol is for gomoku, not go"),
        (f"go gtp:{sys.executable}", "is an engine already"),
        ("othello runs/nowhere", f"A relative path starts from {Path.cwd()}"),
    ],
)
def test_what_cannot_be_an_engine_is_refused(words, complaint):
    done = subprocess.run([*ENGINE, *words.split()], input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr
