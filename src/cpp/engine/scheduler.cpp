#include "engine/scheduler.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

namespace pymcts {
namespace {

using Mode = Backend::Mode;

// How long `take` works without a batch for the caller before it returns.
constexpr std::chrono::milliseconds kLongestTake(20);

// How long a tree that needs no batch runs before its thread turns to the next.
constexpr std::chrono::milliseconds kTimeSlice(2);

// Trees that need no batch take turns on a thread. Having several for each evens out the load.
constexpr int kTreesPerThread = 16;

// Ends a long run of cached or finished leaves, which would keep the batch waiting. It is a count
// and not a time, so that batches are the same on every run.
constexpr int kWavesPerFill = 256;

// While a leaf waits, virtual loss sends descents elsewhere. If those are cached or finished they
// end at once, and without this limit they would go on until the budget was spent.
constexpr int kDescentsPerWaitingLeaf = 3;

// Each collision turns later descents away, but a tree with few open lines only collides again.
constexpr int kMaxCollisions = 1024;

// The last tasks start early, once they would fill at most this many batches. In self-play that
// cuts the unused rows from 5% to 2%.
constexpr size_t kEarlyBatches = 4;

// Those tasks take this many turns in a row, during which their trees stay in the cache.
constexpr uint32_t kTurnsInARow = 16;

// With this many trees in a batch, each has left the core's cache by its next turn.
constexpr size_t kManyParts = 16;

int team_size(const Game& game, const SchedulerSettings& settings) {
  return game.traits.native && !settings.calls_back ? settings.threads : 1;
}

bool needs_batches(Mode mode, size_t tasks, int batch_size) {
  if (mode == Mode::kEachLeafOrShared) return tasks == 1 && batch_size > 1;
  return mode != Mode::kEachLeaf;
}

std::string describe(const Search& search, const Leaf& leaf) {
  if (leaf.path.empty()) return "the root of the search";
  std::string text = "the position after the actions";
  for (const int action : search.actions_to(leaf)) text += ' ' + std::to_string(action);
  return text + " from the root";
}

// The audit computes this again from the row that it is given. It is exact as a double.
uint64_t checksum(std::span<const std::byte> input) {
  uint64_t sum = 0;
  for (uint64_t i = 0; i < input.size() / 4; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, &input[4 * i], sizeof word);
    sum += word * (2 * i + 1) * (2 * i + 1);
  }
  return sum % (uint64_t{1} << 53);
}

// A policy may be minus infinity.
bool is_policy(std::span<const float> numbers) { return all_below_infinity(numbers); }
bool is_policy(std::span<const double> numbers) {
  return std::ranges::all_of(numbers, [](double number) { return number < 1e30; });
}

template <class Real>
bool is_finite(std::span<const Real> numbers) {
  return std::ranges::all_of(numbers, [](Real number) { return std::abs(number) < Real{3e38F}; });
}

// What is not finite in these rows of a reply, or null.
const char* fault(const Reply& reply, size_t first, size_t end, size_t actions) {
  const auto finite = [&](auto all) {
    return is_finite(
        all.subspan(first * reply.values_per_row, (end - first) * reply.values_per_row));
  };
  const auto policy = [&](auto all) {
    const size_t start = reply.start(first, actions);
    return is_policy(all.subspan(start, reply.start(end, actions) - start));
  };
  if (!std::visit(finite, reply.values)) return "value";
  return std::visit(policy, reply.policies) ? nullptr : "policy";
}

}  // namespace

