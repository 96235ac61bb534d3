#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "search/noise.h"
#include "search/rules/compat/alpha_zero_general.h"
#include "search/rules/compat/alphazero_gomoku.h"
#include "search/rules/compat/mctx.h"
#include "search/rules/compat/openspiel.h"
#include "search/rules/custom.h"
#include "search/rules/gumbel.h"
#include "search/rules/maximum.h"
#include "search/rules/puct.h"
#include "search/rules/uct.h"

namespace pymcts {

using AnyRule = std::variant<Puct, Uct, Gumbel, Custom, Maximum, GomokuPuct, GeneralPuct,
                             NagibatorPuct, OpenSpielRule, MctxPuct, MctxGumbel>;

// With the collisions of one batch, this fits Edge::pending.
inline constexpr int kMaxLeaves = 8192;

// pymcts.SearchConfig with its defaults resolved.
struct Settings {
  AnyRule rule;
  uint32_t simulations = 800;
  std::optional<double> seconds;
  size_t memory_bytes = size_t{1} << 32;
  std::optional<int> leaves = 1;  // empty: grows with the tree
  double virtual_loss = 1;
  bool solver = false;
  bool transpositions = false;  // fixed for the life of a tree; see graph.cpp
  double rollout_weight = 0;    // with hidden information: a rollout's share in a net's value
  std::optional<Dirichlet> noise;
  double temperature = 0;
  std::vector<Action> root_actions;  // if not empty, the only ones open at a fresh root
  int root_breadth = 0;              // the root tries this many moves before the rule has a say
  bool shuffle = false;              // moves without priors are tried in random order
};

}  // namespace pymcts
