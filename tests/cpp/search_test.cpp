// One tree: its storage, a simulation, the solver, and the stand-ins for unfinished games.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "backends/rollout.h"
#include "backends/uniform.h"
#include "fakes.h"
#include "search/solver.h"

namespace pymcts {
namespace {

using Descent = Search::Descent;

// A tree that is built by hand. Its root has four moves, whose actions are not their numbers.
struct SmallTree {
  static constexpr std::array<Action, 4> kActions{6, 4, 2, 0};
  static constexpr std::array kPriors{0.125F, 0.5F, 0.125F, 0.25F};

  explicit SmallTree(int player = 0) { add_node(player); }

  Index add_node(int player) {
    const Index index = tree.add_node(state.get(), player);
    tree.expand(tree[index], kActions, kPriors.data());
    return index;
  }
  Index add_child(Index parent, int move) {
    const Index child = add_node(1);
    edge(parent, move).child = child;
    return child;
  }
  Edge& edge(Index parent, int move) {
    const int edge_index = tree.edge_index_of(tree[parent], move);
    return tree.edges(tree[parent])[edge_index];
  }
  // Gives a root move a proven return for seat 0, `depth` plies on, and tries to prove the root.
  void prove_move(int move, float value, uint16_t depth) {
    Node& child = tree[add_child(0, move)];
    tree.set_payoff(child, std::array{value, -value}.data());
    child.settled = true;
    child.proof_depth = depth;
    edge(0, move).q = value;
    edge(0, move).proven = true;
    prove(tree, game->spec, root());
  }
  Node& root() { return tree[0]; }

  GamePointer game = builtin("connect4");
  StateBuffer state{*game};
  Tree tree{*game};
};

// --- The tree ---

TEST(untried_moves_come_in_the_order_of_their_priors) {
  SmallTree small;
  std::vector<int> order;
  while (small.root().has_untried()) {
    order.push_back(small.root().next_move);
    small.tree.try_move(small.root(), order.back());
  }
  expect(order == std::vector{1, 3, 0, 2});
  expect(small.root().tried_prior == 1 && small.root().next_prior < 0);
}

TEST(edges_keep_their_statistics_when_a_node_widens) {
  SmallTree small;
  const Index other = small.add_node(0);  // takes over the blocks that the root outgrows
  for (int move = 0; move < 4; ++move) {
    expect(small.tree.find_edge(small.root(), move) == nullptr);
    small.edge(0, move).visits = 10 + move;
    small.edge(other, move).visits = 20 + move;
  }
  for (uint32_t move = 0; move < 4; ++move) {
    expect(small.edge(0, move).visits == 10 + move && small.edge(other, move).visits == 20 + move);
    expect(small.tree.prior(small.root(), move) == SmallTree::kPriors[move]);
  }
  expect(small.tree.find_move(small.root(), 2) == 2 && small.tree.find_move(small.root(), 3) == -1);
}

TEST(new_priors_reach_tried_and_untried_moves) {
  SmallTree small;
  small.edge(0, 1);
  small.tree.set_priors(small.root(), std::array{0.F, 0.625F, 0.25F, 0.125F});
  expect(small.edge(0, 1).prior == 0.625F && small.root().tried_prior == 0.625F);
  expect(small.root().next_move == 2 && small.root().num_edges == 1);
}

TEST(a_kept_subtree_has_its_statistics_and_nothing_else) {
  SmallTree small;
  Tree& tree = small.tree;
  small.add_child(small.add_child(0, 0), 0);
  const Index kept = small.add_child(0, 1), grandchild = small.add_child(kept, 3);
  small.edge(kept, 3).q = 0.75;
  tree.set_payoff(tree[kept], std::array{1.F, 2.F}.data(), 0.5F);
  tree.set_payoff(tree[grandchild], std::array{3.F, 4.F}.data());

  tree.keep_reachable(kept);
  expect(tree.size() == 2 && small.edge(0, 3).q == 0.75 && small.edge(0, 3).child == 1);
  expect(tree.payoff(tree[0])[1] == 2 && tree.discount(tree[0]) == 0.5);
  expect(tree.payoff(tree[1])[0] == 3 && tree.discount(tree[1]) == 1);
}

TEST(a_chain_of_a_million_nodes_needs_no_stack) {
  const GamePointer game = builtin("connect4");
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
  tree.keep_reachable(1);
  expect(tree.size() == 1'000'000);
}

// --- One simulation ---

// Gives a pending leaf this value for seat 0, and backs it up.
void finish(Search& search, Leaf& leaf, double value) {
  search.examine(leaf);
  leaf.returns = {value, -value};
  expect(search.finish(leaf) == Descent::kFinished);
}

void simulate(Search& search, double value) {
  Leaf leaf(search.game());
  expect(search.descend(leaf) == Descent::kLeaf);
  finish(search, leaf, value);
}

// A search whose root is evaluated and has only the one move, so that every descent takes it.
std::shared_ptr<Search> forced_search() {
  Settings settings;
  settings.leaves = 4;
  settings.root_actions = {3};
  auto search = new_search(builtin("connect4"), settings);
  search->begin();
  simulate(*search, 0);
  return search;
}

TEST(each_edge_gets_the_return_of_the_seat_that_chose_it) {
  const auto search = forced_search();
  simulate(*search, 0.5);
  simulate(*search, 1);
  const Tree& tree = search->tree();
  const Edge& first = tree.edges(tree[search->root()])[0];
  expect(first.visits == 2 && first.q == 0.75);
  expect(tree.edges(tree[first.child])[0].q == -1);
  expect(tree[search->root()].value() == 0.5 && search->stats.simulations == 2);
}

TEST(a_collision_leaves_no_trace) {
  const auto search = forced_search();
  Leaf first(search->game()), second(search->game());
  expect(search->descend(first) == Descent::kLeaf && search->last_action(first) == 3);
  expect(search->descend(second) == Descent::kCollision && search->room() == 3);
  search->forget_collisions();
  finish(*search, first, 0);
  expect(search->stats.collisions == 1 && search->stats.simulations == 1);
  expect_at_rest(search->tree());
}

TEST(a_cancelled_leaf_is_found_again) {
  const auto search = forced_search();
  Leaf leaf(search->game());
  search->descend(leaf);
  search->cancel();
  expect_at_rest(search->tree());
  expect(search->room() == 4 && search->descend(leaf) == Descent::kLeaf);
}

// --- The solver ---

TEST(one_winning_move_proves_a_node) {
  SmallTree small;
  small.prove_move(0, 0, 0);
  expect(!small.root().settled && small.root().has_fallback);
  small.prove_move(1, 1, 2);
  expect(small.root().settled && small.root().proof_depth == 3);
  expect(small.tree.payoff(small.root())[0] == 1);
}

TEST(a_loss_needs_every_move_and_takes_the_slowest) {
  SmallTree small;
  int move = 0;
  for (const uint16_t depth : {1, 5, 3, 1}) {
    expect(!small.root().settled && !small.root().has_fallback);
    small.prove_move(move++, -1, depth);
  }
  expect(small.root().settled && small.root().proof_depth == 6);
}

TEST(a_chance_node_is_proven_only_if_its_outcomes_agree) {
  for (const float last : {1.F, 0.F}) {
    SmallTree small(kChance);
    for (int move = 0; move < 4; ++move) small.prove_move(move, move < 3 ? 1 : last, 0);
    expect(small.root().settled == (last == 1));
  }
}

TEST(a_search_ends_when_it_has_proven_a_fork) {
  const GamePointer game = builtin("connect4");
  Settings settings;
  settings.solver = true;
  settings.simulations = 5000;
  const auto search = new_search(game, settings, {2, 2, 3, 3});
  const Result result = run_search(game, std::make_shared<UniformBackend>(*game), search);
  expect(result.stop == Stop::kProof && result.proven == 1.);
  expect((result.action == 1 || result.action == 4) && result.principal_variation.size() == 3);
}

// --- Unfinished games ---

TEST(a_value_range_gives_the_stand_ins) {
  const Spec spec{.num_players = 1, .value_range = Range{-9, -1}};
  const Endings endings(spec);
  expect(endings.stand_in(Unfinished::kEven, 0) == -5);
  expect(endings.stand_in(Unfinished::kCutOff, 0) == -9);

  const Spec zero_sum;
  expect(Endings(zero_sum).stand_in(Unfinished::kCutOff, 0) == 0);
}

TEST(without_a_range_each_seat_learns_its_stand_ins) {
  const Spec spec{.num_players = 2, .value_range = std::nullopt, .zero_sum = false};
  Endings endings(spec);
  expect(!endings.are_known() && endings.stand_in(Unfinished::kCutOff, 0) == 0);
  for (const int reward : {10, 30}) endings.include([&](int seat) { return reward + seat; });
  expect(endings.stand_in(Unfinished::kEven, 1) == 21);
  const double cut_off = endings.stand_in(Unfinished::kCutOff, 0);
  expect(9.999 < cut_off && cut_off < 10);
}

// One seat walks three steps, whatever it chooses, and then pays 100. It states no range.
struct Toll {
  struct State {
    int steps;
  };