Scheduler::Scheduler(std::shared_ptr<const Game> game, std::shared_ptr<const Backend> backend,
                     SchedulerSettings settings, std::vector<std::shared_ptr<Task>> tasks,
                     std::shared_ptr<Cache> cache)
    : game_(std::move(game)),
      backend_(std::move(backend)),
      settings_(settings),
      tasks_(std::move(tasks)),
      cache_(backend_->traits.cacheable ? std::move(cache) : nullptr),
      in_caller_(backend_->traits.mode == Mode::kBatchesInCaller),
      batched_(needs_batches(backend_->traits.mode, tasks_.size(), settings.batch_size)),
      pipelined_(in_caller_ ? settings.pipeline
                            : batched_ && backend_->traits.mode == Mode::kEachLeafOrShared),
      workers_(team_size(*game_, settings), in_caller_ && pipelined_ && settings.caller_sleeps) {
  const int count = static_cast<int>(std::clamp<size_t>(tasks_.size(), 1, 1 << 20));
  const int size = settings_.batch_size;
  if (batched_) {
    trees_per_batch_ = std::min((size + settings_.leaves - 1) / settings_.leaves, count);
    batch_capacity_ = size;
  } else {
    trees_per_batch_ = std::min(kTreesPerThread * workers_.size(), count);
    batch_capacity_ = trees_per_batch_ * std::min(size, std::max(settings_.leaves, size / count));
  }
  const int num_batches = pipelined_ ? 2 : 1;
  const size_t input_bytes = backend_->traits.input.bytes();
  if (!in_caller_) inputs_.resize(input_bytes * batch_capacity_ * num_batches);
  for (int i = 0; i < num_batches; ++i) {
    Batch& batch = batches_.emplace_back(batch_capacity_, input_bytes);
    if (!in_caller_) batch.inputs = inputs_.data() + input_bytes * batch_capacity_ * i;
  }
  next_ = batches_.data();
  settings_.evens_out &= in_caller_ && pipelined_;
  // Slots never move, since a task may point to its slot's log.
  slots_.reserve((num_batches + (settings_.evens_out ? kEarlyBatches : 0)) * trees_per_batch_);
  slots_.resize(std::min(num_batches * trees_per_batch_, count));
  statuses_.resize(slots_.size());
}

Batch* Scheduler::take() {
  if (taken_ != nullptr) throw std::logic_error("the last batch still awaits its reply");
  const auto start = Clock::now(), deadline = start + kLongestTake;
  workers_.interruption.postpone(start);
  do {
    workers_.join();
    Batch& batch = *next_;
    if (!std::exchange(next_is_filled_, false)) refill(batch);
    next_ = &after(batch);
    report(batch);
    if (batch.rows == 0) continue;
    next_is_filled_ = pipelined_;
    if (in_caller_) {
      if (pipelined_) workers_.launch([this, other = next_] { refill(*other); });
      return taken_ = &batch;
    }
    evaluate(batch);
  } while (!done_ && Clock::now() < deadline);
  return nullptr;
}

void Scheduler::give(const Reply& reply, bool lent) {
  Batch& batch = *std::exchange(taken_, nullptr);
  const auto* logits = std::get_if<std::span<const float>>(&reply.policies);
  const auto* values = std::get_if<std::span<const float>>(&reply.values);
  batch.reply = reply;
  // With a pipeline the workers are busy with the other batch, and the caller goes on without them.
  if (pipelined_ && lent) return;
  if (pipelined_ && reply.policy == Reply::Policy::kLogits && logits && values) {
    batch.logits.assign(logits->begin(), logits->end());
    batch.values.assign(values->begin(), values->end());
    batch.reply.policies = std::span<const float>(batch.logits);
    batch.reply.values = std::span<const float>(batch.values);
    return;
  }
  workers_.join();
  deliver(batch);
}

std::optional<Result> Scheduler::snapshot(int task) {
  workers_.join();
  const auto status = std::ranges::find(statuses_, task, &SlotStatus::task);
  if (task < 0 || status == statuses_.end()) return std::nullopt;
  Slot& slot = slots_[status - statuses_.begin()];
  back_up(slot);
  const Search* search = slot.search;
  if (search == nullptr || search->root() == kNone) return std::nullopt;
  Random random = search->context().random;  // a copy, so that the search draws what it would have
  Result result = summarise(*search, random);
  result.stop.reset();
  return result;
}

