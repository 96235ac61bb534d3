"""The built-in chess, against published counts and against python-chess."""

import contextlib
import random
from collections import Counter

import chess
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymcts
from pymcts import _core
from pymcts.games.chess import USUAL_START, is_chess960, played_on, uci_names
from pymcts.games.notation import move_names, play_moves
from pymcts.games.playthrough import Playthrough

GAME = pymcts.make_game("chess")
KIWIPETE = "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq -"
PERFT = {  # at depth 4
    USUAL_START: 197_281,
    KIWIPETE: 4_085_603,
    "8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - -": 43_238,
    "r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq -": 422_333,
    "rnbq1k1r/pp1Pbppp/2p5/8/2B5/8/PPP1NnPP/RNBQK2R w KQ -": 2_103_487,
    "r4rk1/1pp1qppp/p1np1n2/2b1p1B1/2B1P1b1/P1NP1N2/1PP1QPPP/R4RK1 w - -": 3_894_594,
    "rr6/2kpp3/1ppnb1p1/p4q1p/P4P1P/1PNN2P1/2PP2Q1/1K2RR2 w E -": 2_098_209,
}


@pytest.mark.parametrize("fen", PERFT)
def test_perft(fen):
    assert _core.chess_perft(fen, 4) == PERFT[fen]


def ending_of(board):
    draws = board.is_stalemate, board.is_insufficient_material, board.is_repetition
    if board.is_checkmate():
        return "mate"
    return (
        "fifty" if board.halfmove_clock >= 100 else next((f.__name__ for f in draws if f()), None)
    )


def play_beside_python_chess(seed):
    """Some games like to castle, and some to take their last move back. Returns how it ended."""
    rng = random.Random(seed)
    board = chess.Board.from_chess960_pos(rng.randrange(960) if seed % 2 else 518)
    line = Playthrough.start(GAME, board.fen())
    while (ending := ending_of(board)) is None:
        assert GAME.state_text(line.state) == board.fen()
        actions = {name: action for action, name in uci_names(line, chess960=True).items()}
        moves = list(board.legal_moves)
        assert sorted(actions) == sorted(move.uci() for move in moves)
        liked = [move for move in moves if board.is_castling(move) or board.is_en_passant(move)]
        if seed % 3 == 0 and len(board.move_stack) > 1:
            last = board.move_stack[-2]
            liked += [
                m
                for m in moves
                if (m.to_square, m.from_square) == (last.from_square, last.to_square)
            ]
        move = rng.choice(liked if liked and rng.random() < 0.3 else moves)
        assert GAME.action_name(line.state, actions[move.uci()]) == board.san(move)
        line = line.after(actions[move.uci()])
        board.push(move)
    assert line.mover is None
    assert line.returns == ((0, 0) if ending != "mate" else (-1, 1) if board.turn else (1, -1))
    return ending


