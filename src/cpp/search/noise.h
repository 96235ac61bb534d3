#pragma once

#include <cmath>
#include <optional>
#include <span>

#include "pymcts/random.h"

namespace pymcts {

struct Dirichlet {
  double weight = 0.25;
  std::optional<double> alpha;          // empty: a fixed concentration, spread over the moves
  std::optional<double> losing_weight;  // if set, the weight at value -1; `weight` is that at +1

  // Mixes a draw into `probabilities`. `value` is the mover's, from -1 to 1.
  void mix_into(std::span<double> probabilities, double value, Random& random) const;
};

void draw_dirichlet(double alpha, std::span<double> out, Random& random);

// An index drawn in proportion to `weight(i)`. The weights sum to `total`, which is positive.
template <class Weight>
int draw_index(int count, double total, Random& random, Weight weight) {
  double left = total * random.uniform();
  int drawn = 0;
  for (int i = 0; i < count && left > 0; ++i) {
    if (weight(i) > 0) drawn = i;
    left -= weight(i);
  }
  return drawn;
}

}  // namespace pymcts
