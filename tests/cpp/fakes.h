// Small games, a fake network, and the caller's side of a scheduler.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backends/callback.h"
#include "engine/episode.h"
#include "engine/scheduler.h"
#include "games/builtin.h"
#include "games/native_game.h"
#include "pymcts/hash.h"
#include "pymcts/plugin.h"
#include "test.h"

namespace pymcts {

using GamePointer = std::shared_ptr<const Game>;
using BackendPointer = std::shared_ptr<const Backend>;
using Tasks = std::vector<std::shared_ptr<Task>>;
using GameOptions = std::map<std::string, std::string>;

// --- Games ---

inline GamePointer builtin(const std::string& name, const GameOptions& options = {}) {
  return NativeGame::create(builtin_table(name, Options(options)), options);
}

template <class G>
GamePointer make_game(const GameOptions& options = {}) {
  return NativeGame::create(kGameTable<G>, options);
}

// Three seats roll for a sum, with rewards on the way. It throws at the sum `trap`.
struct Dice {
  struct State {
    int sum, turn, rolling;
  };

  explicit Dice(Options& options) : trap(options.integer("trap", -1, -1, 99)) {}
  static Spec spec() { return {3, 2, {2}, std::nullopt, false, true, 0.9}; }
  static State initial_state() { return {}; }
  State next_state(State state, int action) const {
    if (state.sum == trap) throw GameError("trap");
    if (state.rolling == 0 && action == 1) return {state.sum, state.turn, 1};
    return {state.sum + 1 + action, (state.turn + 1) % 3, 0};
  }
  static void legal_actions(const State& /*state*/, Actions& out) { out.add_bits(0, 3); }
  static void chance_outcomes(const State& /*state*/, Outcomes& out) {
    for (int face = 0; face < 12; ++face) out.add(face, 1. / 12);
  }
  static int player(const State& state) { return state.rolling != 0 ? kChance : state.turn; }
  static bool is_terminal(const State& state) { return state.sum > 40; }
  static void rewards(const State& state, std::span<float> out) {
    out[state.turn] = static_cast<float>(state.sum % 7);
  }
  static void observe(const State& state, std::span<float> out) {
    out[0] = static_cast<float>(state.sum);
  }

  int trap;
};

// --- Evaluators ---

// Answers with noise that depends on the observation alone.
inline void fake_net(const Game& game, std::span<const std::byte> observation, float* logits,
                     float* values) {
  Random random(hash_bytes(observation));
  const auto draw = [&] { return static_cast<float>(2 * random.uniform() - 1); };
  for (int i = 0; i < game.spec.num_actions; ++i) logits[i] = 3 * draw();
  for (int i = 0; i < game.value_size; ++i) values[i] = draw();
}

// Runs the fake net in the workers, a few rows at a time.
class NativeNet final : public ObservationBackend {
 public:
  static constexpr int kRowsPerCall = 3;

  NativeNet(const Game& game, bool canonical)
      : ObservationBackend(game, canonical, Numbers::kFloats, Mode::kBatchesInWorkers,
                           kRowsPerCall),
        game_(game) {}

  void evaluate(const Rows& rows) const override {
    const size_t count = rows.requests.size(), bytes = traits.input.bytes();
    expect(0 < count && count <= kRowsPerCall);
    if (count == kRowsPerCall) ++full_calls;
    for (size_t row = 0; row < count; ++row) {
      fake_net(game_, {rows.inputs + row * bytes, bytes},
               rows.logits + row * game_.spec.num_actions, rows.values + row * game_.value_size);
    }
  }

  mutable std::atomic<int> full_calls = 0;

 private:
  const Game& game_;
};

inline BackendPointer callback(const GamePointer& game, bool canonical = false) {
  return std::make_shared<CallbackBackend>(*game, canonical);
}

// Plays the part that Python has: it owns the batches' memory, and answers them row by row.
class Caller {
 public:
  Caller(const GamePointer& game, const BackendPointer& backend, const SchedulerSettings& settings,
         Tasks tasks, std::shared_ptr<Cache> cache = std::make_shared<Cache>(4096))
      : game_(game),
        traits_(backend->traits),
        memory_(2, std::vector<std::byte>(traits_.input.bytes() * settings.batch_size)),
        scheduler(game, backend, settings, std::move(tasks), std::move(cache)) {
    if (traits_.mode != Backend::Mode::kBatchesInCaller) return;
    auto memory = memory_.begin();
    for (Batch& batch : scheduler.batches()) batch.inputs = memory++->data();
  }

