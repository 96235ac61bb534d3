import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sgfmill import sgf, sgf_grammar, sgf_moves

import pymcts
from pymcts.arena import Player, PlayerError, load_matches, make_player, play_match, save_matches
from pymcts.cli.app import main
from pymcts.games.notation import play_moves
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.lines import Lines
from pymcts.protocols.process import OpponentError

GO, GOMOKU = pymcts.make_game("go:size=5,komi=0.5"), pymcts.make_game("gomoku:size=6")
ENGINE = shlex.join([sys.executable, "-m", "pymcts", "engine"])


class Script:
    def __init__(self, folder):
        self.log = folder / "log"

    def __call__(self, protocol, *replies):
        file = Path(__file__).with_name("scripted.py")
        words = sys.executable, "-S", str(file), protocol, str(self.log), *replies
        return f"{protocol}:{shlex.join(words)}"

    def heard(self):
        return [line for line in self.log.read_text().splitlines() if not line.startswith("pid")]

    def wait_for_every_process_to_end(self):
        """If one is left, the test's time limit says so."""
        for line in self.log.read_text().splitlines():
            status = Path("/proc", line.removeprefix("pid "), "stat")
            with suppress(OSError):
                while line.startswith("pid") and status.read_text().split()[2] != "Z":
                    time.sleep(0.01)


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path)


@pytest.mark.parametrize(
    ("protocol", "game"), [("gtp", "go:size=5"), ("gtp", "othello:size=6"), ("gomocup", "gomoku")]
)
def test_pymcts_as_an_outside_engine_beats_random_play(protocol, game):
    engine = f"{protocol}:{ENGINE} {game} uct:2000 --protocol {protocol} --seed 1 --threads 1"
    game = pymcts.make_game(game.replace("gomoku", "gomoku:width=7,height=6"))
    assert play_match(game, engine, "random", games=6).wins >= 5


def test_a_gtp_program_hears_one_game_at_a_time_and_may_resign(script, tmp_path):
    first_legal = Player("first", choose=lambda state: GO.legal_actions(state)[0])
    program = script("gtp", "a banner\\r\\n=12 c3\\r\\n", "= resign", "= RESIGN") + ",seconds=3"
    match = play_match(GO, program, first_legal, games=2, opening_moves=0)
    setup = ["boardsize 5", "clear_board", "komi 0.5", "time_settings 0 3 1"]
    games = ["genmove black", "play white A5", "genmove black"], ["play black A5", "genmove white"]
    assert script.heard() == [*setup, *games[0], *setup, *games[1], "quit"]
    records = [(r.resigned, r.returns, r.score, r.truncated) for r in match.records]
    assert records == [(0, (-1, 1), 0, False), (1, (1, -1), 0, False)]
    save_matches([match], path := tmp_path / "games.json")
    assert (json.loads(path.read_text())["version"], load_matches(path)) == (2, [match])


@pytest.mark.parametrize("undo", ["=", "? cannot undo"])
def test_a_go_program_that_passes_is_asked_to_capture_the_dead_stones(script, undo):
    fixed = "known_command kgs-genmove_cleanup: = true", f"undo: {undo}"
    program = make_player(script("gtp", *fixed, "= PASS", "= B5"), GO).program
    assert program.move(Playthrough.start(GO).after(0)) == 1
    program.close()
    anew = ["boardsize 5", "clear_board", "komi 0.5", "play black A5"] * (undo != "=")
    heard = script.heard()
    assert heard[heard.index("undo") + 1 :] == [*anew, "kgs-genmove_cleanup white", "quit"]


@pytest.mark.parametrize(
    ("dead", "decides"), [("= A1\\nE1", True), ("= E1", False), ("? no", False)]
)
def test_a_pass_that_would_give_a_won_game_away_is_refused(script, dead, decides):
    line = play_moves(Playthrough.start(GO), "C1 D1 C2 D2 C3 D3 C4 D4 C5 D5 E1 A1")
    fixed = "known_command final_status_list: = true", f"final_status_list dead: {dead}"
    program = make_player(script("gtp", *fixed, "= pass"), GO).program
    if decides:
        with pytest.raises(OpponentError, match="passed without capturing A1 E1"):
            program.move(line)
    else:
        assert program.move(line) == 25
    program.close()


