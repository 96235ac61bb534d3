#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/backend.h"
#include "engine/batch.h"
#include "engine/cache.h"
#include "engine/task.h"
#include "engine/workers.h"

namespace pymcts {

struct SchedulerSettings {
  int batch_size = 1;
  int leaves = 1;  // how many rows one tree can be relied on to fill
  int threads = 1;
  bool pipeline = false;  // fill a second batch while the caller has the first
  // With a pipeline: the caller sleeps while it has a batch, so it is not one of `threads`.
  bool caller_sleeps = false;
  // With a pipeline: the last tasks all start early, and take turns so that they end together.
  bool evens_out = false;
  bool audit = false;
  // The rule calls the caller's code, so only the caller's thread may work.
  bool calls_back = false;
  bool leaves_are_fixed = false;  // no tree has more than `leaves` pending
};

// Runs tasks side by side, each in a *slot*, and brings their leaves to a backend:
//
//   while (!scheduler.done()) {
//     if (Batch* batch = scheduler.take()) scheduler.give(evaluate(*batch));
//   }
//
// Between parallel steps each tree belongs to one thread, the cache is only read, and everything
// else happens in a fixed order. So no result depends on the number of threads.
//
// After an exception, except from `check`, the scheduler can only be closed.
class Scheduler {
 public:
  // `cache` may be null.
  Scheduler(std::shared_ptr<const Game> game, std::shared_ptr<const Backend> backend,
            SchedulerSettings settings, std::vector<std::shared_ptr<Task>> tasks,
            std::shared_ptr<Cache> cache);
  ~Scheduler() { close(); }

  // Two with a pipeline, else one. If the backend runs in the caller, the caller points the
  // `inputs` of each at its own memory. Between `give` and `take`, it may move the last batch's.
  std::span<Batch> batches() { return batches_; }

  // The next batch for the caller. Null when all is done, and also after about 20 ms without
  // a batch, so that the caller can attend to signals.
  Batch* take();
  // The batch that awaits its reply, or null.
  Batch* taken() const { return taken_; }
  // With a pipeline: returns once the other batch is filled, by this thread if there is no other.
  void fill_ahead() { workers_.join(); }
  // Waits for the workers, since with a pipeline they may be adding to the same tree.
  const Search& search_of(const Batch::Part& part) {
    workers_.join();
    return *slots_[part.slot].search;
  }
  // Throws EvaluatorError for a reply that is not finite, and changes nothing. Without this call,
  // `give` or a later `take` throws it.
  void check(const Reply& reply) {
    workers_.join();
    check(*taken_, reply);
  }
  // A `lent` reply is not copied. It must stay as it is until this batch has been taken again.
  void give(const Reply& reply, bool lent = false);
  bool done() const { return done_; }

  // `listener` is called on the caller's thread, whenever other work has kept that from Python's
  // signals for long. If it throws, so does the method that is at work.
  void listen_with(std::function<void()> listener) {
    workers_.interruption.listener = std::move(listener);
  }

  // Ends every search as soon as its root is evaluated and its pending leaves are back. Episodes
  // are dropped. Unlike the other methods, any thread may call it at any time.
  void stop() { stopping_ = true; }
  // A task's search as it stands, which goes on undisturbed. Empty if the task is not running, or
  // its root is not yet evaluated.
  std::optional<Result> snapshot(int task);

  // Drops all pending leaves, so that the trees can be searched again.
  void close() noexcept;

  // Both grow during `take`, and the caller may empty them.
  std::vector<int> finished;  // the indices of the tasks that have their result
  std::vector<Event> events;

 private:
  // Written by the worker that has the slot's tree.
  struct alignas(64) Slot {
    std::shared_ptr<Task> task;
    Search* search = nullptr;
    // Its first leaf that has a reply, but is not yet backed up. That waits for the tree's next
    // descent, so that the tree is brought into the core's cache once for both.
    Request* answered = nullptr;
    std::array<std::vector<Request>, 2> requests = {};  // for each batch
    uint64_t leaves_sent = 0;
    std::vector<Event> log = {};
  };
  // Read and written only between parallel steps, and kept apart so that they stay in the CPU's
  // cache.
  struct SlotStatus {
    int task = -1;
    uint32_t turns = 0;  // the batches that its task has taken part in
    bool task_ended = false;
    std::array<bool, 2> waits_in{};  // each batch
  };

  // Descents that have been made together, and whose leaves are prepared.
  struct Wave {
    int leaves = 0;
    int descents = 0;  // those that did not collide
  };

  template <class Body>
  void for_each_block(Batch& batch, Body body);
  size_t number(const Batch& batch) const { return &batch - batches_.data(); }
  Batch& after(const Batch& batch) { return batches_[(number(batch) + 1) % batches_.size()]; }
  void evaluate(Batch& batch);

  // Which trees take part in a batch.
  void refill(Batch& batch);
  void choose_parts(Batch& batch);
  void keep_least_served();
  bool find_next_task();
  bool is_winding_down(const Batch& batch) const;
  void report(Batch& batch);
  void collect_events(Batch& batch);

  // From the trees to the backend, in filling.cpp.
  void fill(Batch& batch, std::span<Batch::Part> parts);
  static void prefetch_members(const Slot& slot);
  void prefetch_arrays(Batch& batch, const Batch::Part& part);
  Wave begin_part(Batch& batch, Batch::Part& part);
  void complete_part(Batch& batch, Batch::Part& part, Wave wave);
  Wave begin_wave(Batch& batch, Batch::Part& part);
  void complete_wave(Batch& batch, Batch::Part& part, Wave wave);
  void prepare(Batch& batch, Batch::Entry& entry, const Search& search);
  bool must_wait(Batch::Entry& entry);
  void check_limits(Search& search) const;

  // From the backend to the trees, in delivery.cpp.
  void check(Batch& batch, const Reply& reply);
  void deliver(Batch& batch);
  void read(Batch& batch, std::span<const Batch::Part> parts);
  void answer(Batch& batch, const Batch::Part& part);
  void back_up(Slot& slot);

  std::shared_ptr<const Game> game_;
  std::shared_ptr<const Backend> backend_;
  SchedulerSettings settings_;
  std::vector<std::shared_ptr<Task>> tasks_;
  std::shared_ptr<Cache> cache_;
  bool in_caller_;
  bool batched_;    // whether leaves wait in batches, or are evaluated as they are found
  bool pipelined_;  // whether one batch is filled while the other is evaluated

  size_t next_task_ = 0;
  int trees_per_batch_ = 1;
  int batch_capacity_ = 1;
  std::vector<Slot> slots_;
  std::vector<SlotStatus> statuses_;
  std::vector<Batch> batches_;
  std::vector<std::byte> inputs_;  // of the batches, unless they are the caller's
  Batch* next_ = nullptr;
  Batch* taken_ = nullptr;
  bool next_is_filled_ = false;
  bool done_ = false;
  std::atomic<bool> stopping_ = false;
  std::vector<int> chosen_;       // scratch: slots
  std::vector<uint64_t> ranks_;   // scratch
  std::vector<Request*> by_row_;  // scratch
  Workers workers_;
};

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

}  // namespace pymcts
