// The parts that the scheduler is made of: the cache, requests, batches and workers.
#include <algorithm>
#include <array>
#include <atomic>
#include <latch>
#include <limits>
#include <stdexcept>
#include <thread>
#include <vector>

#include "fakes.h"

namespace pymcts {
namespace {

// --- The cache ---

// Gives a ring of 64 floats, and an index of 4 entries.
constexpr size_t kCacheBytes = 320;

// Stores a record that is filled with its key, as a batch of its own.
void store(Cache& cache, uint64_t key, size_t size) {
  cache.begin_batch();
  std::fill_n(cache.reserve(key, size), size, static_cast<float>(key));
}

bool holds(const Cache& cache, uint64_t key, size_t size) {
  const float* record = cache.find(key, size);
  if (record == nullptr) return false;
  expect(std::cmp_equal(std::count(record, record + size, static_cast<float>(key)), size));
  return true;
}

TEST(a_new_or_cleared_cache_holds_nothing) {
  Cache cache(kCacheBytes);
  expect(!holds(cache, 0, 4));  // the key of a zeroed entry
  store(cache, 1, 4);
  expect(holds(cache, 1, 4));
  cache.clear();
  expect(!holds(cache, 1, 4));
}

TEST(the_oldest_record_goes_first) {
  Cache cache(kCacheBytes);
  for (const uint64_t key : {1, 2, 3}) store(cache, key, 24);  // the third wraps round
  expect(!holds(cache, 1, 24) && holds(cache, 2, 24) && holds(cache, 3, 24));
}

TEST(a_key_replaces_another_with_the_same_index) {
  Cache cache(kCacheBytes);
  for (const uint64_t key : {1, 5}) store(cache, key, 4);
  expect(!holds(cache, 1, 4) && holds(cache, 5, 4));
}

TEST(a_batch_never_overwrites_its_own_records) {
  Cache cache(kCacheBytes);
  cache.begin_batch();
  expect(cache.reserve(1, 65) == nullptr);
  expect(cache.reserve(1, 32) != nullptr && cache.reserve(2, 32) != nullptr);
  expect(cache.reserve(3, 1) == nullptr);
}

TEST(the_cache_never_gives_a_wrong_record) {
  Cache cache(4096);
  Random random;
  int hits = 0;
  for (int step = 0; step < 5000; ++step) {
    const uint64_t key = random.below(100), size = 1 + key % 37;
    if (holds(cache, key, size)) {
      ++hits;
    } else {
      store(cache, key, size);
    }
  }
  expect(hits > 500);
}

// --- Requests ---

// A leaf of Connect Four where only the actions 1 and 4 are legal.
Request two_moves(const Game& game, int player) {
  Request request(game);
  request.leaf.reserve_moves(game.spec.num_actions);
  request.leaf.actions[0] = 1;
  request.leaf.actions[1] = 4;
  request.leaf.num_moves = 2;
  request.leaf.player = player;
  return request;
}

template <class Real>
bool read(Request& request, Reply::Policy policy, const std::vector<Real>& policies,
          const std::vector<Real>& values) {
  const Reply reply{policy, std::span(policies), std::span(values)};
  request.read(reply, 0);
  return request.make_priors(reply);
}

TEST(logits_become_a_softmax_over_the_legal_moves_in_either_precision) {
  const GamePointer game = builtin("connect4");
  Request floats = two_moves(*game, 1), doubles = two_moves(*game, 1);
  expect(read<float>(floats, Reply::Policy::kLogits, {9, 2, 9, 9, 2, 9, 9}, {0.25}));
  expect(read<double>(doubles, Reply::Policy::kLogits, {9, 2, 9, 9, 2, 9, 9}, {0.25}));
  for (const Leaf* leaf : {&floats.leaf, &doubles.leaf}) {
    expect(leaf->priors[0] == 0.5 && leaf->priors[1] == 0.5 && leaf->exact_priors.empty());
    expect(leaf->returns[0] == -0.25 && leaf->returns[1] == 0.25);
  }
  const std::vector none(7, -std::numeric_limits<float>::infinity());
  expect(!read<float>(floats, Reply::Policy::kLogits, none, {0}));
}

TEST(probabilities_are_kept_as_given_and_a_negative_one_closes_its_move) {
  const GamePointer game = builtin("connect4");
  Request request = two_moves(*game, 0);
  expect(read<double>(request, Reply::Policy::kProbabilities, {1, -1, 1, 1, 0.1, 1, 1}, {0}));
  expect(request.leaf.num_moves == 1 && request.leaf.actions[0] == 4);
  expect(request.leaf.exact_priors == std::vector{0.1});
  expect(!read<float>(request, Reply::Policy::kProbabilities, {1, 1, 1, 1, -1, 1, 1}, {0}));
}

TEST(a_record_gives_each_value_to_the_seat_as_far_from_the_mover) {
  const GamePointer game = make_game<Dice>();
  Request first(*game), second(*game);
  first.leaf.player = 1;
  first.leaf.returns = {30, 10, 20};
  std::vector<float> record(first.record_size());
  first.write_record(record.data());
  expect(record == std::vector<float>{10, 20, 30});
  second.leaf.player = 2;
  second.read_record(record.data());
  expect(second.leaf.returns == Returns{20, 30, 10});
}

TEST(a_key_covers_the_input_and_the_legal_moves) {
  const GamePointer game = builtin("connect4");
  Request request = two_moves(*game, 0);
  const std::array input{std::byte{1}}, other_input{std::byte{2}};
  const uint64_t key = request.key(input);
  expect(two_moves(*game, 1).key(input) == key && request.key(other_input) != key);
  request.leaf.actions[1] = 5;
  expect(request.key(input) != key);
}

// --- Batches ---

// Three parts with room for three each. A request's input is one byte, which is also its key.
struct SmallBatch {
  explicit SmallBatch(const std::array<std::vector<int>, 3>& keys) {
    batch.inputs = memory.data();
    for (int slot = 0; slot < 3; ++slot) {
      batch.add_part(slot, 3);
      Batch::Part& part = batch.parts.back();
      for (const int key : keys[slot]) {
        const int input = part.first + part.waiting;
        batch.entries(part)[part.waiting++] = {.key = static_cast<uint64_t>(key), .input = input};
        batch.input(input)[0] = static_cast<std::byte>(key);
      }
    }
  }

