"""Games and nets with the habits that are found in alpha-zero-general and its forks."""

import logging
import warnings

import numpy as np
import pytest
from compat.general import BatchNet, Net, TicTacToe, args, root_counts

import pymcts
from pymcts.arena import play_match
from pymcts.compat.alpha_zero_general import MCTS, Arena, Coach, GameAdapter
from pymcts.compat.alpha_zero_general.episodes import Episode

FIRST_WINS = 0, 3, 1, 4, 2
SECOND_WINS = 0, 3, 1, 4, 8, 5
DRAWN = 4, 0, 8, 2, 1, 7, 3, 5, 6


class MovesInPlace(TicTacToe):
    def __init__(self):
        super().__init__()
        self.start = np.zeros((3, 3), int)

    def getInitBoard(self):
        return self.start

    def getNextState(self, board, player, action):
        board.flat[action] = player
        return board, -player

    def getCanonicalForm(self, board, player):
        board *= player
        return board


class OneBuffer(TicTacToe):
    def __init__(self):
        super().__init__()
        self.board, self.mask = np.zeros((3, 3), int), np.zeros(10, int)

    def getNextState(self, board, player, action):
        self.board[:], player = super().getNextState(board, player, action)
        return self.board, player

    def getCanonicalForm(self, board, player):
        return np.multiply(board, player, out=self.board)

    def getValidMoves(self, board, player):
        self.mask[:] = super().getValidMoves(board, player)
        return self.mask

    def getSymmetries(self, board, pi):
        self.board[:] = board
        return super().getSymmetries(self.board, pi)


class Scribbles(TicTacToe):
    def getValidMoves(self, board, player):
        mask, board[:] = super().getValidMoves(board, player), 1
        return mask

    def getGameEnded(self, board, player):
        result, board[:] = super().getGameEnded(board, player), 1
        return result


class ScribblingNet(Net):
    def predict(self, board):
        answer, board[:] = self.answer(board), 1
        return answer


class OneBufferNet(Net):
    policy, value = np.zeros(10), np.zeros(1)

    def predict(self, board):
        self.policy[:], self.value[:] = self.answer(board)
        return self.policy, self.value


CARELESS_GAMES = [MovesInPlace, OneBuffer, Scribbles]
CARELESS = [(game, Net) for game in CARELESS_GAMES]
CARELESS += [(TicTacToe, ScribblingNet), (TicTacToe, OneBufferNet)]


def first_free(board):
    return int(np.argmin(np.abs(board)))


def after(game, actions):
    state = game.initial_state()
    for action in actions:
        state = game.next_state(state, action)
    return state


@pytest.mark.parametrize(("game", "net"), CARELESS)
def test_search_is_unharmed_by_writes_into_boards(game, net):
    def counts(game, net):
        mcts, board = MCTS(game, net(game), args(150)), np.zeros((3, 3), int)
        mcts.getActionProb(board)
        assert not board.any()
        return root_counts(mcts, board)

    assert counts(game(), net) == counts(TicTacToe(), Net)


@pytest.mark.filterwarnings("ignore:.*one board at a time")
@pytest.mark.parametrize(("game", "net"), CARELESS)
def test_episodes_side_by_side_are_unharmed_too(game, net):
    def examples(game, net):
        np.random.seed(0)
        return repr(Coach(game, net(game), args(10, tempThreshold=15)).executeEpisodes(5))

    assert examples(game(), net) == examples(TicTacToe(), BatchNet)


@pytest.mark.parametrize("game", CARELESS_GAMES)
def test_arena_and_adapter_are_unharmed_too(game):
    assert Arena(first_free, first_free, game()).playGames(4) == (2, 2, 0)
    adapted = GameAdapter(game())
    assert pymcts.check_game(adapted, games=5).games == 5
    assert adapted.rewards(after(adapted, SECOND_WINS)) == (-1, 1)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("draw", [1e-12, 0.01, 0.1, -0.1, 0.5, 2])
def test_adapter_and_arena_agree_on_what_a_draw_is(draw, signed):
    class Drawn(TicTacToe):
        def getGameEnded(self, board, player):
            return draw * (player if signed else 1) * board.all()

    game = GameAdapter(Drawn())
    assert game.rewards(after(game, DRAWN)) == (0, 0)
    assert Arena(first_free, first_free, Drawn()).playGames(2) == (0, 0, 2)


def test_a_win_by_a_margin_keeps_its_size():
    class Margins(TicTacToe):
        def getGameEnded(self, board, player):
            return super().getGameEnded(board, player) / 2

    game = GameAdapter(Margins())
    results = [game.rewards(after(game, line)) for line in (FIRST_WINS, SECOND_WINS, DRAWN)]
    assert results == [(0.5, -0.5), (-0.5, 0.5), (0, 0)]


class Table:
    """A board that is an object, with a clock that its string leaves out."""

    def __init__(self, place=0, time=0):
        self.place, self.time = place, time

    def astype(self, dtype):
        return np.array([[self.place, self.time % 2]], dtype)


class Siege:
    """Like Tafl, it has unequal sides, and a canonical form that changes nothing.

    The first player wins if the token reaches place 3, and the second if six moves pass.
    """

    def getInitBoard(self):
        return Table()

    def getActionSize(self):
        return 2

    def getNextState(self, board, player, action):
        return Table(board.place + action, board.time + 1), -player

    def getValidMoves(self, board, player):
        return [1, 1]

    def getGameEnded(self, board, player):
        return player * (1 if board.place == 3 else -1 if board.time == 6 else 0)

    def getCanonicalForm(self, board, player):
        return board

    def getSymmetries(self, board, pi):
        return [(board, pi)]

    def stringRepresentation(self, board):
        return f"{board.place} {board.time % 2}"


