import os
import pickle
import warnings
from collections import Counter, deque

import numpy as np
import pytest
from compat.general import BatchNet, Net, Pile, PlainSearch, Ring, TicTacToe, TorchNet, args

import pymcts
from pymcts.compat.alpha_zero_general import Arena, Coach, arena, episodes


def new_coach(net=BatchNet, game=None, folder="", **options):
    np.random.seed(0)
    game = game or TicTacToe()
    settings = {
        "numIters": 2,
        "numEps": 6,
        "tempThreshold": 15,
        "updateThreshold": 0.6,
        "maxlenOfQueue": 1000,
        "arenaCompare": 2,
        "checkpoint": str(folder),
        "load_folder_file": (str(folder), "checkpoint_0.pth.tar"),
        "numItersForTrainExamplesHistory": 20,
    }
    return Coach(game, net(game), args(**settings | options))


def assert_exact(coach, episode, images=2):
    plain = PlainSearch(coach.game, coach.nnet)
    for board, policy, _ in episode[::images]:
        counts = plain.counts(board, 25)
        assert policy == [count / sum(counts) for count in counts]


def test_episodes_side_by_side_are_exact_and_share_batches():
    coach = new_coach(parallelGames=12)
    played = coach.executeEpisodes(20)
    assert len(played) == 20
    for episode in played:
        assert_exact(coach, episode)
    assert not coach.nnet.asked
    assert 8 <= max(map(len, coach.nnet.batches)) <= 12
    assert Counter(b for batch in coach.nnet.batches for b in batch)[bytes(72)] == 1


def test_results_are_for_the_mover_even_after_extra_turns():
    coach = new_coach(game=Pile(again=1))
    for episode in [*coach.executeEpisodes(8), coach.executeEpisode()]:
        stones = [board[0] for board, _, _ in episode]
        results = [result for _, _, result in episode]
        assert results[-1] == 1
        for now in range(len(episode) - 1):
            same_mover = stones[now] - stones[now + 1] == 2
            assert results[now] == results[now + 1] * (1 if same_mover else -1)


def test_policies_are_one_hot_from_the_threshold_on():
    for episode in new_coach(tempThreshold=3).executeEpisodes(3):
        assert [max(policy) == 1 for _, policy, _ in episode[:8:2]] == [False, False, True, True]


def test_batches_go_through_the_module_once_it_agrees_with_predict():
    coach = new_coach(TorchNet)
    with warnings.catch_warnings(action="error"):
        played = coach.executeEpisodes(8)
    simulations = 25 * sum(map(len, played)) / 2
    assert 8 <= len(coach.nnet.asked) <= 10 + simulations / 128  # the checks, and no more
    assert_exact(coach, played[0])


class Mirrored(TorchNet):
    predict_module = "nnet"

    def answer(self, board):
        return super().answer(board[:, ::-1])


class OtherInput(TorchNet):
    predict_module = "nnet"

    def __init__(self, game):
        super().__init__(game)
        self.nnet = self.nnet.layers

    answer = Net.answer


@pytest.mark.parametrize(
    ("net", "reason"),
    [
        (Net, "not the original's"),
        (Mirrored, "answers differ"),
        (OtherInput, "does not take a stack"),
    ],
)
def test_other_nets_are_asked_one_by_one_with_a_single_warning(net, reason):
    coach = new_coach(net)
    with pytest.warns(UserWarning, match=f"{reason}.*predict_batch") as caught:
        played = coach.executeEpisodes(4) + coach.executeEpisodes(2)
    assert len(caught) == 1
    assert_exact(coach, played[0])


def test_predict_batch_must_answer_every_board():
    coach = new_coach()
    coach.nnet.predict_batch = lambda boards: (np.ones((5, 10)), np.zeros(5))
    with pytest.raises(pymcts.EvaluatorError, match="5 policies and 5 values for 1 boards"):
        coach.executeEpisodes(2)


def test_a_subclass_keeps_its_own_episodes():
    class Own(Coach):
        def executeEpisode(self):
            return super().executeEpisode()[:1]

    coach = new_coach()
    assert list(map(len, Own(coach.game, coach.nnet, coach.args).executeEpisodes(3))) == [1] * 3