  // Checks that every entry's row holds its input, and says which entries were merged.
  std::vector<bool> assign_rows(bool merge) {
    batch.assign_rows(merge);
    std::vector<bool> merged;
    batch.for_each_waiting([&](const Batch::Part& /*part*/, const Batch::Entry& entry) {
      expect(entry.row < batch.rows);
      expect(batch.input(entry.row)[0] == static_cast<std::byte>(entry.key));
      merged.push_back(entry.merged);
    });
    return merged;
  }

  std::array<std::byte, 9> memory{};
  Batch batch{9, 1};
};

TEST(rows_leave_no_gaps_between_parts) {
  SmallBatch small({{{7}, {}, {8, 7, 9}}});
  expect(small.assign_rows(false) == std::vector(4, false) && small.batch.rows == 4);
}

TEST(equal_keys_share_a_row_even_if_it_is_moved) {
  // 31 and 63 both belong at the end of the table of keys.
  SmallBatch small({{{7, 7}, {31, 63}, {63, 7, 31}}});
  expect(small.assign_rows(true) == std::vector{false, true, false, false, true, true, true});
  expect(small.batch.rows == 3);
}

// --- Workers ---

TEST(a_loop_visits_each_index_once) {
  for (const int threads : {1, 2, 5}) {
    Workers workers(threads);
    for (int count = 0; count < 70; ++count) {
      std::vector<int> visits(count);
      workers.for_each(count, [&](int i) { ++visits[i]; }, Workers::Patience(count % 2 * 50));
      expect(visits == std::vector(count, 1));
    }
  }
}

TEST(every_thread_takes_part_and_an_inner_loop_stays_on_its_own) {
  Workers workers(3);
  std::latch all_inside(3);
  workers.for_each(3, [&](int /*i*/) {
    all_inside.arrive_and_wait();
    const std::thread::id outer = std::this_thread::get_id();
    workers.for_each(8, [&](int /*j*/) { expect(std::this_thread::get_id() == outer); });
  });
}

TEST(workers_rethrow_an_error_once_and_go_on) {
  Workers workers(3);
  const auto fail_at_the_end = [](int i) {
    if (i == 9) throw std::runtime_error("nine");
  };
  expect(error_of<std::runtime_error>([&] { workers.for_each(10, fail_at_the_end); }) == "nine");
  workers.launch([&] { workers.for_each(10, fail_at_the_end); });
  expect(error_of<std::runtime_error>([&] { workers.join(); }) == "nine");

  workers.join();
  std::atomic<int> sum = 0;
  workers.for_each(10, [&](int i) { sum += i; });
  expect(sum == 45);
}

TEST(an_owner_that_waits_hears_an_interruption_and_ends_the_job_with_it) {
  Workers workers(2, true);
  const std::thread::id owner = std::this_thread::get_id();
  workers.interruption.listener = [&] {
    expect(std::this_thread::get_id() == owner);
    throw std::runtime_error("Ctrl-C");
  };
  workers.launch([&] {
    workers.for_each(4, [&](int /*i*/) {
      for (;; std::this_thread::yield()) workers.interruption.check();
    });
  });
  expect(error_of<std::runtime_error>([&] { workers.join(); }) == "Ctrl-C");
}

TEST(a_job_runs_beside_its_owner) {
  Workers workers(2);
  std::latch both(2);
  workers.launch([&] { both.arrive_and_wait(); });
  both.arrive_and_wait();
  workers.join();
}

TEST(without_threads_a_job_runs_when_it_is_joined) {
  Workers workers(1);
  int runs = 0;
  workers.launch([&] { ++runs; });
  expect(runs == 0);
  workers.join();
  workers.join();
  expect(runs == 1);
}

}  // namespace
}  // namespace pymcts
