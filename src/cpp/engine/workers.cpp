#include "engine/workers.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace pymcts {
namespace {

using Clock = std::chrono::steady_clock;

// How long an idle thread spins before it sleeps: longer than a trivial evaluator takes over a
// batch, and short beside a network's time.
constexpr std::chrono::microseconds kSpinTime(100);

constexpr int kSpins = 200;

// Spins briefly, and then lets other threads have the core between looks.
void relax(int attempt) {
  if (attempt >= kSpins) return std::this_thread::yield();
#if defined(__x86_64__) && defined(__GNUC__)
  __builtin_ia32_pause();
#endif
}

}  // namespace

Workers::~Workers() {
  stopping_ = true;
  signal_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::start_threads() {
  for (auto member = static_cast<int>(threads_.size()) + 1; member < size(); ++member) {
    threads_.emplace_back([this, member] { serve(member); });
  }
}

void Workers::share_out(int count, std::function<void(int)> body, Patience patience) {
  start_threads();
  body_ = std::move(body);
  patience_ = patience;
  const int absent = owner_sleeps_ && leader_ != 0 ? 1 : 0;
  for (int member = 0; member < size(); ++member) {
    Share& share = shares_[member];
    share.begin = count * std::max(member - absent, 0) / (size() - absent);
    share.end = count * (member + 1 - absent) / (size() - absent);
    share.next.store(share.begin, std::memory_order_relaxed);
  }
  inside_loop_ = true;
  open_ = true;
  signal_all();
  work(leader_);
  // Every item has been taken. Wait for those who took one, but not for those still asleep.
  open_ = false;
  for (int attempt = 0; inside_ > 0; ++attempt) {
    relax(attempt);
    if (attempt >= kSpins) interruption.listen();
  }
  inside_loop_ = false;
  interruption.throw_if_raised();
  if (loop_error_) std::rethrow_exception(std::exchange(loop_error_, nullptr));
}

void Workers::help(int member) {
  if (!open_) return;
  ++inside_;
  if (open_) work(member);
  --inside_;
}

void Workers::work(int member) {
  work_on(shares_[member]);
  const auto deadline = Clock::now() + patience_;
  for (int offset = 1; offset < size(); ++offset) {
    Share& share = shares_[(member + offset) % size()];
    while (share.is_under_way() && Clock::now() < deadline) relax(0);
    work_on(share);
  }
}

void Workers::work_on(Share& share) {
  for (int first = 0; (first = share.next.load(std::memory_order_relaxed)) < share.end;) {
    // Claims a quarter of what is left at once: each claim is slow while other threads poll `next`.
    const int end = first + std::max((share.end - first) / 4, 1);
    if (!share.next.compare_exchange_weak(first, end, std::memory_order_relaxed)) continue;
    for (int i = first; i < end && !interruption.is_raised(); ++i) {
      try {
        body_(i);
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        if (!loop_error_) loop_error_ = std::current_exception();
      }
    }
  }
}

void Workers::launch(std::function<void()> job) {
  start_threads();
  job_ = std::move(job);
  job_state_ = JobState::kPosted;
  // An accelerator waits while the owner wakes threads, so the job's leader wakes the rest.
  if (signal()) wake_.notify_one();
}

void Workers::try_job(int member) {
  JobState expected = JobState::kPosted;
  if (job_state_ != expected || !job_state_.compare_exchange_strong(expected, JobState::kRunning)) {
    return;
  }
  leader_ = member;
  try {
    job_();
  } catch (...) {
    job_error_ = std::current_exception();
  }
  leader_ = 0;
  job_state_ = JobState::kDone;
  signal_all();
}

void Workers::join() {
  if (job_state_ == JobState::kNone) return;
  if (!owner_sleeps_) try_job(0);
  for (uint32_t seen = signals_; job_state_ != JobState::kDone; seen = signals_) {
    if (!owner_sleeps_) help(0);
    await_signal(seen);
  }
  job_state_ = JobState::kNone;
  interruption.throw_if_raised();
  if (job_error_) std::rethrow_exception(std::exchange(job_error_, nullptr));
}

void Workers::serve(int member) {
  Interruption::is_worker = true;
  for (uint32_t seen = signals_; !stopping_; seen = signals_) {
    try_job(member);
    help(member);
    await_signal(seen);
  }
}

// Returns whether a thread has to be woken to see it.
bool Workers::signal() {
  ++signals_;
  if (sleepers_ == 0) return false;
  const std::scoped_lock lock(mutex_);  // Each sleeper is then inside its wait.
  return true;
}

void Workers::signal_all() {
  if (signal()) wake_.notify_all();
}

void Workers::await_signal(uint32_t seen) {
  const auto deadline = Clock::now() + kSpinTime;
  for (int attempt = 0; signals_ == seen; ++attempt) {
    relax(attempt);
    if (attempt % 16 == 15 && Clock::now() > deadline) {
      const auto is_signalled = [&] { return signals_ != seen; };
      std::unique_lock lock(mutex_);
      ++sleepers_;
      if (Interruption::is_worker) wake_.wait(lock, is_signalled);
      while (!is_signalled() && !wake_.wait_for(lock, Interruption::kPeriod, is_signalled)) {
        lock.unlock();
        interruption.listen();
        lock.lock();
      }
      --sleepers_;
    }
  }
}

}  // namespace pymcts