def test_the_winner_is_right_when_the_canonical_form_keeps_the_sides():
    game = GameAdapter(Siege())
    lines = (1, 1, 1), (0, 1, 1, 1), (0,) * 6
    assert [game.rewards(after(game, line)) for line in lines] == [(1, -1), (1, -1), (-1, 1)]
    assert game.key(after(game, (0, 0))) != game.key(game.initial_state())
    assert pymcts.check_game(game, games=30).games == 30


class IgnoresThePlayer(TicTacToe):
    """Like Gobang, it gives the winner's colour."""

    def getGameEnded(self, board, player):
        return super().getGameEnded(board, 1)


def test_the_winner_is_right_when_the_result_ignores_the_player():
    game = GameAdapter(IgnoresThePlayer())
    results = [game.rewards(after(game, line)) for line in (FIRST_WINS, SECOND_WINS)]
    assert results == [(1, -1), (-1, 1)]


@pytest.mark.parametrize(
    ("game", "moves", "winner"),
    [(IgnoresThePlayer, FIRST_WINS, 1), (IgnoresThePlayer, SECOND_WINS, -1), (Siege, [1] * 3, 1)],
)
def test_arena_names_the_right_winner_of_a_game_that_names_two(game, moves, winner):
    script = iter(moves)
    with warnings.catch_warnings(action="ignore"):
        assert Arena(lambda _: next(script), lambda _: next(script), game()).playGame() == winner
    with warnings.catch_warnings(action="error"):
        Arena(first_free, first_free, TicTacToe()).playGame()


def test_self_play_gets_right_results_or_is_refused():
    episode = Episode(IgnoresThePlayer(), args(tempThreshold=1))
    with pytest.warns(UserWarning, match="getGameEnded ignores the player"):  # noqa: PT031
        for action in FIRST_WINS:
            episode.play(list(np.eye(10)[action]))
    assert (episode.examples[0][2], episode.examples[-1][2]) == (1, 1)
    episode = Episode(Siege(), args(tempThreshold=1))
    episode.play([0, 1])
    episode.play([0, 1])
    with pytest.raises(pymcts.GameError, match=r"does not exchange the sides.*GameAdapter"):
        episode.play([0, 1])


def listing(*forms, policy_forms=None):
    class Listing(TicTacToe):
        def getSymmetries(self, board, pi):
            grid = np.reshape(pi[:9], (3, 3))
            pairs = zip(forms, policy_forms or forms, strict=True)
            return [(form(board), [*other(grid).ravel(), pi[9]]) for form, other in pairs]

    return Listing()


@pytest.mark.parametrize(
    ("forms", "size"),
    [((np.fliplr, np.flipud), 4), ((np.rot90,), 4), ((np.array, np.array, np.rot90, np.fliplr), 8)],
)
def test_a_partial_list_of_symmetries_is_completed(forms, size):
    game = GameAdapter(listing(*forms))
    assert len(game.symmetries) == size
    assert pymcts.check_game(game, games=5).games == 5


@pytest.mark.parametrize(
    ("game", "size", "message"),
    [
        (listing(np.fliplr, np.rot90, policy_forms=(np.fliplr, np.flipud)), 2, "1 of the images"),
        (listing(np.array, lambda grid: np.roll(grid, 1)), 1, "1 of the images"),
        (listing(np.negative, policy_forms=(np.array,)), 0, "more than move cells"),
    ],
    ids=["policy turned otherwise", "lines broken", "colours exchanged"],
)
def test_a_false_symmetry_is_dropped_and_reported(caplog, game, size, message):
    with caplog.at_level(logging.WARNING):
        adapted = GameAdapter(game)
    assert message in caplog.text
    assert len(adapted.symmetries) == size
    assert pymcts.check_game(adapted, games=5).games == 5


def starting_with_a_stone(cells):
    class Handicap(TicTacToe):
        def getInitBoard(self):
            return -(np.arange(9) == np.random.choice(cells)).reshape(3, 3).astype(int)

    return Handicap()


def test_random_initial_boards_that_are_mirror_images_are_one_board():
    game = GameAdapter(starting_with_a_stone([0, 2]))
    assert game.player(game.initial_state()) == 0
    assert pymcts.check_game(game, games=5).games == 5


def test_other_random_initial_boards_are_left_to_chance():
    np.random.seed(1)
    game, drawn = GameAdapter(starting_with_a_stone([1, 4, 4, 4])), np.random.random()
    assert drawn == np.random.RandomState(1).random()
    shares = {
        int(np.argmin(game.observe(after(game, [outcome])))): share
        for outcome, share in game.chance_outcomes(game.initial_state())
    }
    assert shares == pytest.approx({1: 0.25, 4: 0.75}, abs=0.12)
    assert pymcts.check_game(game, games=10).games == 10
    episodes = pymcts.self_play(game, config=pymcts.SearchConfig(2), games=60, threads=1, seed=0)
    assert {episode.actions[0] for episode in episodes} == {0, 1}
    match = play_match(game, "random", "random", games=4, threads=1)
    assert match.wins + match.draws + match.losses == 4
