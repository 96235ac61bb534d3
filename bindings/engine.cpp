#include "engine/engine.h"

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#ifndef _WIN32
#include <pthread.h>
#endif

#include "bindings.h"
#include "engine/episode.h"

namespace pymcts {
namespace {

using namespace py::literals;

// How many forks lie between the process that imported the module and this one. Asking for the
// process id instead would be a system call, several times a batch.
int forks = 0;

template <class Real>
bool in_range(const Game& game, std::span<const Real> values) {
  if (!game.spec.value_range) return true;
  const auto [low, high] = *game.spec.value_range;
  const float slack = (high - low) / 100;  // for half precision and int8
  const float least = low - slack, most = high + slack;
  return std::ranges::all_of(values, [&](Real value) { return least <= value && value <= most; });
}

// An Engine, with the arrays that its batches are written to.
class Driver {
 public:
  Driver(const std::shared_ptr<const Game>& game, const EngineSettings& settings,
         std::vector<std::shared_ptr<Task>> tasks, std::shared_ptr<Cache> cache)
      : game_(game),
        batch_size_(settings.batch_size),
        engine_(std::make_unique<Engine>(game, settings, std::move(tasks), std::move(cache))) {
    if (settings.evaluator != Evaluator::kBatches) return;
    for (int lane = 0; lane < engine_->lanes(); ++lane) renew(lane);
  }

  Driver(const Driver&) = delete;
  ~Driver() { close(); }

  Engine& engine() const {
    if (forks != forks_at_start_) {
      throw std::runtime_error("a search cannot go on in a forked process; start a new one");
    }
    if (!engine_) throw std::logic_error("the engine is closed");
    return *engine_;
  }

  py::object take() {
    // Whoever kept the last batch keeps its memory too.
    if (lane_ >= 0 && arrays_[lane_].ref_count() > 1) renew(lane_);
    natively([&] { lane_ = engine().take(); });
    if (lane_ < 0) return py::none();
    return arrays_[lane_][py::slice(0, engine().batch(lane_).rows, 1)];
  }

  // The states behind the rows of the batch just taken.
  py::list states() const {
    Batch& batch = taken();
    py::list states(batch.rows);
    for (const Batch::Part& part : batch.parts) {
      for (const Batch::Request& request : batch.waiting(part)) {
        states[request.row] = state_object(*game_, batch.queries[request.place].leaf.state.get());
      }
    }
    return states;
  }

  // For each row, the actions that lead to it from its root.
  std::vector<std::vector<int>> paths() const {
    Batch& batch = taken();
    std::vector<std::vector<int>> paths(batch.rows);
    for (const Batch::Part& part : batch.parts) {
      for (const Batch::Request& request : batch.waiting(part)) {
        const Leaf& leaf = batch.queries[request.place].leaf;
        paths[request.row] = engine().search_of(part).actions_to(leaf);
      }
    }
    return paths;
  }

  // Leaves a row only these of its actions, in this order, by which the drop-ins break ties.
  void set_moves(int row, const std::vector<Action>& actions) {
    Batch& batch = taken();
    for (const Batch::Part& part : batch.parts) {
      for (const Batch::Request& request : batch.waiting(part)) {
        if (request.row != row) continue;
        Leaf& leaf = batch.queries[request.place].leaf;
        std::set<Action> open(leaf.actions.begin(), leaf.actions.begin() + leaf.num_moves);
        if (!std::ranges::all_of(actions, [&](Action action) { return open.erase(action) > 0; })) {
          throw EvaluatorError("the evaluator gave a move that is illegal, or gave one twice");
        }
        std::ranges::copy(actions, leaf.actions.begin());
        leaf.num_moves = static_cast<int>(actions.size());
      }
    }
  }

  // Returns whether the values lie in the game's range.
  template <class Real>
  bool give(const Array<Real>& policies, const Array<Real>& values) {
    Engine& engine = this->engine();
    const py::ssize_t rows = taken().rows;
    if (policies.size() != rows * game_->spec.num_actions ||
        values.size() != rows * game_->value_size) {
      throw py::value_error("the reply does not fit the batch");
    }
    natively([&] {
      const Reply<Real> reply{policies.data(), values.data()};
      engine.check(reply);
      engine.give(reply);
    });
    return in_range(*game_, std::span(values.data(), values.size()));
  }

  // A forked child has the engine but not its threads, so it must neither wait for nor join them.
  void close() {
    if (forks != forks_at_start_) std::ignore = engine_.release();
    engine_.reset();
  }

 private:
  Batch& taken() const {
    if (!engine().awaits_reply()) throw std::logic_error("no batch has been taken");
    return engine().batch(lane_);
  }

  void renew(int lane) {
    py::array_t<float> array(batch_shape(*game_, batch_size_));
    engine().set_memory(lane, array.mutable_data());
    arrays_[lane] = std::move(array);
  }

  template <class Work>
  void natively(Work work) const {
    std::optional<py::gil_scoped_release> released;
    if (game_->traits.native) released.emplace();
    work();
  }