void Scheduler::close() noexcept {
  struct Closed {};
  workers_.interruption.raise(std::make_exception_ptr(Closed{}));
  try {
    workers_.join();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the caller is already leaving with an error
  }
  for (Slot& slot : slots_) {
    slot.answered = nullptr;
    if (slot.search != nullptr) std::exchange(slot.search, nullptr)->cancel();
  }
}

// Calls `body(some of the parts)` in parallel. Many parts are shared out in blocks, so that a
// thread can prefetch the next few of its own.
template <class Body>
void Scheduler::for_each_block(Batch& batch, Body body) {
  // Moving a tree to another core's cache, and back, costs as much as dozens of simulations.
  constexpr Workers::Patience kPatience(100);
  constexpr int kLargestBlock = 64, kBlocksPerThread = 2;
  const int count = static_cast<int>(batch.parts.size());
  const int share = count / (workers_.size() > 1 ? kBlocksPerThread * workers_.size() : 1);
  const int size = batched_ ? std::clamp(share, 1, kLargestBlock) : 1;
  workers_.for_each(
      (count + size - 1) / size,
      [&](int block) {
        body(std::span(batch.parts).subspan(block * size, std::min(size, count - block * size)));
      },
      kPatience);
}

// --- Which trees take part in a batch ---

// Delivers the batch's waiting reply, if it has one, and then fills it with new leaves.
void Scheduler::refill(Batch& batch) {
  if (batch.rows > 0) deliver(batch);
  choose_parts(batch);
  for_each_block(batch, [&](std::span<Batch::Part> parts) { fill(batch, parts); });
  for (const Batch::Part& part : batch.parts) {
    statuses_[part.slot].waits_in[number(batch)] = part.waiting > 0;
    statuses_[part.slot].task_ended = part.task_ended;
    ++statuses_[part.slot].turns;
  }
  batch.assign_rows(cache_ != nullptr);
}

// Starts tasks in the free slots. Trees that wait in the other batch take part only if there are no
// others.
void Scheduler::choose_parts(Batch& batch) {
  const size_t unstarted = tasks_.size() - next_task_;
  if (settings_.evens_out && unstarted > 0 && unstarted <= kEarlyBatches * trees_per_batch_) {
    slots_.resize(std::min(slots_.size() + unstarted, slots_.capacity()));
    statuses_.resize(slots_.size());
  }
  const bool takes_turns = std::cmp_greater(slots_.size(), 2 * trees_per_batch_);
  chosen_.clear();
  for (const bool waits_in_other : {false, true}) {
    if (!waits_in_other && is_winding_down(batch)) continue;
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      if (!takes_turns && std::cmp_equal(chosen_.size(), trees_per_batch_)) break;
      SlotStatus& status = statuses_[slot];
      if (status.task < 0 && find_next_task()) {
        status = {.task = static_cast<int>(next_task_)};
        slots_[slot].task = std::move(tasks_[next_task_++]);
        slots_[slot].leaves_sent = 0;
        slots_[slot].task->position.slot = static_cast<int>(slot);
        slots_[slot].task->interruption = &workers_.interruption;
        if (settings_.audit) slots_[slot].task->log = &slots_[slot].log;
      }
      if (status.task >= 0 && status.waits_in[1 - number(batch)] == waits_in_other) {
        chosen_.push_back(static_cast<int>(slot));
      }
    }
    if (!chosen_.empty()) break;
  }
  if (std::cmp_greater(chosen_.size(), trees_per_batch_)) keep_least_served();

  batch.clear();
  // Without batches a tree's part is fixed, or its result would depend on when the others end.
  const int parts = batched_ ? static_cast<int>(chosen_.size()) : trees_per_batch_;
  if (parts == 0) return;
  const int most = settings_.leaves_are_fixed ? settings_.leaves : batch_capacity_;
  const int each = batch_capacity_ / parts, with_more = batch_capacity_ % parts;
  for (int i = 0; std::cmp_less(i, chosen_.size()); ++i) {
    batch.add_part(chosen_[i], std::min(each + (i < with_more ? 1 : 0), most));
  }
}

