#include "engine/scheduler.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <utility>

namespace pymcts {
namespace {

using Mode = Backend::Mode;

// How long `take` works without a batch for the caller before it returns.
constexpr std::chrono::milliseconds kLongestTake(20);

// Trees that need no batch take turns on a thread. Having several for each evens out the load.
constexpr int kTreesPerThread = 16;

// The last tasks start early, once they would fill at most this many batches. In self-play that
// cuts the unused rows from 5% to 2%.
constexpr size_t kEarlyBatches = 4;

// Those tasks take this many turns in a row, during which their trees stay in the cache.
constexpr uint32_t kTurnsInARow = 16;

int team_size(const Game& game, const SchedulerSettings& settings) {
  return game.traits.native && !settings.calls_back ? settings.threads : 1;
}

bool needs_batches(Mode mode, size_t tasks, int batch_size) {
  if (mode == Mode::kEachLeafOrShared) return tasks == 1 && batch_size > 1;
  return mode != Mode::kEachLeaf;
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

}  // namespace pymcts
