// The tasks that a scheduler runs, and their results as Python gets them.
#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <utility>

#include "bindings.h"
#include "engine/episode.h"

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

// Leaves the task without its samples.
py::dict take_episode(EpisodeTask& task) {
  Episode& episode = task.episode;
  const Game& game = task.game();
  const auto samples = static_cast<py::ssize_t>(episode.plies.size());
  const auto plies = static_cast<py::ssize_t>(episode.actions.size());
  const std::vector<py::ssize_t> by_action{samples, game.spec.num_actions};
  std::vector<py::ssize_t> by_value{samples};
  if (game.value_size > 1) by_value.push_back(game.value_size);
  return py::dict(
      "id"_a = task.position.game, "actions"_a = episode.actions,
      "returns"_a = copied(episode.returns), "truncated"_a = episode.truncated,
      "simulations"_a = episode.stats.simulations, "evaluations"_a = episode.stats.evaluations,
      "cache_hits"_a = episode.stats.cache_hits, "plies"_a = handed_over(episode.plies, {samples}),
      "movers"_a = handed_over(episode.movers, {samples}),
      "rewards"_a = handed_over(episode.rewards, {plies, game.spec.num_players}),
      "observations"_a =
          handed_over(episode.observations, batch_shape(samples, game.spec.observation_shape)),
      "legal"_a = handed_over(episode.legal, by_action, py::dtype::of<bool>()),
      "policies"_a = handed_over(episode.policies, by_action),
      "values"_a = handed_over(episode.values, by_value),
      "search_values"_a = handed_over(episode.search_values, by_value));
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
      .def("fields", &take_episode);
}

}  // namespace pymcts
