"""Go under GTP: komi, handicaps, passes, SGF files and the count."""

import random

import pytest

from pymcts.games.go import komi_of

GO = "go:size=5"
WALLS = [f"play b E{row}" for row in range(1, 10)] + [f"play w F{row}" for row in range(1, 10)]


def stones(*rows):
    """The commands that set up a diagram."""
    return [
        f"play {'b' if cell == 'X' else 'w'} {'ABCDEFGHJ'[column]}{len(rows) - number}"
        for number, row in enumerate(rows)
        for column, cell in enumerate(row)
        if cell != "."
    ]


TWO_EYES_EACH = stones(".XOO.", "XXOOO", ".XOO.", "XXOOO", ".XOO.")


@pytest.mark.parametrize(
    "before",
    [
        [],
        ["play b pass"] * 2,
        *([f"play {'bw'[n % 2]} pass" for n in range(count)] for count in range(1, 7)),
    ],
)
def test_however_the_passes_fell_the_engine_does_not_fill_its_eyes(gtp, new_engine, before):
    replies = gtp(new_engine(GO, "uct:500"), *TWO_EYES_EACH, *before, "genmove w", "genmove w")
    assert replies[-2:] == ["= pass"] * 2


def test_play_goes_on_past_the_limit_of_plies(gtp, new_engine):
    engine, rng, played = new_engine(GO, "random"), random.Random(0), 0
    while played < 200:
        colour, point = rng.choice("bw"), rng.choice("ABCDE") + rng.choice("12345")
        board, reply, *rest = gtp(engine, "showboard", f"play {colour} {point}", "showboard")
        assert (rest == [board]) == (reply == "? illegal move")
        played += reply == "="
        if played % 20 == 0:
            *_, restored = gtp(engine, "genmove b", "genmove b", "undo", "undo", "showboard")
            assert [restored] == rest


def test_a_ko_is_barred_but_a_longer_repetition_is_the_controllers_affair(gtp):
    ko = stones(".....", ".XO..", "X.XO.", ".XO..", ".....")
    lines = "play w B3", "play b C3", "play b pass", "play w pass", "play b C3"
    assert gtp(GO, *ko, *lines)[-5:] == ["=", "? illegal move", "=", "=", "="]
    moves = enumerate(
        ["B1", "A2", "C2", "B2", "D1", "E5", "A1", "C1", "B1"]
    )  # Two stones are sent, and one returned.
    assert set(gtp(GO, *(f"play {'bw'[ply % 2]} {move}" for ply, move in moves))) == {"="}
    assert gtp(GO, "play b A2", "play b B1", "play w A1")[-1] == "? illegal move"


@pytest.mark.parametrize(
    ("komi", "score"),
    [("100", "W+100"), ("-1e3", "B+1000"), ("0", "0"), ("99999999999.5", "W+99999999999.5")],
)
def test_any_komi_is_accepted(gtp, komi, score):
    assert gtp(GO, f"komi {komi}", "final_score", "genmove b")[:2] == ["=", f"= {score}"]


@pytest.mark.parametrize("vertices", ["", "D4", "D4 d4", "D4 pass", "D4 Z9", "ALL"])
def test_a_bad_handicap_places_nothing(gtp, vertices):
    everything = " ".join(column + row for column in "ABCDE" for row in "12345")
    lines = f"set_free_handicap {vertices.replace('ALL', everything)}", "final_score"
    assert gtp(GO, *lines) == ["? bad vertex list", "= W+7.5"]


def test_a_handicap_may_follow_passes_and_cannot_be_undone(gtp):
    lines = "play b pass", "set_free_handicap A1 B2", "undo"
    assert gtp(GO, *lines) == ["=", "=", "? cannot undo"]


@pytest.mark.parametrize(
    ("size", "asked", "placed"), [(5, 2, 2), (8, 5, 5), (9, 12, 12), (9, 80, 27), (19, 30, 30)]
)
def test_a_free_handicap_may_exceed_the_fixed_one(gtp, size, asked, placed):
    lines = "place_free_handicap 1", f"place_free_handicap {size**2}"
    *refusals, reply, alive = gtp(
        f"go:size={size}", *lines, f"place_free_handicap {asked}", "final_status_list alive"
    )
    assert refusals == ["? invalid number of stones"] * 2
    assert sorted(reply.split()) == sorted(alive.split())
    assert len(alive.split()) == 1 + placed


def test_white_gets_a_point_for_each_handicap_stone_until_the_board_is_cleared(gtp, new_engine):
    handicap = "set_free_handicap E1 E2 E3 E4", *WALLS[4:]
    engine = new_engine("go:size=9")
    assert gtp(engine, *handicap, "komi 6.5", "final_score")[-1] == "= W+1.5"
    assert komi_of(engine.game) == 10.5  # The search plays for the same result.
    lines = "komi 6.5", *handicap, "clear_board", *WALLS, "final_score"
    assert gtp("go:size=9", *lines)[-1] == "= B+2.5"


def test_dead_stones_are_named_and_taken_off_for_the_count(gtp):
    lines = *WALLS, "play w B5", "play b J9", "play b H9", "final_status_list dead", "final_score"
    *_, dead, score, alive = gtp("go:size=9", *lines, "final_status_list alive")
    assert (dead, score, len(alive.split())) == ("= H9 J9 B5", "= B+1.5", 1 + 18)


