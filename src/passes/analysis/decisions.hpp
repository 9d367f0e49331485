// Where rounding errors matter, so that rewrites there must be exact.
#pragma once

#include "graph/graph.hpp"

namespace planish {

/// For each value, whether a change in its last bit could flip a rounding, a comparison or a size further on:
/// 49 / 49 floors to 1, but 49 * (1 / 49) to 0. The search stops at operators that are inexact in any case.
/// `outputs_count` treats the graph's outputs as such uses, for a subgraph.
std::vector<bool> feeds_decision(const Graph& graph, bool outputs_count);

}  // namespace planish
