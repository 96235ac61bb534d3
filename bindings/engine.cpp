#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <set>
#include <span>
#include <tuple>
#include <utility>
#include <variant>

#ifndef _WIN32
#include <pthread.h>
#endif

#include "bindings.h"
#include "engine/scheduler.h"

namespace pymcts {
namespace {

// How many forks lie between the process that imported the module and this one. Asking for the
// process id instead would be a system call, several times a batch.
int forks = 0;

using TaskList = std::vector<std::shared_ptr<Task>>;
using Tasks = std::variant<const GameRange*, TaskList>;

TaskList listed(const Tasks& tasks) {
  if (const auto* list = std::get_if<TaskList>(&tasks)) return *list;
  const GameRange& range = *std::get<const GameRange*>(tasks);
  return {range.tasks.begin(), range.tasks.end()};
}

// A Scheduler as Python sees it: its batches are NumPy arrays, and it releases the GIL.
class PythonScheduler {
 public:
  PythonScheduler(const std::shared_ptr<const Game>& game,
                  const std::shared_ptr<const Backend>& backend, const SchedulerSettings& settings,
                  const Tasks& tasks, std::shared_ptr<Cache> cache, const py::function& listener)
      : game_(game),
        backend_(backend),
        batch_size_(settings.batch_size),
        needs_gil_(!game->traits.native || settings.calls_back),
        scheduler_(
            std::make_unique<Scheduler>(game, backend, settings, listed(tasks), std::move(cache))) {
    // NOLINTNEXTLINE(bugprone-exception-escape): copied and freed with the GIL held
    scheduler_->listen_with([listener] {
      const py::gil_scoped_acquire held;
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      listener();
    });
    if (backend->traits.mode != Backend::Mode::kBatchesInCaller) return;
    for (Batch& batch : scheduler_->batches()) give_new_array(batch);
  }

  PythonScheduler(const PythonScheduler&) = delete;
  ~PythonScheduler() { close(); }

  Scheduler& scheduler() const {
    if (forks != forks_at_start_) {
      throw std::runtime_error("a search cannot go on in a forked process; start a new one");
    }
    if (!scheduler_) throw std::logic_error("the scheduler is closed");
    return *scheduler_;
  }

  py::object take() {
    // If Python still holds the last batch, its array is not written to again.
    if (last_ != nullptr && array_of(*last_).ref_count() > 1) give_new_array(*last_);
    without_gil([&] { last_ = scheduler().take(); });
    if (last_ == nullptr) return py::none();
    if (last_->has_floats) return as_floats(*last_);
    return array_of(*last_)[py::slice(0, last_->rows, 1)];
  }

  void fill_ahead() {
    without_gil([&] { scheduler().fill_ahead(); });
  }

  // The places of the taken batch's legal moves in its flattened logits. After this call, `give`
  // expects the logits of those places only.
  py::array legal_places() {
    Batch& batch = taken();
    std::span<const int> places;
    without_gil([&] { places = batch.list_legal(game_->spec.num_actions); });
    return py::array_t<int>(std::ssize(places), places.data());
  }

  // The states behind the rows of the batch just taken.
  py::list states() const {
    Batch& batch = taken();
    py::list states(batch.rows);
    batch.for_each_waiting([&](const Batch::Part& /*part*/, const Batch::Entry& entry) {
      states[entry.row] = state_object(*game_, entry.request->leaf.state.get());
    });
    return states;
  }

  // For each row, the actions that lead to it from its root.
  std::vector<std::vector<int>> paths() const {
    Batch& batch = taken();
    std::vector<std::vector<int>> paths(batch.rows);
    batch.for_each_waiting([&](const Batch::Part& part, const Batch::Entry& entry) {
      paths[entry.row] = scheduler().search_of(part).actions_to(entry.request->leaf);
    });
    return paths;
  }

