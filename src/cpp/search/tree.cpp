#include "search/tree.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace pymcts {
namespace {

// With more moves or words of state than this, a node has them in several cache lines.
constexpr int kWide = 16;

template <class T>
Index append(Pool<T>& pool, const T* items, size_t count) {
  const Index first = pool.grow(count);
  std::copy_n(items, count, pool.at(first));
  return first;
}

unsigned edge_capacity(unsigned num_edges, unsigned num_moves) {
  return std::min(std::bit_ceil(num_edges), num_moves);
}

size_t move_slots(const Node& node) { return size_t{node.num_moves} << (node.draws ? 1 : 0); }

}  // namespace

Tree::Tree(const Game& game)
    : game_(game),
      state_words_((game.traits.state_size + 7) / 8),
      num_players_(game.spec.num_players) {
  free_edges_.fill(kNone);
}

int Tree::find_move(const Node& node, int action) const {
  for (int move = 0; move < node.num_moves; ++move) {
    if (this->action(node, move) == action) return move;
  }
  return -1;
}

const Edge* Tree::find_edge(const Node& node, int move) const {
  if (!tried(node, move)) return nullptr;
  return &*std::ranges::find(edges(node), move, &Edge::move);
}

Index Tree::add_node(const void* state, int player) {
  append(storage_.states, static_cast<const uint64_t*>(state), state_words_);
  const Index index = storage_.nodes.grow(1);
  storage_.nodes[index] = Node{.player = static_cast<int8_t>(player)};
  if (!game_.traits.native) {
    game_.retain(state);
    storage_.held_bytes = size() * game_.held_bytes();
  }
  return index;
}

void Tree::expand(Node& node, std::span<const Action> actions, const float* priors) {
  append(storage_.actions, actions.data(), actions.size());
  node.moves = append(storage_.priors, priors, actions.size());
  node.num_moves = static_cast<uint16_t>(actions.size());
  if (storage_.exact_priors.size() > 0) {
    std::copy_n(priors, actions.size(),
                storage_.exact_priors.at(storage_.exact_priors.grow(actions.size())));
  }
  node.next_move = static_cast<uint16_t>(largest_unsigned({priors, actions.size()}));
  node.next_prior = priors[node.next_move];
}

void Tree::set_priors(Node& node, std::span<const float> priors) {
  std::ranges::copy(priors, storage_.priors.at(node.moves));
  if (storage_.exact_priors.size() > 0) {
    std::ranges::copy(priors, storage_.exact_priors.at(node.moves));
  }
  node.tried_prior = 0;
  for (Edge& edge : edges(node)) {
    edge.prior = priors[edge.move];
    node.tried_prior += edge.prior;
    storage_.priors[node.moves + edge.move] = -edge.prior;
  }
  find_next_move(node);
}

void Tree::set_exact_priors(Node& node, std::span<const double> priors) {
  if (storage_.exact_priors.size() == 0) {
    storage_.exact_priors.grow(storage_.priors.size());
    for (size_t i = 0; i < storage_.priors.size(); ++i) {
      storage_.exact_priors[i] = std::abs(storage_.priors[i]);
    }
  }
  std::ranges::copy(priors, storage_.exact_priors.at(node.moves));
}

void Tree::set_payoff(Node& node, const float* payoff, std::optional<float> discount) {
  if (node.payoff == kNone) {
    node.payoff = storage_.payoffs.grow(num_players_);
    node.has_discount = discount.has_value();
    if (discount) append(storage_.payoffs, &*discount, 1);
  }
  std::copy_n(payoff, num_players_, storage_.payoffs.at(node.payoff));
}

int Tree::try_move(Node& node, int move) {
  const unsigned edge_index = node.num_edges;
  if ((edge_index & (edge_index - 1)) == 0) {  // no edges yet, or a full block
    const Index block = allocate_edges(edge_capacity(edge_index + 1, node.num_moves));
    if (edge_index > 0) {
      std::ranges::copy(edges(node), storage_.edges.at(block));
      std::ranges::copy(scores(node), storage_.scores.at(block));
      storage_.edges[node.edges].child =
          std::exchange(free_edges_[std::countr_zero(edge_index)], node.edges);
    }
    node.edges = block;
  }
  float& prior = storage_.priors[node.moves + move];
  storage_.edges[node.edges + edge_index] = {.q = node.visits > 0 ? node.value() : 0,
                                             .visits = 0,
                                             .child = kNone,
                                             .prior = prior,
                                             .move = static_cast<uint16_t>(move),
                                             .pending = 0,
                                             .proven = false,
                                             .flag = false};
  node.tried_prior += prior;
  prior = -prior;
  ++node.num_edges;
  if (move == node.next_move) {
    // Without a net all priors are equal, and no scan is needed.
    const bool is_tied = move + 1 < node.num_moves &&
                         std::bit_cast<int32_t>((&prior)[1]) == std::bit_cast<int32_t>(-prior);
    if (is_tied) {
      ++node.next_move;
    } else {
      find_next_move(node);
    }
  }
  return static_cast<int>(edge_index);
}

