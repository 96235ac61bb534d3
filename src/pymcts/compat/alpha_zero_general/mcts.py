"""The stand-in for the class `MCTS`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from pymcts import _core
from pymcts._core import Exclusive
from pymcts._support.arguments import real
from pymcts.compat.alpha_zero_general import views
from pymcts.compat.alpha_zero_general.graphs import Graphs, action_probabilities
from pymcts.compat.alpha_zero_general.options import SearchOptions
from pymcts.compat.alpha_zero_general.positions import Positions
from pymcts.compat.alpha_zero_general.predictor import Predictor
from pymcts.compat.trees import Batching, warn_of_override


@dataclass
class _Memory:
    graphs: Graphs
    graph: _core.Search
    predictor: Predictor
    exclusive: Exclusive


def _view(kind: Any, field: str = "") -> Any:
    def read(mcts: "MCTS") -> Any:
        return kind(mcts._memory.graphs.positions, mcts._memory.graph, field)

    return property(read)


class MCTS:
    """alpha-zero-general's search; or alpha-nagibator's, if `args` has an `epsilon`.

    `args.batched = True` sends several leaves to the net at once, which changes the counts.
    """

    Qsa: Mapping[tuple[Any, int], float] = _view(views.Edges, "q")
    Nsa: Mapping[tuple[Any, int], int] = _view(views.Edges, "visits")
    Ns: Mapping[Any, int] = _view(views.Nodes, "visits")
    Ps: Mapping[Any, Any] = _view(views.Nodes, "priors")
    Vs: Mapping[Any, Any] = _view(views.Nodes, "mask")
    Es: Mapping[Any, float] = _view(views.Results)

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
        warn_of_override(self, "search", _SEARCH)
        temperature = real("temp", temp, high=1e300)
        options, memory = SearchOptions.read(self.args), self._memory
        with memory.exclusive:
            predictor = self._predictor()
            batched = options.batching.most > 1
            if predictor.begin(batches=batched, exact=not batched):
                predict = predictor.in_a_batch
            else:
                predict, options = predictor.one_by_one, replace(options, batching=Batching())
            root = memory.graphs.positions.locate(canonicalBoard)
            (visits,) = memory.graphs.search([(memory.graph, root)], options, predict)
        self.numActionProbs += 1
        return action_probabilities(visits, temperature)

    def search(self, canonicalBoard: Any, isRootNode: bool = True) -> Any:
        """Runs one simulation, and returns its value for the opponent of the side to move."""
        options = replace(SearchOptions.read(self.args), simulations=1, batching=Batching())
        if options.noise_weight and not isRootNode:
            options = replace(options, noise_weight=0)
        memory = self._memory
        with memory.exclusive:
            root = memory.graphs.positions.locate(canonicalBoard)
            if root.result != 0:
                return -root.result
            graph = memory.graph
            memory.graphs.search([(graph, root)], options, self._predictor().by_predict)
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
        return {name: value for name, value in vars(self).items() if name != "_memory"}

    @cached_property
    def _memory(self) -> _Memory:
        """Made at first use: until then the game is not called."""
        options = SearchOptions.read(self.args)
        graphs = Graphs(Positions(self.game, {}, options.always_flip))
        return _Memory(graphs, graphs.new(options), Predictor(self.nnet), Exclusive("MCTS"))

    def _predictor(self) -> Predictor:
        if self._memory.predictor.nnet is not self.nnet:
            self._memory.predictor = Predictor(self.nnet)
        return self._memory.predictor


_SEARCH = MCTS.search
