// The travelling salesman problem, for one player. The first action picks a view of the instance,
// and each later one adds a city to the tour. The only reward is minus the closed length.
//
// An observation is [view, cities placed, the placed cities in order, the others]. It holds no
// coordinates, since the evaluator has encoded each view beforehand.
#include "games/tsp.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "pymcts/plugin.h"

namespace pymcts {
namespace {

// Eight hexadecimal digits to a float: options are text, and a million decimals would be slow.
std::vector<float> parse_floats(const std::string& text, size_t count) {
  if (text.size() != 8 * count) {
    throw std::invalid_argument("distances must hold " + std::to_string(count) + " floats");
  }
  std::vector<float> values;
  for (const char* digits = text.data(); values.size() < count; digits += 8) {
    uint32_t bits = 0;
    if (std::from_chars(digits, digits + 8, bits, 16).ptr != digits + 8) {
      throw std::invalid_argument("distances must be hexadecimal");
    }
    values.push_back(std::bit_cast<float>(bits));
  }
  return values;
}

template <int kCapacity>
class Tsp {
 public:
  struct State {
    int32_t view;  // negative until picked
    int32_t placed;
    std::array<uint16_t, kCapacity> order;
  };

  // `distances` is [from, to].
  explicit Tsp(Options& options)
      : cities_(options.integer("cities", 1, 1, kCapacity)),
        views_(options.integer("views", 1, 1, 8)),
        distances_(parse_floats(options.text("distances", ""), area())) {}

  Spec spec() const {
    return {.num_players = 1,
            .num_actions = std::max(cities_, views_),
            .observation_shape = {2 + cities_},
            .value_range = std::nullopt};
  }

  State initial_state() const {
    State state{.view = -1, .placed = 0, .order = {}};
    std::iota(state.order.begin(), state.order.end(), 0);
    return state;
  }

  State next_state(State state, int action) const {
    if (state.view < 0) {
      state.view = action;
    } else {
      const auto next = state.order.begin() + state.placed++;
      std::iter_swap(next, std::find(next, state.order.begin() + cities_, action));
    }
    return state;
  }

  void legal_actions(const State& state, Actions& out) const {
    if (state.view < 0) {
      for (int view = 0; view < views_; ++view) out.add(view);
    } else {
      for (int i = state.placed; i < cities_; ++i) out.add(state.order[i]);
    }
  }

  int player(const State& /*state*/) const { return 0; }
  bool is_terminal(const State& state) const { return state.placed == cities_; }

  void rewards(const State& state, std::span<float> out) const {
    if (!is_terminal(state)) return;
    double length = 0;
    for (int i = 0, from = state.order[cities_ - 1]; i < cities_; from = state.order[i++]) {
      length += distances_[from * cities_ + state.order[i]];
    }
    out[0] = static_cast<float>(-length);
  }

  void observe(const State& state, std::span<float> out) const {
    out[0] = static_cast<float>(state.view);
    out[1] = static_cast<float>(state.placed);
    std::copy_n(state.order.begin(), cities_, out.begin() + 2);
  }

 private:
  size_t area() const { return static_cast<size_t>(cities_) * cities_; }

  int cities_;
  int views_;
  std::vector<float> distances_;
};

}  // namespace

// Every node stores a state, so small instances get small ones.
const GameTable& tsp_table(int cities) {
  return cities <= 128 ? kGameTable<Tsp<128>> : kGameTable<Tsp<1024>>;
}

}  // namespace pymcts