  // Valid until the next call.
  Reply reply_to(Batch& batch) {
    const int actions = game_->spec.num_actions, width = traits_.values_per_row;
    logits_.assign(batch.rows * actions, 0);
    values_.assign(batch.rows * width, 0);
    batch.for_each_waiting([&](const Batch::Part& /*part*/, const Batch::Entry& entry) {
      evaluate(entry.request->leaf, batch.input(entry.row), &logits_[entry.row * actions],
               &values_[entry.row * width]);
    });
    return {Reply::Policy::kLogits, std::span<const float>(logits_),
            std::span<const float>(values_), width};
  }

  void answer(Batch& batch) {
    const Reply reply = reply_to(batch);
    scheduler.check(reply);
    scheduler.give(reply);
  }

  void run() {
    while (!scheduler.done()) {
      if (Batch* batch = scheduler.take()) answer(*batch);
    }
  }

 private:
  GamePointer game_;
  Backend::Traits traits_;
  std::vector<std::vector<std::byte>> memory_;  // outlives the scheduler, whose workers write to it
  std::vector<float> logits_;
  std::vector<float> values_;

 public:
  Scheduler scheduler;
  std::function<void(const Leaf&, std::span<const std::byte>, float*, float*)> evaluate =
      [this](const Leaf& /*leaf*/, std::span<const std::byte> input, float* logits, float* values) {
        fake_net(*game_, input, logits, values);
      };
};

// --- Searches ---

// A search from the position after `actions`.
inline std::shared_ptr<Search> new_search(const GamePointer& game, const Settings& settings,
                                          const std::vector<int>& actions = {}) {
  auto search = std::make_shared<Search>(game, settings, Random(1));
  StateBuffer state(*game);
  game->initial_state(state.get());
  search->set_root(state.get());
  for (const int action : actions) search->advance(action);
  return search;
}

inline std::shared_ptr<SearchTask> task_of(const std::shared_ptr<Search>& search) {
  return std::make_shared<SearchTask>(search, true);
}

inline Result result_of(const SearchTask& task) {
  expect(task.result.has_value());
  return task.result.value_or(Result{});
}

inline Result run_search(const GamePointer& game, const BackendPointer& backend,
                         const std::shared_ptr<Search>& search,
                         const SchedulerSettings& scheduling = {}) {
  const auto task = task_of(search);
  Caller(game, backend, scheduling, {task}).run();
  return result_of(*task);
}

inline bool are_equal(const Result& a, const Result& b) {
  return a.action == b.action && a.visits == b.visits && a.q == b.q && a.value == b.value;
}

// No descent has left a mark, and each node's visits are those of its edges.
inline void expect_at_rest(const Tree& tree) {
  for (Index index = 0; index < tree.size(); ++index) {
    const Node& node = tree[index];
    uint32_t visits = node.player == kChance ? 0 : 1;
    for (const Edge& edge : tree.edges(node)) {
      expect(edge.pending == 0);
      visits += edge.visits;
    }
    expect(node.pending == 0 && (node.settled || node.visits == visits));
  }
}

inline std::vector<std::shared_ptr<EpisodeTask>> new_episodes(const GamePointer& game,
                                                              const PlaySettings& settings,
                                                              int count) {
  const auto shared = std::make_shared<PlaySettings>(settings);
  std::vector<std::shared_ptr<EpisodeTask>> episodes(count);
  for (int id = 0; id < count; ++id) {
    episodes[id] = std::make_shared<EpisodeTask>(game, shared, 0, id);
  }
  return episodes;
}

// Two moves of one kept tree, then a few whole games. Returns all that was chosen and counted.
inline std::vector<int64_t> play(const GamePointer& game, const BackendPointer& backend,
                                 const AnyRule& rule, SchedulerSettings scheduling,
                                 bool transpositions = false) {
  Settings settings;
  settings.transpositions = transpositions;
  settings.rule = rule;
  settings.simulations = 300;
  settings.leaves.reset();
  settings.solver = !game->spec.step_rewards;
  settings.noise = Dirichlet{};
  std::vector<int64_t> trace;
  const std::shared_ptr<Search> search = new_search(game, settings);
  for (int move = 0; move < 2; ++move) {
    const Result result = run_search(game, backend, search, scheduling);
    if (!transpositions) expect_at_rest(search->tree());
    trace.insert(trace.end(), result.visits.begin(), result.visits.end());
    trace.push_back(static_cast<int64_t>(result.stats.cache_hits));
    search->advance(game->spec.step_rewards ? 0 : result.action);
  }

  PlaySettings self_play;
  self_play.search = settings;
  self_play.search.simulations = 10;
  self_play.search.leaves = scheduling.leaves = 2;
  self_play.max_moves = 24;
  const auto episodes = new_episodes(game, self_play, 10);
  Caller(game, backend, scheduling, {episodes.begin(), episodes.end()}).run();
  for (const auto& task : episodes) {
    trace.insert(trace.end(), task->episode.actions.begin(), task->episode.actions.end());
  }
  return trace;
}

}  // namespace pymcts
