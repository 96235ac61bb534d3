#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/batch.h"
#include "engine/cache.h"
#include "engine/task.h"
#include "engine/workers.h"

namespace pymcts {

enum class Evaluator : uint8_t {
  kBatches,  // the caller answers, through `take` and `give`
  kUniform,  // equal priors, and the middle of the value range
  kRollout,  // equal priors, and the mean of random playouts
};

struct EngineSettings {
  Evaluator evaluator = Evaluator::kBatches;
  int rollouts = 1;
  int batch_size = 1;
  int leaves = 1;  // how many rows one tree can be relied on to fill
  int threads = 1;
  bool pipeline = false;
  bool canonical = false;
  bool audit = false;
};

// Runs tasks side by side, and gathers their leaves into batches:
//
//   while (!engine.done()) {
//     if (const int lane = engine.take(); lane >= 0) engine.give(evaluate(engine.batch(lane)));
//   }
//
// Between parallel steps each tree belongs to one thread, the cache is only read, and everything
// else happens in a fixed order. So no result depends on the number of threads.
//
// After an exception, except from `check`, the engine can only be closed.
class Engine {
 public:
  Engine(std::shared_ptr<const Game> game, EngineSettings settings,
         std::vector<std::shared_ptr<Task>> tasks, std::shared_ptr<Cache> cache);
  ~Engine() { close(); }

  // There are two lanes with `pipeline`, else one. Each needs room for `batch_size` observations,
  // and may be given other memory between `give` and `take`, if it was the lane just taken.
  int lanes() const { return static_cast<int>(batches_.size()); }
  void set_memory(int lane, float* observations) { batches_[lane].observations = observations; }

  // The lane of the next batch; or -1 after a few milliseconds without one, so that the caller can
  // attend to signals.
  int take();
  Batch& batch(int lane) { return batches_[lane]; }
  const Search& search_of(const Batch::Part& part) const { return *slots_[part.slot].search; }
  // Throws EvaluatorError for a reply that is not finite, and changes nothing.
  template <class Real>
  void check(Reply<Real> reply);
  template <class Real>
  void give(Reply<Real> reply);
  bool awaits_reply() const { return taken_ >= 0; }
  bool done() const { return done_; }
  bool has_cut_off_rollouts() const { return has_cut_off_rollouts_; }

  // Drops all pending leaves, so that the trees can be searched again.
  void close() noexcept;

  // Both grow during `take`, and the caller may empty them.
  std::vector<int> finished;  // tasks, by their index
  std::vector<Event> events;

 private:
  struct alignas(64) Slot {
    std::shared_ptr<Task> task;
    Search* search = nullptr;
    uint64_t leaves_sent = 0;
    std::vector<Event> log = {};
  };
  // What scheduling reads of a slot, apart from what its worker writes all the time.
  struct Tenancy {
    int task = -1;
    bool over = false;
    std::array<bool, 2> waiting{};  // in each lane
  };

  template <class Body>
  void for_each_part(Batch& batch, Body body) {
    // Moving a tree to another core's cache, and back, costs as much as dozens of simulations.
    constexpr Workers::Patience kPatience(100);
    const auto visit = [&](int index) { body(batch.parts[index]); };
    workers_.for_each(static_cast<int>(batch.parts.size()), visit, kPatience);
  }

  void refill(int lane);
  bool is_winding_down(int lane) const;
  void choose_parts(int lane);
  void fill(Batch& batch, Batch::Part& part);
  int run_wave(Batch& batch, Batch::Part& part, Search& search);
  void examine(Batch& batch, Batch::Request& request, const Search& search);
  void evaluate_natively(Leaf& leaf);
  template <class Real>
  void deliver(int lane, Reply<Real> reply);
  template <class Real>
  void answer(Batch& batch, const Batch::Request& request, Slot& slot, Reply<Real> reply);
  void roll_out(int lane);
  void deliver_rollouts(int lane);
  void report(int lane);

  std::shared_ptr<const Game> game_;
  EngineSettings settings_;
  std::vector<std::shared_ptr<Task>> tasks_;
  std::shared_ptr<Cache> cache_;  // may be null
  size_t next_task_ = 0;
  // Whether leaves wait in batches. Those of a lone tree do so for their rollouts too, which the
  // other threads play while one works on the tree.
  bool batched_;

  int width_ = 1;   // the most trees in one batch
  int places_ = 1;  // in one batch
  std::vector<Slot> slots_;
  std::vector<Tenancy> tenancies_;
  std::vector<Batch> batches_;
  int lane_ = 0;        // to be taken next
  int taken_ = -1;      // awaits its reply
  bool ready_ = false;  // lane_ has been filled in the background
  bool done_ = false;
  std::atomic<bool> has_cut_off_rollouts_ = false;
  std::array<std::vector<float>, 2> held_replies_;  // with `pipeline`: values, then logits
  std::vector<int> chosen_;                         // scratch
  Workers workers_;
};

}  // namespace pymcts