// Keeps the tasks that have had the fewest turns, since they probably have the most moves left.
void Scheduler::keep_least_served() {
  const auto rank = [&](int slot) {
    return uint64_t{statuses_[slot].turns / kTurnsInARow} << 32 | static_cast<uint64_t>(slot);
  };
  ranks_.resize(chosen_.size());
  std::ranges::transform(chosen_, ranks_.begin(), rank);
  std::ranges::nth_element(ranks_, ranks_.begin() + trees_per_batch_);
  std::erase_if(chosen_, [&](int slot) { return rank(slot) >= ranks_[trees_per_batch_]; });
}

// Whether a task is left to start. After `stop`, skips those that would end without a result.
bool Scheduler::find_next_task() {
  while (next_task_ < tasks_.size() && stopping_ && !tasks_[next_task_]->has_result()) ++next_task_;
  return next_task_ < tasks_.size();
}

// An accelerator takes about as long over half a batch as over a whole one. So once the first batch
// can hold all the trees that are left, the second leaves its own to the first.
bool Scheduler::is_winding_down(const Batch& batch) const {
  if (number(batch) == 0 || next_task_ < tasks_.size() ||
      std::cmp_less_equal(slots_.size(), trees_per_batch_)) {
    return false;
  }
  const auto is_running = [](const SlotStatus& status) { return status.task >= 0; };
  return std::ranges::count_if(statuses_, is_running) <= trees_per_batch_;
}

// Fills `events` and `finished`, and frees the slots of the tasks that have ended. No worker runs.
void Scheduler::report(Batch& batch) {
  if (settings_.audit) collect_events(batch);
  done_ = next_task_ == tasks_.size();
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    SlotStatus& status = statuses_[slot];
    if (status.task_ended) {
      if (slots_[slot].task->has_result()) finished.push_back(status.task);
      status = {};
      slots_[slot].task.reset();
      if (next_task_ == tasks_.size()) slots_[slot].requests = {};
    }
    done_ &= status.task < 0;
  }
}

void Scheduler::collect_events(Batch& batch) {
  for (Slot& slot : slots_) {
    events.insert(events.end(), slot.log.begin(), slot.log.end());
    slot.log.clear();
  }
  if (!in_caller_) return;
  batch.for_each_waiting([&](const Batch::Part& part, const Batch::Entry& entry) {
    Event& event = events.emplace_back(slots_[part.slot].task->position);
    event.leaf = entry.request->serial;
    event.row = entry.row;
    event.value = static_cast<double>(entry.request->checksum);
  });
}

// --- From the trees to the backend ---

// Each part is begun before the previous one is completed, which gives the cache's index time to
// arrive from memory.
void Scheduler::fill(Batch& batch, std::span<Batch::Part> parts) {
  const int count = static_cast<int>(parts.size());
  const bool prefetches = batch.parts.size() >= kManyParts && batched_;
  const auto is_due = [&](int index) { return prefetches && index >= 0 && index < count; };
  Wave earlier;
  for (int index = -3; index <= count; ++index) {
    // Each step follows the pointers that the step before it has brought in.
    if (is_due(index + 3)) prefetch_lines<2>(&slots_[parts[index + 3].slot]);
    if (is_due(index + 2)) prefetch_members(slots_[parts[index + 2].slot]);
    if (is_due(index + 1)) prefetch_arrays(batch, parts[index + 1]);
    if (index < 0) continue;
    const Wave wave = index < count ? begin_part(batch, parts[index]) : Wave{};
    if (index > 0) complete_part(batch, parts[index - 1], earlier);
    earlier = wave;
  }
}

void Scheduler::prefetch_members(const Slot& slot) {
  if (slot.answered == nullptr) return;
  slot.answered->prefetch_members();
  slot.search->prefetch_members();
}

void Scheduler::prefetch_arrays(Batch& batch, const Batch::Part& part) {
  const Slot& slot = slots_[part.slot];
  if (slot.answered == nullptr) return;
  slot.answered->prefetch_arrays();
  slot.search->prefetch_for(slot.answered->leaf);
  const std::span input = batch.input(part.first);
  prefetch<4>(input.data(), input.size());
}

