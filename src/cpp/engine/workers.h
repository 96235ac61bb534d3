#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/interruption.h"

namespace pymcts {

// A team of threads, of which the owner's is one. The others start when first needed, never take
// the GIL, and sleep soon after they run out of work.
class Workers {
 public:
  using Patience = std::chrono::microseconds;

  // An owner that `sleeps` during a launched job takes no part in it, and is not one of `threads`.
  explicit Workers(int threads, bool sleeps = false)
      : owner_sleeps_(sleeps && threads > 1), shares_(threads + (owner_sleeps_ ? 1 : 0)) {}
  ~Workers();

  int size() const { return static_cast<int>(shares_.size()); }

  // Calls `body(i)` for each i below `count`, and rethrows an exception if there was one. A thread
  // begins with the same share of the range each time, which keeps its trees in its own cache. Then
  // it takes from the others' shares, after waiting up to `patience` for one that is under way.
  // A call from inside `body` runs on its own thread alone.
  template <class Body>
  void for_each(int count, Body body, Patience patience = {}) {
    if (size() == 1 || count == 1 || inside_loop_) {
      for (int i = 0; i < count; ++i) body(i);
    } else if (count > 0) {
      share_out(count, std::ref(body), patience);
    }
  }

  // Hands `job` to another thread. It may call for_each; the owner may not, until `join`.
  void launch(std::function<void()> job);
  // Helps until the job is done, or runs it if nobody has begun, and rethrows its exception.
  void join();

  // The owner listens while it waits. Once this is raised, loops and jobs end with its cause.
  Interruption interruption;

 private:
  enum class JobState : uint8_t { kNone, kPosted, kRunning, kDone };

  struct alignas(64) Share {
    std::atomic<int> next = 0;
    int begin = 0;
    int end = 0;

    bool is_under_way() const {
      const int reached = next.load(std::memory_order_relaxed);
      return begin < reached && reached < end;
    }
  };

  void share_out(int count, std::function<void(int)> body, Patience patience);
  void start_threads();
  void serve(int member);
  void help(int member);
  void work(int member);
  void work_on(Share& share);
  void try_job(int member);
  bool signal();
  void signal_all();
  void await_signal(uint32_t seen);

  bool owner_sleeps_;
  std::vector<Share> shares_;
  std::vector<std::thread> threads_;

  // The current loop. Its leader writes these only while it is closed and nobody is inside.
  std::function<void(int)> body_;
  Patience patience_{};
  int leader_ = 0;
  bool inside_loop_ = false;
  std::exception_ptr loop_error_;  // guarded by mutex_ while the loop runs
  alignas(64) std::atomic<bool> open_ = false;
  std::atomic<int> inside_ = 0;

  std::function<void()> job_;
  std::exception_ptr job_error_;
  std::atomic<JobState> job_state_ = JobState::kNone;

  alignas(64) std::atomic<uint32_t> signals_ = 0;  // counts everything that may end a wait
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace pymcts