int Tree::add_outcome(Node& node, int outcome) {
  const auto write = [&](int move, int value) {
    storage_.actions[node.moves + move] = static_cast<Action>(value);
    storage_.actions[node.moves + node.num_moves + move] = static_cast<Action>(value >> 16);
  };
  if (!node.has_untried()) {  // Its room doubles, as a block of edges does.
    const Node old = node;
    node.num_moves = static_cast<uint16_t>(std::max(2 * node.num_moves, 1));
    node.moves = storage_.actions.grow(move_slots(node));
    storage_.priors.grow(move_slots(node));
    std::fill_n(storage_.actions.at(node.moves), move_slots(node), 0);
    std::fill_n(storage_.priors.at(node.moves), move_slots(node), 0);
    for (int move = 0; move < old.num_moves; ++move) {
      write(move, action(old, move));
      storage_.priors[node.moves + move] = storage_.priors[old.moves + move];
    }
  }
  write(node.num_edges, outcome);
  return try_move(node, node.num_edges);
}

void Tree::count_draw(Node& node, int edge_index) {
  Edge& edge = edges(node)[edge_index];
  storage_.priors[node.moves + edge.move] = -++edge.prior;
  ++node.tried_prior;
}

int Tree::edge_index_of(Node& node, int move) {
  const Edge* edge = find_edge(node, move);
  return edge != nullptr ? static_cast<int>(edge - edges(node).data()) : try_move(node, move);
}

void Tree::find_next_move(Node& node) {
  const float* priors = storage_.priors.at(node.moves);
  const int move = largest_unsigned({priors, node.num_moves});
  node.next_move = static_cast<uint16_t>(std::max(move, 0));
  node.next_prior = move < 0 ? -1 : priors[move];
}

Index Tree::allocate_edges(unsigned count) {
  Index& free = free_edges_[std::bit_width(count - 1)];
  if (free != kNone) return std::exchange(free, storage_.edges[free].child);
  storage_.scores.grow(count);
  return storage_.edges.grow(count);
}

void Tree::copy_node(const Tree& source, Index index) {
  const Node& original = source[index];
  const Storage& from = source.storage_;
  Node& node = (*this)[add_node(source.state(index), original.player)];
  node = original;
  if (original.payoff != kNone) {
    const size_t count = num_players_ + (original.has_discount ? 1 : 0);
    node.payoff = append(storage_.payoffs, from.payoffs.at(original.payoff), count);
  }
  if (from.values.size() > 0) {
    append(storage_.values, from.values.at(2 * num_players_ * index), 2 * num_players_);
  }
  if (original.moves == kNone) return;
  append(storage_.actions, from.actions.at(original.moves), move_slots(node));
  node.moves = append(storage_.priors, from.priors.at(original.moves), move_slots(node));
  if (from.exact_priors.size() > 0) {
    append(storage_.exact_priors, from.exact_priors.at(original.moves), node.num_moves);
  }
  if (node.num_edges == 0) return;
  node.edges = allocate_edges(edge_capacity(node.num_edges, node.num_moves));
  std::ranges::copy(source.edges(original), storage_.edges.at(node.edges));
  std::copy_n(from.scores.at(original.edges), node.num_edges, storage_.scores.at(node.edges));
}

std::vector<Index> Tree::keep_reachable(Index node) {
  // Breadth first: the copies made so far are the queue, and their edges still name old nodes.
  Tree kept(game_);
  kept.copy_node(*this, node);
  std::vector<Index> new_index(size(), kNone);
  for (Index next = 0; next < kept.size(); ++next) {
    for (int edge_index = 0; edge_index < kept[next].num_edges; ++edge_index) {
      Edge& edge = kept.edges(kept[next])[edge_index];
      const Index child = edge.child;
      if (child == kNone) continue;
      const bool is_new = new_index[child] == kNone;
      if (is_new) new_index[child] = static_cast<Index>(kept.size());
      edge.child = new_index[child];
      if (is_new) kept.copy_node(*this, child);
    }
  }
  std::swap(storage_, kept.storage_);
  free_edges_.fill(kNone);
  return new_index;
}

void Tree::clear() {
  if (!game_.traits.native) {
    for (Index node = 0; node < size(); ++node) game_.release(state(node));
  }
  auto& [nodes, states, payoffs, edges, scores, priors, actions, exact_priors, values, held] =
      storage_;
  held = 0;
  [](auto&... pools) { (pools.clear(), ...); }(nodes, states, payoffs, edges, scores, priors,
                                               actions, exact_priors, values);
  free_edges_.fill(kNone);
}

void Tree::discard() {
  clear();
  storage_ = {};
}

// The oldest nodes lie nearest the root.
void Tree::prefetch_visit(bool with_scores) const {
  storage_.nodes.prefetch_first<8>();
  storage_.edges.prefetch_first<8>();
  if (with_scores) storage_.scores.prefetch_first<3>();
  storage_.states.prefetch_first<2>();
  storage_.priors.prefetch_first<3>();
  storage_.actions.prefetch_first<2>();
  if (game_.spec.step_rewards) {
    storage_.payoffs.prefetch_first<2>();
    storage_.payoffs.prefetch_room<1>();
  }
  storage_.nodes.prefetch_room<2>();
  storage_.states.prefetch_room<1>();
  storage_.priors.prefetch_room<1>();
  storage_.actions.prefetch_room<1>();
  if (game_.spec.num_actions > kWide) {
    storage_.priors.prefetch_room<6>();
    storage_.actions.prefetch_room<3>();
  }
  if (state_words_ > kWide) {
    storage_.states.prefetch_first<8>();
    storage_.states.prefetch_room<8>();
  }
}

size_t Tree::bytes() const {
  const auto& [nodes, states, payoffs, edges, scores, priors, actions, exact_priors, values, held] =
      storage_;
  return nodes.bytes() + states.bytes() + payoffs.bytes() + edges.bytes() + scores.bytes() +
         priors.bytes() + actions.bytes() + exact_priors.bytes() + values.bytes() + held;
}

}  // namespace pymcts