Scheduler::Wave Scheduler::begin_part(Batch& batch, Batch::Part& part) {
  Slot& slot = slots_[part.slot];
  back_up(slot);
  std::vector<Request>& requests = slot.requests[number(batch)];
  while (std::cmp_less(requests.size(), part.capacity))
    requests.emplace_back(*game_).slot = part.slot;
  const std::span entries = batch.entries(part);
  for (int i = 0; i < part.capacity; ++i) {
    entries[i] = {.request = &requests[i], .input = part.first + i, .row = part.first + i};
  }
  return begin_wave(batch, part);
}

// Runs the task until its part is full of waiting leaves, or it should let the others go on.
void Scheduler::complete_part(Batch& batch, Batch::Part& part, Wave wave) {
  const auto deadline = batched_ ? Clock::time_point::max() : Clock::now() + kTimeSlice;
  int since_clock = 0, since_waiting = 0;  // descents
  for (int waves = 1; !part.task_ended; ++waves, wave = begin_wave(batch, part)) {
    Search& search = *slots_[part.slot].search;
    complete_wave(batch, part, wave);
    since_clock += wave.descents;
    // The clock costs as much as a tenth of a simulation.
    if (batched_ || since_clock >= 16 || !game_->traits.native) {
      since_clock = 0;
      check_limits(search);
      if (!batched_ && Clock::now() > deadline) return workers_.interruption.check();
    }
    if (part.waiting > 0) since_waiting += wave.descents;
    if (part.waiting == part.capacity || since_waiting > kDescentsPerWaitingLeaf * part.waiting)
      return;
    if ((wave.descents == 0 && !search.done()) || (batched_ && waves == kWavesPerFill)) return;
  }
}

// Descends until the tree or the part is full, and prepares those leaves, in parallel if the
// workers have nothing else. If the search is done, the task's next one is begun first.
Scheduler::Wave Scheduler::begin_wave(Batch& batch, Batch::Part& part) {
  using Descent = Search::Descent;
  Slot& slot = slots_[part.slot];
  int room = slot.search == nullptr ? 0 : slot.search->room();
  while (room <= 0 && (slot.search == nullptr || slot.search->done())) {
    slot.search = nullptr;  // so that `close` never finds a freed one
    slot.search = slot.task->next();
    part.task_ended = slot.search == nullptr;
    if (part.task_ended) return {};
    room = slot.search->room();
  }

  Search& search = *slot.search;
  const std::span free = batch.entries(part).subspan(part.waiting);
  const int most = std::min(static_cast<int>(free.size()), room);
  Wave wave;
  for (int collisions = 0; wave.descents < most && collisions < std::min(most, kMaxCollisions);) {
    const Descent descent = search.descend(free[wave.leaves].request->leaf);
    ++(descent == Descent::kCollision ? collisions : wave.descents);
    if (descent == Descent::kLeaf) ++wave.leaves;
    if (descent == Descent::kFinished && search.room() <= 0) break;
  }

  if (batch.parts.size() == 1) {
    workers_.for_each(wave.leaves, [&](int i) { prepare(batch, free[i], search); });
  } else {
    for (int i = 0; i < wave.leaves; ++i) prepare(batch, free[i], search);
  }
  return wave;
}

// Backs up the leaves that need not wait, and moves the others to the front of the part.
void Scheduler::complete_wave(Batch& batch, Batch::Part& part, Wave wave) {
  using Descent = Search::Descent;
  Slot& slot = slots_[part.slot];
  Search& search = *slot.search;
  const std::span entries = batch.entries(part);
  for (Batch::Entry& entry : entries.subspan(part.waiting, wave.leaves)) {
    Request& request = *entry.request;
    for (Descent descent = Descent::kLeaf; descent == Descent::kLeaf;) {
      if (must_wait(entry)) {
        if (settings_.audit) request.serial = slot.leaves_sent++;
        part.has_floats |= !request.floats.empty();
        Batch::Entry& first_free = entries[part.waiting++];
        if (&entry != &first_free) std::swap(entry, first_free);
        break;
      }
      if (request.leaf.kind == Leaf::Kind::kOpen) {
        ++(batched_ ? search.stats.cache_hits : search.stats.evaluations);
      }
      descent = search.finish(request.leaf);
      if (descent == Descent::kLeaf) prepare(batch, entry, search);
    }
  }
  search.forget_collisions();
}