@pytest.mark.parametrize(("threshold", "accepted"), [(0.5, True), (0.6, False)])
def test_learning_writes_the_originals_files(tmp_path, threshold, accepted):
    options = {"numItersForTrainExamplesHistory": 1, "maxlenOfQueue": 10}
    coach = new_coach(game=Pile(5), folder=tmp_path, updateThreshold=threshold, **options)
    coach.learn()  # Whoever starts wins, so every match is even.
    names = {"temp.pth.tar", "checkpoint_0.pth.tar.examples", "checkpoint_1.pth.tar.examples"}
    kept = {"best.pth.tar", "checkpoint_1.pth.tar", "checkpoint_2.pth.tar"} if accepted else set()
    assert {file.name for file in tmp_path.iterdir()} == names | kept
    assert list(map(len, coach.nnet.trained_on)) == [10, 10] * accepted
    content = (tmp_path / "checkpoint_1.pth.tar.examples").read_bytes()
    (examples,) = pickle.loads(content)
    assert (type(examples), len(examples), b"pymcts" in content) == (deque, 10, False)


def test_loaded_examples_replace_the_first_self_play(tmp_path):
    first = new_coach(folder=tmp_path, numIters=1)
    first.learn()
    second = new_coach(folder=tmp_path, numIters=1)
    second.loadTrainExamples()
    second.learn()
    assert repr(second.trainExamplesHistory) == repr(first.trainExamplesHistory)
    assert not second.nnet.batches


def test_examples_may_hold_objects_of_the_games_package(tmp_path):
    coach = new_coach(folder=tmp_path)
    coach.trainExamplesHistory = [deque([(Pile(3), [1.0], np.float32(1))])]
    coach.saveTrainExamples(0)
    coach.loadTrainExamples()
    assert coach.trainExamplesHistory[0][0][0].stones == 3


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("dtype", ["bool", "i1", ">i8", "f4", "U2"])
def test_examples_of_any_plain_dtype_and_protocol_are_read(tmp_path, dtype, protocol):
    board = np.eye(2).astype(dtype)
    content = pickle.dumps([deque([(board, [np.float64(1)], -1)])], protocol)
    (tmp_path / "checkpoint_0.pth.tar.examples").write_bytes(content)
    coach = new_coach(folder=tmp_path)
    coach.loadTrainExamples()
    assert coach.trainExamplesHistory[0][0][0].tolist() == board.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([os.getcwd]), "not part of the game"),
        (pickle.dumps([deque(range(99))])[:-9], "cannot read"),
        (pickle.dumps({}), "not a list"),
        # Flags that say the numbers are objects, on which NumPy crashes.
        (pickle.dumps([np.ones(2)], 4).replace(b"\xffK\x00t", b"\xffK\x3ft"), "dtype is damaged"),
        (pickle.dumps([np.array([None])]), "neither numbers nor text"),
        (None, "no file of examples"),
    ],
)
def test_a_faulty_file_of_examples_is_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "checkpoint_0.pth.tar.examples").write_bytes(content)
    with pytest.raises(pymcts.FileError, match=message):
        new_coach(folder=tmp_path).loadTrainExamples()


def test_an_endless_game_is_stopped_as_a_draw(monkeypatch):
    for module in (arena, episodes):
        monkeypatch.setattr(module, "MAX_MOVES", 20)
    (episode,) = new_coach(game=Ring()).executeEpisodes(1)
    assert [result for _, _, result in episode] == [0] * 20
    assert Arena(lambda _: 0, lambda _: 0, Ring()).playGames(2) == (0, 0, 2)


def test_arena_counts_for_the_players_as_they_were_given():
    def perfect(board):
        return max(board[0] % 4 - 1, 0)

    assert Arena(perfect, lambda _: 0, Pile()).playGames(5) == (4, 0, 0)
    assert Arena(lambda _: 0, perfect, Pile()).playGames(4) == (0, 4, 0)


def test_arena_tells_a_player_what_happens(capsys):
    class Listener(list):
        def __call__(self, board):
            return 0

        def startGame(self):
            self.append("start")

        def notify(self, board, action):
            self.append((board[0], action))

        def endGame(self):
            self.append("end")

    listener = Listener()
    assert Arena(lambda _: 1, listener, Pile(5), print).playGame(verbose=True) == 1
    assert listener == ["start", (5, 1), (2, 1), "end"]
    assert "[3 0]" in capsys.readouterr().out


@pytest.mark.parametrize("action", [-1, 2, 3])
def test_arena_refuses_an_invalid_action(action):
    with pytest.raises(ValueError, match=f"invalid action {action}"):
        Arena(lambda _: action, lambda _: 0, Pile(2)).playGame()
