// Proves a node's exact return from its children's (Winands et al., 2008), for games with bounded
// values and rewards only at the end.
#pragma once

#include "search/tree.h"

namespace pymcts {

// Positive if the chooser prefers proven edge `a` to `b`, and 0 if they are as good as each other:
// the higher return, then the quicker win or the slower loss.
int compare_proofs(const Tree& tree, const Spec& spec, const Edge& a, const Edge& b);

// Null if no edge is proven.
const Edge* best_proof(const Tree& tree, const Spec& spec, const Node& node);

// Settles the node if a move reaches the highest return, or all its moves are proven. A chance
// node needs all its outcomes to agree, so one that only samples them is never settled.
void prove(Tree& tree, const Spec& spec, Node& node);

// The proven move that the chooser would play rather than `edge`, or null.
inline const Edge* fallback_for(const Tree& tree, const Spec& spec, const Node& node,
                                const Edge& edge) {
  const Edge* fallback = node.has_fallback ? best_proof(tree, spec, node) : nullptr;
  return fallback != nullptr && fallback->q > edge.q ? fallback : nullptr;
}

}  // namespace pymcts
