#include "search/solutions.h"

#include <algorithm>
#include <functional>

namespace pymcts {

void Solutions::offer(double total, const std::vector<int>& actions) {
  if (best_.size() == most_ && total <= best_.back().total) return;
  if (std::ranges::find(best_, actions, &Solution::actions) != best_.end()) return;
  best_.insert(std::ranges::upper_bound(best_, total, std::greater(), &Solution::total),
               {total, actions});
  if (best_.size() > most_) best_.pop_back();
}

void Solutions::offer_endings(const Search& search) {
  struct Visit {
    Index node;
    double total;     // of the rewards on the way to it
    double discount;  // of the next reward
    int edges_done = 0;
  };
  if (search.root() == kNone) return;
  const Tree& tree = search.tree();
  const Spec& spec = search.game().spec;
  std::vector<Visit> path{{search.root(), 0, 1}};
  std::vector<int> actions;
  while (!path.empty()) {
    Visit& last = path.back();
    const Node& node = tree[last.node];
    if (last.edges_done == node.num_edges) {
      if (node.player == kTerminal) offer(last.total, actions);
      path.pop_back();
      continue;
    }
    const Edge& edge = tree.edges(node)[last.edges_done++];
    if (edge.child == kNone) continue;
    const Node& child = tree[edge.child];
    if (child.player == kChance) throw GameError(kChanceHasNoSolution);
    const double reward =
        child.player == kTerminal || spec.step_rewards ? tree.payoff(child)[0] : 0;
    actions.resize(path.size() - 1);
    actions.push_back(tree.action(node, edge.move));
    path.push_back(
        {edge.child, last.total + last.discount * reward, last.discount * spec.discount});
  }
}

}  // namespace pymcts
