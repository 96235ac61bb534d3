"""The stand-in for the class `MCTS`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from pymcts import _core
from pymcts._core import Exclusive
from pymcts._support.arguments import real
from pymcts.compat.alpha_zero_general.graphs import Graphs, SearchOptions, action_probabilities
from pymcts.compat.alpha_zero_general.positions import Positions
from pymcts.compat.alpha_zero_general.predictor import Predictor, predict_each
from pymcts.compat.alpha_zero_general.views import EdgeView, NodeView, ResultView
from pymcts.compat.trees import Batching, refuse_override


@dataclass
class _SearchState:
    """What an `MCTS` keeps between calls."""

    graphs: Graphs
    graph: _core.Search
    predictor: Predictor
    exclusive: Exclusive


def _view(kind: Any, field: str = "") -> Any:
    def read(mcts: "MCTS") -> Any:
        return kind(mcts._state.graphs.positions, mcts._state.graph, field)

    return property(read)


class MCTS:
    """alpha-zero-general's search; or alpha-nagibator's, if `args` has an `epsilon`.

    `args.batched = True` sends several leaves to the net at once, which changes the counts.
    """

    Qsa: Mapping[tuple[Any, int], float] = _view(EdgeView, "q")
    Nsa: Mapping[tuple[Any, int], int] = _view(EdgeView, "visits")
    Ns: Mapping[Any, int] = _view(NodeView, "visits")
    Ps: Mapping[Any, Any] = _view(NodeView, "priors")
    Vs: Mapping[Any, Any] = _view(NodeView, "mask")
    Es: Mapping[Any, float] = _view(ResultView)

    def __init__(self, game: Any, nnet: Any, args: Any) -> None:
        self.game = game
        self.nnet = nnet
        self.args = args
        # alpha-nagibator's callers use these. Nothing is written to the folder.
        self.debug = SimpleNamespace(folder=None)
        self.id = id(self)
        self.numActionProbs = 0

    def getActionProb(self, canonicalBoard: Any, temp: float = 1) -> list[Any]:
        """Adds `args.numMCTSSims` simulations. Returns visits ** (1 / temp), normalised."""
        refuse_override(self, "search", _SEARCH)
        temperature = real("temp", temp, high=1e300)
        options, state = SearchOptions.read(self.args), self._state
        with state.exclusive.hold():
            if state.predictor.nnet is not self.nnet:
                state.predictor = Predictor(self.nnet)
            if not state.predictor.prepare(wants_batches=options.batching.max_leaves > 1):
                options = replace(options, batching=Batching())
            root = state.graphs.positions.locate(canonicalBoard)
            (visits,) = state.graphs.search([(state.graph, root)], options, state.predictor)
        self.numActionProbs += 1
        return action_probabilities(visits, temperature)

    def search(self, canonicalBoard: Any, isRootNode: bool = True) -> Any:
        """Runs one simulation, and returns its value for the opponent of the side to move."""
        options = replace(SearchOptions.read(self.args), simulations=1, batching=Batching())
        if options.noise_weight and not isRootNode:
            options = replace(options, noise_weight=0)
        state = self._state
        with state.exclusive.hold():
            root = state.graphs.positions.locate(canonicalBoard)
            if root.result != 0:
                return -root.result
            graph = state.graph
            state.graphs.search([(graph, root)], options, partial(predict_each, self.nnet))
            index = graph.root()
            assert index is not None
            return -graph.root_returns()[graph.node(index)["player"]]

    def print_stats(self) -> None:
        print(
            f"\nMCTS: {self.numActionProbs} moves searched, {len(self.Es)} positions reached, "
            f"{len(self.Ps)} evaluated"
        )

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts with an empty graph."""
        return {name: value for name, value in vars(self).items() if name != "_state"}

    @cached_property
    def _state(self) -> _SearchState:
        """Made at first use, since the original's constructor does not call the game either."""
        options = SearchOptions.read(self.args)
        graphs = Graphs(Positions(self.game, {}, options.always_flip))
        return _SearchState(graphs, graphs.new(options), Predictor(self.nnet), Exclusive("MCTS"))


_SEARCH = MCTS.search  # Kept apart, so that a patch of the class is noticed too.