// Makes a request of a new leaf. Without batches, the backend answers it here.
void Scheduler::prepare(Batch& batch, Batch::Entry& entry, const Search& search) {
  Request* request = entry.request;
  const std::span input = batch.input(entry.input);
  backend_->prepare(search, *request, input.data());
  if (request->leaf.kind != Leaf::Kind::kOpen) return;
  if (!batched_) {
    return backend_->evaluate({.requests = {&request, 1},
                               .inputs = input.data(),
                               .interruption = &workers_.interruption});
  }
  if (settings_.audit) request->checksum = checksum(input);
  if (!cache_) return;
  entry.key = request->key(input);
  cache_->prefetch_entry(entry.key);
}

// Whether a prepared leaf needs the batch's reply. If the cache has its answer, it gets that.
bool Scheduler::must_wait(Batch::Entry& entry) {
  Request& request = *entry.request;
  if (request.leaf.kind != Leaf::Kind::kOpen || !batched_) return false;
  if (!cache_) return true;
  entry.record_size = static_cast<uint32_t>(request.record_size());
  const float* record = cache_->find(entry.key, entry.record_size);
  if (record != nullptr) request.read_record(record);
  return record == nullptr;
}

// Shares the rows out among the workers. With a pipeline, one of them refills the other batch.
void Scheduler::evaluate(Batch& batch) {
  by_row_.resize(batch.rows);
  batch.for_each_waiting([&](const Batch::Part& /*part*/, const Batch::Entry& entry) {
    if (!entry.merged) by_row_[entry.row] = entry.request;
  });
  const size_t rows = batch.rows, step = backend_->traits.rows_per_call;
  const size_t values = backend_->traits.values_per_row;
  const size_t actions = values > 0 ? game_->spec.num_actions : 0;
  batch.logits.resize(rows * actions);
  batch.values.resize(rows * values);

  const int refills = pipelined_ ? 1 : 0;
  workers_.for_each(refills + static_cast<int>((rows + step - 1) / step), [&](int i) {
    if (i < refills) return refill(after(batch));
    if (values > 0) workers_.interruption.check();  // A large net takes seconds over a batch.
    const size_t first = (i - refills) * step;
    backend_->evaluate({std::span(by_row_).subspan(first, std::min(step, rows - first)),
                        batch.input(static_cast<int>(first)).data(),
                        batch.logits.data() + first * actions, batch.values.data() + first * values,
                        &workers_.interruption});
  });
  batch.reply = {Reply::Policy::kLogits, std::span<const float>(batch.logits),
                 std::span<const float>(batch.values), backend_->traits.values_per_row};
}

void Scheduler::check_limits(Search& search) const {
  search.check_time();
  if (stopping_.load(std::memory_order_relaxed)) search.stop();
}

// --- From the backend to the trees ---

void Scheduler::check(Batch& batch, const Reply& reply) {
  const size_t actions = game_->spec.num_actions;
  if (fault(reply, 0, batch.rows, actions) == nullptr) return;
  batch.for_each_waiting([&](const Batch::Part& part, const Batch::Entry& entry) {
    const char* what = fault(reply, entry.row, entry.row + 1, actions);
    if (what == nullptr) return;
    throw EvaluatorError("the evaluator gave a " + std::string(what) +
                         " that is NaN or infinite in row " + std::to_string(entry.row) + ", " +
                         describe(*slots_[part.slot].search, entry.request->leaf));
  });
}