@pytest.mark.parametrize("games", [60, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.timeout(900)
def test_random_games_agree_with_python_chess(games):
    endings = Counter(map(play_beside_python_chess, range(games)))
    assert len(endings) == 5


def test_all_960_starts_have_their_standard_numbers():
    for number in range(960):
        game = pymcts.make_game(f"chess:chess960={number}")
        fen = game.state_text(game.initial_state())
        assert fen == chess.Board.from_chess960_pos(number).fen()
        assert is_chess960(fen) == chess.Board(fen, chess960=True).has_chess960_castling_rights()


@pytest.mark.parametrize(
    ("fen", "move", "is_legal"),
    [
        ("8/8/8/K2pP2r/8/8/8/7k w - d6", "exd6", False),  # Both pawns leave the king's rank.
        ("8/8/8/3pP3/4K3/8/8/7k w - d6", "exd6", True),  # It takes the pawn that gives check.
        ("4k3/8/8/8/8/8/8/qR3K2 w B -", "O-O-O", False),  # The rook was shielding c1.
        ("4k3/8/8/8/8/8/8/6KR w H -", "O-O", True),  # The king stays where it is.
        ("1r2k3/8/8/8/8/8/8/R3K3 w Q -", "O-O-O", True),  # Only the rook passes an attack.
    ],
)
def test_rare_moves(fen, move, is_legal):
    assert (move in move_names(Playthrough.start(GAME, fen)).values()) == is_legal


def test_a_position_with_other_rights_is_no_repetition():
    line = play_moves(Playthrough.start(GAME), "Nf3 Nf6 " + "Rg1 Rg8 Rh1 Rh8 " * 2)
    assert line.mover == 0
    assert play_moves(line, "Rg1 Rg8").mover is None


def test_moves_may_be_typed_in_any_usual_way():
    start = Playthrough.start(GAME, "4k3/1P6/8/8/8/8/8/4K2R w K - 0 1")
    for spellings in "O-O 0-0 o-o e1g1 e1h1", "b8=Q+ b8=Q b8Q b7b8q", "b8=N b7b8n":
        assert len({play_moves(start, each).actions for each in spellings.split()}) == 1
    pawn, bishop = (
        GAME.state_text(
            play_moves(Playthrough.start(GAME, "4k3/8/8/8/8/2n5/1P1B4/4K3 w - -"), x).state
        )
        for x in ("bxc3", "Bxc3")
    )
    assert ("/2P5/" in pawn, "/2B5/" in bishop) == (True, True)


@pytest.mark.parametrize(
    ("fen", "cause"),
    [
        ("", "needs the pieces"),
        ("8/8/8/8/8/8/8/K6k w", "needs the pieces"),
        ("8/8/8/8/8/8/K6k w - -", "8 ranks of 8"),
        ("8/8/8/8/8/8/8/K7k w - -", "8 ranks of 8"),
        ("8/8/8/8/8/8/8/K5xk w - -", "'x' is no piece"),
        ("8/8/8/8/8/8/8/K7 w - -", "one king"),
        ("P7/8/8/8/8/8/8/K6k w - -", "a pawn stands"),
        ("8/8/8/8/8/8/8/K6k white - -", "w or b"),
        ("8/8/8/8/8/8/8/KR5k w - -", "not to move is in check"),
        ("7k/8/8/8/8/8/8/4K3 w K -", "castle 'K'"),
        ("7k/8/8/8/8/8/8/4K3 w - e6", "no pawn has just passed 'e6'"),
        ("7k/8/8/8/8/8/8/4K3 w - - -1 1", "'-1' is no count"),
    ],
)
def test_a_bad_fen_is_refused_with_the_cause(fen, cause):
    with pytest.raises(ValueError, match=cause):
        GAME.parse_state(fen)


@settings(max_examples=1500, deadline=None)
@given(
    st.sampled_from(sorted(PERFT)),
    st.lists(
        st.tuples(
            st.integers(0, 70), st.sampled_from("kKqQrRpPbNah138/ -\0é") | st.text(max_size=2)
        ),
        max_size=3,
    ),
)
def test_a_damaged_fen_is_refused_or_has_the_right_moves(fen, changes):
    for at, text in changes:
        fen = fen[:at] + text + fen[at + 1 :]
    line = None
    with contextlib.suppress(ValueError):
        line = played_on(Playthrough.start(GAME, fen))
    if line is not None:
        board = chess.Board(GAME.state_text(line.state), chess960=True)
        assert sorted(uci_names(line, chess960=True).values()) == sorted(
            m.uci() for m in board.legal_moves
        )


def test_a_drawn_position_can_be_played_on_but_a_mate_cannot():
    drawn = Playthrough.start(GAME, "7k/8/8/8/8/8/8/KR6 w - - 100 80")
    assert (drawn.mover, played_on(drawn).mover) == (None, 0)
    mated = Playthrough.start(GAME, "R6k/8/7K/8/8/8/8/8 b - - 100 80")
    assert (played_on(mated).mover, mated.returns) == (None, (1, -1))


def test_both_sides_see_a_position_alike():
    board = chess.Board(KIWIPETE)
    board.push_san("a4")
    states = [GAME.parse_state(each.fen()) for each in (board, board.mirror())]
    planes = GAME.observe(states[0])
    assert np.array_equal(planes, GAME.observe(states[1]))
    assert GAME.legal_actions(states[0]) == GAME.legal_actions(states[1])
    assert planes[:12].sum((1, 2)).tolist() == [8, 2, 2, 2, 1, 1] * 2
    assert np.argwhere(planes[15]).tolist() == [[5, 0]]  # a3, from Black's side


def test_chess_passes_the_checker():
    assert pymcts.check_game(GAME, games=3).games == 3


def test_the_checker_holds_a_games_text_to_its_state():
    class Forgetful(pymcts.Game):
        num_actions = 1
        initial_state = staticmethod(lambda: 0)
        next_state = staticmethod(lambda state, action: state + 1)
        legal_actions = staticmethod(lambda state: [0])
        player = staticmethod(lambda state: state % 2)
        is_terminal = staticmethod(lambda state: state == 4)
        rewards = staticmethod(lambda state: (0, 0))

        def state_text(self, state):
            return str(state // 2)

        def parse_state(self, text):
            return 2 * int(text)

    with pytest.raises(pymcts.GameError, match="parse_state read '0' with another mover"):
        pymcts.check_game(Forgetful())
    with pytest.raises(pymcts.GameError, match="no positions as text"):
        pymcts.make_game("connect4").parse_state("4453")
