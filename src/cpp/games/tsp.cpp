// The travelling salesman problem, for one player. Chance deals a view of one of the instances, and
// each action then adds a city to the tour. The only reward is minus the closed length.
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
    int32_t view;  // negative until dealt
    int32_t placed;
    std::array<uint16_t, kCapacity> order;
  };

  // View i shows instance i / forms. `distances` is [instance, from, to].
  explicit Tsp(Options& options)
      : cities_(options.integer("cities", 1, 1, kCapacity)),
        instances_(options.integer("instances", 1, 1, 4096)),
        forms_(options.integer("forms", 1, 1, 8)),
        distances_(parse_floats(options.text("distances", ""), area() * instances_)) {}

  Spec spec() const {
    return {.num_players = 1,
            .num_actions = cities_,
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

  void chance_outcomes(const State& /*state*/, Outcomes& out) const {
    const int views = instances_ * forms_;
    for (int view = 0; view < views; ++view) out.add(view, 1.0 / views);
  }

  void legal_actions(const State& state, Actions& out) const {
    for (int i = state.placed; i < cities_; ++i) out.add(state.order[i]);
  }

  int player(const State& state) const { return state.view < 0 ? kChance : 0; }
  bool is_terminal(const State& state) const { return state.placed == cities_; }

  void rewards(const State& state, std::span<float> out) const {
    if (!is_terminal(state)) return;
    const float* distances = &distances_[state.view / forms_ * area()];
    double length = 0;
    for (int i = 0, from = state.order[cities_ - 1]; i < cities_; from = state.order[i++]) {
      length += distances[from * cities_ + state.order[i]];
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
  int instances_;
  int forms_;
  std::vector<float> distances_;
};

}  // namespace

// Every node stores a state, so small instances get small ones.
const GameTable& tsp_table(int cities) {
  return cities <= 128 ? kGameTable<Tsp<128>> : kGameTable<Tsp<1024>>;
}

}  // namespace pymcts
