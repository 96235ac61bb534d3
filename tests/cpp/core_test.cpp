// Drives the core without Python, so that it can run under the sanitizers (`make sanitize`).
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/episode.h"
#include "games/builtin.h"
#include "games/native_game.h"
#include "pymcts/hash.h"
#include "pymcts/plugin.h"

namespace pymcts {
namespace {

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: failed\n", where.file_name(), where.line());
  std::abort();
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
  static void legal_actions(const State& /*state*/, Actions& out) {
    out.add(0);
    out.add(1);
  }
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

using GamePointer = std::shared_ptr<const Game>;

GamePointer builtin(const std::string& name, const std::map<std::string, std::string>& options) {
  return NativeGame::create(builtin_table(name, Options(options)), options);
}

// Answers every batch with noise that depends on the row alone.
void run(const GamePointer& game, const EngineSettings& settings,
         std::vector<std::shared_ptr<Task>> tasks) {
  std::vector<float> memory(2 * game->observation_size * settings.batch_size);
  const bool batches = settings.evaluator == Evaluator::kBatches;
  Engine engine(game, settings, std::move(tasks),
                batches ? std::make_shared<Cache>(4096) : nullptr);
  for (int lane = 0; batches && lane < engine.lanes(); ++lane) {
    engine.set_memory(lane, &memory[lane * memory.size() / 2]);
  }
  while (!engine.done()) {
    const int lane = engine.take();
    if (lane < 0) continue;
    const Batch& batch = engine.batch(lane);
    std::vector<float> logits, values;
    for (int row = 0; row < batch.rows; ++row) {
      const std::span observation(batch.observation(row), game->observation_size);
      Random random(hash_bytes(std::as_bytes(observation)));
      const auto draw = [&] { return static_cast<float>(2 * random.uniform() - 1); };
      for (int i = 0; i < game->spec.num_actions; ++i) logits.push_back(3 * draw());
      for (int i = 0; i < game->value_size; ++i) values.push_back(draw());
    }
    engine.check<float>({logits.data(), values.data()});
    engine.give<float>({logits.data(), values.data()});
  }
}

std::shared_ptr<Search> plant(const GamePointer& game, const Settings& settings) {
  auto search = std::make_shared<Search>(game, settings, Random(1));
  StateBuffer state(*game);
  game->initial_state(state.get());
  search->set_root(state.get());
  return search;
}

void expect_at_rest(const Tree& tree) {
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

// Two moves of one kept tree, then a few whole games. Returns all that was chosen.
std::vector<int> play(const GamePointer& game, const AnyRule& rule, EngineSettings engine) {
  Settings settings;
  settings.rule = rule;
  settings.simulations = 300;
  settings.leaves.reset();
  settings.solver = !game->spec.step_rewards;
  settings.noise = Dirichlet{};
  std::vector<int> trace;
  const std::shared_ptr<Search> search = plant(game, settings);
  for (int move = 0; move < 2; ++move) {
    const auto task = std::make_shared<SearchTask>(search, true);
    run(game, engine, {task});
    expect_at_rest(search->tree());
    const Result result = task->result.value_or(Result{});
    trace.insert(trace.end(), result.visits.begin(), result.visits.end());
    search->advance(game->spec.step_rewards ? 0 : result.action);
  }

  auto self_play = std::make_shared<PlaySettings>();
  self_play->search = settings;
  self_play->search.simulations = 10;
  self_play->search.leaves = engine.leaves = 2;
  self_play->max_moves = 24;
  std::vector<std::shared_ptr<EpisodeTask>> games(10);
  for (size_t id = 0; id < games.size(); ++id) {
    games[id] = std::make_shared<EpisodeTask>(game, self_play, 0, id);
  }
  run(game, engine, {games.begin(), games.end()});
  for (const auto& task : games) {
    trace.insert(trace.end(), task->episode.actions.begin(), task->episode.actions.end());
  }
  return trace;
}

void threads_change_nothing() {
  const std::vector<GamePointer> games{
      builtin("tictactoe", {}),
      builtin("connect4", {}),
      builtin("gomoku", {{"width", "20"}, {"height", "3"}, {"planes", "flipped"}}),
      builtin("othello", {{"size", "6"}}),
      builtin("checkers", {}),
      NativeGame::create(kGameTable<Dice>, {})};
  for (const GamePointer& game : games) {
    const bool canonical = !game->symmetries.empty();
    for (const AnyRule& rule : {AnyRule(Puct()), AnyRule(Uct()), AnyRule(Gumbel())}) {
      for (EngineSettings engine :
           {EngineSettings{.batch_size = 8, .audit = true},
            EngineSettings{.batch_size = 8, .pipeline = true, .canonical = canonical},
            EngineSettings{.evaluator = Evaluator::kRollout, .batch_size = 8}}) {
        const std::vector<int> alone = play(game, rule, engine);
        engine.threads = 4;
        expect(play(game, rule, engine) == alone);
      }
    }
  }
}

void an_error_on_a_worker_reaches_the_caller() {
  const GamePointer game = NativeGame::create(kGameTable<Dice>, {{"trap", "9"}});
  Settings settings;
  settings.leaves = 16;
  for (const Evaluator evaluator : {Evaluator::kBatches, Evaluator::kRollout}) {
    const std::shared_ptr<Search> search = plant(game, settings);
    std::string message;
    try {
      run(game, {.evaluator = evaluator, .batch_size = 8, .threads = 4, .pipeline = true},
          {std::make_shared<SearchTask>(search, true)});
    } catch (const GameError& error) {
      message = error.what();
    }
    expect(message == "trap");
    expect_at_rest(search->tree());
  }
}

// The first action of two ends the game at a cost, and the other leads to a loop without an exit.
struct Loop {
  struct State {
    int place;
  };

  static Spec spec() { return {1, 2, {1}, Range{-9, -1}}; }
  static State initial_state() { return {}; }
  static State next_state(State state, int action) { return {state.place == 0 ? 1 + action : 2}; }
  static void legal_actions(const State& /*state*/, Actions& out) { out.add_bits(0, 3); }
  static int player(const State& /*state*/) { return 0; }
  static bool is_terminal(const State& state) { return state.place == 1; }
  static void rewards(const State& state, std::span<float> out) {
    out[0] = is_terminal(state) ? -5 : 0;
  }
  static void observe(const State& /*state*/, std::span<float> /*out*/) {}
};

void a_rollout_that_is_cut_off_gets_the_lowest_return() {
  const GamePointer game = NativeGame::create(kGameTable<Loop>, {});
  Settings settings;
  settings.simulations = 20;
  const auto task = std::make_shared<SearchTask>(plant(game, settings), true);
  run(game, {.evaluator = Evaluator::kRollout}, {task});
  expect(task->result.value_or(Result{}).q == std::vector<double>{-5, -9});
}

void a_chain_of_a_million_nodes_needs_no_stack() {
  const GamePointer game = builtin("connect4", {});
  const StateBuffer state(*game);
  const std::array<Action, 1> actions{0};
  const float prior = 1;
  Tree tree(*game);
  for (Index last = tree.add_node(state.get(), 0); last < 1'000'000; ++last) {
    tree.expand(tree[last], actions, &prior);
    tree.try_move(tree[last], 0);
    const Index child = tree.add_node(state.get(), 0);
    tree.edges(tree[last])[0].child = child;
  }
  tree.keep_subtree(1);
  expect(tree.size() == 1'000'000);
}

void softmax_is_accurate_at_every_width() {
  Random random;
  for (size_t count = 1; count < 40; ++count) {
    std::vector<float> numbers(padded(count));
    std::vector<double> exact;
    double total = 0;
    for (size_t i = 0; i < count; ++i) {
      numbers[i] = static_cast<float>(random.below(4096)) / -64;
      total += exact.emplace_back(std::exp(static_cast<double>(numbers[i])));
    }
    expect(softmax(numbers.data(), count));
    for (size_t i = 0; i < count; ++i) expect(std::abs(numbers[i] * total / exact[i] - 1) < 1e-6);
  }
}

void adding_bits_equals_adding_each() {
  Random random(0);
  for (int num_actions = 1; num_actions <= 64; ++num_actions) {
    for (const uint64_t drawn : {random.next(), ~uint64_t{0}}) {
      const uint64_t bits = drawn >> (64 - num_actions);
      std::vector<Action> listed(num_actions), expected;  // no room to spare
      Actions actions(listed.data(), num_actions);
      actions.add_bits(0, bits & 7);
      actions.add_bits(3, bits >> 3);
      for (int bit = 0; bit < num_actions; ++bit) {
        if ((bits >> bit & 1) != 0) expected.push_back(static_cast<Action>(bit));
      }
      listed.resize(actions.size());
      expect(listed == expected);
    }
  }
  std::array<Action, 20> storage{};
  bool refused = false;
  try {
    Actions(storage.data(), 20).add_bits(16, 1 << 4);
  } catch (const GameError&) {
    refused = true;
  }
  expect(refused);
}

}  // namespace
}  // namespace pymcts

int main() {  // NOLINT(bugprone-exception-escape): one that escapes fails the test
  pymcts::threads_change_nothing();
  pymcts::an_error_on_a_worker_reaches_the_caller();
  pymcts::a_rollout_that_is_cut_off_gets_the_lowest_return();
  pymcts::a_chain_of_a_million_nodes_needs_no_stack();
  pymcts::softmax_is_accurate_at_every_width();
  pymcts::adding_bits_equals_adding_each();
  std::puts("core: 6 passed, 0 failed");
}
