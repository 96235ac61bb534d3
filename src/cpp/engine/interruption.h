#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <utility>

namespace pymcts {

// Brings Ctrl-C into work that keeps the caller's thread in the engine for long, such as a proof.
// Only that thread can hear of it. The workers then all end with the exception that it got.
class Interruption {
 public:
  // Longer than a usual `Scheduler::take`, so that ordinary batches never pay for listening.
  static constexpr std::chrono::milliseconds kPeriod{50};

  // Called on the caller's thread, and throws to end the work. May be empty.
  std::function<void()> listener;
  // Set by each worker thread for itself.
  static inline thread_local bool is_worker = false;

  // For the caller's thread, when it has just listened for itself.
  void postpone(std::chrono::steady_clock::time_point now) { due_ = now + kPeriod; }

  // Calls the listener if that is due and this is the caller's thread. Reads the clock.
  void listen() noexcept {
    if (is_worker || !listener || is_raised() || std::chrono::steady_clock::now() < due_) return;
    try {
      listener();
    } catch (...) {
      raise(std::current_exception());
    }
    postpone(std::chrono::steady_clock::now());
  }

  // For the caller's thread. The first cause stays.
  void raise(std::exception_ptr cause) noexcept {
    if (is_raised()) return;
    cause_ = std::move(cause);
    is_raised_.store(true, std::memory_order_release);
  }

  bool is_raised() const { return is_raised_.load(std::memory_order_acquire); }
  void throw_if_raised() const {
    if (is_raised()) std::rethrow_exception(cause_);
  }

  // Long work calls this every few milliseconds, on any thread.
  [[gnu::noinline]] void check() {
    listen();
    throw_if_raised();
  }

 private:
  std::chrono::steady_clock::time_point due_;
  std::exception_ptr cause_;
  std::atomic<bool> is_raised_ = false;
};

}  // namespace pymcts
