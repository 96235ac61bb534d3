// What the backend interface can serve: a net in the workers, a function of states, and a model.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <stdexcept>
#include <utility>
#include <vector>

#include "backends/learned.h"
#include "backends/state.h"
#include "fakes.h"

namespace pymcts {
namespace {

using Mode = Backend::Mode;

TEST(traits_that_the_scheduler_cannot_serve_are_refused) {
  for (const Backend::Traits& traits :
       std::vector<Backend::Traits>{{.mode = Mode::kEachLeaf, .values_per_row = 1},
                                    {.mode = Mode::kEachLeafOrShared, .values_per_row = 1},
                                    {.mode = Mode::kBatchesInWorkers, .cacheable = true},
                                    {.mode = Mode::kBatchesInCaller}}) {
    expect(!error_of<std::invalid_argument>([&] { const Backend backend(traits); }).empty());
  }
}

// --- A net in the workers ---

TEST(a_native_net_plays_as_the_callback_does_on_any_number_of_threads) {
  for (const GamePointer& game : {builtin("tictactoe"), builtin("connect4"), make_game<Dice>()}) {
    for (const bool canonical : {false, true}) {
      if (canonical && game->symmetries.empty()) continue;
      const auto expected = play(game, callback(game, canonical), Puct(), {.batch_size = 8});
      for (const int threads : {1, 2, 4}) {
        const auto net = std::make_shared<NativeNet>(*game, canonical);
        expect(play(game, net, Puct(), {.batch_size = 8, .threads = threads}) == expected);
        expect(net->full_calls > 0);
      }
    }
  }
}

TEST(mirrored_positions_share_an_evaluation_and_get_mirrored_priors) {
  const GamePointer game = builtin("connect4");
  Settings settings;
  settings.simulations = 0;
  const auto left = task_of(new_search(game, settings, {1}));
  const auto right = task_of(new_search(game, settings, {5}));
  Caller(game, std::make_shared<NativeNet>(*game, true), {}, {left, right}).run();
  Result mirrored = result_of(*right);
  expect(mirrored.stats.cache_hits == 1 && mirrored.policy != result_of(*left).policy);
  std::ranges::reverse(mirrored.policy);
  expect(mirrored.policy == result_of(*left).policy);
}

TEST(a_native_net_is_checked_as_the_caller_is) {
  struct BrokenNet final : ObservationBackend {
    explicit BrokenNet(const Game& game)
        : ObservationBackend(game, false, Numbers::kFloats, Mode::kBatchesInWorkers) {}
    void evaluate(const Rows& rows) const override {
      rows.values[0] = std::numeric_limits<float>::quiet_NaN();
    }
  };
  const GamePointer game = builtin("connect4");
  const auto run = [&] {
    run_search(game, std::make_shared<BrokenNet>(*game), new_search(game, {}));
  };
  expect(error_of<EvaluatorError>(run).starts_with("the evaluator gave a value that is NaN"));
}

// --- A function of states ---

TEST(a_state_callback_needs_no_input_and_no_method_of_its_own) {
  Settings settings;
  settings.simulations = 200;
  settings.leaves = 16;
  for (const GamePointer& game : {builtin("connect4"), make_game<Dice>()}) {
    const auto on_states = std::make_shared<StateBackend>(*game);
    for (const bool pipeline : {false, true}) {
      const SchedulerSettings scheduling{.batch_size = 8, .threads = 3, .pipeline = pipeline};
      const auto expected = task_of(new_search(game, settings));
      Caller(game, callback(game), scheduling, {expected}, nullptr).run();

      // It is offered a cache, and must not use it: all its inputs are equal.
      const auto task = task_of(new_search(game, settings));
      Caller caller(game, on_states, scheduling, {task});
      caller.evaluate = [&](const Leaf& leaf, auto input, float* logits, float* values) {
        expect(input.empty());
        std::vector<float> observation(game->observation_size);
        game->observe(leaf.state.get(), observation.data());
        fake_net(*game, std::as_bytes(std::span(observation)), logits, values);
      };
      caller.run();
      expect(are_equal(result_of(*task), result_of(*expected)));
    }
  }
}

// --- A learned model ---

// The game that Dynamics has learned.
struct Walk {
  struct State {
    int place;
  };

  static int next_place(int place, int action) { return (3 * place + action + 1) % 1009; }
  static float reward_at(int place) { return static_cast<float>(place % 5); }

  static Spec spec() { return {1, 2, {1}, std::nullopt, false, true, 0.75}; }
  static State initial_state() { return {}; }
  static State next_state(State state, int action) { return {next_place(state.place, action)}; }
  static void legal_actions(const State& /*state*/, Actions& out) { out.add_bits(0, 3); }
  static int player(const State& /*state*/) { return 0; }
  static bool is_terminal(const State& /*state*/) { return false; }
  static void rewards(const State& state, std::span<float> out) { out[0] = reward_at(state.place); }
  static void observe(const State& state, std::span<float> out) {
    out[0] = static_cast<float>(state.place);
  }
};

// The caller's side of a learned model. Its latent states are the places of a Walk.
struct Dynamics {
  void run(const Tasks& tasks, const SchedulerSettings& scheduling) {
    Caller caller(game, std::make_shared<LearnedBackend>(*game, max_depth), scheduling, tasks);
    caller.evaluate = [&](const Leaf& /*leaf*/, auto input, float* logits, float* values) {
      LearnedBackend::Header asked{};
      float seen = 0;
      std::memcpy(&asked, input.data(), sizeof asked);
      std::memcpy(&seen, input.data() + sizeof asked, sizeof seen);
      const int place = asked.action < 0
                            ? static_cast<int>(seen)
                            : Walk::next_place(places.at({asked.tree, asked.parent}), asked.action);
      places[{asked.tree, asked.handle}] = place;
      seen = static_cast<float>(place);
      fake_net(*game, std::as_bytes(std::span(&seen, 1)), logits, values);
      values[LearnedBackend::kReward] = Walk::reward_at(place);
      values[LearnedBackend::kDiscount] = asked.action == ending_action ? 0 : 0.75F;
    };
    caller.run();
  }