  // Leaves a row only these of its actions, in this order, by which the drop-ins break ties.
  void set_moves(int row, const std::vector<Action>& actions) {
    Batch& batch = taken();
    batch.for_each_waiting([&](const Batch::Part& /*part*/, const Batch::Entry& entry) {
      if (entry.row != row) return;
      Leaf& leaf = entry.request->leaf;
      std::set<Action> open(leaf.actions.begin(), leaf.actions.begin() + leaf.num_moves);
      if (!std::ranges::all_of(actions, [&](Action action) { return open.erase(action) > 0; })) {
        throw EvaluatorError("the evaluator gave a move that is illegal, or gave one twice");
      }
      std::ranges::copy(actions, leaf.actions.begin());
      leaf.num_moves = static_cast<int>(actions.size());
    });
  }

  // Nobody may write to `lent` arrays again.
  template <Reply::Policy kPolicy, class Real>
  void give(const Array<Real>& policies, const Array<Real>& values, bool lent) {
    const py::ssize_t rows = taken().rows;
    const int width = backend_->traits.values_per_row;
    const auto numbers = [](const Array<Real>& array) {
      return std::span(array.data(), array.size());
    };
    const Reply reply{kPolicy, numbers(policies), numbers(values), width, taken().legal_starts};
    if (std::cmp_not_equal(policies.size(), reply.start(rows, game_->spec.num_actions)) ||
        values.size() != rows * width) {
      throw py::value_error("the reply does not fit the batch");
    }
    if (lent) replies_[number(taken())] = py::make_tuple(policies, values);
    without_gil([&] {
      if (checks_at_once_) scheduler().check(reply);
      scheduler().give(reply, lent);
    });
  }

  // The quick way for the usual reply: two arrays of float32 that fit the batch, with every value
  // from `low` to `high`. Any other is left for Python to read, and false is returned.
  bool give_if_plain(const py::handle& reply, bool lent, float low, float high) {
    if (!PyTuple_Check(reply.ptr()) || PyTuple_GET_SIZE(reply.ptr()) != 2) return false;
    const py::handle first = PyTuple_GET_ITEM(reply.ptr(), 0),
                     second = PyTuple_GET_ITEM(reply.ptr(), 1);
    if (!Array<float>::check_(first) || !Array<float>::check_(second)) return false;
    const auto logits = py::reinterpret_borrow<Array<float>>(first);
    const auto values = py::reinterpret_borrow<Array<float>>(second);
    const auto fits = [rows = taken().rows](const py::array& array, int width) {
      return array.ndim() == 2 && array.shape(0) == rows && array.shape(1) == width;
    };
    const int width = backend_->traits.values_per_row;
    const bool is_flat = width == 1 && values.ndim() == 1 && values.size() == taken().rows;
    if (!fits(logits, game_->spec.num_actions) || !(is_flat || fits(values, width))) return false;
    const auto in_range = [=](float value) { return low <= value && value <= high; };
    if (!std::all_of(values.data(), values.data() + values.size(), in_range)) return false;
    give<Reply::Policy::kLogits>(logits, values, lent);
    return true;
  }

  // From now on a reply that is not finite is refused by `give`, and its batch still waits.
  void check_at_once() { checks_at_once_ = true; }

  std::optional<Result> snapshot(int task) {
    std::optional<Result> result;
    without_gil([&] { result = scheduler().snapshot(task); });
    return result;
  }

  // Another thread may call it at any time. The GIL keeps it apart from `close`.
  void stop() {
    if (scheduler_) scheduler_->stop();
  }

  // A forked child has the scheduler but not its threads, so it must not wait for or join them.
  void close() {
    if (forks != forks_at_start_) std::ignore = scheduler_.release();
    scheduler_.reset();
  }

 private:
  Batch& taken() const {
    if (scheduler().taken() == nullptr) throw std::logic_error("no batch has been taken");
    return *scheduler().taken();
  }

  size_t number(const Batch& batch) const { return &batch - scheduler().batches().data(); }
  py::object& array_of(const Batch& batch) { return arrays_[number(batch)]; }

  py::array new_array(int rows, const py::dtype& type) const {
    return {type, batch_shape(rows, backend_->traits.input.shape)};
  }

  void give_new_array(Batch& batch) {
    py::array array = new_array(batch_size_, py::dtype(backend_->traits.input.format));
    batch.inputs = static_cast<std::byte*>(array.mutable_data());
    array_of(batch) = std::move(array);
  }

