"""Games: the protocol, the ways to bring one, and the checker.

game.py and grid.py are the protocol, and answers.py reads what a game returns. spec.py parses a
game's name, and registry.py makes the game, with native.py or one of adapters/. checker.py plays
random games through probe.py, and hidden.py looks for hidden information. rules.py records how a
game behaves, to recognise it later. playthrough.py holds one game under way, and notation.py names
its moves. go.py scores Go, and go_setup.py sets it up for GTP and SGF. length.py knows how long a
game can last.
"""

from pymcts.games.adapters.plugin import get_include
from pymcts.games.checker import CheckReport, check_game
from pymcts.games.game import CHANCE, Game, Symmetry
from pymcts.games.grid import GridSpec
from pymcts.games.registry import make_game

# isort: split
# The inside interface: for the other packages of pymcts, and not public.
from pymcts.games.adapters.openspiel import OpenSpielGame, load_openspiel, refuse_unsearchable
from pymcts.games.answers import read_action_cells, read_cells, read_outcomes
from pymcts.games.checker import check_rules
from pymcts.games.environment import (
    Environment,
    is_single,
    is_truncated,
    require_searchable,
    why_unsearchable,
    with_channels,
)
from pymcts.games.game import (
    State,
    drawn_outcome,
    has_observe,
    is_duel,
    legal_action,
    require_observe,
    samples_chance,
    stated_grid,
    symmetry_group,
    value_size,
)
from pymcts.games.go import (
    LARGEST_KOMI,
    area_lead,
    black_lead,
    cleanup_moves,
    dead_stones,
    is_go,
    komi_named,
    komi_of,
    movers_sign,
    playout_owners,
)
from pymcts.games.go_setup import (
    GO_STONES,
    Avoided,
    go_avoiding,
    go_move,
    go_position,
    go_turn,
    replay_go,
)
from pymcts.games.grid import EMPTY, UNUSED, TextPosition, cell_name, draw_grid, text_position
from pymcts.games.hidden import refuse_hidden
from pymcts.games.length import MOST_MOVES, move_limit
from pymcts.games.native import BUILTIN, NativeGame, core_game, core_root, user_state
from pymcts.games.notation import list_moves, move_name, move_names, play_moves, read_move, spell
from pymcts.games.playthrough import Playthrough, default_opening_moves, draw_opening
from pymcts.games.registry import as_seen_by, builtin_game, describe_game, is_builtin, spec_of
from pymcts.games.rules import Rules
from pymcts.games.spec import parse_spec

__all__ = [
    "CHANCE",
    "CheckReport",
    "Game",
    "GridSpec",
    "Symmetry",
    "check_game",
    "get_include",
    "make_game",
]
