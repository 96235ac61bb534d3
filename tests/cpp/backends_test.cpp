// What the backend interface can serve: a net in the workers, a function of states, and a model.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <vector>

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

// What a search sees of a model: a state is the handle of a hidden state that the caller keeps.
struct Latent {
  struct State {
    int handle;
  };

  static Spec spec() { return {1, 2, {1}, std::nullopt, false, true, 0.5}; }
  static State initial_state() { return {}; }
  static State next_state(State /*state*/, int /*action*/) { throw GameError("it has no rules"); }
  static void legal_actions(const State& /*state*/, Actions& out) { out.add_bits(0, 3); }
  static int player(const State& /*state*/) { return 0; }
  static bool is_terminal(const State& /*state*/) { return false; }
  static void rewards(const State& /*state*/, std::span<float> /*out*/) {}
  static void observe(const State& /*state*/, std::span<float> /*out*/) {}
};

class LearnedModel final : public Backend {
 public:
  struct Move {
    int parent;  // a handle
    int action;  // -1 asks about the parent itself, which is the root
  };
  enum Column : uint8_t { kValue, kReward, kDiscount, kHandle, kColumns };

  LearnedModel()
      : Backend({.mode = Mode::kBatchesInCaller,
                 .input = {.shape = {2}, .format = "i", .item_size = sizeof(int)},
                 .values_per_row = kColumns}) {}

  void prepare(const Search& search, Request& request, std::byte* input) const override {
    Leaf& leaf = request.leaf;
    const bool is_root = leaf.path.empty();
    const void* parent = is_root ? search.root_state() : search.parent_state(leaf);
    const Move move{static_cast<const Latent::State*>(parent)->handle,
                    is_root ? -1 : search.last_action(leaf)};
    std::memcpy(input, &move, sizeof move);
    leaf.player = 0;
    search.list_moves(leaf);
  }

  bool read(const Reply& reply, int row, Request& request) const override {
    const auto columns = std::get<std::span<const float>>(reply.values).subspan(row * kColumns);
    const Latent::State state{static_cast<int>(columns[kHandle])};
    std::memcpy(request.leaf.state.get(), &state, sizeof state);
    request.leaf.payoff[0] = columns[kReward];
    request.leaf.discount = columns[kDiscount];
    return request.read(reply, row);
  }
};

// The caller's side of a LearnedModel. Its hidden states are the places of a Walk, below.
struct Dynamics {
  static int next_place(int place, int action) { return (3 * place + action + 1) % 1009; }
  static float reward_at(int place) { return static_cast<float>(place % 5); }

  Result search(const GamePointer& game, const std::shared_ptr<Search>& search,
                const SchedulerSettings& scheduling) {
    const auto task = task_of(search);
    Caller caller(game, std::make_shared<LearnedModel>(), scheduling, {task});
    caller.evaluate = [&](const Leaf& /*leaf*/, auto input, float* logits, float* values) {
      LearnedModel::Move move{};
      std::memcpy(&move, input.data(), sizeof move);
      const int parent = places.at(move.parent);
      const int place = move.action < 0 ? parent : next_place(parent, move.action);
      const auto observation = static_cast<float>(place);
      fake_net(*game, std::as_bytes(std::span(&observation, 1)), logits, values);
      values[LearnedModel::kReward] = reward_at(place);
      values[LearnedModel::kDiscount] = discount_after(move.action);
      values[LearnedModel::kHandle] = static_cast<float>(places.size());
      places.push_back(place);
    };
    caller.run();
    return result_of(*task);
  }

  float (*discount_after)(int action);
  std::vector<int> places = {0};  // by handle
};

// The game that Dynamics has learned perfectly.
struct Walk : Latent {
  static Spec spec() { return {1, 2, {1}, std::nullopt, false, true, 0.75}; }
  static State next_state(State state, int action) {
    return {Dynamics::next_place(state.handle, action)};
  }
  static void rewards(const State& state, std::span<float> out) {
    out[0] = Dynamics::reward_at(state.handle);
  }
  static void observe(const State& state, std::span<float> out) {
    out[0] = static_cast<float>(state.handle);
  }
};

TEST(a_perfect_model_searches_as_its_game_does) {
  const GamePointer walk = make_game<Walk>(), latent = make_game<Latent>();
  Settings settings;
  settings.simulations = 200;
  settings.leaves = 16;
  for (const AnyRule& rule : {AnyRule(Puct()), AnyRule(Gumbel())}) {
    settings.rule = rule;
    for (const bool pipeline : {false, true}) {
      const SchedulerSettings scheduling{.batch_size = 8, .threads = 3, .pipeline = pipeline};
      const auto real = new_search(walk, settings), imagined = new_search(latent, settings);
      Dynamics dynamics{[](int /*action*/) { return 0.75F; }};  // Walk's, and not Latent's
      for (int move = 0; move < 3; ++move) {
        const auto task = task_of(real);
        Caller(walk, callback(walk), scheduling, {task}, nullptr).run();
        const Result result = dynamics.search(latent, imagined, scheduling);
        expect(are_equal(result, result_of(*task)));
        real->advance(result.action);
        imagined->advance(result.action);
      }
    }
  }
}

TEST(a_step_with_a_discount_of_zero_is_worth_only_its_reward) {
  const GamePointer game = make_game<Latent>();
  Settings settings;
  settings.rule = Gumbel();  // tries both moves
  settings.simulations = 50;
  const auto search = new_search(game, settings);
  Dynamics dynamics{[](int action) { return action == 0 ? 0.F : 1.F; }};
  const Result result = dynamics.search(game, search, {});
  expect(result.visits[0] > 1 && result.q[0] == Dynamics::reward_at(1));
  expect(result.q[1] > Dynamics::reward_at(2) + 1);

  search->advance(0);
  expect(std::isfinite(dynamics.search(game, search, {}).value));
  expect(std::isfinite(search->context().extents[0].width()));
}

}  // namespace
}  // namespace pymcts
