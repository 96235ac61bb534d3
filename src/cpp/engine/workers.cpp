#include "engine/workers.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace pymcts {
namespace {

using Clock = std::chrono::steady_clock;

// Longer than a trivial evaluator takes, and nothing beside a network's time.
constexpr std::chrono::microseconds kSpinTime(100);

// Spins briefly, and then lets other threads have the core between looks.
void relax(int attempt) {
  if (attempt >= 200) return std::this_thread::yield();
#if defined(__x86_64__) && defined(__GNUC__)
  __builtin_ia32_pause();
#endif
}

}  // namespace

Workers::~Workers() {
  stopping_ = true;
  announce();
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
  for (int member = 0; member < size(); ++member) {
    Share& share = shares_[member];
    share.begin = count * member / size();
    share.end = count * (member + 1) / size();
    share.next.store(share.begin, std::memory_order_relaxed);
  }
  inside_loop_ = true;
  open_ = true;
  announce();
  work(leader_);
  // Every item has been taken. Wait for those who took one, but not for those still asleep.
  open_ = false;
  for (int attempt = 0; inside_ > 0; ++attempt) relax(attempt);
  inside_loop_ = false;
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
    // A quarter of what is left, since a claim is slow while another thread watches.
    const int end = first + std::max((share.end - first) / 4, 1);
    if (!share.next.compare_exchange_weak(first, end, std::memory_order_relaxed)) continue;
    for (int i = first; i < end; ++i) {
      try {
        body_(i);
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        if (!loop_error_) loop_error_ = std::current_exception();
      }
    }
  }
}

void Workers::launch(std::function<void()> errand) {
  start_threads();
  errand_ = std::move(errand);
  errand_state_ = Errand::kPosted;
  announce();
}

void Workers::try_errand(int member) {
  Errand expected = Errand::kPosted;
  if (errand_state_ != expected ||
      !errand_state_.compare_exchange_strong(expected, Errand::kRunning)) {
    return;
  }
  leader_ = member;
  try {
    errand_();
  } catch (...) {
    errand_error_ = std::current_exception();
  }
  leader_ = 0;
  errand_state_ = Errand::kDone;
  announce();
}

void Workers::join() {
  if (errand_state_ == Errand::kNone) return;
  try_errand(0);
  for (uint32_t seen = news_; errand_state_ != Errand::kDone; seen = news_) {
    help(0);
    await_news(seen);
  }
  errand_state_ = Errand::kNone;
  if (errand_error_) std::rethrow_exception(std::exchange(errand_error_, nullptr));
}

void Workers::serve(int member) {
  for (uint32_t seen = news_; !stopping_; seen = news_) {
    try_errand(member);
    help(member);
    await_news(seen);
  }
}

void Workers::announce() {
  ++news_;
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(mutex_);
  wake_.notify_all();
}

void Workers::await_news(uint32_t seen) {
  const auto patience = Clock::now() + kSpinTime;
  for (int attempt = 0; news_ == seen; ++attempt) {
    relax(attempt);
    if (attempt % 16 == 15 && Clock::now() > patience) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, [&] { return news_ != seen; });
      --sleepers_;
    }
  }
}

}  // namespace pymcts
