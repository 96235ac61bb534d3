// The scheduler's way from the trees to the backend: descents, and their leaves as requests.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "engine/scheduler.h"

namespace pymcts {
namespace {

// How long a tree that needs no batch runs before its thread turns to the next.
constexpr std::chrono::milliseconds kTimeSlice(2);

// Ends a long run of cached or finished leaves, which would keep the batch waiting. It is a count
// and not a time, so that batches are the same on every run.
constexpr int kWavesPerFill = 256;

// While a leaf waits, virtual loss sends descents elsewhere. If those are cached or finished they
// end at once, and without this limit they would go on until the budget was spent.
constexpr int kDescentsPerWaitingLeaf = 3;

// Each collision turns later descents away, but a tree with few open lines only collides again.
constexpr int kMaxCollisions = 1024;

// With this many trees in a batch, each has left the core's cache by its next turn.
constexpr size_t kManyParts = 16;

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

}  // namespace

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

void Scheduler::check_limits(Search& search) const {
  search.check_time();
  if (stopping_.load(std::memory_order_relaxed)) search.stop();
}

}  // namespace pymcts
