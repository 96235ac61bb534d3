#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

#include "pymcts/game.h"

namespace pymcts {

// The least and the greatest of the numbers seen so far.
struct Extent {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  bool empty() const { return low > high; }
  double width() const { return empty() ? 0 : high - low; }
};

// How to value a game that was not played to its end.
enum class Unfinished : uint8_t {
  kEven,    // nothing is known about it
  kCutOff,  // it went on for too long, which must never pay
};

// The final rewards that stand in for those of an unfinished game. Zero will not do, since it is
// the best result in a game of costs and the worst in a game of gains. So they come from the game's
// value range or, if it has none, from the endings that the search has met.
class Endings {
 public:
  explicit Endings(const Spec& spec) : spec_(spec) {}

  bool are_learned() const { return !spec_.value_range && !spec_.zero_sum; }
  // Whether `stand_in` has anything to go by. Until then it gives 0.
  bool are_known() const { return !are_learned() || !seen_[0].empty(); }

  template <class Reward>
  void include(Reward reward_of_seat) {
    for (int seat = 0; seat < spec_.num_players; ++seat) seen_[seat].include(reward_of_seat(seat));
  }

  // The rewards of a step that did not end the game.
  void include_step(std::span<const float> rewards) {
    for (int seat = 0; seat < spec_.num_players; ++seat) pays_[seat] |= rewards[seat] < 0;
  }

  double stand_in(Unfinished why, int seat) const {
    if (!are_known()) return 0;
    return why == Unfinished::kEven ? even(seat) : cut_off(seat);
  }

 private:
  double even(int seat) const {
    if (spec_.zero_sum && spec_.num_players == 2) return 0;
    if (spec_.value_range) return (spec_.value_range->low + spec_.value_range->high) / 2;
    // Under a discount, an ending that is far away is worth nothing.
    if (spec_.zero_sum || spec_.discount < 1) return 0;
    // A seat that pays for its steps must hope for more than the bad endings met so far. Otherwise
    // it would take the nearest of them, and never look for a better one further away.
    const double middle = (seen_[seat].low + seen_[seat].high) / 2;
    return pays_[seat] ? std::max(middle, 0.) : middle;
  }

  double cut_off(int seat) const {
    if (spec_.zero_sum) return 0;
    if (spec_.value_range) return spec_.value_range->low;
    // A little lower than the worst, so that finishing pays even if all endings are equal.
    using Float = std::numeric_limits<float>;
    const double worst = seen_[seat].low;
    return worst - std::max<double>(std::abs(worst) * Float::epsilon(), Float::min());
  }

  const Spec& spec_;
  std::array<Extent, kMaxPlayers> seen_;
  std::array<bool, kMaxPlayers> pays_{};  // whether a step has cost the seat something
};

}  // namespace pymcts
