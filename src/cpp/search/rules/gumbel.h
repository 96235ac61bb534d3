#pragma once

#include <cstdint>
#include <vector>

#include "search/rules/rule.h"

namespace pymcts {

// In sequential halving of `moves` within `budget` simulations: how many visits the move that this
// simulation takes should already have.
uint32_t scheduled_visits(uint32_t simulation, uint32_t budget, int moves);

// Danihelka et al., "Policy improvement by planning with Gumbel" (2022): sequential halving over
// sampled moves at the root, and below it visits that track the improved policy.
//
// Halving needs a budget to divide. Without one, it runs in short passes, each from all the moves.
class Gumbel : public Rule {
 public:
  static constexpr RuleTraits kTraits{.dirichlet_noise = false};

  int considered = 16;
  double c_visit = 50;
  double c_scale = 0.1;
  bool rescale = true;

  void begin(Context& context, uint32_t simulations, bool noisy);
  int select(Context& context, Index index);
  void summarise_root(const Context& context, RootSummary& summary) const;
  void prefetch_arrays() const {
    prefetch<3>(odds_.data(), odds_.size());
    prefetch<2>(logits_.data(), logits_.size());
  }

 private:
  class Sigma;

  void begin_pass(const Context& context);
  void note_new_edges(std::span<const Edge> edges);
  int select_at_root(Context& context, Node& root);
  int select_below_root(Context& context, Node& node) const;
  int best_move(const Context& context, const Sigma& sigma) const;

  bool is_endless_ = false;
  uint32_t simulations_ = 0;  // in a pass
  // For each root move, e to the power of its logit with its Gumbel noise. Few moves are tried, so
  // few need the logarithm. As among the priors, the sign bit marks the moves that are in
  // `logits_`.
  std::vector<float> odds_;
  // These three are by the root's edges. Newer edges are missing, and had no visits.
  std::vector<double> logits_;
  std::vector<int64_t> inherited_;    // the visits from before this search
  std::vector<int64_t> before_pass_;  // and from before this pass
};

}  // namespace pymcts
