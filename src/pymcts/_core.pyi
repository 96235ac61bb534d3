from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

TABLE_VERSION: int
BUILTIN: tuple[str, ...]

# kind, slot, game, ply, leaf, row, value, action: see Event in src/cpp/engine/task.h.
Event: TypeAlias = tuple[Literal["asked", "answered", "moved"], int, int, int, int, int, float, int]
_Orders: TypeAlias = list[tuple[list[int], list[int]]]

def tsp_table(cities: int, /) -> int: ...
def builtin_table(name: str, options: dict[str, str], /) -> int: ...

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
    def __init__(self, game: object, spec: Spec, symmetries: _Orders, /) -> None: ...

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

class Puct:
    c: float
    fpu: float
    forced_playouts: float

class Uct:
    c: float

class Gumbel:
    considered: int
    c_visit: float
    c_scale: float
    rescale: bool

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
    noise: Dirichlet | None
    temperature: float
    shuffle: bool
    share_positions: bool
    first_proof: bool

class Search:
    def __init__(self, game: Game, settings: Settings, seed: int, stream: int, /) -> None: ...
    def configure(self, settings: Settings, /) -> None: ...
    def set_root(self, state: Any, /) -> None: ...
    def advance(self, action: int, /) -> None: ...
    def refresh_root(self, priors: Sequence[float], value: float, /) -> None: ...
    def discard_tree(self) -> None: ...
    def root_state(self) -> Any: ...
    def root(self) -> int | None: ...
    def root_returns(self) -> list[float]: ...
    def find(self, key: int, /) -> int | None: ...
    def node(self, index: int, /) -> dict[str, Any]: ...
    def __len__(self) -> int: ...

class PlaySettings:
    search: Settings
    max_moves: int
    temperature_moves: int | None
    move_noise: Dirichlet | None
    first_moves: list[int]
    fast_fraction: float
    fast_simulations: int

class Task: ...

class SearchTask(Task):
    def __init__(self, search: Search, keep_tree: bool, /) -> None: ...
    def fields(self) -> dict[str, Any]: ...

class EpisodeTask(Task):
    def __init__(self, game: Game, settings: PlaySettings, seed: int, id: int, /) -> None: ...
    def fields(self) -> dict[str, Any]: ...

class Evaluator(Enum):
    BATCHES = 0
    UNIFORM = 1
    ROLLOUT = 2

class EngineSettings:
    evaluator: Evaluator
    rollouts: int
    batch_size: int
    leaves: int
    threads: int
    pipeline: bool
    canonical: bool
    audit: bool

class Cache:
    def __init__(self, size: int, /) -> None: ...
    def clear(self) -> None: ...

class Engine:
    def __init__(
        self, game: Game, settings: EngineSettings, tasks: Sequence[Task], cache: Cache | None, /
    ) -> None: ...
    def take(self) -> NDArray[np.float32] | None: ...
    def states(self) -> list[Any]: ...
    def paths(self) -> list[list[int]]: ...
    def set_moves(self, row: int, actions: Sequence[int], /) -> None: ...
    def give(self, logits: NDArray[np.float32], values: NDArray[np.float32], /) -> None: ...
    def give_probabilities(
        self, probabilities: NDArray[np.float64], values: NDArray[np.float64], /
    ) -> None: ...
    def awaits_reply(self) -> bool: ...
    def done(self) -> bool: ...
    def drain_finished(self) -> list[int]: ...
    def drain_events(self) -> list[Event]: ...
    def abandon(self) -> None: ...
    def close(self) -> None: ...