def test_a_go_program_that_repeats_a_board_is_asked_for_another_move(script):
    # Black has given two stones, and taking one back would repeat the board.
    line = play_moves(Playthrough.start(GO), "B1 A2 C2 B2 D1 E5 A1 C1")
    fixed = "known_command restricted_genmove: = true"
    program = make_player(script("gtp", fixed, "= B1", "= C3"), GO).program
    assert program.move(line) == 12
    program.close()
    command, _, *points = script.heard()[-2].split()
    assert (command, "B1" in points, "C3" in points) == ("restricted_genmove", False, True)
    with pytest.raises(OpponentError, match="B1, which repeats an earlier board"):
        make_player(script("gtp", "= B1"), GO).program.move(line)


@pytest.mark.timeout(60)
def test_a_line_is_heard_as_soon_as_any_line_end_comes():
    reader, writer = os.pipe()
    lines = Lines(os.fdopen(reader, "rb"))
    with os.fdopen(writer, "wb", buffering=0) as pipe:
        for sent, heard in (b"a\r", "a"), (b"\nb\r\n", "b"), (b"\r", ""), (b"c\n\xc3", "c"):
            pipe.write(sent)
            assert lines.next(30) == heard
        pipe.write(b"\xa9")
    assert list(lines) == ["é"]


def test_a_gomocup_program_gets_the_board_once_and_is_relaunched_if_need_be(script):
    program = make_player(script("gomocup", "DEBUG x\\n4,0", "SUGGEST 5,5", "5,5"), GOMOKU).program
    start = Playthrough.start(GOMOKU)
    assert program.move(start.after_all([0, 1, 8])) == 4
    assert program.move(start.after_all([0, 1, 8, 4, 9])) == 35
    assert program.move(start) == 4
    program.close()
    setup = ["START 6", "INFO timeout_turn 1000", "INFO timeout_match 0", "INFO rule 0"]
    game = ["BOARD", "0,0,2", "1,0,1", "2,1,2", "DONE", "TURN 3,1", "PLAY 5,5"]
    assert script.heard() == [*setup, *game, "RESTART", "END", *setup, "BEGIN", "END"]


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("hang", r"gave no reply in 3 s \(add ,timeout=SECONDS"),
        ("chatter", "gave no reply in 3 s"),
        ("crash", "ended with status 1 and said 'out of stones'"),
        ("= Z9", "played the illegal move 'Z9'"),
        ("? no idea", "refused `genmove .*`: no idea"),
    ],
)
def test_a_failing_program_is_named_and_ended_and_its_games_are_kept(script, fault, complaint):
    program = script("gtp", *["= resign"] * 3, fault) + ",timeout=3"
    with pytest.raises(PlayerError, match=f"the player gtp:.*scripted.py.* {complaint}") as caught:
        play_match(GO, "random", program, games=10)
    assert [match.wins for match in caught.value.matches] == [3]
    script.wait_for_every_process_to_end()


@pytest.mark.timeout(60)
def test_ctrl_c_ends_the_program(script):
    def interrupt(_):
        raise KeyboardInterrupt

    program = make_player(script("gtp", "= C3"), GO)
    with pytest.raises(KeyboardInterrupt):
        play_match(GO, program, Player("tired", choose=interrupt), opening_moves=0)
    assert script.heard()[-1] == "quit"
    script.wait_for_every_process_to_end()


@pytest.mark.timeout(60)
def test_closing_the_terminal_ends_the_program(script):
    command = [sys.executable, "-m", "pymcts", "arena", "go", "random", script("gtp", "hang")]
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as arena:
        while not script.log.exists() or script.log.read_text().count("pid") < 2:
            time.sleep(0.02)
        arena.send_signal(signal.SIGHUP)
    script.wait_for_every_process_to_end()


def test_a_command_gets_no_shell(script, tmp_path):
    program = f"{script('gtp', '= resign', '= resign')} ; touch {tmp_path}/x $(touch {tmp_path}/y)"
    assert play_match(GO, "random", program, games=2).wins == 2
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


