// The tasks that a scheduler runs, and their results as Python gets them.
#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "bindings.h"
#include "engine/episode.h"
#include "engine/samples.h"

namespace pymcts {
namespace {

using namespace py::literals;

// Without a copy, since an accelerator stands idle while Python's thread works.
template <class T>
py::array handed_over(std::vector<T>& items, const std::vector<py::ssize_t>& shape,
                      const py::dtype& type = py::dtype::of<T>()) {
  auto owned = std::make_unique<std::vector<T>>(std::move(items));
  const py::capsule owner(owned.get(), [](void* p) { delete static_cast<std::vector<T>*>(p); });
  return {type, shape, owned.release()->data(), owner};
}

// Some fields of many finished searches, each in one array. The rows of the last three are flat.
py::dict stack_results(const std::vector<const SearchTask*>& tasks) {
  std::vector<int> actions;
  std::vector<int64_t> visits;
  std::vector<double> values, policies, q;
  for (const SearchTask* task : tasks) {
    if (!task->result) throw std::logic_error("a search has no result");
    const Result& result = *task->result;
    actions.push_back(result.action);
    values.push_back(result.value);
    std::ranges::copy(result.visits, std::back_inserter(visits));
    std::ranges::copy(result.policy, std::back_inserter(policies));
    std::ranges::copy(result.q, std::back_inserter(q));
  }
  return py::dict("action"_a = copied(actions), "value"_a = copied(values),
                  "visits"_a = copied(visits), "policy"_a = copied(policies), "q"_a = copied(q));
}

// Moves arrays out of the task, so it serves only once.
py::dict take_episode(EpisodeTask& task) {
  Episode& episode = task.episode;
  const Game& game = task.game();
  const auto samples = static_cast<py::ssize_t>(episode.plies.size());
  const auto plies = static_cast<py::ssize_t>(episode.actions.size());
  const std::vector<py::ssize_t> by_action{samples, game.spec.num_actions};
  std::vector<py::ssize_t> by_value{samples};
  if (game.value_size > 1) by_value.push_back(game.value_size);
  py::array_t<float> observations(batch_shape(samples, game.spec.observation_shape));
  episode.observations.unpack(observations.mutable_data());
  std::vector<uint8_t> legal(samples * game.spec.num_actions);
  std::vector<float> policies(legal.size());
  for (py::ssize_t row = 0; row < samples; ++row) {
    for (size_t at = episode.starts[row]; at < episode.starts[row + 1]; ++at) {
      const size_t place = row * game.spec.num_actions + episode.moves[at];
      legal[place] = 1;
      policies[place] = episode.shares[at];
    }
  }
  return py::dict(
      "id"_a = task.position.game, "actions"_a = episode.actions,
      "returns"_a = copied(episode.returns), "truncated"_a = episode.truncated,
      "simulations"_a = episode.stats.simulations, "evaluations"_a = episode.stats.evaluations,
      "cache_hits"_a = episode.stats.cache_hits, "plies"_a = handed_over(episode.plies, {samples}),
      "movers"_a = handed_over(episode.movers, {samples}),
      "rewards"_a = handed_over(episode.rewards, {plies, game.spec.num_players}),
      "observations"_a = observations,
      "legal"_a = handed_over(legal, by_action, py::dtype::of<bool>()),
      "policies"_a = handed_over(policies, by_action),
      "values"_a = handed_over(episode.values, by_value),
      "search_values"_a = handed_over(episode.search_values, by_value));
}

// The widths, and then the bits, the bytes and the floats.
py::tuple packed_arrays(PackedRows& packed) {
  const auto rows = static_cast<py::ssize_t>(packed.rows);
  const auto columns = [&](int width) { return std::ranges::count(packed.widths, width); };
  return py::make_tuple(copied(packed.widths),
                        handed_over(packed.bits, {rows, (columns(1) + 7) / 8}),
                        handed_over(packed.bytes, {rows, columns(8)}),
                        handed_over(packed.floats, {rows, columns(32)}));
}

py::tuple pack_rows(const Array<float>& table, const Array<uint8_t>& least_widths) {
  if (table.ndim() != 2 || table.shape(1) != least_widths.size()) {
    throw py::value_error("the table must have a column for each width");
  }
  const std::span widths(least_widths.data(), least_widths.size());
  PackedRows packed =
      PackedRows::of(std::span(table.data(), table.size()), {widths.begin(), widths.end()});
  return packed_arrays(packed);
}

GameRange new_range(const std::shared_ptr<const Game>& game,
                    const std::shared_ptr<const PlaySettings>& settings, uint64_t seed,
                    uint64_t first, uint64_t count) {
  GameRange range;
  for (uint64_t id = first; id < first + count; ++id) {
    range.tasks.push_back(std::make_shared<EpisodeTask>(game, settings, seed, id));
  }
  return range;
}

// The members of `Samples`, and the first game's actions.
py::dict range_samples(const GameRange& range) {
  if (range.tasks.empty() || !std::ranges::all_of(range.tasks, &EpisodeTask::has_result)) {
    throw std::logic_error("the games have not all been played");
  }
  std::optional<py::gil_scoped_release> released(std::in_place);
  Samples samples(range.tasks);
  released.reset();
  const auto rows = static_cast<py::ssize_t>(samples.size);
  const std::vector by_move{rows, static_cast<py::ssize_t>(samples.most_moves)};
  const std::vector<py::ssize_t> by_value{rows, range.tasks.front()->game().value_size};
  const py::dict totals("plies"_a = samples.plies, "truncated"_a = samples.truncated,
                        "cut_off"_a = samples.cut_off, "simulations"_a = samples.stats.simulations,
                        "evaluations"_a = samples.stats.evaluations,
                        "first_seat_return"_a = samples.first_seat_return);
  return py::dict("totals"_a = totals, "first_actions"_a = range.tasks.front()->episode.actions,
                  "observations"_a = packed_arrays(samples.observations),
                  "moves"_a = handed_over(samples.moves, by_move, py::dtype::of<int16_t>()),
                  "shares"_a = handed_over(samples.shares, by_move),
                  "outcomes"_a = handed_over(samples.outcomes, by_value),
                  "search_values"_a = handed_over(samples.search_values, by_value),
                  "moves_left"_a = handed_over(samples.moves_left, {rows, 1}),
                  "gaps"_a = handed_over(samples.gaps, {rows, 1}),
                  "steps"_a = handed_over(samples.steps, {rows, 4}));
}

}  // namespace

py::object result_fields(const std::optional<Result>& found) {
  static constexpr std::array kStops{"simulations", "time", "memory", "proof", "stop"};
  if (!found) return py::none();
  const Result& result = *found;
  const char* stop = result.stop ? kStops[static_cast<size_t>(*result.stop)] : nullptr;
  const py::dict stats(
      "simulations"_a = result.stats.simulations, "evaluations"_a = result.stats.evaluations,
      "cache_hits"_a = result.stats.cache_hits, "collisions"_a = result.stats.collisions,
      "seconds"_a = result.seconds, "nodes"_a = result.nodes,
      "memory_bytes"_a = result.memory_bytes, "stopped_by"_a = stop);
  return py::dict("action"_a = result.action, "visits"_a = copied(result.visits),
                  "policy"_a = copied(result.policy), "q"_a = copied(result.q),
                  "priors"_a = copied(result.priors), "value"_a = result.value,
                  "proven"_a = result.proven, "principal_variation"_a = result.principal_variation,
                  "stats"_a = stats);
}

void bind_tasks(py::module_& module) {
  py::classh<PlaySettings>(module, "PlaySettings")
      .def(py::init())
      .def_readwrite("search", &PlaySettings::search)
      .def_readwrite("max_moves", &PlaySettings::max_moves)
      .def_readwrite("temperature_moves", &PlaySettings::temperature_moves)
      .def_readwrite("move_noise", &PlaySettings::move_noise)
      .def_readwrite("first_moves", &PlaySettings::first_moves)
      .def_readwrite("fast_fraction", &PlaySettings::fast_fraction)
      .def_readwrite("fast_simulations", &PlaySettings::fast_simulations)
      .def_readwrite("epsilon", &PlaySettings::epsilon)
      .def_readwrite("value_trace", &PlaySettings::value_trace)
      .def_readwrite("proof_simulations", &PlaySettings::proof_simulations);
  const py::classh<Task> base(module, "Task");
  py::classh<SearchTask, Task>(module, "SearchTask")
      .def(py::init<std::shared_ptr<Search>, bool>(), "search"_a, "keep_tree"_a)
      .def("fields", [](const SearchTask& task) { return result_fields(task.result); });
  module.def("stack_results", &stack_results);
  py::classh<EpisodeTask, Task>(module, "EpisodeTask")
      .def(py::init<std::shared_ptr<const Game>, std::shared_ptr<const PlaySettings>, uint64_t,
                    uint64_t>())
      .def("start_at",
           [](EpisodeTask& task, const py::object& state) {
             task.start_at(load_state(task.game(), state));
           })
      .def_property_readonly("is_cut_off", &EpisodeTask::is_cut_off)
      .def("fields", &take_episode);
  py::class_<GameRange>(module, "GameRange")
      .def(py::init(&new_range))
      .def("samples", &range_samples);
  module.def("pack_rows", &pack_rows);
}

}  // namespace pymcts
