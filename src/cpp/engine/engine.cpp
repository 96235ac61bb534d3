// Scheduling: which tasks run, and whose turn it is. The work on leaves is in leaves.cpp.
#include "engine/engine.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace pymcts {
namespace {

constexpr std::chrono::milliseconds kPatience(20);

// Trees that need no batch run one after another; several a thread even out the load.
constexpr int kTreesPerThread = 16;

}  // namespace

Engine::Engine(std::shared_ptr<const Game> game, EngineSettings settings,
               std::vector<std::shared_ptr<Task>> tasks, std::shared_ptr<Cache> cache)
    : game_(std::move(game)),
      settings_(settings),
      tasks_(std::move(tasks)),
      cache_(std::move(cache)),
      batched_(settings.evaluator == Evaluator::kBatches ||
               (settings.evaluator == Evaluator::kRollout && tasks_.size() == 1 &&
                settings.batch_size > 1)),
      workers_(game_->traits.native ? settings.threads : 1) {
  const int count = static_cast<int>(std::clamp<size_t>(tasks_.size(), 1, 1 << 20));
  const int size = settings_.batch_size;
  if (settings_.evaluator != Evaluator::kBatches) settings_.pipeline = batched_;
  if (batched_) {
    width_ = std::min((size + settings_.leaves - 1) / settings_.leaves, count);
    places_ = size;
  } else {
    width_ = std::min(kTreesPerThread * workers_.size(), count);
    places_ = width_ * std::min(size, std::max(settings_.leaves, size / count));
  }
  const int lanes = settings_.pipeline ? 2 : 1;
  for (int lane = 0; lane < lanes; ++lane) batches_.emplace_back(*game_, places_);
  slots_.resize(std::min(lanes * width_, count));
  tenancies_.resize(slots_.size());
}

int Engine::take() {
  const auto deadline = Clock::now() + kPatience;
  do {
    workers_.join();
    const int lane = lane_;
    if (!std::exchange(ready_, false)) refill(lane);
    lane_ = (lane + 1) % lanes();
    report(lane);
    if (batches_[lane].rows == 0) continue;
    ready_ = settings_.pipeline;
    if (settings_.evaluator == Evaluator::kBatches) {
      if (settings_.pipeline) workers_.launch([this, other = lane_] { refill(other); });
      return taken_ = lane;
    }
    roll_out(lane);
  } while (!done_ && Clock::now() < deadline);
  return -1;
}

template <class Real>
void Engine::give(Reply<Real> reply) {
  const int lane = std::exchange(taken_, -1);
  if constexpr (std::is_same_v<Real, float>) {
    if (settings_.pipeline) {  // the workers are busy, and the caller may reuse its arrays
      const size_t rows = batches_[lane].rows;
      std::vector<float>& held = held_replies_[lane];
      held.assign(reply.values, reply.values + rows * game_->value_size);
      held.insert(held.end(), reply.policies, reply.policies + rows * game_->spec.num_actions);
      return;
    }
  }
  workers_.join();
  deliver(lane, reply);
}

template void Engine::give(Reply<float>);
template void Engine::give(Reply<double>);

void Engine::refill(int lane) {
  Batch& batch = batches_[lane];
  if (batch.rows > 0 && settings_.evaluator == Evaluator::kRollout) {
    deliver_rollouts(lane);
  } else if (batch.rows > 0) {
    const float* values = held_replies_[lane].data();
    deliver<float>(lane, {values + static_cast<size_t>(batch.rows) * game_->value_size, values});
  }
  choose_parts(lane);
  for_each_part(batch, [&](Batch::Part& part) { fill(batch, part); });
  for (const Batch::Part& part : batch.parts) {
    tenancies_[part.slot].waiting[lane] = part.waiting > 0;
    tenancies_[part.slot].over = part.over;
  }
  batch.assign_rows(cache_ != nullptr);
}

// An accelerator takes about as long over half a batch as over a whole one. So once one lane can
// hold all the trees that are left, the second hands its own to the first.
bool Engine::is_winding_down(int lane) const {
  if (lane == 0 || next_task_ < tasks_.size() || std::cmp_less_equal(slots_.size(), width_)) {
    return false;
  }
  return std::ranges::count_if(tenancies_, [](const Tenancy& t) { return t.task >= 0; }) <= width_;
}

// Trees that wait in the other lane take part only if there are no others.
void Engine::choose_parts(int lane) {
  chosen_.clear();
  for (const bool busy : {false, true}) {
    if (!busy && is_winding_down(lane)) continue;
    for (size_t slot = 0; slot < slots_.size() && std::cmp_less(chosen_.size(), width_); ++slot) {
      Tenancy& tenancy = tenancies_[slot];
      if (tenancy.task < 0 && next_task_ < tasks_.size()) {
        tenancy = {.task = static_cast<int>(next_task_)};
        slots_[slot] = {.task = std::move(tasks_[next_task_++])};
        slots_[slot].task->place.slot = static_cast<int>(slot);
        if (settings_.audit) slots_[slot].task->log = &slots_[slot].log;
      }
      if (tenancy.task >= 0 && tenancy.waiting[1 - lane] == busy) {
        chosen_.push_back(static_cast<int>(slot));
      }
    }
    if (!chosen_.empty()) break;
  }

  Batch& batch = batches_[lane];
  batch.clear();
  // Without batches a tree's share is fixed, or its result would depend on when the others end.
  const int sharers = batched_ ? static_cast<int>(chosen_.size()) : width_;
  for (int i = 0; std::cmp_less(i, chosen_.size()); ++i) {
    batch.add_part(chosen_[i], places_ / sharers + (i < places_ % sharers ? 1 : 0));
  }
}

// Hands the caller what has happened, while no worker runs.
void Engine::report(int lane) {
  Batch& batch = batches_[lane];
  if (settings_.audit) {
    for (Slot& slot : slots_) {
      events.insert(events.end(), slot.log.begin(), slot.log.end());
      slot.log.clear();
    }
    for (const Batch::Part& part : batch.parts) {
      if (settings_.evaluator != Evaluator::kBatches) break;
      for (const Batch::Request& request : batch.waiting(part)) {
        Event& event = events.emplace_back(slots_[part.slot].task->place);
        event.leaf = batch.queries[request.place].serial;
        event.row = request.row;
        event.value = static_cast<double>(batch.queries[request.place].audited);
      }
    }
  }
  done_ = next_task_ == tasks_.size();
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    Tenancy& tenancy = tenancies_[slot];
    if (tenancy.over) {
      finished.push_back(std::exchange(tenancy, {}).task);
      slots_[slot].task.reset();
    }
    done_ &= tenancy.task < 0;
  }
}

void Engine::close() noexcept {
  try {
    workers_.join();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the caller is already leaving with an error
  }
  for (Slot& slot : slots_) {
    if (slot.search != nullptr) std::exchange(slot.search, nullptr)->cancel();
  }
}

}  // namespace pymcts
