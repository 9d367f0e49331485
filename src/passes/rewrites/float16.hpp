#pragma once

#include "graph/graph.hpp"

namespace planish {

/// Has a normalised graph, subgraphs too, compute in float32 where it would in float16 or bfloat16. A result
/// is then rounded only for a Cast that the model spells out, a decision that its last bit could flip, a
/// subgraph, a sequence, a plugin, or an output. Returns whether anything changed.
bool widen_float16(Graph& graph);

}  // namespace planish