  static Spec spec() { return {1, 2, {1}, std::nullopt}; }
  static State initial_state() { return {}; }
  static State next_state(State state, int /*action*/) { return {state.steps + 1}; }
  static void legal_actions(const State& /*state*/, Actions& out) { out.add_bits(0, 3); }
  static int player(const State& /*state*/) { return 0; }
  static bool is_terminal(const State& state) { return state.steps == 3; }
  static void rewards(const State& /*state*/, std::span<float> out) { out[0] = -100; }
  static void observe(const State& /*state*/, std::span<float> /*out*/) {}
};

TEST(the_first_ending_corrects_the_values_from_before_it) {
  const GamePointer game = make_game<Toll>();
  Settings settings;
  settings.simulations = 30;
  const Result result =
      run_search(game, std::make_shared<UniformBackend>(*game), new_search(game, settings));
  expect(result.value == -100 && result.q[result.action] == -100);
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

TEST(a_rollout_that_is_cut_off_gets_the_lowest_return) {
  const GamePointer game = make_game<Loop>();
  Settings settings;
  settings.simulations = 20;
  const auto rollout = std::make_shared<RolloutBackend>(*game, 1);
  expect(run_search(game, rollout, new_search(game, settings)).q == std::vector<double>{-5, -9});
  expect(rollout->take_warning() != nullptr);
  expect(rollout->take_warning() == nullptr);
}

// --- Kernels ---

TEST(softmax_is_accurate_at_every_width) {
  Random random;
  for (size_t count = 1; count < 40; ++count) {
    std::vector<float> numbers(padded(count), -std::numeric_limits<float>::infinity());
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

TEST(adding_bits_equals_adding_each) {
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
  expect(!error_of<GameError>([&] { Actions(storage.data(), 20).add_bits(16, 1 << 4); }).empty());
}

}  // namespace
}  // namespace pymcts
