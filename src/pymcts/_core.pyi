from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

TABLE_VERSION: int
ENDLESS: int
BUILTIN: tuple[str, ...]

# kind, slot, game, ply, leaf, row, value, action: see Event in src/cpp/engine/task.h.
Event: TypeAlias = tuple[Literal["asked", "answered", "moved"], int, int, int, int, int, float, int]
_Orders: TypeAlias = list[tuple[list[int], list[int]]]

def tsp_table(cities: int, /) -> int: ...
def builtin_table(name: str, options: dict[str, str], /) -> int: ...

class Exclusive:
    entered: ClassVar[int]
    def __init__(self, owner: str, /) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

class Range:
    def __init__(self, low: float, high: float, /) -> None: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...

class Spec:
    num_players: int
    num_actions: int
    observation_shape: list[int]
    value_range: Range | None
    zero_sum: bool
    step_rewards: bool
    discount: float

class Game:
    @property
    def spec(self) -> Spec: ...

class PythonGame(Game):
    def __init__(
        self,
        game: object,
        spec: Spec,
        symmetries: _Orders,
        new_generator: Callable[[int], object] | None,
        is_environment: bool,
        /,
    ) -> None: ...

class LearnedGame(Game):
    def __init__(self, real: Game, /) -> None: ...

class NativeGame(Game):
    def __init__(self, table: int, options: dict[str, str], /) -> None: ...
    def symmetries(self) -> _Orders: ...
    def initial_state(self) -> bytes: ...
    def next_state(self, state: bytes, action: int, /) -> bytes: ...
    def legal_actions(self, state: bytes, /) -> list[int]: ...
    def chance_outcomes(self, state: bytes, /) -> list[tuple[int, float]]: ...
    def player(self, state: bytes, /) -> int: ...
    def is_terminal(self, state: bytes, /) -> bool: ...
    def rewards(self, state: bytes, /) -> list[float]: ...
    def observe(self, state: bytes, /) -> NDArray[np.float32]: ...
    def key(self, state: bytes, /) -> int: ...
    def winning_action(self, state: bytes, /) -> int: ...
    def render(self, state: bytes, /) -> str | None: ...
    def action_name(self, state: bytes, action: int, /) -> str | None: ...
    def grid_spec(self) -> dict[str, Any] | None: ...
    def grid_cells(self, state: bytes, /) -> str | None: ...
    def action_cells(
        self, state: bytes, action: int, /
    ) -> tuple[int | None, int | None] | None: ...

class Puct:
    c: float
    fpu: float
    forced_playouts: float
    caution: float

class Uct:
    c: float

class Gumbel:
    considered: int
    c_visit: float
    c_scale: float
    rescale: bool

class Custom:
    def __init__(self, rule: object, /) -> None: ...

class GomokuPuct:
    c: float

class GeneralPuct:
    c: float

class NagibatorPuct:
    c: float
    noise_weight: float
    noise_alpha: float

class OpenSpielRule:
    c: float
    puct: bool
    def ask_late(self, ask: Callable[[Any], Sequence[tuple[int, float]]], /) -> None: ...

class QTransform:
    min_value: float
    max_value: float
    epsilon: float
    value_scale: float
    maxvisit_init: float
    rescale_values: bool
    use_mixed_value: bool
    def __init__(self, kind: int, /) -> None: ...
    def apply(self, search: Search, index: int, /) -> list[float]: ...

class MctxPuct:
    transform: QTransform
    pb_c_init: float
    pb_c_base: float

class MctxGumbel:
    transform: QTransform
    considered: int
    gumbel_scale: float

class Maximum:
    c: float
    width: float
    fpu: float

class Dirichlet:
    weight: float
    alpha: float | None
    losing_weight: float | None

class Settings:
    rule: Any
    simulations: int
    seconds: float | None
    memory_bytes: int
    leaves: int | None
    virtual_loss: float
    solver: bool
    transpositions: bool
    noise: Dirichlet | None
    temperature: float
    root_actions: list[int]
    shuffle: bool

