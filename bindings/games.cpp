#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "backends/learned.h"
#include "bindings.h"
#include "games/builtin.h"
#include "games/native_game.h"
#include "games/tsp.h"
#include "python_game.h"

namespace pymcts {

StateBuffer load_state(const Game& game, const py::object& state) {
  StateBuffer buffer(game);
  const Game& real = game.real();
  if (!game.traits.native) {
    PyObject* pointer = state.ptr();
    real.assign(buffer.get(), static_cast<const void*>(&pointer));
    return buffer;
  }
  const auto owner = py::cast<py::bytes>(state);
  const std::string_view bytes = owner;
  if (bytes.size() != real.traits.state_size) throw py::value_error("a state of the wrong size");
  real.assign(buffer.get(), bytes.data());
  return buffer;
}

py::object state_object(const Game& game, const void* state) {
  if (game.traits.is_learned && static_cast<const LearnedGame&>(game).handle(state) != 0) {
    return py::none();
  }
  if (!game.traits.native) return py::reinterpret_borrow<py::object>(PythonGame::object(state));
  return py::bytes(static_cast<const char*>(state), game.real().traits.state_size);
}

namespace {

using OptionTexts = std::map<std::string, std::string>;
using Orders = std::vector<std::pair<std::vector<int>, std::vector<int>>>;

// Turns a function of a stored state into a method that takes its bytes.
template <class... Arguments, class Function>
auto on_state(Function function) {
  return [function](const NativeGame& game, const py::object& state, Arguments... arguments) {
    return std::invoke(function, game, load_state(game, state).get(), arguments...);
  };
}

py::object initial_state(const NativeGame& game) {
  StateBuffer state(game);
  game.initial_state(state.get());
  return state_object(game, state.get());
}

py::object next_state(const NativeGame& game, const void* state, int action) {
  StateBuffer next(game);
  game.next_state(state, action, next.get());
  return state_object(game, next.get());
}

py::object parse_state(const NativeGame& game, const std::string& text) {
  StateBuffer state(game);
  game.parse_state(text, state.get());
  return state_object(game, state.get());
}

bool is_terminal(const NativeGame& game, const void* state) {
  std::array<float, kMaxPlayers> rewards{};
  return game.raw_arrive(state, rewards.data()) == kTerminal;
}

std::vector<Action> legal_actions(const NativeGame& game, const void* state) {
  if (is_terminal(game, state) || game.player(state) == kChance) return {};
  std::vector<Action> actions(game.spec.num_actions);
  actions.resize(game.raw_legal_actions(state, actions.data()));
  return actions;
}

std::vector<std::pair<int, double>> chance_outcomes(const NativeGame& game, const void* state) {
  using Pairs = std::vector<std::pair<int, double>>;
  Pairs pairs;
  if (is_terminal(game, state) || game.player(state) != kChance) return pairs;
  const OutcomeSink add = [](void* target, int outcome, double probability) {
    static_cast<Pairs*>(target)->emplace_back(outcome, probability);
  };
  game.raw_chance_outcomes(state, add, &pairs);
  return pairs;
}

std::vector<float> rewards(const NativeGame& game, const void* state) {
  std::vector<float> rewards(game.spec.num_players);
  game.rewards(state, rewards.data());
  return rewards;
}

py::array_t<float> observe(const NativeGame& game, const void* state) {
  py::array_t<float> observation(game.spec.observation_shape);
  game.observe(state, observation.mutable_data());
  return observation;
}

Orders symmetries(const NativeGame& game) {
  Orders orders;
  for (const auto& [observation, actions] : game.symmetries) {
    orders.emplace_back(observation, actions);
  }
  return orders;
}

// The arguments of pymcts.GridSpec, by name.
std::optional<py::dict> grid_spec(const NativeGame& game) {
  const std::optional<GridSpec> grid = game.grid_spec();
  if (!grid) return std::nullopt;
  using py::literals::operator""_a;
  return py::dict("rows"_a = grid->rows, "columns"_a = grid->columns, "pieces"_a = grid->pieces,
                  "neutral"_a = grid->neutral, "hexagonal"_a = grid->hexagonal,
                  "row_names"_a = grid->row_names, "column_names"_a = grid->column_names);
}

py::object action_cells(const NativeGame& game, const void* state, int action) {
  const std::optional<ActionCells> cells = game.action_cells(state, action);
  if (!cells) return py::none();
  const auto or_none = [](int cell) {
    return cell == kNoCell ? std::nullopt : std::optional(cell);
  };
  return py::make_tuple(or_none(cells->from), or_none(cells->to));
}

std::shared_ptr<PythonGame> python_game(const py::object& game, Spec spec, const Orders& orders,
                                        const py::object& new_generator, bool draws,
                                        bool is_environment, bool hides) {
  std::vector<Symmetry> symmetries;
  for (const auto& [observation, actions] : orders) symmetries.push_back({observation, actions});
  return std::make_shared<PythonGame>(
      game, std::move(spec), std::move(symmetries), new_generator,
      Game::Traits{.draws = draws, .is_environment = is_environment, .hides = hides});
}

}  // namespace

void bind_games(py::module_& module) {
  module.attr("TABLE_VERSION") = kTableVersion;
  module.attr("OLDEST_TABLE_VERSION") = kOldestTableVersion;
  module.attr("BUILTIN") = py::tuple(py::cast(kBuiltinGames));
  module.def("tsp_table",
             [](int cities) { return reinterpret_cast<uintptr_t>(&tsp_table(cities)); });
  module.def("builtin_table", [](const std::string& name, const OptionTexts& options) {
    return reinterpret_cast<uintptr_t>(&builtin_table(name, Options(options)));
  });
  module.def("chess_perft", &chess_perft, py::call_guard<py::gil_scoped_release>());
  module.def("chess_moves", &chess_moves);
  module.def("go_owners", [](int size, const py::bytes& board, int playouts, uint64_t seed) {
    return py::bytes(go_owners(size, board, playouts, seed));
  });

  py::class_<Range>(module, "Range")
      .def(py::init<float, float>())
      .def_readonly("low", &Range::low)
      .def_readonly("high", &Range::high);
  py::class_<Spec>(module, "Spec")
      .def(py::init())
      .def_readwrite("num_players", &Spec::num_players)
      .def_readwrite("num_actions", &Spec::num_actions)
      .def_readwrite("observation_shape", &Spec::observation_shape)
      .def_readwrite("value_range", &Spec::value_range)
      .def_readwrite("zero_sum", &Spec::zero_sum)
      .def_readwrite("step_rewards", &Spec::step_rewards)
      .def_readwrite("discount", &Spec::discount);

  py::classh<Game>(module, "Game").def_readonly("spec", &Game::spec);
  py::classh<PythonGame, Game>(module, "PythonGame")
      .def(py::init(&python_game), py::arg("game"), py::arg("spec"), py::arg("symmetries"),
           py::arg("new_generator"), py::arg("draws") = false, py::arg("is_environment") = false,
           py::arg("hides") = false);
  py::classh<LearnedGame, Game>(module, "LearnedGame").def(py::init<std::shared_ptr<const Game>>());
  py::classh<NativeGame, Game>(module, "NativeGame")
      .def(py::init([](uintptr_t table, const OptionTexts& options) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): a plug-in's table comes through ctypes
        return NativeGame::create(*reinterpret_cast<const GameTable*>(table), options);
      }))
      .def_property_readonly("has_chance", &NativeGame::has_chance)
      .def_property_readonly("has_text", &NativeGame::has_text)
      .def("parse_state", &parse_state)
      .def("state_text", on_state(&NativeGame::state_text))
      .def("symmetries", &symmetries)
      .def("initial_state", &initial_state)
      .def("next_state", on_state<int>(&next_state))
      .def("legal_actions", on_state(&legal_actions))
      .def("chance_outcomes", on_state(&chance_outcomes))
      .def("player", on_state(&NativeGame::player))
      .def("is_terminal", on_state(&is_terminal))
      .def("rewards", on_state(&rewards))
      .def("observe", on_state(&observe))
      .def("key", on_state(&NativeGame::key))
      .def("winning_action", on_state(&NativeGame::winning_action))
      .def("render", on_state(&NativeGame::render))
      .def("action_name", on_state<int>(&NativeGame::action_name))
      .def("grid_spec", &grid_spec)
      .def("grid_cells", on_state(&NativeGame::grid_cells))
      .def("action_cells", on_state<int>(&action_cells));
}

}  // namespace pymcts
