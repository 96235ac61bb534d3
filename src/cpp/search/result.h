#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "search/search.h"

namespace pymcts {

// What a search says about its root. The vectors are indexed by action.
struct Result {
  int action = 0;
  std::vector<int64_t> visits;
  std::vector<double> policy;
  std::vector<double> q;
  std::vector<double> priors;  // without noise
  double value = 0;
  std::optional<double> proven;
  std::vector<int> principal_variation;

  Stats stats;
  std::optional<Stop> stop;  // empty while the search goes on
  double seconds = 0;
  size_t nodes = 0;
  size_t memory_bytes = 0;
};

// The least that a game needs of a search.
struct Decision {
  int move = 0;  // drawn by the search's temperature
  int best = 0;
  double value = 0;
};

// Writes the policy of each of the root's moves. `move_noise`, if any, is mixed into the draw.
Decision decide(const Search& search, Random& random, std::vector<double>& policy,
                const std::optional<Dirichlet>& move_noise = {});

Result summarise(const Search& search, Random& random);

// A move of the root, and the play that the search expects after it.
struct Line {
  std::vector<int> actions;
  int64_t visits = 0;
  double value = 0;
};

// Of at most `count` tried moves, the best first. A seat must be to move at the root.
std::vector<Line> best_lines(const Search& search, size_t count);

}  // namespace pymcts