  Result search(const std::shared_ptr<Search>& search, const SchedulerSettings& scheduling = {}) {
    const auto task = task_of(search);
    run({task}, scheduling);
    return result_of(*task);
  }

  GamePointer walk = make_game<Walk>();
  GamePointer game = std::make_shared<LearnedGame>(walk);
  size_t max_depth = kEndless;
  int ending_action = 2;
  std::map<std::pair<int, int>, int> places;  // by tree and handle
};

TEST(a_perfect_model_searches_as_its_game_does) {
  Settings settings;
  settings.simulations = 200;
  settings.leaves = 16;
  for (const AnyRule& rule : std::vector<AnyRule>{Puct(), Gumbel(), MctxPuct(), MctxGumbel()}) {
    settings.rule = rule;
    for (const bool pipeline : {false, true}) {
      const SchedulerSettings scheduling{.batch_size = 8, .threads = 3, .pipeline = pipeline};
      Dynamics model;
      const auto task = task_of(new_search(model.walk, settings, {1, 0}));
      Caller(model.walk, callback(model.walk), scheduling, {task}, nullptr).run();
      const Result result = model.search(new_search(model.game, settings, {1, 0}), scheduling);
      expect(are_equal(result, result_of(*task)));
    }
  }
}

TEST(a_perfect_model_plays_the_games_that_its_game_does) {
  PlaySettings settings;
  settings.search.simulations = 12;
  settings.search.temperature = 1;
  settings.max_moves = 10;
  const SchedulerSettings scheduling{.batch_size = 3, .threads = 2, .pipeline = true};
  Dynamics model;
  const auto real = new_episodes(model.walk, settings, 9);
  const auto imagined = new_episodes(model.game, settings, 9);
  Caller(model.walk, callback(model.walk), scheduling, {real.begin(), real.end()}, nullptr).run();
  model.run({imagined.begin(), imagined.end()}, scheduling);
  for (size_t id = 0; id < real.size(); ++id) {
    expect(real[id]->episode.actions == imagined[id]->episode.actions);
    expect(real[id]->episode.search_values == imagined[id]->episode.search_values);
  }
}

TEST(a_step_with_a_discount_of_zero_is_worth_only_its_reward) {
  Settings settings;
  settings.rule = Gumbel();  // tries both moves
  settings.simulations = 50;
  Dynamics model;
  model.ending_action = 0;
  const Result result = model.search(new_search(model.game, settings));
  expect(result.visits[0] > 1 && result.q[0] == Walk::reward_at(1));
  expect(result.q[1] > Walk::reward_at(2) + 1);
}

TEST(a_search_goes_no_deeper_than_its_limit) {
  Dynamics model;
  model.max_depth = 2;
  const Result result = model.search(new_search(model.game, {}));
  expect(result.stats.simulations == 800 && result.nodes <= 7);
}

// --- Chance that is sampled ---

// Dice, whose outcomes are any number: the face is the remainder by `faces`.
class DrawnDice final : public Game {
 public:
  explicit DrawnDice(int faces)
      : Game(Dice::spec(), {}, {.state_size = sizeof(Dice::State), .draws = true}), faces_(faces) {}

  void initial_state(void* out) const override { dice_->initial_state(out); }
  void next_state(const void* state, int action, void* out) const override {
    dice_->next_state(state, action % faces_, out);
  }
  int draw_outcome(const void* /*state*/, uint64_t seed) const override {
    return static_cast<int>(seed % kMaxDrawnOutcome);
  }
  void observe(const void* state, float* out) const override { dice_->observe(state, out); }
  uint64_t key(const void* state) const override { return dice_->key(state); }

 private:
  int raw_arrive(const void* state, float* rewards) const override {
    return dice_->arrive(state, rewards);
  }
  int raw_legal_actions(const void* state, Action* out) const override {
    return dice_->legal_actions(state, out);
  }
  void raw_chance_outcomes(const void* /*state*/, OutcomeSink /*sink*/,
                           void* /*target*/) const override {}
  bool raw_rollout(const void* /*state*/, Random& /*random*/, Action* /*scratch*/,
                   float* /*returns*/) const override {
    return false;
  }

  GamePointer dice_ = make_game<Dice>();
  int faces_;
};

TEST(drawn_outcomes_merge_and_do_not_depend_on_the_threads) {
  for (const int faces : {3, 1000}) {
    const GamePointer game = std::make_shared<DrawnDice>(faces);
    for (const bool transpositions : {false, true}) {
      const auto on = [&](int threads) {
        const SchedulerSettings scheduling{.batch_size = 8, .threads = threads, .pipeline = true};
        return play(game, callback(game), Puct(), scheduling, transpositions);
      };
      expect(on(1) == on(3));
    }
    Settings settings;
    settings.leaves = 8;
    const auto search = new_search(game, settings);
    run_search(game, callback(game), search, {.batch_size = 8});
    search->advance(1);
    const Node& chance = search->tree()[search->root()];
    expect(chance.draws && chance.num_edges <= std::min(faces, 60) && chance.num_edges > 1);
  }
}

}  // namespace
}  // namespace pymcts
