// Whether a finite mask, such as the -10000 of older exports, really hides a key.
#pragma once

#include "backends/cpu/operators.hpp"

namespace planish::cpu {

/// How far a key's mask must lie below another's for its weight to be exactly 0. `producers` has the node of
/// each value that is a first output.
float hiding_depth(const Graph& graph, std::span<const Node* const> producers,
                   const AttentionParams& attention);

}  // namespace planish::cpu