  // A batch of bytes in which some observations did not fit them.
  py::array as_floats(Batch& batch) const {
    py::array array = new_array(batch.rows, py::dtype::of<float>());
    auto* numbers = static_cast<float*>(array.mutable_data());
    batch.for_each_waiting([&](const Batch::Part& /*part*/, const Batch::Entry& entry) {
      const std::span bytes = batch.input(entry.row);
      float* row = numbers + entry.row * bytes.size();
      if (!entry.request->floats.empty()) {
        std::ranges::copy(entry.request->floats, row);
      } else {
        std::ranges::transform(bytes, row, [](std::byte byte) { return static_cast<float>(byte); });
      }
    });
    return array;
  }

  template <class Work>
  void without_gil(Work work) const {
    std::optional<py::gil_scoped_release> released;
    if (!needs_gil_) released.emplace();
    work();
  }

  std::shared_ptr<const Game> game_;
  std::shared_ptr<const Backend> backend_;
  int batch_size_;
  bool needs_gil_;  // all the time, for a game or a rule in Python
  // Each batch's inputs and lent reply. They outlive the scheduler, whose workers use them.
  std::array<py::object, 2> arrays_;
  std::array<py::object, 2> replies_;
  std::unique_ptr<Scheduler> scheduler_;
  Batch* last_ = nullptr;  // that `take` returned
  bool checks_at_once_ = false;
  int forks_at_start_ = forks;
};

py::list drain_events(const PythonScheduler& self) {
  static constexpr std::array kKinds{"asked", "answered", "moved"};
  py::list events;
  for (const Event& event : std::exchange(self.scheduler().events, {})) {
    events.append(py::make_tuple(kKinds[static_cast<size_t>(event.kind)], event.slot, event.game,
                                 event.ply, event.leaf, event.row, event.value, event.action));
  }
  return events;
}

}  // namespace

void bind_engine(py::module_& module) {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { ++forks; });
#endif
  py::class_<SchedulerSettings>(module, "SchedulerSettings")
      .def(py::init())
      .def_readwrite("batch_size", &SchedulerSettings::batch_size)
      .def_readwrite("leaves", &SchedulerSettings::leaves)
      .def_readwrite("leaves_are_fixed", &SchedulerSettings::leaves_are_fixed)
      .def_readwrite("threads", &SchedulerSettings::threads)
      .def_readwrite("pipeline", &SchedulerSettings::pipeline)
      .def_readwrite("caller_sleeps", &SchedulerSettings::caller_sleeps)
      .def_readwrite("evens_out", &SchedulerSettings::evens_out)
      .def_readwrite("audit", &SchedulerSettings::audit)
      .def_readwrite("calls_back", &SchedulerSettings::calls_back);
  py::classh<Cache>(module, "Cache").def(py::init<size_t>()).def("clear", &Cache::clear);

  using Self = PythonScheduler;
  py::class_<Self>(module, "Scheduler")
      .def(py::init<const std::shared_ptr<const Game>&, const std::shared_ptr<const Backend>&,
                    const SchedulerSettings&, const Tasks&, std::shared_ptr<Cache>,
                    const py::function&>())
      .def("take", &Self::take)
      .def("fill_ahead", &Self::fill_ahead)
      .def("legal_places", &Self::legal_places)
      .def("states", &Self::states)
      .def("paths", &Self::paths)
      .def("set_moves", &Self::set_moves)
      .def("give_logits", &Self::give<Reply::Policy::kLogits, float>)
      .def("give_if_plain", &Self::give_if_plain)
      .def("give_probabilities", &Self::give<Reply::Policy::kProbabilities, double>)
      .def("awaits_reply", [](const Self& self) { return self.scheduler().taken() != nullptr; })
      .def("done", [](const Self& self) { return self.scheduler().done(); })
      .def("check_at_once", &Self::check_at_once)
      .def("stop", &Self::stop)
      .def("snapshot", [](Self& self, int task) { return result_fields(self.snapshot(task)); })
      .def("drain_finished",
           [](const Self& self) { return std::exchange(self.scheduler().finished, {}); })
      .def("drain_events", &drain_events)
      .def("close", &Self::close);
}

}  // namespace pymcts