// Reserves room in the cache, in order. Then the leaves take their answers, in parallel.
void Scheduler::deliver(Batch& batch) {
  const Reply& reply = batch.reply;
  for (const Batch::Part& part : batch.parts) statuses_[part.slot].waits_in[number(batch)] = false;
  if (cache_) {
    // A record holds floats, and cannot say that a probability has closed a move.
    const bool fits = reply.policy == Reply::Policy::kLogits &&
                      std::holds_alternative<std::span<const float>>(reply.values);
    cache_->begin_batch();
    batch.for_each_waiting([&](const Batch::Part& /*part*/, Batch::Entry& entry) {
      entry.record =
          fits && !entry.merged ? cache_->reserve(entry.key, entry.record_size) : nullptr;
    });
  }
  try {
    for_each_block(batch, [&](std::span<Batch::Part> parts) {
      if (reply.values_per_row > 0) read(batch, parts);
      for (const Batch::Part& part : parts) answer(batch, part);
    });
  } catch (...) {
    if (cache_) cache_->clear();  // some records are reserved, but not written
    // Threads meet faults in any order, so report the first one in the batch.
    if (reply.values_per_row > 0) check(batch, reply);
    throw;
  }
  batch.clear();
}

// Checks a share of the reply's rows, and brings their own rows into these parts' leaves.
void Scheduler::read(Batch& batch, std::span<const Batch::Part> parts) {
  const auto row_at = [&](const Batch::Part* part) {
    return static_cast<size_t>(part - batch.parts.data()) * batch.rows / batch.parts.size();
  };
  if (fault(batch.reply, row_at(parts.data()), row_at(parts.data() + parts.size()),
            game_->spec.num_actions)) {
    throw EvaluatorError("a number is not finite");  // `deliver` goes on to say which.
  }
  constexpr size_t kAhead = 4;
  const auto first_entry = [&](size_t index) { return &batch.entries(parts[index]).front(); };
  for (size_t index = 0; index < parts.size(); ++index) {
    if (index + 2 * kAhead < parts.size())
      first_entry(index + 2 * kAhead)->request->prefetch_members();
    if (index + kAhead < parts.size() && parts[index + kAhead].waiting > 0) {
      const Batch::Entry* entry = first_entry(index + kAhead);
      entry->request->prefetch_arrays();
      prefetch_lines<1>(&slots_[parts[index + kAhead].slot]);
      if (entry->record != nullptr) prefetch<4>(entry->record, entry->record_size);
    }
    for (const Batch::Entry& entry : batch.waiting(parts[index])) {
      backend_->read(batch.reply, entry.row, *entry.request);
    }
  }
}

void Scheduler::answer(Batch& batch, const Batch::Part& part) {
  const Reply& reply = batch.reply;
  Slot& slot = slots_[part.slot];
  back_up(slot);  // It may have answers from the other batch.
  Request** last = &slot.answered;
  for (const Batch::Entry& entry : batch.waiting(part)) {
    Request& request = *entry.request;
    if (reply.values_per_row > 0 && !request.make_priors(reply)) {
      throw EvaluatorError("the evaluator ruled out every legal action in " +
                           describe(*slot.search, request.leaf));
    }
    if (entry.record != nullptr) request.write_record(entry.record);
    if (settings_.audit && in_caller_) {
      Event& event = slot.log.emplace_back(slot.task->position);
      event.kind = Event::Kind::kAnswered;
      event.leaf = request.serial;
      event.value = request.leaf.returns[request.leaf.player];
    }
    request.was_merged = entry.merged;
    request.next_answered = nullptr;
    *std::exchange(last, &request.next_answered) = &request;
  }
  if (batch.parts.size() == 1) back_up(slot);  // Its caller may look at the tree between batches.
}

void Scheduler::back_up(Slot& slot) {
  if (slot.answered == nullptr) return;
  Search& search = *slot.search;
  for (Request* request = std::exchange(slot.answered, nullptr); request != nullptr;
       request = request->next_answered) {
    ++(request->was_merged ? search.stats.cache_hits : search.stats.evaluations);
    search.finish(request->leaf);
  }
  check_limits(search);
}

}  // namespace pymcts