@pytest.mark.parametrize(
    ("spec", "game", "complaint"),
    [
        ("gtp:", "go", "name a program after gtp:"),
        ("gtp:no-such-engine --fast", "go", "there is no program no-such-engine"),
        ("gtp:'open", "go", "no closing quotation"),
        ("gtp:PYTHON,timeout=0", "go", "timeout must be a number of seconds"),
        ("gtp:PYTHON,seconds=1,seconds=2", "go", "seconds is given twice"),
        ("gtp:PYTHON,seconds=0.5", "go", "GTP takes only whole seconds"),
        ("gtp:PYTHON", "openspiel:pig", "GTP needs a zero-sum game for two that states its grid"),
        ("gomocup:PYTHON", "go", "is for gomoku, not go"),
        ("gomocup:PYTHON", "gomoku:connect=4", "only for five in a row"),
    ],
)
def test_a_bad_player_string_is_refused_before_anything_starts(spec, game, complaint):
    with pytest.raises(ValueError, match=complaint):
        make_player(spec.replace("PYTHON", shlex.quote(sys.executable)), pymcts.make_game(game))


def test_a_run_cannot_store_a_program_as_its_reference(tmp_path):
    with pytest.raises(ValueError, match="cannot name code"):
        pymcts.train(GO, tmp_path, iterations=1, settings={"evaluation.reference": "gtp:gnugo"})


PIECES = st.sampled_from([sys.executable, ",seconds=", ",timeout=", "1", ".", "'", "\\", " ", "~"])


@given(st.sampled_from(["gtp:", "gomocup:"]), st.lists(PIECES | st.text(max_size=3), max_size=6))
def test_any_player_string_gives_a_player_or_a_value_error(protocol, pieces):
    spec = protocol + "".join(pieces)
    with suppress(ValueError):
        assert make_player(spec, GOMOKU).name == spec


REPLIES = st.sampled_from(["=", "?", " ", "7", "\n", "\r", "A1", "1,1", "-1", "SUGGEST ", "pass"])


@settings(deadline=None, max_examples=25)
@given(st.sampled_from(["gtp", "gomocup"]), st.lists(REPLIES | st.text(max_size=2), max_size=6))
def test_any_reply_gives_a_legal_move_or_an_error(tmp_path_factory, protocol, pieces):
    reply = "".join(f"\\x{byte:02x}" for byte in ("".join(pieces) + "\n\n= ?").encode())
    spec = Script(tmp_path_factory.mktemp("fuzz"))(protocol, reply, "crash")
    program, line = make_player(spec, GOMOKU).program, Playthrough.start(GOMOKU).after(0)
    with suppress(OpponentError):
        assert program.move(line) in line.options()
    program.close()


def test_sgf_holds_the_games_the_names_and_the_results(script, tmp_path, capsys):
    program = script("gtp", "= resign", "= resign", "]\\ é")
    path, words = tmp_path / "games.sgf", ["--games", "2", "--save"]
    assert main(["arena", "go:size=5,komi=0.5", "uct:9", "random", program, *words, str(path)]) == 0
    assert "4 resigned" in capsys.readouterr().out
    trees = sgf_grammar.parse_sgf_collection(path.read_bytes())
    games = [sgf.Sgf_game.from_coarse_game_tree(tree) for tree in trees]
    assert [(game.get_size(), game.get_komi()) for game in games] == [(5, 0.5)] * 6
    assert [game.get_player_name("w") for game in games[:3]] == ["random", "uct:9", program]
    assert [game.root.get("RE") for game in games[2:4]] == ["B+R", "W+R"]
    for game in games[:2]:
        board, moves = sgf_moves.get_setup_and_moves(game)
        for colour, point in (move for move in moves if move[1]):
            board.play(*point, colour)
        lead = board.area_score() - 0.5
        assert game.root.get("RE") == f"{'B' if lead > 0 else 'W'}+{abs(lead)}"
        names = (f"{'ABCDE'[point[1]]}{point[0] + 1}" if point else "pass" for _, point in moves)
        assert play_moves(Playthrough.start(GO), " ".join(names)).returns[0] * lead > 0
    assert main(["arena", "othello", "random", "random", *words, str(path)]) == 2
    assert "only games of go can be saved as SGF" in capsys.readouterr().err


@pytest.mark.programs
def test_a_short_match_against_gnu_go(debian_program):
    gnugo = f"gtp:{debian_program('gnugo')} --mode gtp --level 1 --seed 1"
    match = play_match(pymcts.make_game("go:size=9"), gnugo, "uct:100", games=6)
    assert (match.wins, match.truncated) == (6, 0)


@pytest.mark.programs
def test_a_short_match_against_grhino(debian_program):
    match = play_match(
        pymcts.make_game("othello"), f"gtp:{debian_program('gtp-rhino')}", "random", games=6
    )
    assert match.wins >= 5
