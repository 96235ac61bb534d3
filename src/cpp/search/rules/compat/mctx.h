#pragma once

#include <cstdint>
#include <vector>

#include "search/rules/rule.h"

namespace pymcts {

// mctx's three Q transforms. The fields have the names of their arguments.
struct QTransform {
  enum class Kind : uint8_t { kMinMax, kParentAndSiblings, kCompletedByMixValue };

  Kind kind = Kind::kParentAndSiblings;
  float min_value = 0;
  float max_value = 1;
  float epsilon = 1e-8F;
  float value_scale = 0.1F;
  float maxvisit_init = 50;
  bool rescale_values = true;
  bool use_mixed_value = true;

  // Gives a number to every action of the game, whether or not the node has it. Like mctx it
  // computes in floats, so that values which are equal there are not told apart here.
  void apply(const Context& context, const Node& node, std::vector<float>& out) const;
};

// mctx's `muzero_policy`. A pending descent counts as a visit that found the lowest value.
class MctxPuct : public Rule {
 public:
  QTransform transform;
  double pb_c_init = 1.25;
  double pb_c_base = 19652;

  int select(Context& context, Index index);

 private:
  std::vector<float> q_;        // scratch, per action
  std::vector<double> scores_;  // scratch, per move
};

// mctx's `gumbel_muzero_policy`. Ties go to the lowest action.
class MctxGumbel : public Rule {
 public:
  static constexpr RuleTraits kTraits{.dirichlet_noise = false};

  QTransform transform;
  int considered = 16;
  std::vector<float> gumbel;  // the root's noise, per action; none if empty

  void begin(Context& context, uint32_t simulations, bool noisy);
  int select(Context& context, Index index);
  void summarise_root(const Context& context, RootSummary& summary) const;

 private:
  int best_with_visits(const Context& context, const std::vector<float>& q, uint32_t visits) const;

  uint32_t simulations_ = 0;
  std::vector<double> logits_;   // per root move, with its Gumbel noise
  std::vector<float> q_;         // scratch, per action
  std::vector<double> weights_;  // scratch, per move
};

}  // namespace pymcts