def test_a_seki_lives(gtp):
    seki = stones(".OOO.XO", "XXXXXXO", "OOOOOOO", *["." * 7] * 4)
    assert gtp("go:size=7", *seki, "final_status_list dead")[-1] == "="


@pytest.mark.parametrize("player", ["uct:200", "random"])
def test_cleaning_up_captures_before_it_passes(gtp, new_engine, player):
    engine = new_engine("go:size=9,komi=-50", player)
    gtp(engine, *WALLS, "play w B5", "play w pass")
    moves = gtp(engine, *["kgs-genmove_cleanup b", "play w pass"] * 4)[::2]
    assert sorted(moves) == ["= A5", "= B4", "= B6", "= C5"]
    if player != "random":
        assert gtp(engine, "kgs-genmove_cleanup b") == ["= pass"]


def test_reg_genmove_plays_nothing(gtp):
    lines = "showboard", "reg_genmove w", "showboard", "undo"
    before, move, after, undone = gtp(GO, *lines)
    assert (move[0], after, undone) == ("=", before, "? cannot undo")


@pytest.fixture
def load(gtp, tmp_path):
    def run(content, *lines, move=""):
        (path := tmp_path / "game.sgf").write_bytes(content)
        return gtp(GO, "komi 3", "play b A1", f"loadsgf {path} {move}", *lines)[2:]

    return run


HANDICAP_GAME = b"(;GM[1]SZ[9]HA[2]KM[0.5]AB[cg][gc];W[gg];B[cc](;W[ee];B[])(;W[aa]))(;SZ[7])"


@pytest.mark.parametrize(
    ("move", "mover", "alive"),
    [
        ("1", "white", "G7 C3"),
        ("2", "black", "G7 C3 G3"),
        ("4", "black", "C7 G7 E5 C3 G3"),
        ("", "white", "C7 G7 E5 C3 G3"),
        ("99", "white", "C7 G7 E5 C3 G3"),
    ],
)
def test_loadsgf_stops_before_the_numbered_move_of_the_main_line(load, move, mover, alive):
    replies = load(HANDICAP_GAME, "final_status_list alive", move=move)
    assert replies == [f"= {mover}", f"= {alive}"]


@pytest.mark.parametrize(
    ("moves", "alive"), [(b";W[ee]", "= G7 E5 C3"), (b";B[cc];B[gg];W[ee]", "= C7 E5 G3")]
)
def test_a_handicap_without_set_up_stones_is_the_fixed_one_or_played_as_moves(load, moves, alive):
    assert load(b"(;SZ[9]HA[2]%b)" % moves, "final_status_list alive") == ["= black", alive]


def test_loadsgf_sets_the_rules_and_the_history(load):
    *_, last, score = load(HANDICAP_GAME, *["undo"] * 5, "final_score")
    assert (last, score) == ("? cannot undo", "= B+78.5")
    assert load(b"(;SZ[7]KM[])", "final_score") == ["= black", "= W+3"]
    assert load(b"(;SZ[7:7]KM[6,5]PL[2])", "final_score") == ["= white", "= W+6.5"]


@pytest.mark.parametrize(
    ("content", "mover", "row"),
    [
        (
            b"\xef\xbb\xbfFrom: a mail\r\n(;SZ[5]CA[none]PB[\xff]\r\n;B[aa];W[tt])",
            "black",
            "X . . . .",
        ),
        (b"(;SZ[5]AB[aa:ca]AW[ea]PL[W])", "white", "X X X . O"),
        (b"(;SZ[5];AB[aa][ba];W[ca];AE[aa]AW[da];W[ea])", "black", ". X O O O"),
        (b"(;SZ[5];B[aa];W[];B[];W[ba];W[ab])", "black", ". O . . ."),
        ("(;SZ[5]C[é];B[ca])".encode("utf-16"), "white", ". . X . ."),
        ("(;CA[Shift_JIS]SZ[5]C[表];B[ca];W[da])".encode("sjis"), "black", ". . X O ."),
    ],
)
def test_loadsgf_reads_what_real_files_hold(load, content, mover, row):
    reply, board = load(content, "showboard")
    assert (reply, board.splitlines()[1]) == (f"= {mover}", f" 5 {row}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no SGF data found"),
        (b"(;SZ[5];B[aa]", "unexpected end"),
        (b"(;GM[2]SZ[8])", "GM[2] is not Go"),
        (b"(;SZ[25])", "size must be a whole number from 5 to 19"),
        (b"(;SZ[9]KM[six])", "KM[six] is not valid"),
        (b"(;SZ[9];B[jj])", "B[jj] is not valid"),
        (b"(;SZ[9];B[aa];W[aa])", "move 2, W[aa], is illegal"),
        (b"(;SZ[9]AB[aa]AW[ab][ba])", "no liberty"),
    ],
)
def test_a_file_that_cannot_be_loaded_changes_nothing(load, caplog, content, cause):
    assert load(content, "final_score", "undo") == ["? cannot load file", "= B+22", "="]
    assert cause in caplog.text