class Search:
    def __init__(self, game: Game, settings: Settings, seed: int, stream: int, /) -> None: ...
    def configure(self, settings: Settings, /) -> None: ...
    def set_budget(self, simulations: int, seconds: float | None, /) -> None: ...
    def set_root(self, state: Any, /) -> None: ...
    def advance(self, action: int, /) -> None: ...
    def refresh_root(self, priors: Sequence[float], value: float, /) -> None: ...
    def discard_tree(self) -> None: ...
    def root_state(self) -> Any: ...
    def root(self) -> int | None: ...
    def root_returns(self) -> list[float]: ...
    def find(self, key: int, /) -> int | None: ...
    def node(self, index: int, /) -> dict[str, Any]: ...
    def view_node(self, index: int, seat: int, /) -> dict[str, Any]: ...
    def view_edge(self, index: int, edge_index: int, /) -> dict[str, Any]: ...
    def state(self, index: int, /) -> Any: ...
    def lines(self, count: int, /) -> list[tuple[list[int], int, float]]: ...
    def __len__(self) -> int: ...

class PlaySettings:
    search: Settings
    max_moves: int
    temperature_moves: int | None
    move_noise: Dirichlet | None
    first_moves: list[int]
    fast_fraction: float
    value_trace: float
    proof_simulations: int
    fast_simulations: int

class Task: ...

class SearchTask(Task):
    def __init__(self, search: Search, keep_tree: bool) -> None: ...
    def fields(self) -> dict[str, Any]: ...

def stack_results(tasks: Sequence[SearchTask], /) -> dict[str, NDArray[Any]]: ...

class EpisodeTask(Task):
    def __init__(self, game: Game, settings: PlaySettings, seed: int, id: int, /) -> None: ...
    def fields(self) -> dict[str, Any]: ...

def instruction_sets() -> list[str]: ...

class LayerSpec:
    def __init__(self, kind: str, input: int, size: int, /) -> None: ...
    skip: int
    relu: bool
    scale: float
    shift: float

class Architecture:
    def __init__(
        self,
        observation_shape: Sequence[int],
        layers: Sequence[LayerSpec],
        logits: Sequence[int],
        values: int,
        /,
    ) -> None: ...

class Tape: ...

_Floats: TypeAlias = NDArray[np.float32]

class NativeNet:
    def __init__(self, instructions: str, trainable: bool, /) -> None: ...
    def load(self, architecture: Architecture, parameters: Sequence[_Floats], /) -> None: ...
    def evaluate(self, observations: _Floats, logits: _Floats, values: _Floats, /) -> None: ...
    def forward(
        self, observations: _Floats, logits: _Floats, values: _Floats, tape: Tape, /
    ) -> None: ...
    def backward(
        self, tape: Tape, logits: _Floats, values: _Floats, parameters: _Floats, /
    ) -> None: ...

class Backend:
    @property
    def cacheable(self) -> bool: ...
    def take_warning(self) -> str | None: ...

backends: Any  # a module, with a subclass of Backend for each line in bindings/backends.cpp

class SchedulerSettings:
    batch_size: int
    leaves: int
    threads: int
    pipeline: bool
    caller_sleeps: bool
    evens_out: bool
    audit: bool
    calls_back: bool

class Cache:
    def __init__(self, size: int, /) -> None: ...
    def clear(self) -> None: ...

class Scheduler:
    def __init__(
        self,
        game: Game,
        backend: Backend,
        settings: SchedulerSettings,
        tasks: Sequence[Task],
        cache: Cache | None,
        new_array: Callable[[list[int], np.dtype[Any]], NDArray[Any]],
        /,
    ) -> None: ...
    def take(self) -> NDArray[Any] | None: ...
    def fill_ahead(self) -> None: ...
    def states(self) -> list[Any]: ...
    def paths(self) -> list[list[int]]: ...
    def set_moves(self, row: int, actions: Sequence[int], /) -> None: ...
    def give_logits(self, logits: _Floats, values: _Floats, lent: bool, /) -> bool: ...
    def give_probabilities(
        self, probabilities: NDArray[np.float64], values: NDArray[np.float64], lent: bool, /
    ) -> bool: ...
    def check_at_once(self) -> None: ...
    def awaits_reply(self) -> bool: ...
    def stop(self) -> None: ...
    def snapshot(self, task: int, /) -> dict[str, Any] | None: ...
    def done(self) -> bool: ...
    def drain_finished(self) -> list[int]: ...
    def drain_events(self) -> list[Event]: ...
    def close(self) -> None: ...