  std::shared_ptr<const Game> game_;
  int batch_size_;
  std::array<py::object, 2> arrays_;  // outlive the engine, whose workers write to them
  std::unique_ptr<Engine> engine_;
  int lane_ = -1;
  int forks_at_start_ = forks;
};

template <class T>
py::array copied(const std::vector<T>& items) {
  return py::array_t<T>(static_cast<py::ssize_t>(items.size()), items.data());
}

// Without a copy, since an accelerator stands idle while Python's thread works.
template <class T>
py::array handed_over(std::vector<T>& items, const std::vector<py::ssize_t>& shape,
                      const py::dtype& type = py::dtype::of<T>()) {
  auto owned = std::make_unique<std::vector<T>>(std::move(items));
  const py::capsule owner(owned.get(), [](void* p) { delete static_cast<std::vector<T>*>(p); });
  return {type, shape, owned.release()->data(), owner};
}

py::dict describe_result(const SearchTask& task) {
  static constexpr std::array kStops{"simulations", "time", "memory", "proof"};
  if (!task.result) throw std::logic_error("the search has not ended");
  const Result& result = *task.result;
  const py::dict stats("simulations"_a = result.stats.simulations,
                       "evaluations"_a = result.stats.evaluations,
                       "cache_hits"_a = result.stats.cache_hits,
                       "collisions"_a = result.stats.collisions, "seconds"_a = result.seconds,
                       "nodes"_a = result.nodes, "memory_bytes"_a = result.memory_bytes,
                       "stopped_by"_a = kStops[static_cast<size_t>(result.stop)]);
  return py::dict("action"_a = result.action, "visits"_a = copied(result.visits),
                  "policy"_a = copied(result.policy), "q"_a = copied(result.q),
                  "value"_a = result.value, "proven"_a = result.proven,
                  "principal_variation"_a = result.principal_variation, "stats"_a = stats);
}

// Leaves the task without its samples.
py::dict take_episode(EpisodeTask& task) {
  Episode& episode = task.episode;
  const Game& game = task.game();
  const auto samples = static_cast<py::ssize_t>(episode.plies.size());
  const std::vector<py::ssize_t> by_action{samples, game.spec.num_actions};
  std::vector<py::ssize_t> by_value{samples};
  if (game.value_size > 1) by_value.push_back(game.value_size);
  return py::dict(
      "id"_a = task.place.game, "actions"_a = episode.actions,
      "returns"_a = copied(episode.returns), "truncated"_a = episode.truncated,
      "simulations"_a = episode.stats.simulations, "evaluations"_a = episode.stats.evaluations,
      "cache_hits"_a = episode.stats.cache_hits, "plies"_a = handed_over(episode.plies, {samples}),
      "observations"_a = handed_over(episode.observations, batch_shape(game, samples)),
      "legal"_a = handed_over(episode.legal, by_action, py::dtype::of<bool>()),
      "policies"_a = handed_over(episode.policies, by_action),
      "values"_a = handed_over(episode.values, by_value),
      "search_values"_a = handed_over(episode.search_values, by_value));
}

py::list drain_events(const Driver& driver) {
  static constexpr std::array kKinds{"asked", "answered", "moved"};
  py::list events;
  for (const Event& event : std::exchange(driver.engine().events, {})) {
    events.append(py::make_tuple(kKinds[static_cast<size_t>(event.kind)], event.slot, event.game,
                                 event.ply, event.leaf, event.row, event.value, event.action));
  }
  return events;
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
      .def_readwrite("fast_simulations", &PlaySettings::fast_simulations);
  const py::classh<Task> task(module, "Task");
  py::classh<SearchTask, Task>(module, "SearchTask")
      .def(py::init<std::shared_ptr<Search>, bool>())
      .def("fields", &describe_result);
  py::classh<EpisodeTask, Task>(module, "EpisodeTask")
      .def(py::init<std::shared_ptr<const Game>, std::shared_ptr<const PlaySettings>, uint64_t,
                    uint64_t>())
      .def("fields", &take_episode);
}

}  // namespace

void bind_engine(py::module_& module) {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { ++forks; });
#endif
  bind_tasks(module);
  py::enum_<Evaluator>(module, "Evaluator")
      .value("BATCHES", Evaluator::kBatches)
      .value("UNIFORM", Evaluator::kUniform)
      .value("ROLLOUT", Evaluator::kRollout);
  py::class_<EngineSettings>(module, "EngineSettings")
      .def(py::init())
      .def_readwrite("evaluator", &EngineSettings::evaluator)
      .def_readwrite("rollouts", &EngineSettings::rollouts)
      .def_readwrite("batch_size", &EngineSettings::batch_size)
      .def_readwrite("leaves", &EngineSettings::leaves)
      .def_readwrite("threads", &EngineSettings::threads)
      .def_readwrite("pipeline", &EngineSettings::pipeline)
      .def_readwrite("canonical", &EngineSettings::canonical)
      .def_readwrite("audit", &EngineSettings::audit);
  py::classh<Cache>(module, "Cache").def(py::init<size_t>()).def("clear", &Cache::clear);

  py::class_<Driver>(module, "Engine")
      .def(py::init<const std::shared_ptr<const Game>&, const EngineSettings&,
                    std::vector<std::shared_ptr<Task>>, std::shared_ptr<Cache>>())
      .def("take", &Driver::take)
      .def("states", &Driver::states)
      .def("paths", &Driver::paths)
      .def("set_moves", &Driver::set_moves)
      .def("give", &Driver::give<float>)
      .def("give_probabilities", &Driver::give<double>)
      .def("awaits_reply", [](const Driver& driver) { return driver.engine().awaits_reply(); })
      .def("has_cut_off_rollouts",
           [](const Driver& driver) { return driver.engine().has_cut_off_rollouts(); })
      .def("done", [](const Driver& driver) { return driver.engine().done(); })
      .def("drain_finished",
           [](const Driver& driver) { return std::exchange(driver.engine().finished, {}); })
      .def("drain_events", &drain_events)
      .def("close", &Driver::close);
}

}  // namespace pymcts
