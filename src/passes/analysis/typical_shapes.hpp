// Sizes to tune for, where a graph leaves them open.
#pragma once

#include "graph/graph.hpp"

namespace planish {

/// An input's fact, with a usual size for each that is not fixed.
Fact typical_input(Fact fact);

/// The shape that each value is expected to have, within the limits on tensors; empty if there is no telling.
/// `profile` is as `LowerOptions::typical_inputs`.
std::vector<Shape> typical_shapes_of(const Graph& graph, std::span<const Fact> profile);

}  // namespace planish
